package simulation

import (
	"context"
	"slices"
	"time"

	"github.com/clustermirror/clustermirror/mirror"
)

const (
	// positionGroup is the mirror's position.group.
	positionGroup = "position"
	// neighbour names a second mirror in each host of a seed that shares, and its one topic.
	neighbour = "neighbour"
)

// topicsWhere gives the source's names of those of the leg's topics that are planned in some way.
func (l *leg) topicsWhere(is func(topicPlan) bool) (names []string) {
	for _, tp := range l.partitions {
		if tp.Partition == 0 && is(l.plan.topic(tp.Topic)) {
			names = append(names, l.from.named(tp).Topic)
		}
	}
	return names
}

// hostOptions gives the options that all of the leg's hosts have in common.
func (l *leg) hostOptions() []mirror.Option {
	options := []mirror.Option{
		mirror.WithTopics(l.topicsWhere(func(topicPlan) bool { return true })...),
		mirror.WithTranslatedTopics(l.topicsWhere(func(t topicPlan) bool { return t.translated })...),
		mirror.WithPackedTopics(l.topicsWhere(func(t topicPlan) bool { return t.packed })...),
		mirror.WithStartPosition(map[start]mirror.StartPosition{latest: {Latest: true}, midway: {At: l.midway}}[l.plan.start]),
		mirror.WithGroups(l.from.group()), mirror.WithDivergencePolicy(l.plan.policy), mirror.WithBatchMerging(!l.plan.unmerged),
		mirror.WithSessionTimeout(l.plan.lease), mirror.WithMetadataRefreshInterval(5 * time.Second), mirror.WithEvents(l.events),
	}
	// A failback needs no key to give the topics their old names.
	if l.to.prefix != "" {
		options = append(options, mirror.WithTopicPrefix(l.to.prefix), mirror.WithGroupPrefix(l.to.prefix))
	}
	if set := l.topicsWhere(topicPlan.transacts); l.plan.atomic && len(set) > 0 {
		options = append(options, mirror.WithAtomicTopics(set...), mirror.WithAtomicGroups(l.from.group()))
	}
	if l.plan.positionGroup {
		options = append(options, mirror.WithPositionGroup(positionGroup))
	}
	if len(l.topicsWhere(func(t topicPlan) bool { return t.expiring })) > 0 {
		options = append(options, mirror.WithDestructiveSyncDelay(0))
	}
	return options
}

func (l *leg) startHost() {
	if l.over {
		return
	}
	p := l.spawn(host)
	defer p.clock.Enter()()
	source, destination, options := p.cluster(l.from), p.cluster(l.to), p.mirrorOptions()
	if l.plan.sharing {
		shared, err := mirror.NewShared(1 << 20)
		if err != nil {
			panic(err)
		}
		options = append(options, mirror.WithShared(shared))
		if l.from.name == firstSource {
			go l.runNeighbour(p, source, destination, options)
		}
	}
	var err error
	if p.mirror, err = mirror.New(l.name, source, destination, slices.Concat(options, l.hostOptions())...); err != nil {
		panic(err)
	}
	l.hosts = append(l.hosts, p)
	go func() {
		if err := p.mirror.Run(p.ctx); err != nil {
			l.violated("%s gave up: %v", p.name, err)
		}
	}()
}

// runNeighbour starts and ends another mirror on a host's clients, again and again. It is there to disturb, and the oracle does not judge it.
func (l *leg) runNeighbour(p *process, source, destination mirror.ClusterConfig, shared []mirror.Option) {
	options := slices.Concat(shared, []mirror.Option{mirror.WithTopics(neighbour), mirror.WithSessionTimeout(l.plan.lease)})
	for range 3 {
		m, err := mirror.New(neighbour, source, destination, options...)
		if err != nil {
			panic(err)
		}
		ctx, cancel := context.WithTimeout(p.ctx, l.between(0, 5*time.Second))
		l.counts["runs of a mirror that shares its host's clients"]++
		if err := m.Run(ctx); err != nil {
			l.violated("%s's other mirror gave up: %v", p.name, err)
		}
		if cancel(); p.ctx.Err() != nil {
			return
		}
	}
}

// replace starts a new host a while after one has ended.
func (l *leg) replace(p *process) {
	if i := slices.Index(l.hosts, p); i >= 0 {
		l.hosts = slices.Delete(slices.Clone(l.hosts), i, i+1)
		l.later(l.aWhile(), l.startHost)
	}
}
