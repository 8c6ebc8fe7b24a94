package failover

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/inspect/status"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/metadata/schema"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// schemaSync is how the sync of schemas stood when a stop began. It says nothing later, since a sync that rests reports success.
type schemaSync struct {
	// copying says that some of the stop's topics were being copied. Only then does the status count.
	copying bool
	lifecycle.SyncStatus
}

func schemasAtStop(snapshot ledger.Snapshot, names []string) schemaSync {
	copying := slices.ContainsFunc(names, func(name string) bool { return snapshot.Topics[name].Value.Copying() })
	return schemaSync{copying: copying, SyncStatus: snapshot.Syncs()[lifecycle.SyncSchemas]}
}

// risks says whether the records may carry IDs that the destination's registry lacks, or knows as other schemas.
func (s schemaSync) risks(registry ledger.Registry, recoveryPoint time.Time) []Risk {
	const remedy = "compare the two registries before you start the consumers"
	switch {
	case registry.Failing != "":
		return []Risk{{"the schemas of " + registry.Failing + " are not in step, so consumers may find no schema for a record's ID, or a wrong one", remedy}}
	// A dead source fails the sync too, but then the recovery point stands still with it.
	case s.copying && s.LastErrorAt.After(s.LastSuccess) && recoveryPoint.Sub(s.LastSuccess) > time.Minute:
		return []Risk{{"the schemas may be old, since their sync failed while records were copied: " + s.LastError, remedy}}
	}
	return nil
}

// schemaKinds gives the sync of schemas if a stop should wait for one more round of it. A program's own synchronizer of that name has no record.
func (s *stopping) schemaKinds(ctx context.Context) []lifecycle.SyncKind {
	if _, runs := s.snapshot.Syncs()[lifecycle.SyncSchemas]; runs {
		if record, _ := s.Ledger.Registries().Get(ctx, s.Mirror); record.Exists() {
			return []lifecycle.SyncKind{lifecycle.SyncSchemas}
		}
	}
	return nil
}

// releaseSchemas makes the stopped topics' subjects writable, and all others once no topic is left. Whatever goes wrong is in
// the report and is no error: the topics are writable, and applications can use every schema that is already there.
// It needs only the stored records and that registry. Failed is the error of the stop so far.
func (s *stopping) releaseSchemas(ctx context.Context, report *Report, failed error) {
	record, recordErr := s.Ledger.Registries().Get(ctx, s.Mirror)
	if !record.Exists() && (recordErr == nil || failed != nil) {
		return
	}
	rows, err := s.Ledger.Subjects().List(ctx)
	if err = cmp.Or(recordErr, err); err != nil {
		report.Risks = append(report.Risks, Risk{"the schema registry may not be writable: " + status.Clip(err.Error()), "mend that, and run this again"})
		return
	}
	stopped := make(map[string]bool)
	for name, row := range s.snapshot.Topics {
		stopped[name] = row.Value.State == lifecycle.Stopped
	}
	for _, topic := range report.Topics {
		stopped[topic.Topic] = stopped[topic.Topic] || s.DryRun
	}
	held := sortHeld(rows, s.Mirror, stopped)
	report.Risks = slices.Concat(report.Risks, s.schemas.risks(record.Value, report.RecoveryPoint.At), held.risks())
	report.Warnings = append(report.Warnings, held.warnings(s.schemas, s.action)...)
	if len(held.due) > 0 {
		s.Tell("making the schema registry writable", 0, 0)
		report.Risks = append(report.Risks, s.release(ctx, held, record.Value.URLs)...)
	}
}

func (s *stopping) release(ctx context.Context, held heldSubjects, known []string) []Risk {
	const remedy = "run the stop again once the registry answers, and give it the mirror's file, with schemas.destination.url and that registry's login"
	options := s.Registry
	if len(options) == 0 {
		options = []sr.ClientOpt{sr.URLs(known...)}
	}
	client, err := schema.Dial(cluster.Destination, options)
	if err != nil {
		return []Risk{{"the schema registry is not writable, since its client " + err.Error(), remedy}}
	}
	defer client.Close()
	subjects, verb := held.due, "is not"
	if client.Rehearsing = s.DryRun; s.DryRun {
		subjects, verb = subjects[:1], "would not become"
	}
	var failed []string
	for i, cause := range schema.Release(ctx, client, known, s.Ledger.Subjects(), s.Mirror, subjects) {
		if cause != nil {
			failed, err = append(failed, subjects[i]), cmp.Or(err, cause)
		}
	}
	if s.DryRun && err != nil {
		failed = held.due
	}
	if err != nil {
		return []Risk{{fmt.Sprintf("the schema registry %s writable for %s: %s", verb, lists.Some(failed), status.Clip(err.Error())), remedy}}
	}
	if mode, _ := client.ClosingMode(ctx); mode != "" && held.whole {
		return []Risk{{fmt.Sprintf("an operator has put the whole schema registry in %.40s mode, so it takes no new subject", mode), "set its mode to READWRITE"}}
	}
	return nil
}

// heldSubjects sorts the subjects that are in IMPORT mode by what a stop does with them.
type heldSubjects struct {
	// whole says that all of the mirror's topics are stopped.
	whole bool
	// due is released. Staying is still imported into, and others are the stopped topics' subjects that another mirror holds.
	due, staying, others []string
	// unreadable has those whose records do not say.
	unreadable []string
}

// sortHeld takes each of the mirror's topics, and whether it is stopped.
func sortHeld(rows map[string]ledger.Row[ledger.Subject], mirror string, stopped map[string]bool) heldSubjects {
	held := heldSubjects{whole: !slices.Contains(slices.Collect(maps.Values(stopped)), false)}
	for _, name := range slices.Sorted(maps.Keys(rows)) {
		subject, record := ledger.EntityOf(name), rows[name].Value
		switch _, topic, _ := schema.TopicOf(subject); {
		case rows[name].Err != nil:
			held.unreadable = append(held.unreadable, subject)
		case !record.Held:
		case record.Mirror != mirror:
			if stopped[topic] {
				held.others = append(held.others, subject)
			}
		case held.whole || stopped[topic]:
			held.due = append(held.due, subject)
		default:
			held.staying = append(held.staying, subject)
		}
	}
	return held
}

func (h heldSubjects) risks() (risks []Risk) {
	if len(h.others) > 0 {
		risks = append(risks, Risk{"another mirror keeps " + lists.Some(h.others) + " in IMPORT mode", "leave those subjects out of its schemas.include, or stop it"})
	}
	if len(h.unreadable) > 0 {
		risks = append(risks, Risk{"the records of " + lists.Some(h.unreadable) + " cannot be read, so those subjects may not be writable", "remove their modes in the registry"})
	}
	return risks
}

func (h heldSubjects) warnings(schemas schemaSync, action lifecycle.Action) (warnings []string) {
	if len(h.staying) > 0 {
		warnings = append(warnings, "the schema registry stays in IMPORT mode for "+lists.Some(h.staying)+" until all topics are stopped. "+
			"A schema that is registered there meanwhile takes an ID that the source's registry will give out too, and the two then clash")
	}
	switch {
	case !schemas.copying || action == lifecycle.Promote:
	case schemas.LastSuccess.IsZero():
		warnings = append(warnings, "it is not known when the schemas were last in step, so the registry may lack the IDs in some records")
	default:
		warnings = append(warnings, "the schemas were last in step at "+schemas.LastSuccess.UTC().Format(time.RFC3339)+
			", so the registry lacks any that the source has registered since")
	}
	return warnings
}
