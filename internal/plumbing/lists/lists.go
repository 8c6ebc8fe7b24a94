// Package lists has the few operations on lists that package slices lacks. None changes its input, and an empty result is nil.
package lists

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Map gives the result of a function for each item.
func Map[T, R any](items []T, of func(T) R) []R {
	results := slices.Grow([]R(nil), len(items))
	for _, item := range items {
		results = append(results, of(item))
	}
	return results
}

// FlatMap joins the lists that the items give.
func FlatMap[T, R any](items []T, of func(T) []R) []R { return slices.Concat(Map(items, of)...) }

// Filter gives the items that pass a test.
func Filter[S ~[]T, T any](items S, keep func(T) bool) (kept S) {
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// Keys gives the sorted keys of the entries that pass a test.
func Keys[K cmp.Ordered, V any](entries map[K]V, keep func(K, V) bool) []K {
	return Filter(slices.Sorted(maps.Keys(entries)), func(key K) bool { return keep(key, entries[key]) })
}

// Union gives the items of all the lists, sorted and each once.
func Union(all ...[]string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(all...))))
}

// Has reports whether a sorted list has an item.
func Has(sorted []string, item string) bool {
	_, found := slices.BinarySearch(sorted, item)
	return found
}

// Some names the first few items for a message, and counts the rest.
func Some(items []string) string {
	const shown = 3
	if len(items) <= shown+1 {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:shown], ", "), len(items)-shown)
}
