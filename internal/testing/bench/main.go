// Command bench times a mirror on real Kafka, beside a plain consume-and-produce
// loop and MirrorMaker 2. docs/reference/performance.md describes the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"
)

// plan is what the flags ask for.
type plan struct {
	trials []trial
	runs   int
	// profile begins the names of the CPU profiles, and chart names the chart. Each is empty for none.
	profile, chart string
	timeout        time.Duration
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
	b, err := newBench(ctx, p)
	if err != nil {
		return err
	}
	defer b.close()
	var charted []result
	for _, t := range p.trials {
		result, err := b.measure(ctx, t)
		if err != nil {
			return fmt.Errorf("%s: %w", t.Name, err)
		}
		if fmt.Print(result); t.charted {
			charted = append(charted, result)
		}
	}
	if p.chart == "" {
		return nil
	}
	return os.WriteFile(p.chart, []byte(chart(charted)), 0o644)
}

func parseFlags() (p plan, err error) {
	names := flag.String("trials", trialNames(), "a comma `list` of trials")
	copiers := flag.String("copiers", "mirror,loop,mm2,replay,command,release", "a comma `list` of copiers")
	size := flag.Float64("size", 1, "a `factor` for each log's number of records")
	flag.IntVar(&p.runs, "runs", 3, "timed runs of each copier, after one to warm up")
	flag.StringVar(&p.profile, "cpuprofile", "", "write the mirror's CPU profile, from one more run, to `PREFIX`-TRIAL.prof")
	flag.StringVar(&p.chart, "chart", "", "draw the four kinds of log in an SVG `file`")
	flag.DurationVar(&p.timeout, "timeout", 10*time.Minute, "the limit for one copy and its verification")
	flag.Parse()
	if flag.NArg() > 0 || p.runs < 1 || !(*size > 0) {
		return p, errors.New("give only flags, with -runs and -size above 0")
	}
	p.trials, err = pickTrials(*names, strings.Split(*copiers, ","), *size)
	return p, err
}
