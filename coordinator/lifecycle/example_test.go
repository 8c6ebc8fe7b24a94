package lifecycle_test

import (
	"fmt"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
)

func ExampleAction_Next() {
	fmt.Println(lifecycle.Stop.Next("orders", lifecycle.Paused))
	fmt.Println(lifecycle.Pause.Next("orders", lifecycle.Stopped))
	// Output:
	// STOPPING <nil>
	// STOPPED cannot pause: topic orders is STOPPED; start it first
}
