package main

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/clustermirror/clustermirror/internal/testing/proxy"
)

// write is a request with copied records or padding, by the indexes of its host and its broker.
type write struct{ host, broker int }

// traffic tells from what passes the proxies when the copy moves.
type traffic struct {
	// brokers holds the destination's addresses.
	brokers []string
	topics  []string
	// writes is unbuffered, so only a write that happens during a wait ends it.
	writes chan write
	// topicIDs maps the destination's topics to their [16]byte IDs.
	topicIDs sync.Map
	// leaderOnly counts the requests that leave the wait for the replicas to a later batch or a marker.
	leaderOnly atomic.Int64
}

func (t *traffic) topicID(topic string) [16]byte {
	stored, _ := t.topicIDs.Load(topic)
	id, _ := stored.([16]byte)
	return id
}

func (t *traffic) copies(r proxy.Request) bool {
	return r.Key == kmsg.WriteTxnMarkers || slices.ContainsFunc(t.topics, func(topic string) bool {
		id := t.topicID(topic)
		return id != [16]byte{} && r.Produces(id)
	})
}

func (t *traffic) observer(host int) func(proxy.Request) {
	return func(r proxy.Request) {
		if broker := slices.Index(t.brokers, r.Broker); broker >= 0 && t.copies(r) {
			if request, err := r.Decode(); err == nil && r.Key == kmsg.Produce && request.(*kmsg.ProduceRequest).Acks == 1 {
				t.leaderOnly.Add(1)
			}
			select {
			case t.writes <- write{host, broker}:
			default:
			}
		}
	}
}

func (t *traffic) await(ctx context.Context, patience time.Duration, wanted func(write) bool) (write, bool) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		select {
		case w := <-t.writes:
			if wanted(w) {
				return w, true
			}
		case <-ctx.Done():
			return write{}, false
		}
	}
}
