package properties_test

import (
	"errors"
	"fmt"
	"log"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/clustermirror/clustermirror/mirror"
	"github.com/clustermirror/clustermirror/mirror/properties"
)

func Example() {
	// properties.Load takes a path.
	file, err := properties.Parse("dr.properties", strings.NewReader(`
bootstrap.servers = east-1:9092, east-2:9092
topics.include    = orders.*
topics.exlude     = orders-test
`))
	if err != nil {
		log.Fatal(err)
	}
	for _, warning := range file.Warnings() {
		fmt.Println(warning)
	}
	source, err := file.Cluster()
	if err != nil {
		log.Fatal(err)
	}
	options, err := file.Options()
	if err != nil {
		log.Fatal(err)
	}
	m, err := mirror.New("dr", source, mirror.Cluster(kgo.SeedBrokers("west:9092")), options...)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(m.Name(), "is ready to run")
	// Output:
	// dr.properties:4: "topics.exlude": ignoring an unknown key: did you mean topics.exclude?
	// dr is ready to run
}

func ExampleFile_Flow() {
	file, err := properties.Parse("mm2.properties", strings.NewReader(`
clusters = east, west
east.bootstrap.servers = east:9092
west.bootstrap.servers = west:9092
east->west.enabled = true
east->west.topics  = orders.*
tasks.max = 4
`))
	if err != nil {
		log.Fatal(err)
	}
	flow, err := file.Flow("east->west")
	if err != nil {
		log.Fatal(err)
	}
	source, sourceErr := flow.Source().Cluster()
	destination, destinationErr := flow.Destination().Cluster()
	options, err := flow.Options()
	if err = errors.Join(err, sourceErr, destinationErr); err != nil {
		log.Fatal(err)
	}
	m, err := mirror.New(flow.MirrorName(), source, destination, options...)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(flow.Ignored())
	fmt.Println(m.Name(), "is ready to run")
	// Output:
	// [mm2.properties:7: "tasks.max": ignoring a key that has no effect on this mirror]
	// east-west is ready to run
}
