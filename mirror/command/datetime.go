package command

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/clustermirror/clustermirror/mirror"
)

// kafkaDatetime is the form that kafka-consumer-groups.sh takes, in which the zone may be left out. A fraction may follow the seconds.
const kafkaDatetime = "2006-01-02T15:04:05"

func (c *command) setDatetime(text string) error {
	for _, layout := range []string{time.RFC3339, kafkaDatetime} {
		if at, err := time.Parse(layout, text); err == nil {
			c.datetime = &at
			return nil
		}
	}
	return errors.New("it must be a date and a time, as in 2026-03-01T09:30:00Z or 2026-03-01T10:30:00.250+01:00")
}

type timeRow struct {
	mirror.TopicPartition
	Offset *int64 `json:"offset"`
	// Timestamp is null at the end of the log.
	Timestamp    *time.Time `json:"timestamp"`
	ErrorMessage string     `json:"errorMessage"`
}

// translateTime prints lines for kafka-consumer-groups.sh --reset-offsets --from-file, which takes no heading.
func translateTime(ctx context.Context, c *command) error {
	if c.partition != nil || c.offset != nil {
		return usagef("--to-datetime takes neither --partition nor --offset")
	}
	admin, err := c.newAdmin()
	if err != nil {
		return err
	}
	defer admin.Close()
	progress := c.progress("searching")
	found, err := within(ctx, c, 0, func(ctx context.Context) ([]mirror.TimeOffset, error) {
		return admin.OffsetsAt(ctx, c.mirror, *c.datetime, c.topics.options(progress.option())...)
	})
	if progress.finish(); err != nil {
		return err
	}
	rows, lines, failed := []timeRow{}, []string{}, []note{}
	for _, f := range found {
		row := timeRow{TopicPartition: f.TopicPartition, Offset: ifKnown(f.Offset, f.Err == nil), Timestamp: ifKnown(f.Timestamp.UTC(), !f.Timestamp.IsZero())}
		if f.Err != nil {
			row.ErrorMessage = f.Err.Error()
			failed = append(failed, note{subject: f.String(), topic: f.Topic, text: row.ErrorMessage})
		} else {
			lines = append(lines, fmt.Sprintf("%s,%d,%d", f.Topic, f.Partition, f.Offset))
		}
		rows = append(rows, row)
	}
	if c.printNotes(failed); c.json {
		err = c.printJSON(rows)
	} else {
		err = c.printLines(lines...)
	}
	if err != nil || len(failed) == 0 {
		return err
	}
	return fmt.Errorf("%d of %d partitions could not be searched", len(failed), len(rows))
}
