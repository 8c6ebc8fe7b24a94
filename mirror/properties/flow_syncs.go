package properties

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/mirror"
)

// MirrorMaker's defaults.
const (
	makerReplicas        = 2
	makerInterval        = 10 * time.Minute
	makerExcludedGroups  = "console-consumer-.*, connect-.*, __.*"
	makerExcludedConfigs = `(leader|follower)\.replication\.throttled\.replicas, message\.timestamp\.(type|difference\.max\.ms), ` +
		`unclean\.leader\.election\.enable, min\.insync\.replicas`
)

// start sets where a first copy begins, and tells how the records differ from MirrorMaker's.
func (t *translation) start() {
	const key = "auto.offset.reset"
	value := strings.ToLower(t.text(key, "earliest"))
	if age, valid := byDuration(value); valid {
		t.add(mirror.WithStartPosition(mirror.StartPosition{Age: age, Latest: age == 0}))
	} else if value == "latest" {
		t.add(mirror.WithStartPosition(mirror.StartPosition{Latest: true}))
	} else if value != "earliest" {
		t.refuse(key, "must be earliest, latest or an age such as by_duration:PT24H, since the mirror cannot begin at MirrorMaker's stored offsets")
	}
	if value != "earliest" {
		t.differs(key, "this also leaves out what MirrorMaker has copied so far, unless you set start.position. A compacted topic is copied whole all the same")
	}
	if !strings.EqualFold(t.text("isolation.level", ""), "read_committed") {
		t.differs("isolation.level", "only committed records are copied, where MirrorMaker also copies those of aborted transactions")
	}
	if heartbeats, checkpoints := t.boolean(heartbeatsKey, true), t.boolean("emit.checkpoints.enabled", true); heartbeats || checkpoints {
		t.differs("", "no heartbeats, checkpoints or offset syncs are written: offsets are identical, and --status tells how far the copy is")
	}
}

// isoAge matches an ISO 8601 duration as Java takes it. The digits are bounded so that the sum cannot overflow.
var isoAge = regexp.MustCompile(`^by_duration:p(?:(\d{1,4})d)?(?:t((?:\d{1,6}h)?(?:\d{1,7}m)?(?:\d{1,9}(?:\.\d+)?s)?))?$`)

func byDuration(value string) (_ time.Duration, valid bool) {
	parts := isoAge.FindStringSubmatch(value)
	if parts == nil || parts[1]+parts[2] == "" {
		return 0, false
	}
	days, _ := strconv.Atoi(parts[1])
	rest, err := time.ParseDuration("0s" + parts[2])
	return time.Duration(days)*24*time.Hour + rest, err == nil
}

func (t *translation) replicas() {
	const key = "replication.factor"
	switch replicas, err := strconv.ParseInt(t.text(key, strconv.Itoa(makerReplicas)), 10, 16); {
	case err != nil || replicas == 0 || replicas < -1:
		t.refuse(key, "must be a whole number from 1 to 32767, or -1 for the destination's default")
	case replicas > 0:
		t.add(mirror.WithReplicationFactor(int16(replicas)))
	}
}

// schedule reads one of MirrorMaker's recurring jobs, which a negative interval switches off too. The interval is 0 if it is not set.
func (t *translation) schedule(job string, byDefault bool) (on bool, interval time.Duration) {
	on, key := t.boolean(job+".enabled", byDefault), job+".interval.seconds"
	if !t.keys.document().has(key) {
		return on, 0
	}
	seconds, err := strconv.ParseInt(t.text(key, "1"), 10, 32)
	if err != nil || seconds == 0 {
		t.refuse(key, "must be a whole number of seconds other than 0, of up to nine digits")
		return on, 0
	}
	return on && seconds > 0, time.Duration(seconds) * time.Second
}

// syncMetadata sets how topics, their configs and their ACLs follow.
func (t *translation) syncMetadata(topics selection) {
	// The mirror has one interval for the three jobs. It keeps its own, which is shorter than MirrorMaker's, unless the file sets one.
	var intervals []time.Duration
	runs := func(job string) bool {
		on, interval := t.schedule(job, true)
		if on {
			intervals = append(intervals, interval)
		}
		return on
	}
	if !runs("refresh.topics") {
		t.differs("refresh.topics.enabled", "new topics and partitions are copied as they appear, where MirrorMaker finds them only when it starts")
	}
	if !runs("sync.topic.configs") {
		t.add(mirror.WithoutSync(mirror.SyncConfigs))
	}
	t.syncACLs(runs("sync.topic.acls"), topics)
	if set := lists.Filter(intervals, func(interval time.Duration) bool { return interval > 0 }); len(set) > 0 {
		if len(set) < len(intervals) {
			set = append(set, makerInterval)
		}
		t.add(mirror.WithMetadataRefreshInterval(slices.Min(set)))
	}

	t.add(mirror.WithoutTopicConfigs(t.patterns("config.properties.exclude", "config.properties.blacklist", makerExcludedConfigs)...))
	if !strings.EqualFold(t.text("use.defaults.from", ""), "source") {
		t.differs("use.defaults.from", "a default that differs between the clusters, such as the retention, is set on the copy, where MirrorMaker leaves the destination's")
	}
}

// syncACLs selects the ACLs on the flow's topics, which are the only ones that MirrorMaker copies, unless the file has the mirror's own acls.include.
func (t *translation) syncACLs(on bool, topics selection) {
	const key = "sync.topic.acls.enabled"
	rules := func(expressions []string) []string {
		return lists.Map(expressions, func(expression string) string { return "topic;(?:" + withoutSemicolons(expression) + ")" })
	}
	switch {
	case t.own.document().has("acls.include"):
	case !on || t.wayBack:
		t.add(mirror.WithACLs())
	default:
		// If this fails, Options has the error from the same lookup.
		own, _, _ := t.own.Lookup("acls.exclude")
		t.add(mirror.WithACLs(rules(topics.include)...))
		t.merged = append(t.merged, mirror.WithoutACLs(append(rules(topics.exclude), SplitPatterns(own)...)...))
		t.differs(key, "the topics' ACLs follow whole, with DENYs that keep the copies read-only until a failover, where MirrorMaker drops Write and lowers All to Read")
	}
}

var escapeOrSemicolon = regexp.MustCompile(`\\.|;`)

// withoutSemicolons respells the character that separates the fields of an ACL rule.
func withoutSemicolons(expression string) string {
	return escapeOrSemicolon.ReplaceAllStringFunc(expression, func(match string) string {
		if strings.HasSuffix(match, ";") {
			return `\x3b`
		}
		return match
	})
}

func (t *translation) syncGroups() {
	const key = "sync.group.offsets.enabled"
	include, exclude := t.patterns("groups", "", ".*"), t.patterns("groups.exclude", "groups.blacklist", makerExcludedGroups)
	on, interval := t.schedule("sync.group.offsets", false)
	if refreshed := t.boolean("refresh.groups.enabled", true); on && !refreshed {
		t.differs("refresh.groups.enabled", "new groups follow as they appear, where MirrorMaker finds them only when it starts")
	}
	if checkpoints, _ := t.schedule("emit.checkpoints", true); on && !checkpoints {
		t.differs(key, "the groups' offsets follow, where MirrorMaker syncs none since it emits no checkpoints")
	}
	if !on {
		include = nil
		t.differs(key, "no group's offsets follow, and there are no checkpoints to find them in: set "+key+"=true if consumers are to fail over")
	} else if interval > 0 {
		t.add(mirror.WithGroupsRefreshInterval(interval))
	}
	t.add(mirror.WithGroups(include...), mirror.WithoutGroups(exclude...))
}
