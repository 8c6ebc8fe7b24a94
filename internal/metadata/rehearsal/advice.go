package rehearsal

import (
	"context"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
)

// Adviser is a synchronizer that can tell what a round would meet, and whose work is not by topic.
type Adviser interface {
	// Advise writes to the stage's draft, and nowhere else.
	Advise(ctx context.Context, stage Stage) Advice
}

// Advice is what a round would leave undone, and what would make it fail.
type Advice struct {
	Skipped []lifecycle.Skipped
	// Optional lists the rights without which the round does less, and does not fail.
	Optional []MissingRight
	// Err can combine several errors, and each can be a [MissingRight].
	Err error
}

// MissingRight is an operation that a cluster does not allow the mirror.
type MissingRight struct {
	Side      cluster.Side
	Operation kmsg.ACLOperation
	// Group is empty for a right on the cluster.
	Group string
	// Purpose completes the sentence "The mirror needs this right …".
	Purpose string
}

func (m MissingRight) Error() string {
	resource := "the " + string(m.Side) + " cluster"
	if m.Group != "" {
		resource = fmt.Sprintf("group %s of the %s", m.Group, m.Side)
	}
	operation := strings.NewReplacer("DESCRIBE", "Describe", "ALTER", "Alter", "_CONFIGS", "Configs").Replace(m.Operation.String())
	return fmt.Sprintf("grant the mirror's principal %s on %s, %s", operation, resource, m.Purpose)
}
