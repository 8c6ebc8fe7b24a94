package properties

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/plumbing/pattern"
	"github.com/clustermirror/clustermirror/mirror"
)

// oneFlow is the first line of most files here. It takes two, so the lines of a test begin at 3.
const oneFlow = "clusters=A,B,C\nA->B.enabled=true"

func flowOf(t *testing.T, name string, lines ...string) *Flow {
	t.Helper()
	flow, err := parse(t, lines...).Flow(name)
	if err != nil {
		t.Fatal(err)
	}
	return flow
}

// effect is the configuration that a flow's options give a mirror. Options are sealed, so the tests look inside.
type effect struct{ reflect.Value }

func effectOf(t *testing.T, flow *Flow) effect {
	t.Helper()
	options, err := flow.Options()
	if err != nil {
		t.Fatal(err)
	}
	nowhere := mirror.Cluster(kgo.SeedBrokers("localhost"))
	m, err := mirror.New(flow.MirrorName(), nowhere, nowhere, options...)
	if err != nil {
		t.Fatal(err)
	}
	return effect{reflect.ValueOf(m).Elem().FieldByName("config")}
}

func (e effect) field(path string) reflect.Value {
	for name := range strings.SplitSeq(path, ".") {
		e.Value = e.FieldByName(name)
	}
	return e.Value
}

func (e effect) text(path string) string { return fmt.Sprint(e.field(path)) }

func (e effect) matches(path, name string) bool {
	var expressions []string
	for _, item := range e.field(path).Seq2() {
		expressions = append(expressions, item.String())
	}
	list, _ := pattern.Compile(expressions)
	return list.Match(name)
}

func (e effect) selects(kind, name string) bool {
	return e.matches(kind+".Include", name) && !e.matches(kind+".Exclude", name)
}

func TestChoosingAFlow(t *testing.T) {
	for _, c := range []struct{ file, name, want string }{
		{oneFlow, "", "A->B"},
		{oneFlow, " a -> b ", "A->B"},
		{oneFlow, "B->A", "B->A"},
		{oneFlow + "\nB->A.enabled=TRUE", "B->A", "B->A"},
		{"clusters=a,A\na->A.enabled=true\nA->a.enabled=true", "A->a", "A->a"},
		{"clusters=eu.west, us\neu.west->us.enabled=true", "", "eu.west->us"},
		{"clusters=A,B\nenabled=true\nA->B.enabled=false", "", "B->A"},
		{"clusters=A,B\nenabled=true\nB->A.emit.heartbeats.enabled=false", "", "A->B"},
	} {
		if got := flowOf(t, c.name, c.file); got.String() != c.want {
			t.Errorf("%q in %q gave %v", c.name, c.file, got)
		}
	}
	several := parse(t, oneFlow, "C->B.enabled=true", "B->C.enabled=false")
	if flows, err := several.Flows(); !slices.Equal(flows, []string{"A->B", "C->B"}) || err != nil {
		t.Errorf("got %v, %v", flows, err)
	}
	for _, name := range []string{"", "A-", "A->C", "A->A"} {
		_, err := several.Flow(name)
		if expectRefusal(t, err, "A->B, C->B"); !errors.Is(err, ErrFlow) {
			t.Errorf("%q gave %v", name, err)
		}
	}
	if there, back := flowOf(t, "A->B", oneFlow), flowOf(t, "B->A", oneFlow); there.MirrorName() != "A-B" || back.MirrorName() != "A-B" {
		t.Errorf("the mirrors are %s and %s", there.MirrorName(), back.MirrorName())
	}
}

func TestFilesWithNoFlow(t *testing.T) {
	for content, mention := range map[string]string{
		"bootstrap.servers=a:1":                                  "clusters is not set",
		"source.cluster.bootstrap.servers=a:1":                   "connector's config",
		"clusters=A B":                                           ":1: clusters must be",
		"clusters=A,B=" + secret:                                 ":1: clusters must be",
		"clusters=A,B\nA->C.enabled=true":                        "enables no flow",
		"clusters=A,B\nA->B.enabled=" + secret:                   ":2: A->B.enabled must be true or false",
		"clusters=A,B\nA->B.enabled=true # on":                   "# comment",
		oneFlow + "\ntopics=a,\\\nA.ssl.key.password=" + secret:  ":3: the value swallows the key on line 4",
		oneFlow + "\ntasks.max=1\\\n  topics.exclude =" + secret: ":3: the value swallows the key on line 4",
	} {
		_, err := parse(t, content).Flow("")
		expectRefusal(t, err, "dr.properties", mention)
	}
}

func TestClientKeysAtEveryLevel(t *testing.T) {
	for side, levels := range map[string][]string{
		"source":      {"A->B.source.consumer.", "A.consumer.", "A.", "", "A->B.consumer.", "A->B.source.cluster."},
		"destination": {"A->B.producer.override.", "B.producer.", "B.", "", "A->B.target.producer.", "A->B.producer.", "A->B.target.cluster."},
	} {
		for i := range levels {
			lines := lists.Map(slices.Concat(levels[i:], []string{"C.", "C->B.producer.override.", "consumer.", "A.admin.", "B.consumer."}),
				func(level string) string { return level + "sasl.mechanism=at " + level + "!" })
			flow := flowOf(t, "", append(lines, oneFlow)...)
			expectValue(t, map[string]*File{"source": flow.Source(), "destination": flow.Destination()}[side], "sasl.mechanism", "at "+levels[i]+"!")
		}
	}
	back := flowOf(t, "B->A", oneFlow, "A->B.source.consumer.sasl.mechanism=a", "B.producer.sasl.mechanism=b")
	expectValue(t, back.Source(), "sasl.mechanism", "b")
	expectValue(t, back.Destination(), "sasl.mechanism", "a")
}

func TestAClientsFaultNamesTheKeyAsItIsWritten(t *testing.T) {
	for content, mention := range map[string]string{
		"":                              "dr.properties: A.bootstrap.servers is not set",
		"A.bootstrap.servers=" + secret: ":3: A.bootstrap.servers must be",
		"bootstrap.servers=a:1\nA.consumer.security.protocol=" + secret: ":4: A.consumer.security.protocol must be",
		"bootstrap.servers=a:1\nA.security.protokoll=SSL":               "A.security.protocol is not set, and line 4 misspells",
		"A.bootstrap.servers=${env:" + secret + "}":                     ":3: A.bootstrap.servers cannot be resolved",
	} {
		flow := flowOf(t, "", oneFlow, content, "B.bootstrap.servers=b:1", "C.security.protocol=SSL", "D.security.protocol=SSL")
		_, err := flow.Source().Cluster()
		expectRefusal(t, err, mention)
		if _, err := flow.Destination().Cluster(); err != nil {
			t.Errorf("with %q the destination gave %v", content, err)
		}
	}
}

func TestProvidersServeEveryLevelAndAreAskedAfresh(t *testing.T) {
	t.Setenv("MM_TOPICS", "orders")
	const class = "config.providers.myEnv.class=org.apache.kafka.common.config.provider.EnvVarConfigProvider"
	for _, declaration := range []string{class, "B." + class} {
		t.Setenv("MM_PASSWORD", "first")
		flow := flowOf(t, "", oneFlow, declaration, "A.ssl.key.password=${myEnv:MM_PASSWORD}", "topics=${myEnv:MM_TOPICS}")
		t.Setenv("MM_PASSWORD", "second")
		expectValue(t, flow.Source(), "ssl.key.password", "second")
		if e := effectOf(t, flow); !e.selects("topics", "orders") || e.selects("topics", "other") || len(flow.Ignored()) > 0 {
			t.Errorf("%s selects %s, and ignores %v", declaration, e.text("topics.Include"), flow.Ignored())
		}
	}
}

func TestWhatAFlowSelects(t *testing.T) {
	const identity, syncing = "replication.policy.class=org.apache.kafka.connect.mirror.IdentityReplicationPolicy\n", "sync.group.offsets.enabled=true\n"
	for _, c := range []struct{ kind, file, taken, left string }{
		{"topics", "", "orders A.x C.x AB.x x.B app.internal app-internal", "__x .x x.replica mm2-offsets.B.internal C.checkpoints.internal B.x C.B.x B.heartbeats"},
		{"topics", "topics=a\nA->B.topics=b, c.*\nC->B.topics=d", "b cd heartbeats C.heartbeats", "a d bc xheartbeats"},
		{"topics", "topics=\nheartbeats.replication.enabled=false", "", "a heartbeats"},
		{"topics", "topics.exclude=", "x.replica", "__x mm2-status.B.internal B.x"},
		{"topics", "topics.blacklist=a", "b x.replica", "a"},
		{"topics", "topics.exclude=a\nA->B.topics.blacklist=b", "b", "a"},
		{"topics", "topics=(a,b)x, (?i)c, d", "ax bx C D", "a AX"},
		{"topics", "replication.policy.separator=_\ntopics.exclude=", "B.x C.checkpoints.internal", "B_x C_B_x C_checkpoints_internal"},
		{"topics", "replication.policy.separator=_\nreplication.policy.internal.topic.separator.enabled=false", "C_checkpoints_internal", "C.checkpoints.internal"},
		{"topics", "A->B.target.cluster.alias=dr", "B.x", "dr.x"},
		{"topics", identity, "B.x heartbeats", "B.heartbeats B.my-heartbeats"},
		{"groups", "groups=.*", "", "billing"},
		{"groups", syncing, "billing", "console-consumer-1 connect-x __x"},
		{"groups", syncing + "groups=a.*\ngroups.blacklist=ab", "a ac", "ab b"},
		{"groups", syncing + "sync.group.offsets.interval.seconds=-1", "", "billing"},
	} {
		e := effectOf(t, flowOf(t, "", oneFlow, c.file))
		for _, name := range strings.Fields(c.taken + " " + c.left) {
			if want := slices.Contains(strings.Fields(c.taken), name); e.selects(c.kind, name) != want {
				t.Errorf("%q: selecting %s is not %v", c.file, name, want)
			}
		}
	}
	back := effectOf(t, flowOf(t, "B->A", oneFlow, "B->A.topics=.*", "A->B."+syncing, "A->B.groups=a"))
	if back.selects("topics", "orders") || back.selects("topics", "heartbeats") || !back.selects("groups", "a") || back.selects("groups", "b") {
		t.Errorf("the way back selects %s and %s", back.text("topics.Include"), back.text("groups.Include"))
	}
}

func TestWhatAFlowSets(t *testing.T) {
	for _, c := range []struct{ file, field, want string }{
		{"", "topics.ReplicationFactor", "2"},
		{"replication.factor=1\nA->B.replication.factor=3", "topics.ReplicationFactor", "3"},
		{"replication.factor=-1", "topics.ReplicationFactor", "0"},
		{"A.consumer.auto.offset.reset=Latest", "topics.Start.Latest", "true"},
		{"consumer.auto.offset.reset=latest\nA.auto.offset.reset=latest\nB.consumer.auto.offset.reset=latest", "topics.Start.Latest", "false"},
		{"A->B.consumer.auto.offset.reset=by_duration:P1DT30M", "topics.Start.Age", "88200000000000"},
		{"A.consumer.auto.offset.reset=latest\nstart.position=earliest", "topics.Start.Latest", "false"},
		{"", "metadataInterval", "30000000000"},
		{"refresh.topics.interval.seconds=5\nsync.topic.configs.interval.seconds=3", "metadataInterval", "3000000000"},
		{"sync.topic.acls.interval.seconds=3600", "metadataInterval", "600000000000"},
		{"sync.group.offsets.enabled=true\nsync.group.offsets.interval.seconds=5", "groupsInterval", "5000000000"},
		{"config.properties.blacklist=a, b", "topics.ExcludeConfigs", "[a|b]"},
		{"sync.topic.acls.enabled=false", "acls.Include", "[]"},
		{"topics=a;b\nheartbeats.replication.enabled=false", "acls.Include", `[topic;(?:a\x3bb)]`},
		{"acls.include=group", "acls.Include", "[group]"},
		{"topics.packed=a\nA->B.topics.packed=b{1,2}", "topics.Packed", "[b{1,2}]"},
		{"buffer.memory=2000000", "bufferMemory", "134217728"},
		{"A->B.clustermirror.buffer.memory=2000000", "bufferMemory", "2000000"},
	} {
		if got := effectOf(t, flowOf(t, "", oneFlow, c.file)).text(c.field); got != c.want {
			t.Errorf("%q: %s is %s, want %s", c.file, c.field, got, c.want)
		}
	}
	if got := effectOf(t, flowOf(t, "", oneFlow, "sync.topic.configs.enabled=false")).text("synchronizers"); !strings.HasPrefix(got, "map[configs:{<nil> ") {
		t.Errorf("the changed synchronizers are %s", got)
	}
	if got := effectOf(t, flowOf(t, "", oneFlow, "topics.exclude=a", "acls.exclude=topic;b")).text("acls.Exclude"); !strings.HasPrefix(got, "[topic;(?:a) ") || !strings.HasSuffix(got, " topic;b]") {
		t.Errorf("the excluded ACLs are %s", got)
	}
}

func TestTheWayBackTakesNoKeyAboutOneSideFromTheTop(t *testing.T) {
	const key = "destination.principal=User:west"
	for _, c := range []struct{ flow, line, want string }{{"A->B", key, "User:west"}, {"B->A", key, ""}, {"B->A", "B->A." + key, "User:west"}} {
		flow := flowOf(t, c.flow, oneFlow, c.line)
		told := strings.Contains(fmt.Sprint(flow.Warnings()), "did you mean B->A.destination.principal?")
		if got := effectOf(t, flow).text("acls.Principal"); got != c.want || told != (c.want == "") {
			t.Errorf("%s with %s has the principal %q, and warns: %v", c.flow, c.line, got, told)
		}
	}
}

func TestTheNamesThatAFlowGives(t *testing.T) {
	const identity = "replication.policy.class=IdentityReplicationPolicy\n"
	for file, want := range map[string]string{
		"": "A. []",
		"replication.policy.separator=_\nsource.cluster.alias=east": "east_ []",
		"replication.policy.separator=\nsource.cluster.alias=":      " []",
		"A->B.topics.prefix=dr.":                                    "dr. []",
		identity:                                                    " [{(.*heartbeats) A.$1}]",
		identity + "topics.rename=a->b":                             " [{a b} {(.*heartbeats) A.$1}]",
	} {
		if e := effectOf(t, flowOf(t, "", oneFlow, file)); e.text("topics.Prefix")+" "+e.text("topics.Renames") != want {
			t.Errorf("%q gave %s and %s, want %s", file, e.text("topics.Prefix"), e.text("topics.Renames"), want)
		}
	}
}

func TestWhatCannotBeHonouredIsRefused(t *testing.T) {
	keys := []string{
		"A->B.transforms", "transforms", "replication.policy.class", "A->B.topic.filter.class", "group.filter.class", "config.property.filter.class",
		"forwarding.admin.class", "A->B.connector.class", "value.converter", "B.key.converter", "A->B.header.converter",
		"A.consumer.interceptor.classes", "B.producer.interceptor.classes", "A.consumer.auto.offset.reset", "replication.factor",
		"sync.topic.acls.enabled", "refresh.topics.interval.seconds", "replication.policy.separator", "source.cluster.alias",
		"topics", "A->B.topics.blacklist", "groups.exclude", "config.properties.exclude", "A->B.topics.include", "topic.properties.exclude", "A->B.topics.packed",
	}
	for _, key := range keys {
		_, err := flowOf(t, "", oneFlow, key+"=(?!"+secret+").*").Options()
		expectRefusal(t, err, "dr.properties:3: "+key+" ")
	}
	_, err := flowOf(t, "", oneFlow, "topics=*", "A->B.transforms=x").Options()
	expectRefusal(t, err, ":3: topics", ":4: A->B.transforms")
	effectOf(t, flowOf(t, "", oneFlow, "transforms=", "C->B.transforms=x", "key.converter=org.apache.kafka.connect.converters.ByteArrayConverter",
		"topic.filter.class=org.apache.kafka.connect.mirror.DefaultTopicFilter",
		"A.consumer.interceptor.classes=io.confluent.monitoring.clients.interceptor.MonitoringConsumerInterceptor"))
}

func TestLinesThatAreNotRead(t *testing.T) {
	const ignored = "no effect"
	for line, want := range map[string]string{
		"tasks.max=4":                          `"tasks.max": ignoring a key that has no effect`,
		"B.producer.buffer.memory=1":           `"B.producer.buffer.memory": ignoring a key that has no effect`,
		"session.timeout.ms=1":                 ignored,
		"heartbeats.topic.replication.factor=": ignored,
		secret + ".tail=":                      ":3: ignoring a key that has no effect",
		"A->B.topic=a":                         "did you mean A->B.topics?",
		"topics.whitelist=a":                   "did you mean A->B.topics?",
		"A.topics=a":                           "did you mean A->B.topics?",
		"consumer.auto.offset.reset=latest":    "did you mean A.consumer.auto.offset.reset?",
		"A.sasl.mechanizm=" + secret:           "did you mean A.sasl.mechanism?",
		"A.admin.ssl.key.password=" + secret:   "one of MirrorMaker's other clients",
		"A->D.enabled=true":                    "not in clusters",
		"topics=a\ntopics=b":                   "line 4 replaces",
		"Topics=a\ntopics=b":                   "line 4 replaces",
		"a->b.TOPICS=a":                        "reading this as A->B.topics",
		"A -> B.topics = a":                    "reading this as A->B.topics",
		"topics=a # b":                         "# comment",
		"topics=a,\\ ":                         "a space follows the backslash",
		"C.linger.ms=1\nC->B.topic=a":          "",
	} {
		flow := flowOf(t, "", oneFlow, line)
		got := fmt.Sprint(lists.Filter(append(flow.Warnings(), flow.Ignored()...), func(w Warning) bool { return w.Line > 0 }))
		if !strings.Contains(got, want) || want == "" && got != "[]" || strings.Contains(got, secret) || strings.Count(got, "dr.properties") > 1 {
			t.Errorf("%q gave %s, want %s", line, got, want)
		}
	}
}

func TestDifferencesAreTold(t *testing.T) {
	for phrase, settled := range map[string]string{
		"only committed records": "A.consumer.isolation.level=read_committed",
		"no heartbeats":          "emit.heartbeats.enabled=false\nemit.checkpoints.enabled=false",
		"lowers All to Read":     "sync.topic.acls.enabled=false",
		"no group's offsets":     "sync.group.offsets.enabled=true",
		"a default that differs": "A->B.use.defaults.from=source",
		"end in .internal":       "topics.exclude=.*[-.]internal",
	} {
		tells := func(line string) bool {
			return strings.Contains(fmt.Sprint(flowOf(t, "", oneFlow, line).Warnings()), phrase)
		}
		if !tells("") || tells(settled) {
			t.Errorf("%q is told: %v, and with %q: %v", phrase, tells(""), settled, tells(settled))
		}
	}
}

func TestOtherSpellingsOfMirrorMakersFile(t *testing.T) {
	content, err := os.ReadFile("testdata/mm2.properties")
	if err != nil {
		t.Fatal(err)
	}
	read := func(text string) string {
		flow := flowOf(t, "", text)
		e := effectOf(t, flow)
		from, _ := flow.Source().seeds(nil)
		to, _ := flow.Destination().seeds(nil)
		return fmt.Sprint(flow, from, to, e.text("topics"), e.text("groups"), e.text("acls"), e.text("groupsInterval"), len(flow.Ignored()))
	}
	sample := string(content)
	var capitals strings.Builder
	for line := range strings.Lines(sample) {
		if key, value, has := strings.Cut(line, "="); has {
			line = strings.ToUpper(key) + "=" + value
		}
		capitals.WriteString(line)
	}
	want := read(sample)
	for name, text := range map[string]string{
		"CRLF and a mark": byteOrderMark + strings.ReplaceAll(sample, "\n", "\r\n"),
		"CR":              strings.ReplaceAll(sample, "\n", "\r"),
		"no spaces":       strings.NewReplacer(" = ", "=", ", ", ",").Replace(sample),
		"more spaces":     strings.NewReplacer(" = ", "\t:  ", ", ", " , ", "->", " -> ", "\\\n", "\\\n", "\n", " \n  ").Replace(sample),
		"keys":            capitals.String(),
		"values":          strings.NewReplacer("true", "True", "false", "FALSE", "latest", "LATEST", "DefaultRep", "defaultrep").Replace(sample),
	} {
		if got := read(text); got != want {
			t.Errorf("%s gave\n%s, want\n%s", name, got, want)
		}
	}
}

func TestAFlowPrintsNoContent(t *testing.T) {
	flow := flowOf(t, "", oneFlow, "ssl.key.password="+secret)
	if got := fmt.Sprintf("%v %+v %#v %+v", flow, *flow, *flow, flow.Source()); strings.Contains(got, secret) {
		t.Error(got)
	}
}

func FuzzFlow(f *testing.F) {
	for _, seed := range []string{
		"topics=(a,b){2}\\\\Q[\\\\E", "a -> b.Topics.Exclude=[]a;]", "replication.policy.separator=\nsource.cluster.alias=", "clusters=a,A,a.b\nenabled=true",
		"replication.policy.class=IdentityReplicationPolicy\ntopics.rename=a->b", "A.consumer.auto.offset.reset=by_duration:PT1.5S", "B.CONFIG.providers.x.class=y",
		"sync.topic.acls.interval.seconds=-1\nacls.exclude=topic", "A->B.target.admin.security.protokoll=x\\\n y",
	} {
		f.Add(seed, "")
	}
	f.Add("", "b->a")
	f.Fuzz(func(t *testing.T, content, name string) {
		file, err := Parse("fuzz", strings.NewReader(oneFlow+"\nbootstrap.servers=a:1\n"+content+"\n\nssl.key.password="+secret))
		// Made-up references must not open files.
		if err != nil || strings.Contains(fmt.Sprint(file.document().entries), "${") || strings.Contains(content+name, secret) {
			return
		}
		flow, err := file.Flow(name)
		if err == nil {
			for _, w := range append(flow.Warnings(), flow.Ignored()...) {
				if strings.ContainsAny(w.String(), "\n\x1b") || strings.Contains(w.String(), secret) {
					t.Errorf("got %q", w)
				}
			}
			_, _ = flow.Source().seeds(nil)
			// A fault in one of MirrorMaker's keys must show here, with its line, and not only in mirror.New.
			if _, err = flow.Options(); err == nil && len(flow.own.document().entries) == 0 {
				effectOf(t, flow)
			}
		}
		if err != nil {
			expectRefusal(t, err, "fuzz")
		}
	})
}
