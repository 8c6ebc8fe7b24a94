package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
)

// workload is a source topic of the same name. The child gets the exported fields.
type workload struct {
	Name       string
	Partitions int32
	Records    int64

	codec      kgo.CompressionCodec
	valueBytes int
	// batchBytes bounds a source batch before compression.
	batchBytes int32
	target     target
}

// target is what the mirror must reach, as multiples of the loop's figures. 0 sets no bound.
type target struct{ leastSpeed, mostCPU float64 }

var workloads = []workload{
	{
		Name: "lz4-256k", Partitions: 12, Records: 3_000_000,
		codec: kgo.Lz4Compression(), valueBytes: 1000, batchBytes: 256 << 10,
		target: target{leastSpeed: 2, mostCPU: 0.25},
	},
	{
		// Two records do not fit in a batch.
		Name: "one-record", Partitions: 1, Records: 500_000,
		codec: kgo.NoCompression(), valueBytes: 300, batchBytes: 512,
		target: target{leastSpeed: 0.5},
	},
}

func workloadNames() string {
	var names []string
	for _, w := range workloads {
		names = append(names, w.Name)
	}
	return strings.Join(names, ",")
}

func findWorkload(name string) (workload, error) {
	i := slices.IndexFunc(workloads, func(w workload) bool { return w.Name == name })
	if i < 0 {
		return workload{}, fmt.Errorf("there is no workload %q: choose from %s", name, workloadNames())
	}
	return workloads[i], nil
}

func pickWorkloads(names string, size float64) (picked []workload, _ error) {
	for name := range strings.SplitSeq(names, ",") {
		w, err := findWorkload(name)
		if err != nil {
			return nil, err
		}
		w.Records = max(int64(w.Partitions), int64(float64(w.Records)*size))
		picked = append(picked, w)
	}
	return picked, nil
}
