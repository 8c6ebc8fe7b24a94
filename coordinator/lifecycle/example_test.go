package lifecycle_test

import (
	"fmt"
	"time"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
)

func ExampleProgress() {
	p := lifecycle.Progress{
		TopicPartition: lifecycle.TopicPartition{Topic: "orders", Partition: 3}, State: lifecycle.Mirroring, Position: 90,
		Source: lifecycle.Reading{Offset: 100, At: time.Now()}, Destination: lifecycle.Reading{Offset: 90, At: time.Now()},
	}
	fmt.Println(p)
	p.Source.Stale = true
	fmt.Println(p)
	// Output:
	// orders-3 MIRRORING, lag 10
	// orders-3 MIRRORING, lag unknown
}
