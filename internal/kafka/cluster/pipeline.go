package cluster

import (
	"cmp"
	"context"
	"sync"
)

// Pipeline sends several requests to one leader, in order and once, without waiting for the answers in between. A broker serves
// one request of a connection at a time, so only the last waits for the replicas. It must name every log that the others do.
// MayWrite is asked before each request, and the error says why some were not sent.
func (c Client) Pipeline(ctx context.Context, requests [][]Append, mayWrite func() error) (answers []Offsets, sent int, _ error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answers = make([]Offsets, len(requests))
	c, done, err := c.onOneConnection(ctx, requests[0][0].Leader)
	if err != nil {
		return answers, 0, err
	}
	defer func() { done(ctx.Err() != nil) }()
	var asking sync.WaitGroup
	defer asking.Wait()
	for ; sent < len(requests); sent++ {
		if err := cmp.Or(mayWrite(), ctx.Err()); err != nil {
			return answers, sent, err
		}
		i, begun := sent, make(chan struct{})
		begin, acks := sync.OnceFunc(func() { close(begun) }), LeaderOnly
		if i == len(requests)-1 {
			acks = AllReplicas
		}
		asking.Go(func() {
			reply, err := c.produce(ctx, requests[i], acks, begin)
			if err != nil {
				// The rest would go out on a new connection, and could overtake this one.
				cancel()
			}
			begin()
			answers[i] = produceAnswers(requests[i], reply, err)
		})
		<-begun
	}
	return answers, sent, nil
}
