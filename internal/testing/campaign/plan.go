package main

import (
	"math/rand/v2"
	"slices"
	"time"
)

// lease is the hosts' session time-out, and the brokers' too.
const lease = 4 * time.Second

// claims is a set of things of which each has one fault at a time. So a cluster keeps two replicas, but for an unclean election.
type claims uint

const (
	onHosts claims = 1 << iota
	onNetwork
	onStore
	onRelease
	// The claims on a cluster are the destination's. Shifted by toSource they are the source's.
	onBrokers
	onLeaders
	onQuotas
	toSource = 3
)

type span struct{ least, most time.Duration }

var (
	withinLease = span{lease / 8, lease / 2}
	pastLease   = span{lease + time.Second, lease + 3*time.Second}
	aroundLease = span{lease / 4, lease + 2*time.Second}
)

// pace says what a kind of fault may overlap.
type pace int

const (
	// brief faults also hit a stop or a promotion.
	brief pace = iota
	// slow faults take ten seconds or more, and brief ones go on meanwhile.
	slow
)

type kind struct {
	name   string
	claims claims
	lasts  span
	pace   pace
	// weight is how often it comes in each round after the first.
	weight int
	inject injector
	// ofSource says that it concerns the source's cluster.
	ofSource bool
}

var upgrade = &kind{name: "Rolling upgrade from the first release", claims: onRelease, pace: slow, weight: 1, inject: upgradeHosts}

var kinds = slices.Concat([]*kind{
	{name: "SIGKILL of a host", claims: onHosts, lasts: aroundLease, weight: 14, inject: killHost},
	{name: "SIGSTOP of a host, within the lease", claims: onHosts, lasts: withinLease, weight: 20, inject: freezeHost},
	{name: "SIGSTOP of a host, past the lease", claims: onHosts, lasts: pastLease, weight: 7, inject: freezeHost},
	{name: "Rolling restart of the hosts", claims: onHosts, lasts: withinLease, weight: 3, inject: rollHosts},
	upgrade,
	{name: "Connections cut before a write", claims: onNetwork, lasts: withinLease, weight: 14, inject: cutBefore},
	{name: "Connections cut after a write", claims: onNetwork, lasts: withinLease, weight: 16, inject: cutAfter},
	{name: "Connections delayed", claims: onNetwork, lasts: aroundLease, weight: 7, inject: delay},
	{name: "Network partition around a host", claims: onNetwork, lasts: aroundLease, weight: 8, inject: blackHole},
	{name: "The same past the lease, and its batches then arrive", claims: onNetwork, lasts: pastLease, weight: 5, inject: deliverLate},
	{name: "The store is absent", claims: onStore, lasts: aroundLease, weight: 6, inject: hideStore},
}, onBothSides([]kind{
	{name: "network partition from all hosts", claims: onNetwork, lasts: aroundLease, weight: 2, inject: cutLink},
	{name: "SIGKILL of a broker", claims: onBrokers, lasts: withinLease, pace: slow, weight: 3, inject: killBroker},
	{name: "SIGSTOP of a broker, within its session", claims: onBrokers, lasts: withinLease, weight: 9, inject: freezeBroker},
	{name: "SIGSTOP of a broker, past its session", claims: onBrokers, lasts: pastLease, weight: 3, inject: freezeBroker},
	{name: "network partition of a broker from its followers", claims: onBrokers, lasts: aroundLease, weight: 3, inject: isolateBroker},
	{name: "rolling restart", claims: onBrokers, pace: slow, weight: 1, inject: rollBrokers},
	{name: "leader changes", claims: onLeaders, weight: 20, inject: moveLeaders},
	{name: "reassignment", claims: onBrokers | onLeaders, weight: 5, inject: reassign},
	{name: "unclean election", claims: onBrokers | onLeaders, pace: slow, weight: 2, inject: electUncleanly},
	{name: "quota", claims: onQuotas, lasts: aroundLease, weight: 6, inject: throttle},
}))

func onBothSides(templates []kind) (both []*kind) {
	for _, k := range templates {
		k.name = "Destination: " + k.name
		both = append(both, &k)
	}
	for _, k := range templates {
		k.name, k.ofSource = "Source: "+k.name, true
		if k.claims >= onBrokers {
			k.claims <<= toSource
		}
		both = append(both, &k)
	}
	return both
}

// fault is one step of a campaign.
type fault struct {
	*kind
	// victim is the index of the host or broker to prefer.
	victim   int
	duration time.Duration
	// offset is the time from a write of the victim's to the fault.
	offset time.Duration
	// narrow confines a network fault to one broker, and latency is that of a delay.
	narrow  bool
	latency time.Duration
	// seed makes the fault's further choices.
	seed uint64
}

func (s span) draw(random *rand.Rand) time.Duration {
	return (s.least + time.Duration(random.Int64N(int64(s.most-s.least)+1))).Round(time.Millisecond)
}

// draw deals faults in shuffled rounds, of which the first has each kind once.
func draw(count int, seed uint64) (faults []fault) {
	random := rand.New(rand.NewPCG(seed, 0))
	for round := slices.Clone(kinds); len(faults) < count; round = weightedRound() {
		random.Shuffle(len(round), func(i, j int) { round[i], round[j] = round[j], round[i] })
		for _, k := range round {
			f := fault{
				kind: k, victim: random.IntN(hostCount), duration: k.lasts.draw(random), seed: random.Uint64(),
				narrow: random.IntN(3) == 0, latency: span{50 * time.Millisecond, 800 * time.Millisecond}.draw(random),
			}
			if random.IntN(2) == 0 {
				f.offset = span{0, tick}.draw(random)
			}
			faults = append(faults, f)
		}
	}
	return faults[:count]
}

func weightedRound() (round []*kind) {
	for _, k := range kinds {
		round = append(round, slices.Repeat([]*kind{k}, k.weight)...)
	}
	return round
}
