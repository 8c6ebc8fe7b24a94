package coordinator

import "errors"

// topicClaim follows one write until the log shows whether its record was the first of its generation.
type topicClaim struct {
	topicAttempt
	view  *topicView
	holes int
	// winner is the version of the generation's first record, if the view read that with no offsets missing since the claim. That
	// settles the outcome even if the key has been written again since.
	winner Version
}

// claim starts a contest for the key's next generation. The view must be at the
// log's end, and the key unclaimed.
func (v *topicView) claim(key string, version Version) *topicClaim {
	attempt := topicAttempt{key: key, generation: v.nextGeneration(key), version: version}
	v.claims[key] = &topicClaim{topicAttempt: attempt, view: v, holes: v.holes}
	return v.claims[key]
}

func (c *topicClaim) release() { delete(c.view.claims, c.key) }

var (
	errTopicOutcomeCleaned = errors.New("the outcome of the write is unknown: the key has changed again, and compaction has removed the evidence")
	errTopicOutcomeReset   = errors.New("the outcome of the write is unknown: the topic was deleted or lost records meanwhile")
)

// voided reports whether a floor has closed the claim's generation before any record won it. Such a write must begin again.
func (v *topicView) voided(c *topicClaim) bool {
	if c.view != v || c.generation > v.floor || c.winner != Absent {
		return false
	}
	current, known := v.winners[c.key]
	return c.holes == v.holes || known && current.generation < c.generation
}

// outcome tells how a claim that is not voided has ended, given a view at the log's end. If it is
// not decided, nobody's record has landed yet.
func (v *topicView) outcome(c *topicClaim) (decided bool, err error) {
	if c.view != v {
		return true, errTopicOutcomeReset
	}
	winner := c.winner
	if winner == Absent {
		switch current := v.winners[c.key]; {
		case current.generation == c.generation:
			winner = current.version
		case max(current.generation, v.floor) < c.generation:
			return false, nil
		default:
			return true, errTopicOutcomeCleaned
		}
	}
	if winner != c.version {
		return true, ErrConflict
	}
	return true, nil
}
