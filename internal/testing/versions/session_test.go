//go:build !race

package versions

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/mirror"
)

// A reader that is not told of a new leader epoch would copy on past a truncation.
func TestEveryFetchChecksTheLeaderEpoch(t *testing.T) {
	p := newPair(t, oldest, oldest.shared(t), newest.shared(t))
	p.create(1)
	p.write(0, 1)
	client, want := cluster.Client{Client: p.a.Client}, cluster.Want{Log: p.sourceLog(), MaxBytes: 1}
	var session cluster.Session
	for _, expected := range []error{nil, kerr.UnknownLeaderEpoch} {
		fetched, err := session.Fetch(p.ctx(), client, []cluster.Want{want}, 1, 0)
		mirrortest.Must(t, "fetch", err)
		if err := fetched[want.TopicPartition].Err; !errors.Is(err, expected) {
			t.Errorf("a fetch in epoch %d gives %v, want %v", want.Epoch, err, expected)
		}
		want.Epoch++
	}
}

func (p pair) sourceLog() cluster.Log {
	p.Helper()
	metadata, err := cluster.Client{Client: p.a.Client}.Describe(p.ctx(), cluster.Alike(p.name))
	mirrortest.Must(p, "describe", err)
	log, err := metadata.Log(mirror.TopicPartition{Topic: p.name})
	mirrortest.Must(p, "find the leader", err)
	return log
}
