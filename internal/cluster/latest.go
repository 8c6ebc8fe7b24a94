package cluster

import (
	"context"
	"sync"
	"time"

	"github.com/clustermirror/clustermirror/internal/parallel"
)

// opinionTimeout keeps a broker that has gone silent from holding up a failover.
const opinionTimeout = time.Second

// DescribeLatest is Describe with the latest leaders that any broker knows of. A deposed leader
// names itself and answers with an old end, so only the other brokers can give it away.
func (c Client) DescribeLatest(ctx context.Context, topics ...string) (Metadata, error) {
	latest, err := c.Describe(ctx, topics...)
	if err != nil || len(latest.Brokers) < 2 {
		return latest, err
	}
	ctx, cancel := context.WithTimeout(ctx, opinionTimeout)
	defer cancel()
	var mu sync.Mutex
	// A broker that does not answer has no say.
	_ = parallel.Each(latest.Brokers, func(broker int32) error {
		opinion, err := c.metadata(ctx, c.Broker(int(broker)), metadataRequest(topics))
		if err == nil {
			mu.Lock()
			defer mu.Unlock()
			latest.takeLaterLeaders(opinion)
		}
		return nil
	})
	return latest, nil
}

// takeLaterLeaders ignores a topic that the other knows under another ID, since its epochs count anew.
func (m Metadata) takeLaterLeaders(other Metadata) {
	for name, topic := range m.Topics {
		theirs := other.Topics[name]
		if theirs.Err != nil || theirs.ID != topic.ID {
			continue
		}
		for i := range min(len(topic.Logs), len(theirs.Logs)) {
			if theirs.Logs[i].Epoch > topic.Logs[i].Epoch {
				topic.Logs[i] = theirs.Logs[i]
			}
		}
	}
}
