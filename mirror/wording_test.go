package mirror

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"go.uber.org/multierr"
)

const (
	flagged = "run --recover"
	named   = flagged + " [in Go: Admin.Recover for --recover]"
)

// notForPeople lists the fields of type string that hold names, or text that must stay as it is.
var notForPeople = []string{
	"Mirror", "Topic", "Topics", "SourceTopic", "Group", "Subject", "ID", "Version", "Cluster", "Resource", "Name", "Operations", "ShutOut",
	"Line", "AtomicLines", "Detail",
}

// visit calls a function for each exported string and error in a value, after giving each empty slice and pointer an element.
func visit(value reflect.Value, path string, each func(path string, field reflect.Value)) {
	switch kind := value.Kind(); {
	case value.Type() == reflect.TypeFor[string](), value.Type() == reflect.TypeFor[error]():
		each(path, value)
	case kind == reflect.Slice:
		if value.Len() == 0 {
			value.Set(reflect.MakeSlice(value.Type(), 1, 1))
		}
		visit(value.Index(0), path, each)
	case kind == reflect.Pointer:
		if value.IsNil() {
			value.Set(reflect.New(value.Type().Elem()))
		}
		visit(value.Elem(), path, each)
	case kind == reflect.Struct:
		for i := range value.NumField() {
			if field := value.Type().Field(i); field.IsExported() {
				visit(value.Field(i), path+"."+field.Name, each)
			}
		}
	}
}

func checkWording[T any](t *testing.T, reword func(wording, *T)) {
	for _, w := range []wording{{}, {plain: true}} {
		var result T
		root := reflect.ValueOf(&result).Elem()
		visit(root, "", func(_ string, field reflect.Value) {
			if field.Kind() == reflect.String {
				field.SetString(flagged)
			} else {
				field.Set(reflect.ValueOf(errors.New(flagged)))
			}
		})
		reword(w, &result)
		visit(root, root.Type().Name(), func(path string, field reflect.Value) {
			want := named
			if w.plain || slices.Contains(notForPeople, path[strings.LastIndex(path, ".")+1:]) {
				want = flagged
			}
			if got := fmt.Sprint(field.Interface()); got != want {
				t.Errorf("%s is %q, want %q: add it to wording.go, or to notForPeople", path, got, want)
			}
		})
	}
}

func TestEveryTextInAResultGetsItsGoNames(t *testing.T) {
	checkWording(t, wording.status)
	checkWording(t, wording.preflight)
	checkWording(t, wording.report)
	checkWording(t, wording.verification)
	checkWording(t, func(w wording, e *Diverged) { *e = w.event(*e).(Diverged) })
	checkWording(t, func(w wording, e *SyncFailed) { *e = w.event(*e).(SyncFailed) })
}

func TestAnErrorWithGoNamesMatchesAsBefore(t *testing.T) {
	stored := &Failure{Cause: ErrDiverged, Remedy: flagged}
	for _, before := range []error{stored, fmt.Errorf("waiting: %w", stored), multierr.Append(ErrRunning, stored), fmt.Errorf("%w, %w", ErrRunning, stored)} {
		err := before
		wording{}.err(&err)
		failure, _ := errors.AsType[*Failure](err)
		if err.Error() != strings.Replace(before.Error(), flagged, named, 1) || !errors.Is(err, ErrDiverged) || failure.Remedy != named ||
			errors.Is(err, ErrRunning) != errors.Is(before, ErrRunning) {
			t.Errorf("%v became %v, with the remedy %q", before, err, failure.Remedy)
		}
	}
	if stored.Remedy != flagged {
		t.Errorf("the original became %q", stored.Remedy)
	}
	several := multierr.Append(ErrRunning, stored)
	wording{}.err(&several)
	if parts := multierr.Errors(several); len(parts) != 2 || parts[0] != ErrRunning { //nolint:errorlint // It must be that very value.
		t.Errorf("the parts are %v", parts)
	}
}
