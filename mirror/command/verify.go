package command

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/clustermirror/clustermirror/mirror"
)

var verifyColumns = []string{"MIRROR", "TOPIC", "PARTITION", "COMPARED", "NOT-COMPARED", "LAG", "RESULT"}

// verdict is the RESULT column.
type verdict string

const (
	verified   verdict = "VERIFIED"
	behind     verdict = "VERIFIED_PREFIX"
	different  verdict = "DIFFERENT"
	unverified verdict = "UNVERIFIED"
)

type verifyRow struct {
	Mirror      string          `json:"mirror"`
	Topic       string          `json:"topic"`
	SourceTopic string          `json:"sourceTopic"`
	Partition   int32           `json:"partition"`
	Compared    int64           `json:"compared"`
	NotCompared *int64          `json:"notCompared"`
	Lag         *int64          `json:"lag"`
	Result      verdict         `json:"result"`
	Difference  *jsonDifference `json:"difference"`
	// ErrorMessage says why the partition is UNVERIFIED, or that a DIFFERENT one is FAILED too.
	ErrorMessage string `json:"errorMessage"`
}

type jsonDifference struct {
	SourceOffset      int64  `json:"sourceOffset"`
	DestinationOffset int64  `json:"destinationOffset"`
	Detail            string `json:"detail"`
}

func (r verifyRow) cells() []any {
	return []any{r.Mirror, r.Topic, r.Partition, r.Compared, r.NotCompared, r.Lag, r.Result}
}

func verifyRowOf(name string, p mirror.PartitionVerification) verifyRow {
	row := verifyRow{
		Mirror: name, Topic: p.Topic, SourceTopic: p.SourceTopic, Partition: p.Partition, Compared: p.Compared,
		NotCompared: ifKnown(p.NotCompared.Total(), p.OK()), Lag: ifKnown(p.Lag, p.OK()), Result: verified,
	}
	if p.Lag > 0 {
		row.Result = behind
	}
	if p.Err != nil {
		row.Result, row.ErrorMessage = unverified, p.Err.Error()
	}
	if p.Difference != nil {
		row.Result, row.Difference = different, (*jsonDifference)(p.Difference)
	}
	return row
}

func verify(ctx context.Context, c *command) error {
	m, _, err := c.newMirror()
	if err != nil {
		return err
	}
	verification, err := within(ctx, c, 0, func(ctx context.Context) (mirror.Verification, error) {
		bar := c.progress("reading both clusters' offsets")
		defer bar.finish()
		return m.Verify(ctx, c.topics.options(bar.option())...)
	})
	if err != nil {
		return err
	}
	var rows []verifyRow
	var notes []note
	failed := 0
	for _, p := range verification.Partitions {
		rows, notes = append(rows, verifyRowOf(m.Name(), p)), append(notes, explain(p)...)
		if !p.OK() {
			failed++
		}
	}
	if err := printRows(c.output, verifyColumns, rows); err != nil {
		return err
	}
	if !c.json {
		c.printNotes(notes)
	}
	if !verification.OK() {
		return fmt.Errorf("%d of %d partitions did not pass. To see their state: %s", failed, len(rows), c.onTopics(c.mirror, "--describe"))
	}
	return nil
}

func explain(p mirror.PartitionVerification) (notes []note) {
	add := func(text string, namesSubject bool) {
		notes = append(notes, note{subject: p.TopicPartition.String(), topic: p.Topic, text: text, namesSubject: namesSubject})
	}
	if p.Difference != nil {
		add(fmt.Sprint(p.Difference), false)
	}
	switch n := p.NotCompared; {
	case p.Err != nil:
		add(p.Err.Error(), errors.As(p.Err, new(*mirror.Failure)))
	case p.OK() && n.Total() > 0:
		counted := func(count int64, reason string) []string {
			if count == 0 {
				return nil
			}
			return []string{fmt.Sprint(count, " ", reason)}
		}
		add("not compared: "+strings.Join(slices.Concat(
			counted(n.Trimmed, "trimmed on one side"), counted(n.Lost, "lost"), counted(n.Compacted, "compacted on one side"),
			counted(n.Unmapped, "beyond the offset map"), counted(n.Stranded, "stranded"), counted(n.LeftOut, "before start.position"),
		), ", "), false)
	}
	return notes
}
