package ledger

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/state/offsetmap"
)

var update = flag.Bool("update", false, "rewrite the golden file; a released format's lines may only gain fields")

// fill gives every field of a format a value, so that none can be renamed or dropped unnoticed.
func fill(value reflect.Value, format int) {
	if value.Type() == reflect.TypeFor[offsetmap.Map]() {
		value.Set(reflect.ValueOf(offsetmap.Map{{Source: 7, Destination: 7, Thinned: true, Level: uint8(format - 1)}}))
		return
	}
	if value.Type() == reflect.TypeFor[time.Time]() {
		value.Set(reflect.ValueOf(time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)))
		return
	}
	switch value.Kind() {
	case reflect.Bool:
		value.SetBool(true)
	case reflect.String:
		value.SetString("text")
	case reflect.Pointer:
		value.Set(reflect.New(value.Type().Elem()))
		fill(value.Elem(), format)
	case reflect.Slice:
		value.Set(reflect.MakeSlice(value.Type(), 1, 1))
		fill(value.Index(0), format)
	case reflect.Array:
		fill(value.Index(0), format)
	case reflect.Map:
		key, element := reflect.New(value.Type().Key()).Elem(), reflect.New(value.Type().Elem()).Elem()
		fill(key, format)
		fill(element, format)
		value.Set(reflect.MakeMap(value.Type()))
		value.SetMapIndex(key, element)
	case reflect.Struct:
		for i := range value.NumField() {
			if since, _ := strconv.Atoi(value.Type().Field(i).Tag.Get("format")); since <= format && value.Type().Field(i).IsExported() {
				fill(value.Field(i), format)
			}
		}
	default:
		value.Set(reflect.ValueOf(7).Convert(value.Type()))
	}
}

// sample writes a full record to one store, and checks that the other, if any, gives the same.
func sample[T any](t *testing.T, format int, written, golden Table[T], name string) {
	var want T
	fill(reflect.ValueOf(&want).Elem(), format)
	if _, err := written.Set(t.Context(), name, want); err != nil {
		t.Fatal(err)
	}
	if got, err := golden.Get(t.Context(), name); !*update && (err != nil || !reflect.DeepEqual(got.Value, want)) {
		t.Errorf("%s%s opens as %+v, %v", golden.prefix, name, got.Value, err)
	}
}

func TestEachFormatIsWrittenAndOpenedAsRecorded(t *testing.T) {
	for format := 1; format <= Format; format++ {
		holdToGoldenFile(t, format)
	}
}

// line is one line of a golden file.
type line struct {
	Key   string          `json:"key"`
	Value json.RawMessage `json:"value"`
}

func holdToGoldenFile(t *testing.T, format int) {
	path := fmt.Sprintf("testdata/format-%d.jsonl", format)
	recorded, _ := os.ReadFile(path)
	written, golden := coordinator.NewMemoryStore(), coordinator.NewMemoryStore()
	for text := range bytes.Lines(recorded) {
		var l line
		if err := json.Unmarshal(text, &l); err != nil {
			t.Fatal(err)
		}
		if _, err := golden.Swap(t.Context(), l.Key, coordinator.Absent, l.Value); err != nil {
			t.Fatal(err)
		}
	}

	now, then := Open(written, "cluster"), Open(golden, "cluster")
	a, b := now.Book("dr"), then.Book("dr")
	sample(t, format, now.Definitions, then.Definitions, "dr")
	sample(t, format, now.identity, then.identity, identityName)
	sample(t, format, now.Claims, then.Claims, "orders")
	sample(t, format, a.Topics, b.Topics, "orders")
	sample(t, format, a.Partitions, b.Partitions, PartitionName(lifecycle.TopicPartition{Topic: "orders", Partition: 3}))
	sample(t, format, a.Hosts, b.Hosts, "host")
	sample(t, format, a.Reports, b.Reports, ReportName("host", 1))
	sample(t, format, a.Protections, b.Protections, "orders")
	sample(t, format, a.Audits, b.Audits, "orders")
	sample(t, format, a.Control, b.Control, ControlName)
	sample(t, format, a.Groups, b.Groups, GroupName("team/billing", "orders"))
	sample(t, format, a.SavedGroups, b.SavedGroups, GroupName("team/billing", "orders"))
	sample(t, format, a.ACLs, b.ACLs, ResourceName(Resource{Type: "TOPIC", Pattern: "LITERAL", Name: "orders"}))
	sample(t, format, a.History, b.History, "time")
	if format > 1 {
		sample(t, format, a.Recovery, b.Recovery, RecoveryName)
		sample(t, format, a.Recovered.Table, b.Recovered.Table, "0")
		sample(t, format, a.Outputs.Table, b.Outputs.Table, "0")
		sample(t, format, a.Cut, b.Cut, CutName)
		sample(t, format, now.Quotas(), then.Quotas(), EntityName("user=alice"))
		sample(t, format, now.GroupConfigs(), then.GroupConfigs(), EntityName("team/billing"))
		sample(t, format, now.Subjects(), then.Subjects(), EntityName("orders-value"))
		sample(t, format, now.Registries(), then.Registries(), "dr")
		sample(t, format, a.Pages.Table, b.Pages.Table, pageName(lifecycle.TopicPartition{Topic: "orders", Partition: 3}, offsetmap.Segment{Source: 7, Destination: 7, Level: 1}))
	}

	var text bytes.Buffer
	entries, err := written.List(t.Context(), "")
	for i, entry := range entries {
		if format == 1 && strings.Contains(entry.Key, "/partitions/") {
			// The sample's offset map ends in a checkpoint, which takes format 2. All else must be as recorded.
			entries[i].Value = bytes.Replace(entry.Value, []byte(`{"format":2,`), []byte(`{"format":1,`), 1)
		}
		_ = json.NewEncoder(&text).Encode(line{entry.Key, entries[i].Value})
	}
	if *update {
		earlier, _ := golden.List(t.Context(), "")
		for _, entry := range earlier {
			if !slices.ContainsFunc(entries, func(now coordinator.Entry) bool { return now.Key == entry.Key && extends(now.Value, entry.Value) }) {
				t.Fatalf("%s may only gain fields, and would not keep all of %s", entry.Key, entry.Value)
			}
		}
		err = os.WriteFile(path, text.Bytes(), 0o644)
	} else if !bytes.Equal(text.Bytes(), recorded) {
		t.Errorf("the records differ from %s:\n%s", path, text.Bytes())
	}
	if err != nil {
		t.Fatal(err)
	}
}

// extends reports whether now has all that then has, in the same place.
func extends(now, then json.RawMessage) bool {
	var fields, oldFields map[string]json.RawMessage
	if json.Unmarshal(then, &oldFields) == nil && json.Unmarshal(now, &fields) == nil {
		for name, old := range oldFields {
			if !extends(fields[name], old) {
				return false
			}
		}
		return true
	}
	var items, oldItems []json.RawMessage
	if json.Unmarshal(then, &oldItems) == nil && json.Unmarshal(now, &items) == nil {
		return slices.EqualFunc(items, oldItems, extends)
	}
	return bytes.Equal(now, then)
}

func TestOnlyANewFieldExtendsARecord(t *testing.T) {
	const then = `{"a":[{"b":7}]}`
	for now, want := range map[string]bool{then: true, `{"a":[{"b":7,"c":1}]}`: true, `{"a":[{"c":7}]}`: false, `{"a":[{"b":"7"}]}`: false, ``: false} {
		if got := extends([]byte(now), []byte(then)); got != want {
			t.Errorf("%s: %v, want %v", now, got, want)
		}
	}
}

func TestARecordHasTheOldestFormatThatHoldsIt(t *testing.T) {
	closed := offsetmap.Map{{Source: 5, Thinned: true, Level: 1}, {Source: 9, Destination: 2}}
	for name, test := range map[string]struct{ got, want int }{
		"a closed map":      {formatOf(Partition{Segments: closed}), 1},
		"an open map":       {formatOf(Partition{Segments: closed.OpenAt(10, 3)}), 2},
		"a packed history":  {formatOf(Partition{Packing: Packing{Horizon: 1}}), 2},
		"tombstones":        {formatOf(Partition{Tombstones: Tombstones{Stage: Filling}}), 2},
		"a compacted topic": {formatOf(Topic{Tombstones: true, Translated: true}), 1},
		"a forced cleaning": {formatOf(Topic{Settings: Settings{Forcing: true}}), 2},
		"a packed topic":    {formatOf(Topic{Packed: true}), 2},
		"a start position":  {formatOf(Topic{Starts: []int64{1}}), 2},
	} {
		if test.got != test.want {
			t.Errorf("%s: format %d, want %d", name, test.got, test.want)
		}
	}
}
