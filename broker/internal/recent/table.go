package recent

import (
	"strings"
	"sync"
	"sync/atomic"
)

// A Table is a map that is mostly asked for the name that it was last asked for, and then needs no hash.
// The zero value is empty, and goroutines may share it.
type Table[V any] struct {
	rows sync.Map // name to *row[V]
	last atomic.Pointer[row[V]]
}

type row[V any] struct {
	name    string
	value   V
	removed atomic.Bool
}

// Get returns a name's value, or nil. It must not be changed.
func (t *Table[V]) Get(name string) *V {
	if r := t.last.Load(); r != nil && r.name == name && !r.removed.Load() {
		return &r.value
	}
	found, ok := t.rows.Load(name)
	if !ok {
		return nil
	}
	r := found.(*row[V])
	t.last.Store(r)
	return &r.value
}

// Put sets a name's value, and keeps none of the name's memory.
func (t *Table[V]) Put(name string, value V) {
	r := &row[V]{name: strings.Clone(name), value: value}
	t.retire(t.rows.Swap(r.name, r))
}

// Delete removes a name.
func (t *Table[V]) Delete(name string) { t.retire(t.rows.LoadAndDelete(name)) }

func (*Table[V]) retire(old any, existed bool) {
	if existed {
		old.(*row[V]).removed.Store(true)
	}
}

// Names yields each name. The table may change meanwhile.
func (t *Table[V]) Names(yield func(string) bool) {
	t.rows.Range(func(name, _ any) bool { return yield(name.(string)) })
}
