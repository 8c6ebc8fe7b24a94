package groups

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
	"github.com/clustermirror/clustermirror/internal/state/offsetmap"
)

func TestTarget(t *testing.T) {
	shifted := offsetmap.Map{{Source: 100, Destination: 0}, {Source: 120, Destination: 10}}
	for name, c := range map[string]struct {
		source    int64
		segments  offsetmap.Map
		end, want int64
		exact     bool
	}{
		"below the end":         {500, nil, 600, 500, true},
		"past the end":          {900, nil, 600, 600, true},
		"below the first":       {40, shifted, 50, 0, true},
		"inside a segment":      {105, shifted, 50, 5, true},
		"inside a gap":          {115, shifted, 50, 10, true},
		"shifted, past the end": {900, shifted, 50, 50, true},
		"thinned":               {105, offsetmap.Map{{Source: 100, Destination: 7, Thinned: true}}, 50, 7, false},
	} {
		got, exact := Target(Commit{c.source, "note"}, c.segments, c.end)
		if got != (Commit{c.want, "note"}) || exact != c.exact {
			t.Errorf("%s: got %v, exact: %t; want %d, %t", name, got, exact, c.want, c.exact)
		}
	}
}

func TestMoved(t *testing.T) {
	for name, c := range map[string]struct {
		have  int64
		known []int64
		want  bool
	}{
		"nothing known":             {5, nil, false},
		"as first seen":             {5, firstSeen(Commit{Offset: 5}, false), false},
		"new since an earlier look": {0, firstSeen(Commit{Offset: 0}, true), true},
		"a commit did not land":     {5, []int64{5, 9}, false},
		"a commit landed":           {9, []int64{5, 9}, false},
		"ahead":                     {10, []int64{5, 9}, true},
		"between":                   {7, []int64{5, 9}, true},
		"rewound":                   {0, []int64{5, 9}, true},
	} {
		if got := Moved(Commit{Offset: c.have}, c.known); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestBeforeCommit(t *testing.T) {
	for name, c := range map[string]struct {
		known        []int64
		have, target int64
		want         []int64
	}{
		"the first commit":        {nil, absent, 9, []int64{9}},
		"the next commit":         {[]int64{5, 9}, 9, 12, []int64{9, 12}},
		"the last one may land":   {[]int64{5, 9}, 5, 12, []int64{5, 9, 12}},
		"the same one again":      {[]int64{5, 9}, 5, 9, []int64{5, 9}},
		"only new metadata":       {[]int64{9}, 9, 9, []int64{9}},
		"after the group expired": {[]int64{5, 9}, absent, 9, []int64{9}},
		"a rewind":                {[]int64{5, 9}, 9, 2, []int64{9, 2}},
	} {
		if got := beforeCommit(c.known, Commit{Offset: c.have}, c.have != absent, c.target); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestAfterCommit(t *testing.T) {
	for name, c := range map[string]struct {
		known  []int64
		offset int64
		want   []int64
	}{
		"nothing known":                 {nil, 9, []int64{9}},
		"an advance costs no write":     {[]int64{5, 9}, 9, []int64{5, 9}},
		"a rewind forgets what is high": {[]int64{9, 2}, 2, []int64{2}},
	} {
		if got := afterCommit(c.known, c.offset); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestPositionsOfAReply(t *testing.T) {
	type partition = kmsg.OffsetFetchResponseGroupTopicPartition
	for name, c := range map[string]struct {
		groupCode    int16
		partition    partition
		commits      int
		failed, gone bool
	}{
		"a commit":           {0, partition{Offset: 0}, 1, false, false},
		"no commit":          {0, partition{Offset: -1}, 0, false, true},
		"a deleted topic":    {0, partition{Offset: 3, ErrorCode: kerr.UnknownTopicID.Code}, 0, false, true},
		"a partition error":  {0, partition{Offset: -1, ErrorCode: kerr.UnstableOffsetCommit.Code}, 0, true, false},
		"no coordinator":     {kerr.CoordinatorNotAvailable.Code, partition{Offset: -1}, 0, true, false},
		"no right to see it": {kerr.GroupAuthorizationFailed.Code, partition{Offset: -1}, 0, true, true},
	} {
		fake, client := fakeCluster(t)
		fake.ControlKey(kmsg.OffsetFetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
			fake.KeepControl()
			reply := request.ResponseKind().(*kmsg.OffsetFetchResponse)
			topic := kmsg.OffsetFetchResponseGroupTopic{Topic: "t", TopicID: fake.TopicInfo("t").TopicID, Partitions: []partition{c.partition}}
			reply.Groups = []kmsg.OffsetFetchResponseGroup{{Group: "g", ErrorCode: c.groupCode, Topics: []kmsg.OffsetFetchResponseGroupTopic{topic}}}
			return reply, nil, true
		})
		all := Fetch(t.Context(), client, map[string]Group{"g": {}})
		if got := all["g"]; len(got.Commits) != c.commits || (got.Err != nil) != c.failed || got.Gone() != c.gone {
			t.Errorf("%s: got %+v, gone: %t", name, got, got.Gone())
		}
	}
}

// fakeCluster has the topic "t", with two partitions. Its client does not retry.
func fakeCluster(t *testing.T, options ...kfake.Opt) (*kfake.Cluster, cluster.Client) {
	fake := kfake.MustCluster(append(options, kfake.NumBrokers(1), kfake.SeedTopics(2, "t"))...)
	t.Cleanup(fake.Close)
	client, err := cluster.Dial(cluster.Destination, []kgo.Opt{kgo.SeedBrokers(fake.ListenAddrs()...), kgo.RequestRetries(0)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return fake, client
}

// rig is a destination with the group "g", and a mirror's memory of it.
type rig struct {
	*testing.T
	fake *kfake.Cluster
	Committer
}

func newRig(t *testing.T) rig {
	fake, client := fakeCluster(t)
	topics, err := client.Describe(t.Context(), cluster.OnDestination("t")...)
	if err != nil {
		t.Fatal(err)
	}
	records := ledger.Open(coordinator.NewMemoryStore(), "west").Book("dr").Groups
	return rig{t, fake, Committer{Client: client, Topics: topics, Records: records, MayWrite: func() error { return nil }}}
}

func (r rig) have() Positions { return Fetch(r.Context(), r.Client, map[string]Group{"g": {}})["g"] }

func (r rig) known() []int64 {
	row, err := r.Records.Get(r.Context(), ledger.GroupName("g", "t"))
	if err != nil {
		r.Error(err)
	}
	return row.Value.Known[0]
}

func (r rig) set(offset int64) *Update {
	update := &Update{Name: "g"}
	update.Set(first, Commit{Offset: offset}, r.have())
	return update
}

func TestAnOffsetIsRememberedBeforeItIsCommitted(t *testing.T) {
	r := newRig(t)
	whenSent := make(chan []int64, 1)
	r.fake.ControlKey(kmsg.OffsetCommit.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		whenSent <- r.known()
		return nil, nil, false
	})
	for _, step := range []struct {
		offset          int64
		whenSent, after []int64
	}{{5, []int64{5}, []int64{5}}, {9, []int64{5, 9}, []int64{5, 9}}, {2, []int64{9, 2}, []int64{2}}} {
		update := r.set(step.offset)
		if made, err := r.Commit(t.Context(), update); made != 1 || err != nil || update.Err != nil {
			t.Fatal(made, err, update.Err)
		}
		if sent := <-whenSent; !slices.Equal(sent, step.whenSent) || !slices.Equal(r.known(), step.after) || r.have().Commits[first].Offset != step.offset {
			t.Errorf("%d: knew %v when it was sent and %v after, and the cluster has %v", step.offset, sent, r.known(), r.have())
		}
	}
	if listed, err := List(t.Context(), r.Client); err != nil || !maps.Equal(listed, map[string]Group{"g": {}}) {
		t.Errorf("listed %v, %v", listed, err)
	}
}

func TestARefusedOffsetStaysKnown(t *testing.T) {
	r := newRig(t)
	r.fake.ControlKey(kmsg.OffsetCommit.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		reply := request.ResponseKind().(*kmsg.OffsetCommitResponse)
		refused := []kmsg.OffsetCommitResponseTopicPartition{{ErrorCode: kerr.UnknownMemberID.Code}}
		reply.Topics = []kmsg.OffsetCommitResponseTopic{{Topic: "t", TopicID: r.Topics.Topics["t"].ID, Partitions: refused}}
		return reply, nil, true
	})
	update := r.set(5)
	if made, err := r.Commit(t.Context(), update); made != 0 || err != nil || !errors.Is(update.Err, ErrActive) || !slices.Equal(r.known(), []int64{5}) {
		t.Errorf("made %d with %v and %v, and knows %v", made, err, update.Err, r.known())
	}
}

func TestNothingIsCommittedThatCouldNotBeRemembered(t *testing.T) {
	r := newRig(t)
	if _, err := r.Records.Set(t.Context(), ledger.GroupName("g", "t"), ledger.GroupMemory{}); err != nil {
		t.Fatal(err)
	}
	// The view was read before that row was written.
	if _, err := r.Commit(t.Context(), &viewOf().Plan("g").Update); !errors.Is(err, coordinator.ErrConflict) {
		t.Errorf("a plan from an old memory gives %v", err)
	}
	r.MayWrite = func() error { return lifecycle.ErrLeaseLost }
	if _, err := r.Commit(t.Context(), r.set(5)); !errors.Is(err, lifecycle.ErrLeaseLost) {
		t.Errorf("a commit without the lease gives %v", err)
	}
	if have := r.have(); !have.Gone() {
		t.Errorf("the cluster has %v", have)
	}
}

func TestAShareGroupThatIsNotAuthorizedFailsAlone(t *testing.T) {
	fake, client := fakeCluster(t)
	fake.ControlKey(kmsg.DescribeShareGroupOffsets.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		reply := request.ResponseKind().(*kmsg.DescribeShareGroupOffsetsResponse)
		partitions := []kmsg.DescribeShareGroupOffsetsResponseGroupTopicPartition{{StartOffset: 7}}
		reply.Groups = []kmsg.DescribeShareGroupOffsetsResponseGroup{
			{GroupID: "secret", ErrorCode: kerr.GroupAuthorizationFailed.Code},
			{GroupID: "unknown", ErrorCode: kerr.GroupIDNotFound.Code},
			{GroupID: "queue", Topics: []kmsg.DescribeShareGroupOffsetsResponseGroupTopic{{Topic: "t", Partitions: partitions}}},
		}
		return reply, nil, true
	})
	share := Group{Share: true}
	got := Fetch(t.Context(), client, map[string]Group{"secret": share, "unknown": share, "queue": share, "omitted": share})
	if got["queue"].Commits[first].Offset != 7 || !errors.Is(got["secret"].Err, kerr.GroupAuthorizationFailed) ||
		got["unknown"].Err != nil || !errors.Is(got["omitted"].Err, cluster.ErrNoAnswer) {
		t.Errorf("got %v", got)
	}
}

func TestAListingThatIsNotOfferedSaysSo(t *testing.T) {
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.ListGroups.Int16(), -1)
	_, client := fakeCluster(t, kfake.MaxVersions(versions))
	if _, err := List(t.Context(), client); !errors.Is(err, kerr.UnsupportedVersion) {
		t.Errorf("got %v", err)
	}
}

func TestAPlansRowsAreStoredOneAtATimeUpToTheFirstError(t *testing.T) {
	plan := viewOf().Plan("g")
	plan.stored("other")
	plan.Set(lifecycle.TopicPartition{Topic: "other"}, Commit{Offset: 1}, Positions{})
	tries := make(chan bool, 2)
	committer := Committer{MayWrite: func() error {
		tries <- true
		return lifecycle.ErrLeaseLost
	}}
	if _, err := committer.Commit(t.Context(), &plan.Update); !errors.Is(err, lifecycle.ErrLeaseLost) || len(tries) != 1 {
		t.Errorf("got %v after %d tries", err, len(tries))
	}
}

func TestARehearsalSendsNoCommit(t *testing.T) {
	r := newRig(t)
	r.Client.Rehearsing = true
	update := r.set(5)
	for _, update.Share = range []bool{false, true} {
		if err := update.Send(t.Context(), r.Client, r.Topics, r.MayWrite); err == nil || !strings.Contains(err.Error(), "cannot be rehearsed") {
			t.Errorf("share: %t: got %v", update.Share, err)
		}
	}
}
