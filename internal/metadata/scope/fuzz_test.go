package scope

import (
	"testing"

	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
)

func FuzzNaming(f *testing.F) {
	f.Add("east.", `(?P<kind>\w+)-(.*)`, "${kind}.$2_old", "orders-eu")
	f.Add("", "(.*)", "$1", "__consumer_offsets")
	f.Fuzz(func(t *testing.T, prefix, pattern, replacement, topic string) {
		naming, err := NewNaming(prefix, []Rename{{Pattern: pattern, Replacement: replacement}})
		if err != nil {
			return
		}
		naming.Circles(cluster.SourceTopic(topic))
		names := cluster.Names{Source: cluster.SourceTopic(topic), Destination: naming.Apply(cluster.SourceTopic(topic))}
		if refusal(names) == "" && !cluster.LegalName(string(names.Destination)) {
			t.Errorf("%+v is not refused", names)
		}
	})
}
