package mirror

import "sync"

// verifyTally adds up how far the comparisons of all partitions have come, in destination offsets.
type verifyTally struct {
	mu          sync.Mutex
	tell        func(Step)
	done, total int64
}

// follow counts a check's offsets in, and gives the function to call once the check is over.
func (t *verifyTally) follow(check partitionCheck) (over func()) {
	if check.job == nil || t.tell == nil {
		return func() {}
	}
	counted, end := check.job.Destination.Start, check.job.Destination.End
	t.total += max(0, end-counted)
	check.job.Reached = func(offset int64) {
		t.mu.Lock()
		defer t.mu.Unlock()
		// A further pass over a compacted log begins at its start again.
		if offset > counted {
			t.done, counted = t.done+offset-counted, offset
		}
		t.tell(Step{Name: "comparing offsets", Done: t.done, Total: t.total})
	}
	return func() { check.job.Reached(end) }
}
