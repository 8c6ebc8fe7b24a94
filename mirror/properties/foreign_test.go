package properties

import (
	"errors"
	"strings"
	"testing"

	"github.com/clustermirror/clustermirror/mirror"
)

func TestAnotherMirrorsFilterIsRefused(t *testing.T) {
	for ours, theirs := range map[string][]string{
		"topics.include": {"topics", "a->b.topics", "eu.west->us.east.topics", "a->b.topics.include", "topic.whitelist", "topic.regex", "auto.create.mirror.topics.filters"},
		"topics.exclude": {"topics.blacklist", "a->b.topics.blacklist", "a->b.topics.exclude", "topic.blacklist", "mirror.topics.exclude"},
		"groups.include": {"groups", "a->b.groups", "consumer.offset.group.filters", "mirror.groups.include"},
		"groups.exclude": {"groups.blacklist", "a->b.groups.exclude", "mirror.groups.exclude"},
		"acls.include":   {"acl.filters", "mirror.acl.include"},
		"topic.properties.exclude": {
			"config.properties.exclude", "a->b.config.properties.blacklist", "topic.config.sync.include", "mirror.topic.properties.exclude",
		},
	} {
		for _, key := range theirs {
			_, err := parse(t, ours+"=other", key+"="+secret).Options()
			if !errors.Is(err, mirror.ErrInvalid) || !strings.Contains(err.Error(), `dr.properties:2: "`+key+`"`) ||
				!strings.Contains(err.Error(), "use "+ours) || strings.Contains(err.Error(), secret) {
				t.Errorf("%s: got %v, want an error that names %s", key, err, ours)
			}
		}
	}
	for line, ours := range map[string]string{
		"a->b.sync.topic.acls.enabled=false": "acls.include", "acl.sync.enable=False": "acls.include", "topic.filter.class=com.example.Mine": "topics.include",
	} {
		if _, err := parse(t, line).Options(); err == nil || !strings.Contains(err.Error(), "use "+ours) {
			t.Errorf("%s: got %v", line, err)
		}
	}
}

func TestOnlyMirrorMakersFiltersPointToItsFlag(t *testing.T) {
	for line, want := range map[string]bool{"a->b.topics=x": true, "groups.blacklist=x": true, "topic.regex=x": false} {
		if _, err := parse(t, line).Options(); err == nil || strings.Contains(err.Error(), "--mm2-config") != want {
			t.Errorf("%s: got %v", line, err)
		}
	}
}

func TestFilesThatSelectWhatTheySayAreNotRefused(t *testing.T) {
	for _, content := range []string{
		"topics=orders\ntopics.include=orders",
		"topics.blacklist=",
		"sync.topic.acls.enabled=true\na->b.enabled=true\nmy.topics=x",
		"sync.topic.acls.enabled=false\nacls.include=",
		"topic.filter.class=org.apache.kafka.connect.mirror.DefaultTopicFilter",
		// The first release's manual promises a warning for these.
		"mirror.topics.include=orders\ntopics.exlude=x",
	} {
		if _, err := parse(t, content).Options(); err != nil {
			t.Errorf("%q: %v", content, err)
		}
	}
}
