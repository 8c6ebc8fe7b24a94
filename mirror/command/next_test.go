package command

import (
	"fmt"
	"log/slog"
	"net"
	"strings"
	"testing"

	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/mirror"
)

func parsed(t *testing.T, args string) *command {
	c := new(command)
	mirrortest.Must(t, "parse", c.parse(strings.Fields(args)))
	return c
}

func TestAProposedCommandKeepsTheClusterAndTheTopics(t *testing.T) {
	for args, want := range map[string]string{
		"--bootstrap-server w:1 --command-config w.p --topics a.*,it's": `--bootstrap-server w:1 --command-config w.p --mirror dr --stop --topics 'a.*' --topics 'it'\''s'`,
		"--mm2-config mm2.p --flow e->w":                                `--mm2-config mm2.p --flow 'e->w' --mirror dr --stop`,
		"--bootstrap-server w:1 --store postgres://me:secret@db/state":  `--bootstrap-server w:1 --store URL --mirror dr --stop`,
	} {
		if got := parsed(t, "--status --mirror dr "+args).onTopics("dr", "--stop"); got != "kafka-mirrors "+want {
			t.Errorf("after %s it proposes %s", args, got)
		}
	}
}

func TestAnErrorIsFollowedByTheNextCommand(t *testing.T) {
	c := parsed(t, "--pause --mirror dr --bootstrap-server w:1")
	for want, err := range map[string]error{
		"w:1 --list":                  mirror.ErrUnknownMirror,
		"dr --describe":               mirror.ErrUnknownTopic,
		"dr --export-stranded":        &mirror.Failure{Cause: mirror.ErrForeignWrite},
		`dr --resume --topics 'a\.b'`: &mirror.TransitionError{Topic: "a.b", State: mirror.Paused},
		"Applications may be writing": &mirror.TransitionError{Topic: "a.b", State: mirror.Stopped},
		"must name the destination, ": &net.OpError{Op: "dial", Err: net.ErrClosed},
	} {
		if got := strings.Join(c.afterError(fmt.Errorf("wrapped: %w", err)), "\n"); !strings.Contains(got, want) {
			t.Errorf("%v is followed by %q, which lacks %q", err, got, want)
		}
	}
}

func TestAHostLogsEachStateOfATopicOnce(t *testing.T) {
	logged := make(loggedStates)
	for i, step := range []struct {
		first, second mirror.State
		want          string
	}{
		{mirror.Mirroring, mirror.LogAlignment, ""}, {mirror.Mirroring, mirror.Mirroring, "MIRRORING"},
		{mirror.LogAlignment, mirror.Mirroring, ""}, {mirror.Mirroring, mirror.Mirroring, ""},
		{mirror.Mirroring, mirror.Failed, ""}, {mirror.Mirroring, mirror.Mirroring, "MIRRORING"}, {mirror.Stopped, mirror.Stopped, "STOPPED"},
	} {
		var log strings.Builder
		partitions := make([]mirror.PartitionStatus, 2)
		partitions[0].Topic, partitions[0].State, partitions[1].Topic, partitions[1].State = "orders", step.first, "orders", step.second
		logged.log(slog.New(slog.NewTextHandler(&log, nil)), mirror.Status{Partitions: partitions})
		if got := log.String(); (got == "") != (step.want == "") || !strings.Contains(got, step.want) {
			t.Errorf("step %d logs %q, want %q", i, got, step.want)
		}
	}
}
