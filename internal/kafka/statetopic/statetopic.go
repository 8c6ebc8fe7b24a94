// Package statetopic says how the mirror's own topics are made. The built-in store creates its topic so, and a preflight tries the
// same.
package statetopic

import (
	"regexp"
	"strconv"
)

// Replicas gives the chosen replication factor, or the default for a cluster of that many brokers if chosen is 0.
func Replicas(chosen, brokers int) int {
	if chosen > 0 {
		return chosen
	}
	return min(3, brokers)
}

// MinInSync gives the min.insync.replicas under which writes go on with one replica down, and no more.
func MinInSync(replicas int) *string { return new(strconv.Itoa(max(1, replicas-1))) }

// SafetyConfigs gives the configs without which the store could lose an acknowledged write.
func SafetyConfigs(replicas int) map[string]*string {
	return map[string]*string{
		"cleanup.policy":                 new("compact"),
		"min.insync.replicas":            MinInSync(replicas),
		"unclean.leader.election.enable": new("false"),
	}
}

// disposable matches only the very names that a mirror makes, so that a program's own keys in the same store are never taken for them.
var disposable = regexp.MustCompile(`^[^/]+/(mirrors/[^/]+/(hosts/[A-Z2-7]{26}|reports/[A-Z2-7]{26}/\d+)|history/[^/]+/\d{20}-\d{4}-[A-Z2-7]{6})$`)

// Disposable reports whether a key is a host's record, a page of its report, or an entry of a history. Each start and each action makes
// such keys anew. They have a random part, so only one process ever creates each, and one that comes back is merely deleted again.
func Disposable(key string) bool { return disposable.MatchString(key) }
