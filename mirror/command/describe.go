package command

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/clustermirror/clustermirror/mirror"
)

var describeColumns = []string{"MIRROR", "TOPIC", "PARTITION", "SOURCE-OFFSET", "DESTINATION-OFFSET", "LAG", "STATE"}

type describeRow struct {
	Mirror            string            `json:"mirror"`
	Topic             string            `json:"topic"`
	Partition         int32             `json:"partition"`
	SourceOffset      *int64            `json:"sourceOffset"`
	DestinationOffset *int64            `json:"destinationOffset"`
	Lag               *int64            `json:"lag"`
	State             mirror.State      `json:"state"`
	RetryAttempt      int               `json:"retryAttempt"`
	ErrorMessage      string            `json:"errorMessage"`
	OffsetsIdentical  bool              `json:"offsetsIdentical"`
	LagMs             *int64            `json:"lagMs"`
	SourceOffsetAt    *time.Time        `json:"sourceOffsetAt"`
	HeldBackBy        mirror.Bottleneck `json:"heldBackBy"`
	WaitingFor        string            `json:"waitingFor"`
	Missing           *mirror.Range     `json:"missing"`
	Lost              []mirror.Range    `json:"lost"`
	Stranded          []mirror.Range    `json:"stranded"`
	// IdenticalFrom is null while new records get other offsets than they have on the source.
	IdenticalFrom  *int64            `json:"identicalFrom"`
	ReadOnly       mirror.Protection `json:"readOnly"`
	ReadOnlyReason string            `json:"readOnlyReason"`
	SourceTopic    string            `json:"sourceTopic"`
	// Warnings holds the warnings of the mirror and of the topic.
	Warnings []string `json:"warnings"`
	// The recovery point is the topic's, and the transactions are the mirror's.
	recoveryFields
	Transactions jsonTransactions `json:"transactions"`
	syncFields
}

func (r describeRow) cells() []any {
	return []any{r.Mirror, r.Topic, r.Partition, r.SourceOffset, r.DestinationOffset, r.Lag, r.State}
}

func describeRowOf(name string, p mirror.PartitionStatus) describeRow {
	lagTime, timeKnown := p.LagTime()
	row := describeRow{
		Mirror: name, Topic: p.Topic, Partition: p.Partition,
		SourceOffset:      ifKnown(p.Source.Offset, p.Source.Known()),
		DestinationOffset: ifKnown(p.Destination.Offset, p.Destination.Known()),
		Lag:               ifKnown(p.Lag()),
		State:             p.State, RetryAttempt: p.RetryAttempt, ErrorMessage: p.Fault, OffsetsIdentical: p.OffsetsIdentical,
		IdenticalFrom: ifKnown(p.IdenticalFrom, p.IdenticalFrom >= 0),
		LagMs:         ifKnown(lagTime.Milliseconds(), timeKnown), SourceOffsetAt: ifEver(p.Source.At), HeldBackBy: p.HeldBackBy,
		WaitingFor: p.WaitingFor, Missing: ifKnown(p.Missing, p.Missing.Len() > 0), Lost: orEmpty(p.Lost), Stranded: orEmpty(p.Stranded),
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
	read := func() ([]mirror.Status, error) {
		return within(ctx, c, defaultTimeout, func(ctx context.Context) ([]mirror.Status, error) { return c.statuses(ctx, admin) })
	}
	if c.watch {
		return c.keepDescribing(ctx, read)
	}
	statuses, err := read()
	if err != nil {
		return err
	}
	if len(statuses) == 0 {
		c.noteNoMirrors()
	}
	return c.printDescription(statuses)
}

func (c *command) statuses(ctx context.Context, admin *mirror.Admin) ([]mirror.Status, error) {
	mirrors := []mirror.Summary{{Mirror: c.mirror}}
	if c.mirror == "" {
		var err error
		if mirrors, err = admin.List(ctx); err != nil {
			return nil, err
		}
	}
	statuses := make([]mirror.Status, len(mirrors))
	// The calls run in parallel, because each may wait some seconds for a sign of life from its mirror's hosts.
	var calls errgroup.Group
	for i, m := range mirrors {
		calls.Go(func() (err error) {
			statuses[i], err = admin.Describe(ctx, m.Mirror)
			return err
		})
	}
	return statuses, calls.Wait()
}

func (c *command) describeRows(statuses []mirror.Status) (rows []describeRow) {
	for _, status := range statuses {
		syncs, topics := syncFieldsOf(status), make(map[string]mirror.TopicStatus)
		for _, topic := range status.Topics {
			topics[topic.Topic] = topic
		}
		for _, p := range status.Partitions {
			if c.topics.match(p.Topic) && (!c.failed || p.State == mirror.Failed) {
				row := describeRowOf(status.Mirror, p)
				row.SourceTopic = topics[p.Topic].SourceTopic
				row.ReadOnly, row.ReadOnlyReason, row.syncFields = topics[p.Topic].ReadOnly, topics[p.Topic].Reason, syncs
				row.recoveryFields, row.Transactions = recoveryFieldsOf(topics[p.Topic].RecoveryPoint), jsonTransactionsOf(status.Transactions)
				if row.Warnings = orEmpty(status.Warnings); topics[p.Topic].Warning != "" {
					row.Warnings = append(slices.Clip(row.Warnings), topics[p.Topic].Warning)
				}
				rows = append(rows, row)
			}
		}
	}
	return rows
}

// printDescription prints the table to stdout. Scripts depend on its columns, so everything else goes to stderr as notes.
func (c *command) printDescription(statuses []mirror.Status) error {
	rows := c.describeRows(statuses)
	if err := printRows(c.output, describeColumns, rows); err != nil || c.json {
		return err
	}
	if !c.failed {
		for _, status := range statuses {
			c.noteReadiness(status)
		}
	}
	c.printNotes(partitionNotes(rows))
	for _, status := range statuses {
		var divergences []*mirror.Failure
		for _, p := range status.Partitions {
			if p.Failure != nil && diverged(p.Failure) && c.topics.match(p.Topic) {
				divergences = append(divergences, p.Failure)
			}
		}
		if len(divergences) > 0 {
			c.noteLines(c.afterDivergence(status.Mirror, divergences))
		}
	}
	return nil
}

func (r describeRow) note(text string) note {
	return note{lead: r.Mirror + ": ", subject: mirror.TopicPartition{Topic: r.Topic, Partition: r.Partition}.String(), topic: r.Topic, text: text}
}

// shifted reports whether the row shows no lag beside two offsets that differ.
func (r describeRow) shifted() bool {
	known := r.Lag != nil && r.SourceOffset != nil && r.DestinationOffset != nil
	return known && r.IdenticalFrom == nil && *r.Lag == 0 && *r.SourceOffset != *r.DestinationOffset
}

// partitionNotes tells where the two logs differ although the lag may be 0, and then which partitions fail or wait.
func partitionNotes(rows []describeRow) []note {
	var gaps, troubles []note
	for _, r := range rows {
		if len(r.Lost) > 0 {
			gaps = append(gaps, r.note(fmt.Sprintf("LOST: the source dropped offsets %v before they were copied", r.Lost)))
		}
		if len(r.Stranded) > 0 {
			gaps = append(gaps, r.note(fmt.Sprintf("only the destination has offsets %v: they are stranded, and --export-stranded saves their records", r.Stranded)))
		}
		if r.IdenticalFrom != nil && *r.IdenticalFrom > 0 {
			gaps = append(gaps, r.note(fmt.Sprintf("offsets are identical from %d on: --translate gives the earlier ones", *r.IdenticalFrom)))
		}
		if r.shifted() {
			gaps = append(gaps, r.note("all is copied, but at other offsets than on the source: --translate gives them"))
		}
		if r.ErrorMessage != "" {
			n := r.note(r.ErrorMessage)
			n.namesSubject = r.State == mirror.Failed
			troubles = append(troubles, n)
		} else if r.WaitingFor != "" {
			troubles = append(troubles, r.note("waiting for "+r.WaitingFor))
		}
	}
	return append(gaps, troubles...)
}
