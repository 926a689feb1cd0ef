// Package abi is the messages between a worker and a Wasm module. It is compiled into every module, so it stays small, and
// modules that have been built depend on it: a change needs another [Module].
package abi

import (
	"encoding/binary"
	"math"
	"slices"
	"time"
)

// Module is where a module imports read(pointer, size) and write(pointer, size) from. Each moves exactly so many bytes.
const Module = "balsa_v1"

// HeadBytes begin a frame: its kind, and the size of its fields.
const HeadBytes = 5

// Kind is that of a frame.
type Kind byte

// What a worker sends.
const (
	Setup   Kind = 1 + iota // name, instance, instances, and two maps: config and secrets
	Records                 // any number of records, of which the module drops those after one that fails
	Value                   // bytes, in answer to Get
	Count                   // a number, in answer to Counter
)

// What a module sends.
const (
	Ready   Kind = 16 + iota // nothing, in answer to Setup
	Done                     // null, or why the record has failed
	Emit                     // a record, whose topic is empty unless it is published
	Get                      // key
	Put                      // key, and a value or null
	Counter                  // key
	Add                      // key, number
	Log                      // slog's level, text
	Observe                  // name, and the bits of a float
)

// Record can be converted to and from that of package function.
type Record struct {
	Topic      string
	Partition  int32
	Offset     int64
	Key, Value []byte
	Headers    []Header
	Time       time.Time
}

// Header is the same type as that of package function.
type Header = struct {
	Key   string
	Value []byte
}

const (
	noTime = math.MinInt64
	// fixedBytes are the four numbers and the three lengths of a record.
	fixedBytes = 4*8 + 3*4
)

// Writer builds frames. Numbers have 8 bytes and lengths 4, little-endian, and null has the length -1.
type Writer struct {
	Frames []byte
	head   int
}

// Begin starts a frame.
func (w *Writer) Begin(kind Kind) *Writer {
	w.head, w.Frames = len(w.Frames), append(w.Frames, byte(kind), 0, 0, 0, 0)
	return w
}

// End finishes the frame.
func (w *Writer) End() {
	put32(w.Frames[w.head+1:], uint32(len(w.Frames)-w.head-HeadBytes))
}

// Number adds one.
func (w *Writer) Number(n int64) *Writer {
	w.Frames = binary.LittleEndian.AppendUint64(w.Frames, uint64(n))
	return w
}

// Bytes adds some, or null.
func (w *Writer) Bytes(b []byte) *Writer {
	w.Frames = append(binary.LittleEndian.AppendUint32(w.Frames, lengthOf(b)), b...)
	return w
}

// Text adds a string.
func (w *Writer) Text(s string) *Writer {
	w.Frames = append(binary.LittleEndian.AppendUint32(w.Frames, uint32(len(s))), s...)
	return w
}

// Map adds the number of entries, and then each key and value.
func (w *Writer) Map(m map[string]string) *Writer {
	w.Number(int64(len(m)))
	for key, value := range m {
		w.Text(key).Text(value)
	}
	return w
}

// Record adds one: its topic, partition, offset, time, key, value, and the number of its headers before them.
// In WebAssembly a call costs as much as a field, so this makes few.
func (w *Writer) Record(r *Record) *Writer {
	ms := int64(noTime)
	if !r.Time.IsZero() {
		ms = r.Time.UnixMilli()
	}
	at, size := len(w.Frames), fixedBytes+len(r.Topic)+len(r.Key)+len(r.Value)
	if cap(w.Frames)-at < size {
		w.Frames = slices.Grow(w.Frames, size)
	}
	w.Frames = w.Frames[:at+size]
	b := w.Frames[at:]
	put32(b, uint32(len(r.Topic)))
	b = b[4+copy(b[4:], r.Topic):]
	put64(b, int64(r.Partition))
	put64(b[8:], r.Offset)
	put64(b[16:], ms)
	put32(b[24:], lengthOf(r.Key))
	b = b[28+copy(b[28:], r.Key):]
	put32(b, lengthOf(r.Value))
	put64(b[4+copy(b[4:], r.Value):], int64(len(r.Headers)))
	for _, h := range r.Headers {
		w.Text(h.Key).Bytes(h.Value)
	}
	return w
}

func lengthOf(b []byte) uint32 {
	if b == nil {
		return math.MaxUint32
	}
	return uint32(len(b))
}

// Head reads the start of a frame.
func Head(head []byte) (kind Kind, size uint32) {
	return Kind(head[0]), binary.LittleEndian.Uint32(head[1:])
}

// Reader takes a frame's fields apart. Past their end it gives zero values, and is Broken.
type Reader struct {
	Rest   []byte
	Broken bool
}

func (r *Reader) take(size uint32) []byte {
	if uint64(size) > uint64(len(r.Rest)) {
		r.Rest, r.Broken = nil, true
		return nil
	}
	taken := r.Rest[:size:size]
	r.Rest = r.Rest[size:]
	return taken
}

// Number takes one.
func (r *Reader) Number() int64 {
	if b := r.take(8); b != nil {
		return get64(b)
	}
	return 0
}

// Bytes takes some, without a copy.
func (r *Reader) Bytes() []byte {
	if b := r.take(4); b != nil && get32(b) != math.MaxUint32 {
		return r.take(get32(b))
	}
	return nil
}

// Text takes a string.
func (r *Reader) Text() string { return string(r.Bytes()) }

// Map takes one.
func (r *Reader) Map() map[string]string {
	m := map[string]string{}
	for count := r.Number(); count > 0 && !r.Broken; count-- {
		key := r.Text()
		m[key] = r.Text()
	}
	return m
}

// Record takes one, in place of the last.
func (r *Reader) Record(into *Record) {
	if topic := r.Bytes(); string(topic) != into.Topic {
		into.Topic = string(topic)
	}
	numbers := r.take(3 * 8)
	if numbers == nil {
		return
	}
	into.Partition, into.Offset, into.Time, into.Headers = int32(get64(numbers)), get64(numbers[8:]), time.Time{}, nil
	if ms := get64(numbers[16:]); ms != noTime {
		into.Time = time.UnixMilli(ms)
	}
	into.Key, into.Value = r.Bytes(), r.Bytes()
	for count := r.Number(); count > 0 && !r.Broken; count-- {
		into.Headers = append(into.Headers, Header{r.Text(), r.Bytes()})
	}
}
