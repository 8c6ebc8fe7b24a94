// Command campaign injects faults into a mirror on real Kafka, and counts the
// records that came to harm. With -steady it injects none, and counts false
// alarms under busy producers. docs/contributing/faults.md describes both methods.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"go.uber.org/multierr"
)

func main() {
	if order, isHost := os.LookupEnv(hostVariable); isHost {
		log.Fatal(runHost(order))
	}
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

// run prints the tables to out and each step to progress. It keeps the logs if it returns an error.
func run(ctx context.Context, faults int, seed uint64, out, progress io.Writer) (result report, err error) {
	dir, err := os.MkdirTemp("", "campaign-")
	if err != nil {
		return result, err
	}
	diary, err := os.Create(filepath.Join(dir, "campaign.log"))
	if err != nil {
		return result, err
	}
	s := &site{dir: dir, log: log.New(io.MultiWriter(diary, progress), "", log.Ltime|log.Lmicroseconds)}
	defer func() {
		if err != nil {
			err = multierr.Combine(context.Cause(ctx), err, s.saveBrokers(), fmt.Errorf("the logs are in %s", dir))
		}
		if err = multierr.Combine(err, s.close(), diary.Close()); err == nil {
			err = os.RemoveAll(dir)
		}
	}()
	s.log.Printf("seed %d, logs in %s", seed, dir)
	if err := s.open(ctx, seed); err != nil {
		return result, err
	}
	// What was copied before a campaign broke off is still worth a look.
	injected, injectErr := s.injectAll(ctx, draw(faults, seed))
	if ctx.Err() != nil {
		return result, errors.New("the campaign was interrupted")
	}
	result, err = s.examine(ctx, injected)
	if err == nil {
		_, err = io.WriteString(io.MultiWriter(out, diary), result.String())
		err = multierr.Append(err, result.err())
	}
	return result, multierr.Append(injectErr, err)
}
