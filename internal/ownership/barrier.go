package ownership

import (
	"context"
	"time"

	"github.com/clustermirror/clustermirror/internal/ledger"
	"github.com/clustermirror/clustermirror/internal/retry"
)

const barrierPoll = 20 * time.Millisecond

// Raise asks all hosts to confirm that they have acted on what is in the store now.
func Raise(ctx context.Context, book ledger.Book) (barrier int64, err error) {
	row, err := book.Control.Update(ctx, ledger.ControlName, func(row *ledger.Row[ledger.Control]) error {
		row.Value.Barrier++
		return nil
	})
	return row.Value.Barrier, err
}

// Acknowledgement is how the hosts answered a barrier.
type Acknowledgement struct {
	// Hosts counts those that answered.
	Hosts int
	// Silent holds the slots of those that did not, and whose lease has since run out.
	Silent Slots
}

// Await returns once each host has acknowledged a barrier that is raised, or a whole lease has passed without.
func Await(ctx context.Context, book ledger.Book, barrier int64) (Acknowledgement, error) {
	// A silent host stays counted when another sweeps its record away.
	silent := make(map[string]Slots)
	for began := time.Now(); ; {
		waited := time.Since(began)
		hosts, err := book.Hosts.List(ctx)
		if err != nil {
			return Acknowledgement{}, err
		}
		var answer Acknowledgement
		pending := false
		for id, row := range hosts {
			if host := assumed(row); host.Acknowledged >= barrier {
				answer.Hosts++
				delete(silent, id)
			} else {
				silent[id] |= Slots(host.Slots)
				pending = pending || waited.Milliseconds() < host.LeaseMillis
			}
		}
		for _, slots := range silent {
			answer.Silent |= slots
		}
		if !pending {
			return answer, nil
		}
		if !retry.Wait(ctx, barrierPoll, nil) {
			return Acknowledgement{}, ctx.Err()
		}
	}
}
