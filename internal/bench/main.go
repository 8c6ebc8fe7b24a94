// Command bench times a mirror's catch-up on real Kafka, beside a plain
// consume-and-produce loop. docs/performance.md describes the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// plan is what the flags ask for.
type plan struct {
	workloads []workload
	runs      int
	// profile begins the names of the CPU profiles, or is empty for none.
	profile string
	timeout time.Duration
}

func main() {
	log.SetFlags(log.Ltime)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	if encoded, isChild := os.LookupEnv(taskVariable); isChild {
		return runChild(ctx, encoded)
	}
	p, err := parseFlags()
	if err != nil {
		return err
	}
	b, err := startBench(ctx)
	if err != nil {
		return err
	}
	defer b.close()
	for _, w := range p.workloads {
		result, err := b.measure(ctx, w, p)
		if err != nil {
			return fmt.Errorf("%s: %w", w.Name, err)
		}
		fmt.Print(result)
	}
	return nil
}

func parseFlags() (p plan, err error) {
	names := flag.String("workloads", workloadNames(), "a comma `list` of workloads")
	size := flag.Float64("size", 1, "a `factor` for each workload's number of records")
	flag.IntVar(&p.runs, "runs", 3, "timed runs of each copier, after one to warm up")
	flag.StringVar(&p.profile, "cpuprofile", "", "write the mirror's CPU profile, from one more run, to `PREFIX`-WORKLOAD.prof")
	flag.DurationVar(&p.timeout, "timeout", 10*time.Minute, "the limit for one copy and its verification")
	flag.Parse()
	if flag.NArg() > 0 || p.runs < 1 || !(*size > 0) {
		return p, errors.New("give only flags, with -runs and -size above 0")
	}
	p.workloads, err = pickWorkloads(*names, *size)
	return p, err
}
