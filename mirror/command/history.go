package command

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/clustermirror/clustermirror/mirror"
)

var historyColumns = []string{"TIME", "ACTOR", "ACTION", "STATE", "SUBJECTS", "REASON"}

type historyRow struct {
	At       time.Time    `json:"at"`
	Actor    string       `json:"actor"`
	Action   string       `json:"action"`
	State    mirror.State `json:"state"`
	Subjects []string     `json:"subjects"`
	Reason   string       `json:"reason"`
}

func (r historyRow) cells() []any {
	subjects := strings.NewReplacer(", ", ",", " and ", ",+", " more", "").Replace(some(r.Subjects))
	return []any{r.At.Format(time.RFC3339), r.Actor, r.Action, r.State, subjects, prose(r.Reason)}
}

func history(ctx context.Context, c *command) error {
	transitions, failed := withAdmin(ctx, c, defaultTimeout, func(ctx context.Context, admin *mirror.Admin) ([]mirror.Transition, error) {
		return admin.History(ctx, c.mirror)
	})
	// History gives the readable entries together with the error for a damaged one, and both are shown.
	if failed != nil && len(transitions) == 0 {
		return failed
	}
	var rows []historyRow
	for _, t := range transitions {
		if len(t.Subjects) == 0 || slices.ContainsFunc(t.Subjects, c.concerns) {
			rows = append(rows, historyRow{t.At.UTC(), t.Actor, string(t.Action), t.State, orEmpty(t.Subjects), t.Reason})
		}
	}
	return cmp.Or(printRows(c.output, historyColumns, rows), failed)
}

// concerns reports whether --topics matches a subject, which is a topic or a partition such as "orders-3".
func (c *command) concerns(subject string) bool {
	topic, isPartition := strings.CutSuffix(strings.TrimRight(subject, "0123456789"), "-")
	return c.topics.match(subject) || isPartition && c.topics.match(topic)
}
