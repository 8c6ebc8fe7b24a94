package main

import (
	"context"
	"time"

	"github.com/clustermirror/clustermirror/mirror"
)

const watchInterval = time.Second

var describeColumns = []string{"MIRROR", "TOPIC", "PARTITION", "SOURCE-OFFSET", "DESTINATION-OFFSET", "LAG", "STATE"}

type describeRow struct {
	Mirror            string       `json:"mirror"`
	Topic             string       `json:"topic"`
	Partition         int32        `json:"partition"`
	SourceOffset      *int64       `json:"sourceOffset"`
	DestinationOffset *int64       `json:"destinationOffset"`
	Lag               *int64       `json:"lag"`
	State             mirror.State `json:"state"`
	RetryAttempt      int          `json:"retryAttempt"`
	ErrorMessage      string       `json:"errorMessage"`
	OffsetsIdentical  bool         `json:"offsetsIdentical"`
}

func (r describeRow) cells() []any {
	return []any{r.Mirror, r.Topic, r.Partition, r.SourceOffset, r.DestinationOffset, r.Lag, r.State}
}

func describeRowOf(name string, p mirror.PartitionStatus) describeRow {
	row := describeRow{
		Mirror: name, Topic: p.Topic, Partition: p.Partition,
		SourceOffset:      ifKnown(p.Source.Offset, p.Source.Known()),
		DestinationOffset: ifKnown(p.Destination.Offset, p.Destination.Known()),
		Lag:               ifKnown(p.Lag()),
		State:             p.State, RetryAttempt: p.RetryAttempt, ErrorMessage: p.Fault, OffsetsIdentical: p.OffsetsIdentical,
	}
	if p.Failure != nil {
		row.ErrorMessage = p.Failure.Error()
	}
	return row
}

func describe(ctx context.Context, c *command) error {
	admin, err := c.newAdmin()
	if err != nil {
		return err
	}
	defer admin.Close()
	read := func(ctx context.Context) ([]describeRow, error) { return c.describeRows(ctx, admin) }
	for first := true; ; first = false {
		rows, err := within(ctx, c, defaultTimeout, read)
		switch {
		case c.watch && ctx.Err() != nil:
			return nil
		case err != nil && first:
			return err
		case err != nil:
			// A watch outlasts an outage.
			c.notef("kafka-mirrors: %v", err)
		default:
			if err := c.printDescription(rows); err != nil || !c.watch {
				return err
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(watchInterval):
		}
	}
}

func (c *command) describeRows(ctx context.Context, admin *mirror.Admin) ([]describeRow, error) {
	names, err := c.mirrorNames(ctx, admin)
	if err != nil {
		return nil, err
	}
	var rows []describeRow
	for _, name := range names {
		status, err := admin.Describe(ctx, name)
		if err != nil {
			return nil, err
		}
		for _, p := range status.Partitions {
			if c.topics.match(p.Topic) && (!c.failed || p.State == mirror.Failed) {
				rows = append(rows, describeRowOf(name, p))
			}
		}
	}
	return rows, nil
}

func (c *command) mirrorNames(ctx context.Context, admin *mirror.Admin) (names []string, err error) {
	if c.mirror != "" {
		return []string{c.mirror}, nil
	}
	summaries, err := admin.List(ctx)
	for _, summary := range summaries {
		names = append(names, summary.Mirror)
	}
	return names, err
}

// printDescription follows a table with its errors, each said once however many partitions share it.
func (c *command) printDescription(rows []describeRow) error {
	if err := printRows(c.output, describeColumns, rows); err != nil || c.json {
		return err
	}
	type note struct{ mirror, message string }
	sharing := make(map[note]int)
	for _, r := range rows {
		sharing[note{r.Mirror, r.ErrorMessage}]++
	}
	for _, r := range rows {
		key := note{r.Mirror, r.ErrorMessage}
		switch count := sharing[key]; {
		case count == 0 || r.ErrorMessage == "":
		case r.State == mirror.Failed:
			c.notef("%s: %s", r.Mirror, r.ErrorMessage)
		case count == 1:
			c.notef("%s: %s-%d: %s", r.Mirror, r.Topic, r.Partition, r.ErrorMessage)
		default:
			c.notef("%s: %s-%d and %d more: %s", r.Mirror, r.Topic, r.Partition, count-1, r.ErrorMessage)
		}
		delete(sharing, key)
	}
	return nil
}
