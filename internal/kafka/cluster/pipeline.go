package cluster

import (
	"cmp"
	"context"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Pipeline sends several requests to one leader, in order and once, without waiting for the answers in between. A broker serves
// one request of a connection at a time, so only the last waits for the replicas. It must name every log that the others do.
// MayWrite is asked before each request, and the error says why some were not sent.
func (c Client) Pipeline(ctx context.Context, requests [][]Append, mayWrite func() error) (answers []Offsets, sent int, _ error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answers = make([]Offsets, len(requests))
	var asking sync.WaitGroup
	defer asking.Wait()
	for ; sent < len(requests); sent++ {
		if err := cmp.Or(mayWrite(), ctx.Err()); err != nil {
			return answers, sent, err
		}
		i, begun := sent, make(chan struct{})
		request := orderedProduce{produceRequest(requests[i]), sync.OnceFunc(func() { close(begun) })}
		if i < len(requests)-1 {
			request.Acks = 1
		}
		asking.Go(func() {
			reply, err := ask[*kmsg.ProduceResponse](ctx, c, requests[i][0].Leader, request)
			if err != nil {
				// The rest would go out on a new connection, and could overtake this one.
				cancel()
			}
			request.begin()
			answers[i] = produceAnswers(requests[i], reply, err)
		})
		<-begun
	}
	return answers, sent, nil
}

// orderedProduce tells when franz-go begins to write it, after which no later request can get before it. Being of
// another type than kmsg's, it also keeps its own acks, which franz-go would replace with the client's.
type orderedProduce struct {
	*kmsg.ProduceRequest
	begin func()
}

func (r orderedProduce) AppendTo(dst []byte) []byte {
	r.begin()
	return r.ProduceRequest.AppendTo(dst)
}
