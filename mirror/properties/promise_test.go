package properties

import (
	"slices"
	"testing"

	"github.com/clustermirror/clustermirror/internal/testing/promise"
)

func TestPromisedNames(t *testing.T) {
	names := slices.Concat(clientKeys, registryKeys)
	for _, key := range MirrorKeys() {
		names = append(names, key.Name)
	}
	for _, key := range slices.Concat(flowKeys, consumerKeys) {
		names = append(names, "MirrorMaker's "+key)
	}
	promise.Keep(t, "testdata/promised.txt", names)
}
