package topics

import (
	"iter"
	"strings"
)

// Tree maps either names or filters, which have passed their checks, to values. The zero value is empty. It is not safe for concurrent
// use, and must not be changed while it is ranged over.
type Tree[V any] struct {
	below map[string]*Tree[V]
	value V
	set   bool
}

// Get returns the value of exactly this text.
func (t *Tree[V]) Get(text string) (value V, found bool) {
	for level := range strings.SplitSeq(text, "/") {
		if t = t.below[level]; t == nil {
			return value, false
		}
	}
	return t.value, t.set
}

// Put sets a value, and keeps no reference to the text.
func (t *Tree[V]) Put(text string, value V) {
	for level := range strings.SplitSeq(text, "/") {
		if t.below == nil {
			t.below = map[string]*Tree[V]{}
		}
		if t.below[level] == nil {
			t.below[strings.Clone(level)] = new(Tree[V])
		}
		t = t.below[level]
	}
	t.value, t.set = value, true
}

// Delete removes a value, and the levels that were there only for it.
func (t *Tree[V]) Delete(text string) {
	level, further, more := strings.Cut(text, "/")
	child := t.below[level]
	switch {
	case child == nil:
		return
	case more:
		child.Delete(further)
	default:
		*child = Tree[V]{below: child.below}
	}
	if !child.set && child.below == nil {
		if delete(t.below, level); len(t.below) == 0 {
			t.below = nil
		}
	}
}

// FiltersFor yields, from a tree of filters, the values of those that match a name.
func (t *Tree[V]) FiltersFor(name string) iter.Seq[V] {
	return func(yield func(V) bool) { t.filtersFor(name, true, !hidden(name), yield) }
}

// filtersFor has a name that is used up unless there is more. Like the other walks it reports whether to go on, and takes a nil tree.
func (t *Tree[V]) filtersFor(name string, more, wild bool, yield func(V) bool) bool {
	switch {
	case t == nil:
		return true
	case wild && !t.below[rest].own(yield):
		return false
	case !more:
		return t.own(yield)
	}
	level, name, more := strings.Cut(name, "/")
	return t.below[level].filtersFor(name, more, true, yield) && (!wild || t.below[one].filtersFor(name, more, true, yield))
}

func (t *Tree[V]) own(yield func(V) bool) bool { return t == nil || !t.set || yield(t.value) }

// NamesFor yields, from a tree of names and in no order, the values of those that a filter matches.
func (t *Tree[V]) NamesFor(filter string) iter.Seq[V] {
	return func(yield func(V) bool) { t.namesFor(filter, true, true, yield) }
}

func (t *Tree[V]) namesFor(filter string, more, top bool, yield func(V) bool) bool {
	if t == nil || !more {
		return t.own(yield)
	}
	level, filter, more := strings.Cut(filter, "/")
	switch level {
	case rest:
		if filter, more = rest, true; !t.own(yield) {
			return false
		}
	case one:
	default:
		return t.below[level].namesFor(filter, more, false, yield)
	}
	for level, child := range t.below {
		if (!top || !hidden(level)) && !child.namesFor(filter, more, false, yield) {
			return false
		}
	}
	return true
}
