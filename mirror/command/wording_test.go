package command

import (
	"fmt"
	"strings"
	"testing"

	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/mirror"
)

func divergedIn(partitions int32) (err error) {
	for partition := range partitions {
		err = multierr.Append(err, &mirror.Failure{Topic: "orders", Partition: partition, Offset: 7, Cause: mirror.ErrDiverged, Detail: "why", Remedy: "recover"})
	}
	return err
}

func TestAnErrorGivesTheRemedyOfLikeFailuresOnce(t *testing.T) {
	const want = "cannot promote: orders-0 at offset 7: logs diverged: why. To go on, recover. Likewise orders-1, orders-2, orders-3."
	if got := foldedError(fmt.Errorf("cannot promote: %w", divergedIn(4))); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAFailureOfTheOppositeMirrorGetsNoCommandForThisOne(t *testing.T) {
	if lines := strings.Join(new(command).afterError(oppositeError{divergedIn(1)}), "\n"); strings.Contains(lines, "kafka-mirrors") || !strings.Contains(lines, "old source") {
		t.Errorf("the error is followed by:\n%s", lines)
	}
}

func TestARecoveryDoesNotAskForItself(t *testing.T) {
	if step := whileRecovering("waiting: " + divergedIn(1).Error()); strings.Contains(step, "To go on") {
		t.Errorf("the step is %q", step)
	}
}

func TestAWrongSourceIsFollowedByTheRuleForTheAddresses(t *testing.T) {
	c := new(command)
	c.bootstrapServer, c.mirrorConfig = "west:9092", "from-west.properties"
	for _, err := range []error{mirror.ErrLoop, mirror.ErrClusterChanged} {
		if lines := strings.Join(c.afterError(err), "\n"); !strings.Contains(lines, "from-west.properties the source") {
			t.Errorf("%v is followed by %q", err, lines)
		}
	}
}

func TestNoProposedRecoveryTakesSeveralTopics(t *testing.T) {
	c := &command{}
	one, two := []*mirror.Failure{{Topic: "a"}, {Topic: "a", Partition: 1}}, []*mirror.Failure{{Topic: "a"}, {Topic: "b"}}
	if lines := c.afterDivergence("dr", one); !strings.HasSuffix(lines[1], "--recover --policy POLICY") {
		t.Errorf("for one topic: %q", lines)
	}
	if lines := c.afterDivergence("dr", two); !strings.HasSuffix(lines[1], "--topics TOPIC") {
		t.Errorf("for two topics: %q", lines)
	}
}
