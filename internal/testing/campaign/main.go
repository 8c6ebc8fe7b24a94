// Command campaign injects faults into a mirror on real Kafka, fails it over and back, and counts what came to harm.
// With -steady it injects none, and counts false alarms under busy producers. docs/contributing/faults.md describes both methods.
//
// A campaign (campaign.go) is a row of episodes, each with topics and a mirror of its own. An episode has three legs (leg.go).
// In each, applications run on one cluster (load.go), faults are injected (plan.go, schedule.go), the mirror
// fails over (failover.go), and package checker judges the evidence (examine.go).
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/clustermirror/clustermirror/internal/testing/proxy"
)

// maxFaults bounds the memory for the plan.
const maxFaults = 100_000

func main() {
	becomeHost(proxy.Dialer)
	faults := flag.Int("faults", len(kinds), fmt.Sprintf("how many faults to inject; the first %d are one of each kind", len(kinds)))
	seed := flag.Uint64("seed", 1, "chooses the faults and the load")
	steady := flag.Duration("steady", 0, "inject no fault, and run busy producers for this long")
	flag.Parse()
	if flag.NArg() > 0 || *faults < 1 || *faults > maxFaults || *steady < 0 {
		fmt.Fprintf(os.Stderr, "give only flags, with -faults from 1 to %d or a positive -steady\n", maxFaults)
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	if *steady > 0 {
		err = runSteady(ctx, *steady, *seed, os.Stdout, os.Stderr)
	} else {
		_, err = run(ctx, *faults, *seed, os.Stdout, os.Stderr)
	}
	stop()
	if err != nil {
		log.Fatalf("%+v", err) // One line for each finding.
	}
}
