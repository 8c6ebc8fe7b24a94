package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

// followGroup commits, on the source, the last record that was compared in each partition. It waits until the
// group stands at those records' copies on the destination.
func (s *soak) followGroup(ctx context.Context, group string, topics ...*topic) error {
	var commits, want kadm.Offsets
	for _, t := range topics {
		for partition, last := range t.last {
			commits.AddOffset(t.name, int32(partition), last.source, -1)
			want.AddOffset(t.name, int32(partition), last.destination, -1)
		}
	}
	if err := await(ctx, "commit for group "+group, func(ctx context.Context) error {
		return s.source.admin.CommitAllOffsets(ctx, group, commits)
	}); err != nil {
		return err
	}
	return await(ctx, "see group "+group+" follow", func(ctx context.Context) error {
		got, err := s.destination.admin.FetchOffsets(ctx, group)
		want.Each(func(o kadm.Offset) {
			if found, ok := got.Lookup(o.Topic, o.Partition); err == nil && (!ok || found.At != o.At) {
				err = fmt.Errorf("in %s-%d it is at %d (found: %t), and should be at %d", o.Topic, o.Partition, found.At, ok, o.At)
			}
		})
		return err
	})
}

// deleteGroup goes on until neither cluster has the group, since a sync that is under way can bring it back.
func (s *soak) deleteGroup(ctx context.Context, group string) error {
	return await(ctx, "delete group "+group, func(ctx context.Context) error {
		for _, each := range []*site{&s.source, &s.destination} {
			_, err := each.admin.DeleteGroup(ctx, group)
			if err == nil {
				err = errors.New("it was still there")
			}
			if err := unless(err, kerr.GroupIDNotFound); err != nil {
				return err
			}
		}
		return nil
	})
}
