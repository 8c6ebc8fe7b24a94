// Package hostoptions decides whose options hold while a mirror's hosts differ in them, as during a rolling change.
//
// Each host lists in its record the options that concern the whole mirror. Those of the leader, which
// is the host that has the metadata slot, hold for all hosts, and status names the differences.
package hostoptions

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
	"github.com/clustermirror/clustermirror/internal/state/ownership"
)

// The keys of the options that other hosts read from the leader's record.
const (
	PolicyKey  = "divergence.policy"
	PaddingKey = "padding.max.offsets"
	ExcludeKey = "topics.exclude"
	MasksKey   = "masks"
	AtomicKey  = "transactions.atomic.topics"
)

// Abridge keeps a host's record small, since it is written every second. It drops the options that have
// their default, except for the [CopyRules], and replaces the end of a long value with a digest.
func Abridge(options, defaults map[string]string) map[string]string {
	const longest = 80
	maps.DeleteFunc(options, func(key, value string) bool { return value == defaults[key] && key != PolicyKey && key != PaddingKey })
	for key, value := range options {
		if len(value) > longest {
			options[key] = fmt.Sprintf("%.40s… (digest %.6x)", value, sha256.Sum256([]byte(value)))
		}
	}
	return options
}

// Leader gives the one live host that claims the metadata slot. While the slot changes hands there may be none.
func Leader(snapshot ledger.Snapshot) (_ ledger.Host, found bool) {
	claimants := lists.Keys(snapshot.Hosts, func(id string, row ledger.Row[ledger.Host]) bool {
		return ownership.Slots(row.Value.Slots).Has(ownership.MetadataSlot) && !snapshot.Census.Dead(id)
	})
	if len(claimants) != 1 {
		return ledger.Host{}, false
	}
	return snapshot.Hosts[claimants[0]].Value, true
}

// Agree reports whether all hosts that may be running have the same value for a key.
func Agree(snapshot ledger.Snapshot, key string) bool {
	values := make(map[string]bool)
	for id, row := range snapshot.Hosts {
		if row.Err == nil && !snapshot.Census.Dead(id) {
			values[row.Value.Options[key]] = true
		}
	}
	return len(values) <= 1
}

// CopyRules are the options that every host's pool applies. The others matter only to the syncs, which the leader runs.
type CopyRules struct {
	Policy        lifecycle.Policy
	PaddingBudget int64
}

// RulesIn gives the leader's rules. With no leader the host keeps its present
// rules, and with a leader whose record has none that it can read, it takes its own.
func RulesIn(snapshot ledger.Snapshot, present, own CopyRules) CopyRules {
	leader, found := Leader(snapshot)
	if !found {
		return present
	}
	policy := lifecycle.Policy(leader.Options[PolicyKey])
	budget, err := strconv.ParseInt(leader.Options[PaddingKey], 10, 64)
	if err != nil || !KnownPolicy(policy) {
		return own
	}
	return CopyRules{policy, budget}
}

// KnownPolicy reports whether this release has a divergence policy.
func KnownPolicy(policy lifecycle.Policy) bool {
	return policy == lifecycle.Halt || policy == lifecycle.Append || policy == lifecycle.Rebuild
}

// Differences words each option in which a host differs from those that hold. A host that lists none differs in nothing.
func Differences(own, holding map[string]string) (differences []string) {
	if own == nil || holding == nil {
		return nil
	}
	for _, key := range lists.Union(slices.Collect(maps.Keys(own)), slices.Collect(maps.Keys(holding))) {
		if own[key] != holding[key] {
			differences = append(differences, fmt.Sprintf("for %s it has %s, and %s holds", key, cmp.Or(own[key], "the default"), cmp.Or(holding[key], "the default")))
		}
	}
	return differences
}
