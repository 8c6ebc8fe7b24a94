// Package refcount keeps things open for as long as anyone uses them.
package refcount

import "sync"

// Table holds one value for each key that is in use. The zero Table is ready for use.
type Table[K comparable, V interface{ Close() }] struct {
	mu      sync.Mutex
	entries map[K]*entry[V]
}

type entry[V any] struct {
	value V
	users int
}

// Acquire gives a key's value, and calls open, which must not block, if there is none.
// The last user's release closes the value. A release that is called again does nothing.
func (t *Table[K, V]) Acquire(key K, open func() (V, error)) (value V, release func(), err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	e := t.entries[key]
	if e == nil {
		if value, err = open(); err != nil {
			return value, nil, err
		}
		if t.entries == nil {
			t.entries = make(map[K]*entry[V])
		}
		e = &entry[V]{value: value}
		t.entries[key] = e
	}
	e.users++
	return e.value, sync.OnceFunc(func() {
		if t.leave(key, e) {
			e.value.Close()
		}
	}), nil
}

func (t *Table[K, V]) leave(key K, e *entry[V]) (last bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if e.users--; e.users == 0 {
		delete(t.entries, key)
	}
	return e.users == 0
}
