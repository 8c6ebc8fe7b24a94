package cut

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/clustermirror/clustermirror/internal/kafka/batch"
)

func FuzzCommits(f *testing.F) {
	key := kmsg.OffsetCommitKey{Version: 1, Group: "billing", Topic: "orders", Partition: 2}
	for version := range int16(5) {
		value := kmsg.OffsetCommitValue{Version: version, Offset: 42, Metadata: "note"}
		f.Add(key.AppendTo(nil), value.AppendTo(nil))
	}
	f.Fuzz(func(t *testing.T, key, value []byte) {
		var builder batch.Builder
		builder.Add(0, batch.AppendBody(nil, key, value))
		positions := groupPositions{inSet: func(group string) bool { return group == "billing" }}
		commits, err := positions.parse(builder.Take())
		if len(commits) > 1 || len(commits) == 1 && (err != nil || commits[0].Group != "billing") {
			t.Errorf("one record gives %+v and %v", commits, err)
		}
	})
}
