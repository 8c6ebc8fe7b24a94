//go:build !race

package command

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/clustermirror/clustermirror/internal/metadata/acl"
	"github.com/clustermirror/clustermirror/internal/testing/kafkatest"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
)

// contest runs real MirrorMaker 2 on a file, deletes its copies, runs the command on the same file, and compares what the two made.
type contest struct {
	// version is MirrorMaker's, and makerVersion by default.
	version string
	kafka   kafkatest.Options
	// file follows the lines that name the clusters A and B.
	file string
	// flows has the value of --flow for each host, and by default one host needs none.
	flows []string
	// topics lists the topics of each cluster, beside "heartbeats".
	topics map[string][]string
	// copies gives the original of each copy that must appear. Both are written as CLUSTER/TOPIC.
	copies map[string]string
	// groups lists those of allGroups that must follow from A to B.
	groups []string
	// latest says that only records written after the start must be copied.
	latest bool

	t     *testing.T
	sites map[string]*mirrortest.Site
}

var allGroups = []string{"billing", "console-consumer-1", "test-1"}

const (
	makerVersion   = "4.3.2"
	contestRecords = 5
	lateValue      = "late"
)

// smallAndQuick lets MirrorMaker run on one broker, and start and sync groups soon.
const smallAndQuick = `
	replication.factor = 1
	checkpoints.topic.replication.factor = 1
	heartbeats.topic.replication.factor = 1
	offset-syncs.topic.replication.factor = 1
	offset.storage.replication.factor = 1
	status.storage.replication.factor = 1
	config.storage.replication.factor = 1
	offset.storage.partitions = 1
	status.storage.partitions = 1
	plugin.discovery = service_load
	A.plugin.discovery = service_load
	B.plugin.discovery = service_load
	offset.lag.max = 0
	emit.checkpoints.interval.seconds = 1
	sync.group.offsets.interval.seconds = 1
	refresh.topics.interval.seconds = 2
`

// prepare starts and fills the clusters, and gives the whole file.
func (c *contest) prepare(t *testing.T) (file string) {
	a, b := kafkatest.NewPair(t, c.kafka)
	c.t, c.sites = t, map[string]*mirrortest.Site{"A": mirrortest.NewSite(t, a.ClientOpts()...), "B": mirrortest.NewSite(t, b.ClientOpts()...)}
	c.fill()
	return fmt.Sprintf("clusters = A, B\nA.bootstrap.servers = %s\nB.bootstrap.servers = %s\n%s%s", a.Addrs()[0], b.Addrs()[0], c.file, smallAndQuick)
}

func (c contest) run(t *testing.T) {
	file := c.prepare(t)
	path := writeFile(t, file)
	if c.flows == nil {
		c.flows = []string{""}
	}
	call := func(flow string, args ...string) *process {
		if flow != "" {
			args = append(args, "--flow", flow)
		}
		return start(t, append(args, "--mm2-config", path)...)
	}
	theirs := c.runMirrorMaker(file)
	if c.secured() {
		c.expectReadersACLs(mirrortest.Allow("reader", "TOPIC:A.orders", "READ"))
	}
	call(c.flows[0], "--check").wait(exitFailed).expectOutput("the destination already has this topic", "MirrorMaker", "topics.prefix")
	for name := range theirs {
		site, topic := c.find(name)
		site.DeleteTopic(topic)
	}

	hosts := mapped(c.flows, func(flow string) *process { return call(flow, "--run") })
	ours := c.awaitCopies()
	if c.secured() {
		c.sites["B"].AwaitACLs(mirrortest.Allow("reader", "TOPIC:A.orders", "READ", "WRITE"))
	}
	for i, host := range hosts {
		call(c.flows[i], "--verify").wait(exitDone)
		host.stop(os.Interrupt)
	}
	c.compare(theirs, ours)
	if c.secured() {
		c.expectReadersACLs(mirrortest.Allow("reader", "TOPIC:A.orders", "READ", "WRITE"))
	}
}

func (c contest) secured() bool { return len(c.kafka.Users) > 0 }

// expectReadersACLs checks the grants that have reached B, and removes them.
func (c contest) expectReadersACLs(want []acl.ACL) {
	site := c.sites["B"]
	site.AssertACLs(want)
	if got := site.ACLs(func(a acl.ACL) bool { return a.Principal == "User:reader" && a.Permission == "ALLOW" }); len(got) != len(want) {
		c.t.Errorf("B has %v, want %v", got, want)
	}
	site.DeleteACLs(want)
}

// fill gives each topic records and configs, and the first of A's also transactions and groups.
func (c contest) fill() {
	for alias, site := range c.sites {
		site.CreateFilled("heartbeats", 1, 1)
		for _, topic := range c.topics[alias] {
			site.CreateFilled(topic, 2, contestRecords, "retention.ms=864000000", "segment.ms=86400000", "unclean.leader.election.enable=true")
		}
	}
	source, first := c.sites["A"], c.topics["A"][0]
	source.Write(first, 1, &kgo.Record{Key: []byte("gone")}, &kgo.Record{Value: []byte{}, Headers: []kgo.RecordHeader{{Key: "null"}}})
	source.NewTransactor().Write(first, 1, mirrortest.Records(10, 2)...).Commit()
	if strings.Contains(c.file, "read_committed") {
		source.NewTransactor().Write(first, 1, mirrortest.Records(20, 2)...).Abort()
	}
	if c.secured() {
		source.CreateACLs(mirrortest.Allow("reader", "TOPIC:orders", "READ", "WRITE"),
			mirrortest.Allow("reader", "TOPIC:private", "READ"), mirrortest.Allow("reader", "GROUP:billing", "READ"))
	}
	for _, group := range allGroups {
		source.Commit(group, first, contestRecords)
	}
}

func (c contest) runMirrorMaker(file string) map[string]copied {
	maker, err := kafkatest.StartMirrorMaker(c.t.Context(), cmp.Or(c.version, makerVersion), file)
	mirrortest.Must(c.t, "starting MirrorMaker", err)
	finished := false
	defer func() {
		if !finished {
			c.t.Log(maker.LogTail())
		}
		mirrortest.Must(c.t, "stopping MirrorMaker", maker.Close())
	}()
	result := c.awaitCopies()
	if c.secured() {
		c.sites["B"].AwaitACLs(mirrortest.Allow("reader", "TOPIC:A.orders", "READ"))
	}
	finished = true
	return result
}

func (c contest) find(name string) (*mirrortest.Site, string) {
	alias, topic, _ := strings.Cut(name, "/")
	return c.sites[alias], topic
}

// copied is what a copier has made of a topic.
type copied struct {
	records [][]*kgo.Record
	configs map[string]string
	commits map[string]int64
}

// ownTopics matches those in which either copier keeps its state.
var ownTopics = regexp.MustCompile(`^(__clustermirror.*|mm2-.*[._][AB][._]+internal|[AB]?[._]*checkpoints[._]*internal|mm2-offset-syncsinternal|heartbeats)$`)

// awaitCopies waits for the expected copies and commits, and gives every topic that has appeared.
func (c contest) awaitCopies() map[string]copied {
	for name, original := range c.copies {
		mirrortest.Eventually(c.t, "the copy "+name, func() error { return c.complete(name, original) })
		if original == "A/"+c.topics["A"][0] {
			site, topic := c.find(name)
			for _, group := range c.groups {
				mirrortest.Eventually(c.t, "the group "+group, func() error {
					if commit := site.Commits(group, topic)[0]; commit.At != contestRecords {
						return fmt.Errorf("it is at %d", commit.At)
					}
					return nil
				})
			}
		}
	}
	found := make(map[string]copied)
	for alias, site := range c.sites {
		topics, err := site.Admin.ListTopics(c.t.Context())
		mirrortest.Must(c.t, "listing topics", err)
		for _, topic := range topics.Names() {
			if !ownTopics.MatchString(topic) && !slices.Contains(c.topics[alias], topic) {
				found[alias+"/"+topic] = c.read(site, topic)
			}
		}
	}
	return found
}

func (c contest) complete(name, original string) error {
	to, topic := c.find(name)
	from, originalTopic := c.find(original)
	if c.latest {
		from.Write(originalTopic, 0, &kgo.Record{Value: []byte(lateValue)})
	}
	if _, err := to.TryEnds(topic); err != nil {
		return err
	}
	have, want := slices.Concat(to.ReadCommitted(topic)...), len(slices.Concat(from.ReadCommitted(originalTopic)...))
	switch {
	case c.latest && slices.ContainsFunc(have, isLate), !c.latest && len(have) == want:
	// MirrorMaker may be adding heartbeats all the time.
	case originalTopic == "heartbeats" && len(have) > 0:
	default:
		return fmt.Errorf("it has %d of %d records", len(have), want)
	}
	return nil
}

func isLate(r *kgo.Record) bool { return string(r.Value) == lateValue }

func (c contest) read(site *mirrortest.Site, topic string) copied {
	result := copied{records: site.ReadCommitted(topic), commits: make(map[string]int64)}
	for i, records := range result.records {
		// The two copiers run at different times, so only the first heartbeat and the history can be the same.
		if result.records[i] = slices.DeleteFunc(records, isLate); strings.HasSuffix(topic, "heartbeats") && len(result.records) == 1 {
			result.records[i] = records[:min(1, len(records))]
		}
	}
	configs, err := site.TryConfigs(topic)
	mirrortest.Must(c.t, "describing "+topic, err)
	maps.DeleteFunc(configs, func(key, _ string) bool {
		return !slices.Contains([]string{"retention.ms", "segment.ms", "unclean.leader.election.enable", "cleanup.policy"}, key)
	})
	result.configs = configs
	for _, group := range allGroups {
		if commit, has := site.Commits(group, topic)[0]; has && commit.At >= 0 {
			result.commits[group] = commit.At
		}
	}
	return result
}

func (c contest) compare(theirs, ours map[string]copied) {
	want := slices.Sorted(maps.Keys(c.copies))
	if a, b := slices.Sorted(maps.Keys(theirs)), slices.Sorted(maps.Keys(ours)); !slices.Equal(a, want) || !slices.Equal(b, want) {
		c.t.Fatalf("MirrorMaker made %v, and the command %v; want %v", a, b, want)
	}
	for _, name := range want {
		a, b := theirs[name], ours[name]
		if len(a.records) != len(b.records) || !maps.Equal(a.configs, b.configs) || !maps.Equal(a.commits, b.commits) {
			c.t.Fatalf("%s: MirrorMaker made %d partitions with %v and %v, and the command %d with %v and %v",
				name, len(a.records), a.configs, a.commits, len(b.records), b.configs, b.commits)
		}
		for partition, records := range a.records {
			mirrortest.AssertContents(c.t, records, b.records[partition])
		}
	}
}
