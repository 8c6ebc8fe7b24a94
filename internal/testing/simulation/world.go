package simulation

import (
	"fmt"
	"hash"
	"hash/fnv"
	"io"
	"math/rand/v2"
	"time"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/internal/plumbing/retry"
	"github.com/clustermirror/clustermirror/internal/testing/simulation/replayable"
)

const firstSource = "east"

// Result is the outcome of one seed.
type Result struct {
	// Violation is the first broken promise, if any.
	Violation string
	// Trace is a hash of every request and store call, with its time and its bytes.
	Trace uint64
	// Counts holds what happened, by name.
	Counts map[string]int
	// Excused holds the cases that the oracle let pass, by kind.
	Excused map[string]int
}

// world is one seed's run.
type world struct {
	dice
	plan  plan
	began time.Time
	sites [2]*site
	store *coordinator.MemoryStore
	// leg is the direction that is mirrored at present.
	leg       *leg
	processes map[string]*process
	// clocks holds every machine's, by its ID.
	clocks []*replayable.Clock

	traps    []*trap
	ambushes []*ambush
	// holding counts the requests and store calls that a fault holds back.
	holding     int
	longestHold time.Duration
	// changes have happened on the clusters, and the oracle has yet to see them.
	changes []change
	changed retry.Signal

	// midway is the timestamp at which the second half of the backlog begins.
	midway  time.Time
	records int
	// consumed holds when the group first committed an offset past each record.
	consumed map[recordID]time.Time
	// lost holds the records that a source has lost with its tail.
	lost map[recordID]bool

	excuses      map[string]int
	excusedCases map[excusedCase]bool

	out    io.Writer
	trace  hash.Hash64
	counts map[string]int
	done   chan Result
}

// Run plays a seed inside a synctest bubble, and tells out, which may be nil, of each step.
// It leaves goroutines behind, so the process must exit.
func Run(seed uint64, out io.Writer) Result {
	w := &world{
		dice: dice{rand.New(rand.NewPCG(seed, 0))}, began: time.Now(), store: coordinator.NewMemoryStore(),
		processes: make(map[string]*process), changed: retry.NewSignal(), consumed: make(map[recordID]time.Time),
		lost: make(map[recordID]bool), excuses: make(map[string]int), excusedCases: make(map[excusedCase]bool),
		out: out, trace: fnv.New64a(), counts: make(map[string]int), done: make(chan Result),
	}
	w.plan = newPlan(w.dice)
	w.note("plan: %+v, with the faults %q", w.plan.settings, w.plan.faults)
	w.sites = [2]*site{w.newSite(firstSource, ""), w.newSite("west", w.plan.prefix)}
	go func() {
		for range w.changed {
			w.audit()
		}
	}()
	go func() {
		w.play()
		w.finish("")
	}()
	return <-w.done
}

func (w *world) finish(violation string) {
	w.counts["simulated seconds"] = int(w.seconds(trueClock.Now()))
	w.done <- Result{Violation: violation, Trace: w.trace.Sum64(), Counts: w.counts, Excused: w.excuses}
	select {}
}

// violated ends the run, and does not return.
func (w *world) violated(format string, args ...any) {
	w.finish(fmt.Sprintf("at %.4f s: ", w.seconds(trueClock.Now())) + fmt.Sprintf(format, args...))
}

// seconds gives a true time as the trace shows it.
func (w *world) seconds(t time.Time) float64 { return t.Sub(w.began).Seconds() }

// note formats its line whether or not anyone reads it: printing a map draws random numbers.
func (w *world) note(format string, args ...any) { w.print(fmt.Sprintf(format, args...)) }

func (w *world) print(line string) {
	if w.out != nil {
		_, _ = fmt.Fprintf(w.out, "%8.4f %s\n", w.seconds(trueClock.Now()), line)
	}
}

// count notes an event that the totals show.
func (w *world) count(name, format string, args ...any) {
	w.counts[name]++
	w.note("%s: %s", name, fmt.Sprintf(format, args...))
}

// await reports whether a condition came to hold in time.
func await(limit time.Duration, holds func() bool) bool {
	for deadline := time.Now().Add(limit); !holds(); time.Sleep(250 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}
