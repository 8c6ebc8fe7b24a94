package mirror

import (
	"maps"
	"reflect"

	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/metadata/scope"
	"github.com/clustermirror/clustermirror/internal/state/hostoptions"
)

// setup is all that depends on the options which can change while a mirror runs. It is never changed, only replaced.
type setup struct {
	config    config
	schedules map[SyncKind]schedule
	// topics selects and names the source's topics. enforced is the part of its patterns that applies to topics which are already mirrored.
	topics   scope.Rules
	enforced cluster.TopicFilter
	// topicsChosen says that a user's synchronizer chooses the topics.
	topicsChosen bool
	// options is for the host's record.
	options map[string]string
}

func (m *Mirror) newSetup(c config) (s *setup, err error) {
	s = &setup{options: hostoptions.Abridge(c.spelled(), defaultConfig().spelled())}
	replacement := c.synchronizers[SyncTopics].synchronizer
	if s.topicsChosen = replacement != nil && !builtIn(replacement); s.topicsChosen && !c.selectsTopics {
		// Nothing may wait for the topics that the default pattern would select.
		c.topics.Include = nil
	}
	s.config = c
	if s.schedules, err = m.scheduleSyncs(c); err != nil {
		return nil, err
	}
	if s.topics.Naming, err = c.naming(); err == nil {
		s.topics.Selected, err = cluster.NewTopicFilter(c.topics.Include, c.topics.Exclude)
	}
	if s.enforced = s.topics.Selected; err == nil && replacement != nil {
		// A user's own sync of topics has its own patterns, so only the exclusions that options have set apply.
		s.enforced, err = cluster.NewTopicFilter([]string{".*"}, c.exclusions.Topics)
	}
	return s, err
}

// SetFilters changes which topics and groups this host selects, also while it runs, with the effect that a restart would have.
// It takes [WithTopics], [WithoutTopics], [WithGroups] and [WithoutGroups], and leaves a list that none of them sets as it is.
// With an error nothing changes. Call it on each host: while they differ, the filters of the host that syncs the metadata hold.
func (m *Mirror) SetFilters(options ...Option) (err error) {
	defer m.config.wording.err(&err)
	m.settingUp.Lock()
	defer m.settingUp.Unlock()
	c := m.setup.Load().config
	for _, o := range options {
		if _, is := o.(filterOption); !is {
			return invalid("SetFilters", "takes only WithTopics, WithoutTopics, WithGroups and WithoutGroups")
		}
		if err := o.apply(&c); err != nil {
			return err
		}
	}
	if before := m.setup.Load().config; maps.Equal(c.spelled(), before.spelled()) && c.selectsTopics == before.selectsTopics && reflect.DeepEqual(c.exclusions, before.exclusions) {
		// New synchronizers would begin their rounds and their delays afresh.
		return nil
	}
	next, err := m.newSetup(c)
	if err != nil {
		return err
	}
	m.setup.Store(next)
	return nil
}

// filterOption marks the options that [Mirror.SetFilters] takes.
type filterOption struct{ option }
