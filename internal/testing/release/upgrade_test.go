package release

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
)

// An upgrade is the life of one mirror, which a release begins and today's code carries on.
type upgrade struct {
	link
	release            release
	old, today         build
	oldHost, todayHost *process
	apps               *applications
	// live has the topics that are being copied.
	live []string
	// member keeps a group on the destination busy, so that the offsets which a rebuild saved for it stay in the store.
	member *kgo.Client
	// The history and the stranded records, as the release printed them before today's code had run.
	history, exported string
}

func TestTodaysCodeGoesOnFromEachRelease(t *testing.T) {
	t.Parallel()
	forEachRelease(t, func(t *testing.T, r release) {
		u := newUpgrade(t, r)
		for _, stage := range []struct {
			name string
			run  func()
		}{
			{"the release stores state of every kind", u.storeEverything},
			{"today's host joins the release's", u.joinOldHost},
			{"both commands take the same flags and print the same fields", u.compareCommands},
			{"both commands pause, resume and stop the mixed fleet", u.steerMixedFleet},
			{"today's host goes on alone", u.goOnAlone},
			{"the release takes over again", u.rollBack},
			{"today's host fails back from the release's stop", u.failBack},
		} {
			began := time.Now()
			t.Log(stage.name)
			stage.run()
			u.assertReadable(u.old, u.today)
			t.Log("took", time.Since(began).Round(100*time.Millisecond))
		}
		if r.format == 1 {
			u.meetFloor()
		}
	})
}

func newUpgrade(t *testing.T, r release) *upgrade {
	if testing.Short() {
		t.Skip("needs real Kafka, which -short leaves out")
	}
	u := &upgrade{release: r, live: slices.Clone(allTopics)}
	tree, oldDir, todayDir := r.tree(t), t.TempDir(), t.TempDir()
	var builds errgroup.Group
	t.Cleanup(func() { _ = builds.Wait() })
	builds.Go(func() (err error) {
		if u.old, err = compile(t.Context(), "the release", tree, oldDir); err == nil {
			u.today, err = compile(t.Context(), "today's code", today, todayDir)
		}
		return err
	})
	source, destination := newClusters(t)
	u.link, u.apps = newLink(t, "dr", source, destination, "topics.translated="+translated), newApplications(t, source, 0)
	u.apps.createTopics()
	mirrortest.Must(t, "build", builds.Wait())
	return u
}

func pattern(topics ...string) string { return strings.Join(topics, ",") }

func (u *upgrade) retire(topics ...string) {
	u.live = slices.DeleteFunc(u.live, func(topic string) bool { return slices.Contains(topics, topic) })
}

// copyMore writes to every topic that is being copied, and checks the whole copy.
func (u *upgrade) copyMore() {
	u.t.Helper()
	u.apps.write(u.live...)
	u.awaitCopied(u.live...)
}

// awaitFleet waits until each build sees that many hosts, healthy, which all copy a part of each wide topic.
func (u *upgrade) awaitFleet(hosts int, builds ...build) {
	u.t.Helper()
	for _, topic := range wideTopics {
		mirrortest.Eventually(u.t, "the hosts to share "+topic, func() error {
			copying := u.hostsCopying(topic)
			return unless(copying == hosts || !slices.Contains(u.live, topic), "%d of %d hosts copy it", copying, hosts)
		})
	}
	for _, b := range builds {
		u.await(b, pattern(u.live...), "healthy", func(r row) bool {
			return r.Hosts == hosts && r.State == "MIRRORING" && r.ReadOnly == "enforced" && r.SyncError == "" && r.ErrorMessage == ""
		})
	}
}

func (u *upgrade) export(b build) string {
	u.t.Helper()
	file := filepath.Join(u.t.TempDir(), "stranded.jsonl")
	u.do(b, "--export-stranded", file, "--topics", pattern(forked, rebuilt))
	return strings.Join(slices.Sorted(slices.Values(lines(readFile(u.t, file)))), "\n")
}

var (
	writeGrant = mirrortest.Allow(application, "TOPIC:*", "WRITE")
	readGrant  = mirrortest.Allow(application, "GROUP:"+readers, "READ")
)

// localGroup exists only on the destination, at localOffset of the rebuilt topic.
const (
	localGroup  = "local"
	localOffset = 2
)

func (u *upgrade) storeEverything() {
	t, a, b := u.t, u.source, u.destination
	a.CreateACLs(writeGrant, readGrant)
	u.apps.write(allTopics...)
	u.oldHost = u.host(u.old)
	u.awaitCopied(allTopics...)
	b.AwaitACLs(writeGrant, readGrant)

	b.Commit(localGroup, rebuilt, localOffset)
	u.member = b.NewClient(kgo.ConsumerGroup(localGroup), kgo.ConsumeTopics(paused), kgo.DisableAutoCommit())
	mirrortest.Eventually(t, "the local group's member", func() error {
		_, generation := u.member.GroupMetadata()
		return unless(generation > 0, "it has not joined")
	})

	u.do(u.old, "--stop", "--topics", stopped)
	u.do(u.old, "--pause", "--topics", pattern(paused, lossy, forked, halted, rebuilt))
	u.apps.write(paused, stopped, lossy, lossy, forked, halted, rebuilt)
	a.Trim(lossy, 0, 6)
	for _, topic := range []string{forked, halted, rebuilt} {
		b.Write(topic, 0, &kgo.Record{Key: []byte(topic), Value: []byte(foreignValue)})
	}
	u.do(u.old, "--resume", "--topics", pattern(lossy, forked, halted, rebuilt))
	u.awaitState(u.old, pattern(forked, halted, rebuilt), "FAILED")
	u.do(u.old, "--recover", "--policy", "append", "--topics", forked)
	u.do(u.old, "--recover", "--policy", "rebuild", "--topics", rebuilt)
	u.retire(paused, stopped, halted)
	u.awaitFleet(1, u.old)
	u.awaitCopied(u.live...)
	b.Client = b.NewClient() // The last one knows the rebuilt topic by its old ID.

	b.awaitKeys(kindsOfKey(t, u.release.tree(t)))
	const topics, partitions = "mirrors/dr/topics/", "mirrors/dr/partitions/"
	b.awaitFields(map[string]string{
		topics + translated: "translated", topics + stopped: "stop", topics + rebuilt: "salvaged", topics + compacted: "settings",
		partitions + translated + "/0": "segments", partitions + transactional + "/0": "producerIds", partitions + compacted + "/0": "holesEnd",
		partitions + lossy + "/0": "lost", partitions + forked + "/0": "stranded", partitions + halted + "/0": "divergence", partitions + stopped + "/0": "stop",
	})
	for key, record := range b.stored("") {
		if record.Format != u.release.format {
			t.Fatalf("the release of format %d stored %s in format %d", u.release.format, key, record.Format)
		}
	}
	u.assertScars(u.old)
	u.history, u.exported = u.do(u.old, "--history"), u.export(u.old)
	if saved := b.ReadCommitted("__clustermirror_stranded")[0]; len(saved) != 1 || len(lines(u.exported)) != 2 {
		t.Fatalf("the stranded topic has %d records, want 1, and the export should have 2:\n%s", len(saved), u.exported)
	}
}

// assertScars checks that a build reports the offsets that were lost and stranded under the release.
func (u *upgrade) assertScars(b build) {
	u.t.Helper()
	lost, stranded := map[string][]offsetRange{lossy: {{3, 6}}}, map[string][]offsetRange{forked: {{3, 4}}}
	u.await(b, pattern(lossy, forked), fmt.Sprint("having lost ", lost, " and stranded ", stranded), func(r row) bool {
		return slices.Equal(r.Lost, lost[r.Topic]) && slices.Equal(r.Stranded, stranded[r.Topic])
	})
}

func (u *upgrade) joinOldHost() {
	// A fleet of old hosts is what an operator's new command meets first.
	u.awaitFleet(1, u.today)
	u.todayHost = u.host(u.today)
	u.apps.write(u.live...)
	u.awaitFleet(2, u.old, u.today)
	u.copyMore()
	for _, b := range []build{u.old, u.today} {
		u.assertScars(b)
		states := map[string]string{paused: "PAUSED", stopped: "STOPPED", halted: "FAILED"}
		u.await(b, pattern(paused, stopped, halted), fmt.Sprint(states), func(r row) bool { return r.State == states[r.Topic] })
	}
}

// assertNotCopied writes to a topic and then to another. Once that one has been copied, the first must not have moved.
func (u *upgrade) assertNotCopied(topic, other string) {
	u.t.Helper()
	before := u.destination.Ends(topic)
	u.apps.write(topic, other)
	u.awaitCopied(other)
	if after := u.destination.Ends(topic); !slices.Equal(before, after) {
		u.t.Fatalf("%s has gone from %v to %v on the destination", topic, before, after)
	}
}

func (u *upgrade) steerMixedFleet() {
	for _, turn := range []struct {
		operator, other build
		topic           string
	}{{u.old, u.today, stoppedByOld}, {u.today, u.old, stoppedByToday}} {
		u.do(turn.operator, "--pause", "--topics", turn.topic)
		u.assertNotCopied(turn.topic, plain)
		u.awaitState(turn.other, turn.topic, "PAUSED")
		u.do(turn.operator, "--resume", "--topics", turn.topic)
		u.awaitCopied(turn.topic)
		u.awaitFleet(2, turn.other)

		u.destination.awaitWritable(turn.topic, false)
		u.do(turn.operator, "--stop", "--topics", turn.topic)
		u.retire(turn.topic)
		mirrortest.AssertIdentical(u.t, u.source.Site, u.destination.Site, turn.topic)
		u.assertNotCopied(turn.topic, plain)
		u.awaitState(turn.other, turn.topic, "STOPPED")
		u.destination.awaitWritable(turn.topic, true)
	}
}

func (u *upgrade) goOnAlone() {
	t, a, b := u.t, u.source, u.destination
	u.oldHost.interrupt()
	u.awaitFleet(1, u.today)

	// Each of these finishes something from a record that the release wrote.
	u.do(u.today, "--resume", "--topics", paused)
	u.do(u.today, "--start", "--topics", pattern(stopped, stoppedByOld))
	u.do(u.today, "--recover", "--policy", "append", "--topics", halted)
	u.live = append(u.live, paused, stopped, stoppedByOld, halted)
	a.DeleteACLs(readGrant)
	u.member.Close()
	u.copyMore()
	b.AwaitNoACLs(readGrant)
	b.AwaitCommitted(localGroup, rebuilt, localOffset)
	u.awaitFleet(1, u.today)
	b.awaitWritable(stopped, false)

	u.assertScars(u.today)
	u.do(u.today, "--verify", "--mirror-config", u.mirrorConfig, "--topics", pattern(plain, transactional, compacted, translated, forked, rebuilt))
	if exported := u.export(u.today); exported != u.exported {
		t.Errorf("today's code exports\n%s\nand the release exported\n%s", exported, u.exported)
	}
	type entry struct{ At, Action, State, Reason string }
	history := decode[[]entry](t, u.do(u.today, "--history"))
	for _, earlier := range decode[[]entry](t, u.history) {
		if !slices.Contains(history, earlier) {
			t.Errorf("today's history lacks %+v", earlier)
		}
	}
}

// rollBack also has today's host lead the hosts' group while the release's is a member.
func (u *upgrade) rollBack() {
	u.oldHost = u.host(u.old)
	u.awaitFleet(2, u.old, u.today)
	u.copyMore()
	u.todayHost.interrupt()
	u.do(u.old, "--start", "--topics", stoppedByToday)
	u.live = append(u.live, stoppedByToday)
	u.copyMore()
	u.awaitFleet(1, u.old)
}

// An origin tells a record that was left in place from a copy of it, which has the mirror's producer ID.
type origin struct {
	partition          int
	offset, producerID int64
}

func origins(c *cluster, topic string) (all []origin) {
	for partition, records := range c.ReadCommitted(topic) {
		for _, r := range records {
			all = append(all, origin{partition, r.Offset, r.ProducerID})
		}
	}
	return all
}

func (u *upgrade) failBack() {
	t, a, b := u.t, u.source, u.destination
	topics := []string{plain, transactional, compacted, translated, forked, rebuilt}
	before := make(map[string][]origin)
	for _, topic := range topics {
		before[topic] = origins(a, topic)
	}
	u.do(u.old, "--stop")
	u.oldHost.interrupt()
	b.awaitWritable(plain, true)
	newApplications(t, b, 1_000_000).write(topics...)

	back := newLink(t, "back", b, a, "topics.include="+pattern(topics...), "topics.translated="+translated)
	back.readCopy = a.ReadCommitted // It still has the aborted records of its own time as the source.
	host := back.host(u.today)
	back.awaitCopied(topics...)
	for _, topic := range topics {
		after := origins(a, topic)
		delta := slices.DeleteFunc(slices.Clone(after), func(o origin) bool { return slices.Contains(before[topic], o) })
		if want := 3 * int(partitionsOf(topic)); len(delta) != want || len(after) != len(before[topic])+want {
			t.Errorf("the failback wrote %d records to %s, which has %d and had %d: want only the %d new ones", len(delta), topic, len(after), len(before[topic]), want)
		}
	}
	a.awaitWritable(plain, false)
	back.awaitState(u.old, pattern(topics...), "MIRRORING")
	back.assertReadable(u.old, u.today)
	host.interrupt()
}

// meetFloor writes a floor by hand, since today's store would wait a week for that. A release that passed over it would miss deletions.
func (u *upgrade) meetFloor() {
	u.destination.Write(coordinator.DefaultTopic, 0, &kgo.Record{Key: []byte("floor-A"), Value: []byte(`{"format":2,"floor":1000000}`)})
	if r := execute(u.t, u.old.command, u.args("--describe")...); r.status == 0 || !strings.Contains(r.stderr, "upgrade this program") {
		u.t.Errorf("the release does not refuse a floor: %v", r)
	}
	u.do(u.today, "--stop")
	u.assertReadable(u.today)
}
