package simulation

import (
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/clustermirror/clustermirror/internal/testing/brokermodel"
)

// A masked topic loses the records whose value ends in 0, 3, 6 or 9, and the others get one header in place of theirs.
// The oracle remembers the source's log as the mask leaves it, so every other check holds as it is.

const maskHeader = "masked"

func maskKeeps(value []byte) bool { return len(value) > 0 && value[len(value)-1]%3 != 0 }

// applyMask is the function that the hosts are given.
func applyMask(record *kgo.Record) (keep bool, _ error) {
	record.Headers = []kgo.RecordHeader{{Key: maskHeader, Value: record.Key}}
	return maskKeeps(record.Value), nil
}

// asMasked is what the oracle expects of a record.
func asMasked(record brokermodel.Record) (_ brokermodel.Record, keep bool) {
	record.Headers = []brokermodel.Header{{Key: maskHeader, Value: record.Key}}
	return record, maskKeeps(record.Value)
}
