package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// writePatience is how long a fault waits for the copy to move before it hits anyway.
	writePatience = 20 * time.Second
	// lookAhead lets other faults pass one that waits for a slow one.
	lookAhead = 30
)

// injection is a fault as it happened.
type injection struct {
	fault
	write
	random       *rand.Rand
	began, ended time.Time
	// struck says that it followed a write to the destination and, where that shows, caught a request or moved a leader.
	struck bool
	// inFailover says that it began while a stop or a promotion was under way.
	inFailover bool
}

// moment is what decides which faults may begin.
type moment struct {
	busy claims
	// onlyBrief is set once a leg has had its share of faults.
	onlyBrief bool
	// mayUpgrade is set once hosts of the first release have had theirs.
	mayUpgrade bool
}

// nextFault gives the index of the first fault that may begin, or -1.
func nextFault(faults []fault, m moment) int {
	return slices.IndexFunc(faults[:min(len(faults), lookAhead)], func(f fault) bool {
		if f.kind == upgrade {
			return m.mayUpgrade
		}
		return f.claims&m.busy == 0 && (f.pace == brief || !m.onlyBrief)
	})
}

// injectAll takes that many faults from the campaign's queue, and more while a slow one lasts. It returns with all of them
// healed, unless it returns an error. In a failover it takes only brief ones, and hardly waits for the copy, which is about to end.
func (l *leg) injectAll(ctx context.Context, share int, inFailover bool) error {
	group, ctx := errgroup.WithContext(ctx)
	healed := make(chan *kind, len(kinds))
	var busy claims
	for started, running, slowOnes := 0, 0, 0; ctx.Err() == nil; {
		next := -1
		if len(healed) == 0 && (started < share || slowOnes > 0 || l.outdated) {
			m := moment{busy: busy, onlyBrief: inFailover || started >= share, mayUpgrade: l.outdated && started >= share/2}
			if next = nextFault(l.queue, m); next < 0 && running == 0 && l.outdated {
				next = nextFault(l.queue, moment{mayUpgrade: true})
			}
		}
		if next < 0 && running == 0 {
			break
		}
		if next < 0 {
			k := <-healed
			if busy, running = busy&^k.claims, running-1; k.pace == slow {
				slowOnes--
			}
			continue
		}
		in := l.aim(ctx, l.queue[next], inFailover)
		if ctx.Err() != nil {
			break
		}
		l.queue, l.outdated = slices.Delete(l.queue, next, next+1), l.outdated && in.kind != upgrade
		if busy, started, running = busy|in.claims, started+1, running+1; in.pace == slow {
			slowOnes++
		}
		l.injected = append(l.injected, in)
		number := len(l.injected)
		group.Go(func() error {
			defer func() { healed <- in.kind }()
			return l.inject(ctx, number, in)
		})
		// The next fault must not take a write that was under way before this one for a sign of life.
		pause(ctx, faultSpacing)
	}
	return group.Wait()
}

const faultSpacing = 4 * tick

// aim waits for a write by or to the preferred victim, and failing that takes whoever writes next.
func (l *leg) aim(ctx context.Context, f fault, inFailover bool) *injection {
	in := &injection{fault: f, random: rand.New(rand.NewPCG(f.seed, 0)), inFailover: inFailover}
	in.write, in.struck = l.traffic.await(ctx, 3*tick, func(w write) bool {
		return f.claims&onBrokers != 0 && w.broker == f.victim || f.claims&onBrokers == 0 && w.host == f.victim
	})
	if !in.struck && !inFailover {
		in.write, in.struck = l.traffic.await(ctx, writePatience, func(write) bool { return true })
	}
	if !in.struck {
		in.write = write{f.victim, f.victim}
	}
	pause(ctx, f.offset)
	return in
}

func (l *leg) inject(ctx context.Context, number int, in *injection) error {
	in.began = time.Now()
	l.log.Printf("fault %d: %s (host %d, broker %d)", number, in.name, in.host+1, l.brokerOf(in)+1)
	err := in.inject(ctx, l, in)
	if in.ended = time.Now(); err != nil {
		return fmt.Errorf("fault %d, %s: %w", number, in.name, err)
	}
	l.log.Printf("fault %d healed after %.1f s", number, in.ended.Sub(in.began).Seconds())
	return nil
}
