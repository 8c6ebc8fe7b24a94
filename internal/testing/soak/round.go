package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/clustermirror/clustermirror/mirror"
)

const (
	topicsPerRound = 2
	// usedOnce begins the names that never come back. They show what a host keeps for each name that it has seen.
	usedOnce = "once"
	// A run of any length has about this many restarts, or one of each kind in every round.
	hostRestartsPerRun, brokerRestartsPerRun = 40, 12
)

// round takes two topics and their groups through their whole lives. One has a new name, and the other one that has been used before.
// Meanwhile it makes the restarts that are due, and at the end it compares the standing topics.
func (s *soak) round(ctx context.Context, number int) error {
	kinds := []kind{padded, compacted, packed, translated, plain}
	fresh := newTopic(fmt.Sprint(usedOnce, number), kinds[number%len(kinds)], 2)
	reused := newTopic("again", kinds[(number+1)%len(kinds)], 2)
	stopped, dropped := fresh, reused
	if number%2 == 1 {
		stopped, dropped = reused, fresh
	}
	both := []*topic{fresh, reused}
	steps := []func() error{
		func() error { return each(ctx, both, s.source.create, s.fill, s.source.grow) },
		func() error { return s.restart(ctx) },
		func() error { return each(ctx, both, s.fill) },
		func() error { return each(ctx, s.standing, s.compareNew) },
		func() error { return s.followGroup(ctx, "standing", s.standing...) },
		func() error { return each(ctx, both, s.passingGroup) },
		func() error { return each(ctx, []*topic{dropped}, s.pauseAndResume, s.source.delete) },
		func() error { return each(ctx, []*topic{stopped}, s.takeOut, s.source.delete, s.destination.delete) },
		func() error { return s.awaitForgotten(ctx, both) },
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// each takes the topics through the steps, side by side.
func each(ctx context.Context, topics []*topic, steps ...func(context.Context, *topic) error) error {
	all, ctx := errgroup.WithContext(ctx)
	for _, t := range topics {
		all.Go(func() error {
			for _, step := range steps {
				if err := step(ctx, t); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return all.Wait()
}

func (s *soak) fill(ctx context.Context, t *topic) error {
	if err := await(ctx, "write to "+t.name, func(ctx context.Context) error { return s.source.write(ctx, t.name, t.kind, len(t.last), 3) }); err != nil {
		return err
	}
	return s.compareNew(ctx, t)
}

// compareNew insists on new records, so that a load which has died cannot pass for a sound copy.
func (s *soak) compareNew(ctx context.Context, t *topic) error {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); pause(ctx, burstPeriod) {
		if records, err := t.compare(ctx, &s.source, &s.destination); err != nil || records > 0 {
			s.compared.Add(records)
			return err
		}
	}
	return fmt.Errorf("the source has no new records in %s", t.name)
}

// passingGroup also commits in a standing topic, where the end of its own topic does not clear up after it.
func (s *soak) passingGroup(ctx context.Context, t *topic) error {
	group := t.name + "-readers"
	if err := s.followGroup(ctx, group, t, s.standing[0]); err != nil {
		return err
	}
	return s.deleteGroup(ctx, group)
}

func (s *soak) pauseAndResume(ctx context.Context, t *topic) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_, err := s.admin.Pause(ctx, mirrorName, mirror.OnTopics(t.name))
	if err == nil {
		_, err = s.admin.Resume(ctx, mirrorName, mirror.OnTopics(t.name))
	}
	return err
}

func (s *soak) takeOut(ctx context.Context, t *topic) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_, err := s.admin.Stop(ctx, mirrorName, mirror.OnTopics(t.name))
	if err == nil {
		_, err = s.admin.Delete(ctx, mirrorName, mirror.OnTopics(t.name))
	}
	return err
}

func (s *soak) awaitForgotten(ctx context.Context, topics []*topic) error {
	return await(ctx, "see the mirror forget the deleted topics", func(ctx context.Context) error {
		err := s.state.catchUp(ctx, &s.destination)
		for _, t := range topics {
			if s.state.hasTopic(t.name) {
				err = errors.Join(err, fmt.Errorf("it has a record of %s", t.name))
			}
		}
		return err
	})
}

// restart takes turns between a kill and an orderly end, and between the two brokers.
func (s *soak) restart(ctx context.Context) error {
	due := func(done, perRun int) bool {
		return time.Since(s.began) >= s.length*time.Duration(done)/time.Duration(perRun)
	}
	if due(s.hostRestarts, hostRestartsPerRun) {
		host := &s.hosts[restartedHost]
		end := host.kill
		if s.hostRestarts++; s.hostRestarts%2 == 0 {
			end = host.shutDown
		}
		if err := errors.Join(end(), host.start()); err != nil {
			return err
		}
	}
	if !due(s.brokerRestarts, brokerRestartsPerRun) {
		return nil
	}
	cluster := []*site{&s.destination, &s.source}[s.brokerRestarts%2].cluster
	end := cluster.Kill
	if s.brokerRestarts%4 >= 2 {
		end = cluster.Shutdown
	}
	s.brokerRestarts++
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return errors.Join(end(onlyBroker), cluster.Restart(ctx, onlyBroker))
}
