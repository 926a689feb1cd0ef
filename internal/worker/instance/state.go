package instance

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/balsa/balsa/internal/spec"
	"github.com/balsa/balsa/internal/worker/store"
)

const (
	maxKeyBytes   = 1 << 10
	maxValueBytes = 512 << 10
	// entryBytes is about what an entry takes in memory beside its key and its value.
	entryBytes = 96
)

// state is all of an instance's, in memory. It serves the function's goroutine.
type state struct {
	entries     map[store.Key][]byte
	bytes, most int64
	// positions is a source's, as they were at the start.
	positions map[string][]byte
	// undo has what the record in hand has replaced, and dirty the keys that have changed since the last result.
	undo  []change
	dirty map[store.Key]struct{}
}

type change struct {
	key store.Key
	old []byte
}

func (l *loop) restore(ctx context.Context) error {
	s := &state{entries: map[store.Key][]byte{}, most: spec.Memory(l.Function.FunctionSpec), positions: map[string][]byte{}, dirty: map[store.Key]struct{}{}}
	l.state = s
	var own []int32
	switch {
	case l.source != nil:
		own = []int32{l.Instance}
	case l.Function.Wasm != "":
		for _, partitions := range l.inputs.partitions {
			own = append(own, partitions...)
		}
	}
	if slices.Sort(own); len(own) == 0 {
		return nil
	}
	scopes := own
	if l.source != nil {
		scopes = []int32{0, l.Instance}
	}
	err := l.Cluster().Restore(ctx, l.Function, scopes, func(key store.Key, value []byte) error {
		if _, ours := slices.BinarySearch(own, key.Scope); key.Kind == store.Position {
			s.positions[key.Name] = bytes.Clone(value)
		} else if ours {
			s.store(key, bytes.Clone(value))
		}
		if s.bytes > 2*s.most { // on its way to the end it may well be larger than there
			return s.full()
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("restoring the state: %w", err)
	}
	return nil
}

func (s *state) full() error {
	return fmt.Errorf("the instance's state is over %d MiB; raise memory or parallelism", s.most>>20)
}

func (s *state) store(key store.Key, value []byte) (old []byte) {
	if old = s.entries[key]; old != nil {
		s.bytes -= int64(entryBytes + len(key.Name) + len(old))
	}
	if value == nil {
		delete(s.entries, key)
	} else {
		s.entries[key] = value
		s.bytes += int64(entryBytes + len(key.Name) + len(value))
	}
	return old
}

// set keeps the value, and with nil removes the entry.
func (s *state) set(key store.Key, value []byte) error {
	if len(key.Name) > maxKeyBytes || len(value) > maxValueBytes {
		return fmt.Errorf("it stores %d bytes under a key of %d, and the most are %d and %d", len(value), len(key.Name), maxValueBytes, maxKeyBytes)
	}
	before := s.bytes
	if s.undo = append(s.undo, change{key, s.store(key, value)}); s.bytes > s.most && s.bytes > before {
		return s.full()
	}
	return nil
}

// keep and drop end a record.
func (s *state) keep() {
	for _, c := range s.undo {
		s.dirty[c.key] = struct{}{}
	}
	s.undo = s.undo[:0]
}

func (s *state) drop() {
	for _, c := range slices.Backward(s.undo) {
		s.store(c.key, c.old)
	}
	s.undo = s.undo[:0]
}

// appendChanges adds a record for each key that has changed, however often.
func (s *state) appendChanges(records []*kgo.Record, topic string) []*kgo.Record {
	for key := range s.dirty {
		records = append(records, key.Record(topic, s.entries[key]))
	}
	clear(s.dirty)
	return records
}
