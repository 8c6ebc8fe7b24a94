package pairing

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/clustermirror/clustermirror/internal/state/offsetmap"
)

// window reads one character for each offset: a letter is a record, whose key is its lower case, a dash a marker and a dot a hole.
func window(log string) (w Window) {
	for offset, c := range []rune(log) {
		switch w.End = int64(offset) + 1; c {
		case '-':
			continue
		case '.':
			w.Last.Holes++
		default:
			w.Records = append(w.Records, Record{Offset: int64(offset), Content: uint64(c), Key: uint64(c | ' '), Gap: w.Last})
		}
		w.Last.ClearFrom = w.End
	}
	return w
}

func TestPair(t *testing.T) {
	for name, test := range map[string]struct {
		source, copy string
		// want has the translation of each source offset up to the last pair, or a question mark where that is not exact.
		want     string
		unpaired int64
	}{
		"markers":                             {"ab-c--d", "abcd", "0122333", 0},
		"holes from before the copy":          {"..a.b", "ab", "00011", 0},
		"the copy is behind":                  {"a-b-c", "ab", "011", 0},
		"the source has compacted since":      {"a-.-cB", "abcB", "01?223", 0},
		"the copy has compacted since":        {"a-b-cB", "a.cB", "01?223", 0},
		"both have":                           {"a-.-cB", "a.cB", "01?223", 0},
		"records that look alike":             {"a-a-a", "aa", "011", 0},
		"repeats that the source has dropped": {"..a-b", "aaab", "0?233", 0},
		"a record that the source never had":  {"a-b", "axb", "0", 2},
		"a record that the copy lacks":        {"abc", "ac", "0", 1},
		"a likeness beyond what was copied":   {"a.cb", "a.b", "0", 1},
	} {
		result := Pair(offsetmap.Segment{}, window(test.source), window(test.copy), true)
		var got strings.Builder
		for offset := range result.End().Source {
			if at, exact := result.Segments.Translate(offset); exact {
				fmt.Fprint(&got, at)
			} else {
				got.WriteByte('?')
			}
		}
		if got.String() != test.want || result.Unpaired != test.unpaired {
			t.Errorf("%s: got %s with %d unpaired, want %s with %d", name, &got, result.Unpaired, test.want, test.unpaired)
		}
	}
}

// Each log is compacted at random, and every record that both still have must get its true place.
func TestPairingFindsEveryRecordThatBothLogsKeep(t *testing.T) {
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		var source, copied []rune
		places, loss := make(map[int64]int64), 1+random.IntN(8)
		for content := rune(0x1000); len(source) < 60; content += 64 {
			source = append(source, []rune(strings.Repeat("-", random.IntN(3)))...)
			inSource, inCopy := content, content
			if random.IntN(10) >= loss+2 {
				inSource = '.'
			}
			if random.IntN(10) >= loss+2 {
				inCopy = '.'
			}
			if inSource == inCopy && inSource != '.' {
				places[int64(len(source))] = int64(len(copied))
			}
			source, copied = append(source, inSource), append(copied, inCopy)
		}
		segments := Pair(offsetmap.Segment{}, window(string(source)), window(string(copied)), false).Segments
		for offset, want := range places {
			if got, exact := segments.Translate(offset); got != want || !exact {
				t.Fatalf("seed %d: offset %d translates to %d (exact: %t), want %d", seed, offset, got, exact, want)
			}
		}
	}
}

func TestUnpairedRecordsNeedHolesOfTheSource(t *testing.T) {
	for name, test := range map[string]struct {
		source, copy   string
		whole, dropped bool
	}{
		"none is unpaired":                       {"a-b", "a", true, true},
		"the source has dropped them":            {"a..d", "abc", true, true},
		"only one of them":                       {"a.d", "abc", true, false},
		"later writes have cleaned the copy too": {"ab-.d", "a.c", false, true},
		"nothing can have cleaned the copy":      {"ab-.d", "a.c", true, false},
		"the copy has no hole for a record":      {"ab-.d", "ac", false, false},
		"nor the source for the copy's":          {"ab-d", "a.c", false, false},
	} {
		if got := Pair(offsetmap.Segment{}, window(test.source), window(test.copy), test.whole); got.Dropped != test.dropped {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
