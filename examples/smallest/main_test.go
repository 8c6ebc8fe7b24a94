package main

import (
	"context"
	"fmt"
	"testing"

	"github.com/clustermirror/clustermirror/mirror/testkit"
)

func TestItCopiesOrders(t *testing.T) {
	east, west := testkit.NewCluster(t, "east"), testkit.NewCluster(t, "west")
	east.Write("orders", "a", "b", "c")

	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() { ended <- run(ctx, east.Address(), west.Address()) }()

	testkit.Eventually(t, func() error {
		if got := west.Read("orders").String(); got != "a@0 b@1 c@2" {
			return fmt.Errorf("west holds %q", got)
		}
		return nil
	})
	cancel()
	if err := <-ended; err != nil {
		t.Error(err)
	}
}
