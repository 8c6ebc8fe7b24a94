package ledger

import (
	"errors"
	"testing"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
)

// FuzzRecords asks of a stored record what every host and action asks first.
func FuzzRecords(f *testing.F) {
	f.Add([]byte(`{"format":2,"data":{"segments":[[0,0],[10,4]],"anchor":{"sequence":3,"offset":7},"producerIds":[7]}}`), int64(5))
	f.Add([]byte(`{"format":2,"data":{"starts":[5,0],"lineage":["east"],"generation":1,"partitions":2}}`), int64(1))
	f.Add([]byte(`{"format":99,"data":{}}`), int64(0))
	f.Fuzz(func(t *testing.T, stored []byte, offset int64) {
		entry := coordinator.Entry{Key: "fuzz", Value: stored, Version: 1}
		partition, topic := decode[Partition](entry), decode[Topic](entry)
		for _, err := range []error{partition.Err, topic.Err, decode[Control](entry).Err, decode[GroupMemory](entry).Err} {
			if err != nil && !errors.Is(err, lifecycle.ErrUnreadableState) {
				t.Errorf("got %v", err)
			}
		}
		partition.Value.Mirrored(offset)
		partition.Value.Rewind(offset)
		topic.Value.Start(int32(offset & 0xff))
		topic.Value.CameFrom("east")
		topic.Value.Names("orders")
	})
}
