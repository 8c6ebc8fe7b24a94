package partition

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/route"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
)

type situation struct {
	name  string
	reach func(*script) *script
}

// situations has each state, and each state that has a stream at each step of a write.
func situations() []situation {
	all := []situation{
		{"waiting", func(s *script) *script { return s }},
		{"waiting after a stream", func(s *script) *script { return s.streaming().on(moved(cluster.Source)) }},
		{"locating", func(s *script) *script { return s.on(Due{}) }},
		{"queued", func(s *script) *script { return s.on(Due{}, bothLeaders) }},
		{"aligning", (*script).align},
		{"aligning, to be released", func(s *script) *script { return s.align().on(Release{}) }},
		{"streaming, idle", (*script).streaming},
		{"to be released, with its offset map to store", func(s *script) *script {
			aligned := alignedAt(44)
			aligned.Appender.UseCheckpoints(true, false)
			return s.open(aligned).fetch(data(44, 46)).send().on(s.ack(44), Release{})
		}},
		{"streaming, with a run to merge", func(s *script) *script { return s.streaming().fetch(run(44, 46)) }},
		{"draining, with a run to merge", func(s *script) *script { return s.streaming().fetch(run(44, 46)).on(moved(cluster.Source)) }},
		{"released", func(s *script) *script { return s.streaming().on(Release{}) }},
	}
	for _, offered := range []situation{
		{"streaming", func(s *script) *script { return s.streaming().fetch(data(44, 46)) }},
		{"filling", func(s *script) *script { return s.open(fillTo(1)) }},
		{"draining", func(s *script) *script { return s.streaming().fetch(data(44, 46)).on(moved(cluster.Source)) }},
	} {
		all = append(all, situation{offered.name + ", offered", offered.reach})
		for _, step := range []situation{
			{"preparing", func(s *script) *script { return offered.reach(s).on(WriterReady{}) }},
			{"in flight", func(s *script) *script { return offered.reach(s).send() }},
		} {
			name := offered.name + ", " + step.name
			all = append(all, situation{name, step.reach},
				situation{name + ", stopping", func(s *script) *script { return step.reach(s).on(moved(cluster.Destination)) }},
				situation{name + ", to be released", func(s *script) *script { return step.reach(s).on(Release{}) }})
		}
	}
	return all
}

// samples has every kind of event, with each content that leads elsewhere.
func samples(s *script) []Event {
	return []Event{
		Due{}, bothLeaders, Located{Metadata: bothLeaders.Metadata, Errs: Pair[error]{Source: errBroken}}, AlignerReady{},
		alignedAt(44), fillTo(1), NotAligned{cause: setback{fault: errBroken}}, Release{},
		s.reply(48, data(46, 48)), s.partError(kerr.NotLeaderForPartition), s.reply(46, route.Span{From: 44, To: 46, Batch: records(40, 46, nil)}),
		FetchFailed{Err: errBroken}, FetchFailed{Err: cluster.ErrReplyTooLarge},
		mergedInto(data(44, 46)), WriterReady{}, Shaped{}, MarkersChecked{}, Stored{Err: errBroken},
		s.ack(0), s.ack(44), Refused{err: kerr.MessageTooLarge}, NoAnswer{Err: errBroken}, NotSent{Err: lifecycle.ErrLeaseLost},
		s.destinationEnd(cluster.Offset{Offset: 99}), moved(cluster.Source), moved(cluster.Destination),
	}
}

func has[T any](values []T, wanted string) bool {
	return slices.ContainsFunc(values, func(value T) bool { return name(value) == wanted })
}

// snapshot spells out all of a machine's state.
func snapshot(m *Machine) string { return fmt.Sprintf("%+v %+v", *m, m.stream()) }

// Every event is tried in every situation. What happens must be in the table, and all that is in the table must happen.
func TestTheMachineKeepsToItsTable(t *testing.T) {
	happened := make(map[string]bool)
	for _, situation := range situations() {
		for i := range samples(start(t)) {
			s := situation.reach(start(t))
			event, from, before := samples(s)[i], name(s.state), snapshot(s.Machine)
			to := name(s.after(time.Millisecond).on(event).state)
			var listed, legal bool
			for row, tr := range transitions {
				if has(tr.from, from) && has(tr.on, name(event)) {
					listed, legal = true, legal || to == from || has(tr.to, to)
					happened[fmt.Sprint(row, from, to)] = true
					happened[fmt.Sprint(row, from, name(event))] = happened[fmt.Sprint(row, from, name(event))] || snapshot(s.Machine) != before
				}
			}
			if listed && !legal {
				t.Errorf("%s: %s leads to %s, which is not in the table", situation.name, name(event), to)
			}
			if !listed && (len(s.last) > 0 || snapshot(s.Machine) != before) {
				t.Errorf("%s: %s has no transition, and yet leads to %s with %q", situation.name, name(event), to, names(s.last))
			}
		}
	}
	for row, tr := range transitions {
		for _, from := range tr.from {
			for _, part := range strings.Fields(names(tr.on) + " " + names(tr.to)) {
				if !happened[fmt.Sprint(row, name(from), part)] {
					t.Errorf("row %d has %s from %s, which never happened", row, part, name(from))
				}
			}
		}
	}
}

func TestLateAnswersForAnEndedStreamAreIgnored(t *testing.T) {
	for _, situation := range situations() {
		s := start(t).streaming()
		ended := s.streamID
		s = situation.reach(s.on(moved(cluster.Destination)))
		before := snapshot(s.Machine)
		for _, event := range samples(s) {
			if actions := s.Handle(event, ended, s.clock.Add(time.Second)); len(actions) > 0 || snapshot(s.Machine) != before {
				t.Errorf("%s: a late %s had an effect: %q", situation.name, name(event), names(actions))
			}
		}
	}
}

func TestAnswersToNoWriteAreIgnored(t *testing.T) {
	s := start(t).streaming()
	before := snapshot(s.Machine)
	if s.on(WriterReady{}).on(writeResults...); snapshot(s.Machine) != before {
		t.Errorf("an idle stream has changed to %s", snapshot(s.Machine))
	}
}

func TestEachTransitionsActions(t *testing.T) {
	const (
		fault  = "ReportFault Log Wait"
		wrote  = "ReportWrite Free"
		closed = "CloseStream "
	)
	s := start(t).streaming()
	for _, test := range []struct {
		from    string
		on      Event
		to      state
		actions string
	}{
		{"waiting", Due{}, locating{}, "Locate"},
		{"waiting", Release{}, released{}, "Gone"},
		{"locating", bothLeaders, queued{}, "Queue"},
		{"locating", Located{Metadata: bothLeaders.Metadata, Errs: Pair[error]{Destination: errBroken}}, waiting{}, fault},
		{"locating", Release{}, released{}, "Gone"},
		{"queued", AlignerReady{}, aligning{}, "Align"},
		{"queued", Release{}, released{}, "Gone"},
		{"aligning", alignedAt(44), streaming{}, "OpenStream Fetch"},
		{"aligning", fillTo(1), filling{}, "OpenStream Offer"},
		{"aligning", NotAligned{cause: setback{wait: forQuiet}}, waiting{}, "Wait"},
		{"aligning", NotAligned{cause: setback{fault: errBroken}}, waiting{}, fault},
		{"aligning", Release{}, aligning{}, ""},
		{"aligning, to be released", alignedAt(44), released{}, "Gone"},
		{"aligning, to be released", NotAligned{cause: setback{fault: errBroken}}, released{}, "Gone"},

		{"streaming, idle", s.reply(44), streaming{}, ""},
		{"streaming, idle", s.reply(46, data(44, 46)), streaming{}, "Offer"},
		{"streaming, idle", s.reply(9000, data(44, 46)), streaming{}, "Fetch Offer"},
		{"streaming, idle", s.partError(kerr.FencedLeaderEpoch), waiting{}, "StopFetching " + closed + fault},
		{"streaming, idle", FetchFailed{Err: errBroken}, streaming{}, "ReportFault Log"},
		{"streaming, idle", FetchFailed{Err: cluster.ErrReplyTooLarge}, locating{}, "StopFetching " + closed + "Locate"},
		{"streaming, idle", LeadersRead{Side: cluster.Source, Metadata: metadata("a", 4)}, streaming{}, ""},
		{"streaming, idle", LeadersRead{Side: cluster.Source, Metadata: metadata("c", 5)}, waiting{}, "StopFetching " + closed + fault},
		{"streaming, idle", moved(cluster.Destination), waiting{}, closed + fault},
		{"streaming, idle", s.destinationEnd(cluster.Offset{Offset: 44}), streaming{}, ""},
		{"streaming, idle", s.destinationEnd(cluster.Offset{Offset: 45}), waiting{}, closed + fault},
		{"streaming, idle", s.destinationEnd(cluster.Offset{Offset: 44, Err: errBroken}), waiting{}, closed + fault},
		{"streaming, idle", EndRead{Side: cluster.Destination, End: cluster.Offset{Offset: 45}}, streaming{}, ""},
		{"streaming, idle", Release{}, released{}, closed + "Gone"},
		{"streaming, offered", s.reply(48, data(46, 48)), streaming{}, ""},
		{"streaming, offered", WriterReady{}, streaming{}, "Shape"},
		{"streaming, offered", moved(cluster.Source), draining{}, "StopFetching"},
		{"streaming, offered", Release{}, released{}, closed + "Gone"},
		{"streaming, preparing", Shaped{}, streaming{}, "Offer"},
		{"streaming, preparing", Release{}, stopping{}, ""},
		{"streaming, in flight", s.reply(48, data(46, 48)), streaming{}, ""},
		{"streaming, in flight", s.destinationEnd(cluster.Offset{Offset: 46}), streaming{}, ""},
		{"streaming, in flight", s.ack(44), streaming{}, wrote},
		{"streaming, in flight", Refused{err: kerr.MessageTooLarge}, locating{}, closed + "Locate"},
		{"streaming, in flight", NoAnswer{Err: errBroken}, waiting{}, "Rediscover " + closed + fault},
		{"streaming, in flight", NotSent{Err: lifecycle.ErrLeaseLost}, waiting{}, closed + fault},
		{"streaming, in flight", moved(cluster.Destination), stopping{}, ""},

		{"filling, offered", moved(cluster.Source), filling{}, ""},
		{"filling, in flight", s.ack(0), locating{}, wrote + " " + closed + "Locate"},
		{"filling, in flight", Refused{err: kerr.InvalidRecord}, waiting{}, closed + "Wait"},
		{"draining, offered", WriterReady{}, draining{}, "Shape"},
		{"draining, offered", moved(cluster.Destination), waiting{}, closed + fault},
		{"draining, in flight", s.ack(44), waiting{}, wrote + " " + closed + fault},
		{"streaming, in flight, stopping", s.ack(44), waiting{}, wrote + " " + closed + fault},
		{"streaming, in flight, stopping", Refused{err: kerr.MessageTooLarge}, locating{}, closed + "Locate"},
		{"streaming, in flight, stopping", FetchFailed{Err: errBroken}, stopping{}, "ReportFault Log"},
		{"streaming, in flight, to be released", FetchFailed{Err: context.Canceled}, stopping{}, ""},
		{"streaming, in flight, to be released", s.ack(44), released{}, wrote + " " + closed + "Gone"},
		{"streaming, in flight, to be released", NoAnswer{Err: errBroken}, released{}, "Rediscover " + closed + "Gone"},
	} {
		t.Run(test.from+" on "+name(test.on), func(t *testing.T) {
			all := situations()
			from := all[slices.IndexFunc(all, func(s situation) bool { return s.name == test.from })]
			from.reach(start(t)).on(test.on).expect(test.to, test.actions)
		})
	}
}

// In the diagram, "open" stands for the states inside it, and "write result" for the events in writeResults.
func TestTheDiagramInTheDocsMatchesTheTable(t *testing.T) {
	page, err := os.ReadFile("../../../docs/contributing/architecture.md")
	if err != nil {
		t.Fatal(err)
	}
	_, diagram, _ := strings.Cut(string(page), "stateDiagram-v2")
	diagram, _, _ = strings.Cut(strings.ReplaceAll(diagram, "write result", names(writeResults)), "```")
	drawn, listed := make(map[string]bool), make(map[string]bool)
	for _, edge := range regexp.MustCompile(`(\w+) --> (\w+): (.*)`).FindAllStringSubmatch(diagram, -1) {
		for _, from := range strings.Fields(strings.Replace(edge[1], "open", "streaming filling draining", 1)) {
			for _, on := range strings.Fields(strings.ReplaceAll(edge[3], ",", " ")) {
				drawn[from+" --> "+edge[2]+": "+on] = true
			}
		}
	}
	for _, tr := range transitions {
		for _, from := range tr.from {
			for _, on := range tr.on {
				for _, to := range tr.to {
					listed[name(from)+" --> "+name(to)+": "+name(on)] = true
				}
			}
		}
	}
	for edge := range listed {
		if !drawn[edge] {
			t.Errorf("the diagram lacks %s", edge)
		}
	}
	for edge := range drawn {
		if !listed[edge] {
			t.Errorf("the table lacks %s", edge)
		}
	}
}

// A host polls thousands of idle partitions several times a second.
func TestAnIdleFetchAllocatesNothing(t *testing.T) {
	s := start(t).streaming()
	reply := s.reply(44).Reply
	if n := testing.AllocsPerRun(100, func() { s.Handle(Fetched{Reply: reply, MaxBytes: 1 << 20}, s.streamID, s.clock) }); n > 0 {
		t.Errorf("it took %v allocations", n)
	}
}
