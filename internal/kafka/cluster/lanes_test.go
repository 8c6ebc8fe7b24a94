package cluster

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func sharedClient(t *testing.T) (*kfake.Cluster, Client) {
	fake, err := kfake.NewCluster(kfake.NumBrokers(2))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(fake.Close)
	client, err := new(Clients).Dial(Source, ForCopying, []kgo.Opt{kgo.SeedBrokers(fake.ListenAddrs()[0])})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return fake, client
}

func TestALaneFindsABrokerThatHasMoved(t *testing.T) {
	fake, client := sharedClient(t)
	fetch := func() (err error) {
		// A lane's own look-up is brief, and can run out on a busy machine.
		for range 10 {
			if _, err = ask[*kmsg.FetchResponse](t.Context(), client, 1, fetchRequest(ReadCommitted, nil, 1)); err == nil {
				break
			}
		}
		return err
	}
	if err := errors.Join(fetch(), fake.RemoveNode(1)); err != nil {
		t.Fatal(err)
	}
	if _, _, err := fake.AddNode(1, 0); err != nil {
		t.Fatal(err)
	}
	if err := fetch(); err != nil {
		t.Error(err)
	}
}

func TestNoRequestQueuesBehindMarkersThatWereGivenUp(t *testing.T) {
	fake, client := sharedClient(t)
	ctx, giveUp := context.WithCancel(t.Context())
	fake.ControlKey(kmsg.WriteTxnMarkers.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		giveUp()
		return nil, nil, true
	})
	if _, err := ask[*kmsg.WriteTxnMarkersResponse](ctx, client, 0, kmsg.NewPtrWriteTxnMarkersRequest()); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if _, err := ask[*kmsg.WriteTxnMarkersResponse](ctx, client, 0, kmsg.NewPtrWriteTxnMarkersRequest()); err != nil {
		t.Error(err)
	}
}
