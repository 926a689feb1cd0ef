package kafka

import (
	"encoding/binary"
	"math"
	"unicode/utf8"
)

// kmsg checks a count only against the bytes that are left, and then allocates for it. An element
// of one or two bytes takes dozens in memory, and hundreds if it has a tagged field, so one frame
// could take gigabytes. A cap on the frame cannot help where large frames are proper. Each API
// therefore states its layout, and a request is walked, without allocating, before it is decoded.
// A test holds every layout to kmsg's encoding at every version.

const (
	// maxItems bounds the array elements and tagged fields of one request, at all depths together.
	maxItems = 500_000
	// itemBytes is the memory allowed for one of them: decoded, passed on, and answered.
	itemBytes = 512
)

// field walks over one part of a request.
type field func(w *walker)

// walker stands somewhere in a request. After a fault it has no bytes left, so every loop ends.
type walker struct {
	rest     []byte
	version  int16
	flexible bool
	items    int
	// recordBytes is how much of it is batches, which decoding does not copy.
	recordBytes int64
	// badText is set if any string is not UTF-8.
	badText bool
	err     error
}

// structure is fields in a row, and in flexible versions the tagged fields after them, which are skipped whole.
func structure(fields ...field) field { return structureWith(nil, fields...) }

// structureWith is for a structure of which kmsg decodes some tagged fields.
func structureWith(tagged map[int64]field, fields ...field) field {
	return func(w *walker) {
		for _, f := range fields {
			f(w)
		}
		if !w.flexible {
			return
		}
		for n := w.count(w.uvarint()); n > 0 && w.err == nil; n-- {
			inner := tagged[w.uvarint()]
			if content := w.take(w.uvarint()); inner != nil && w.err == nil {
				after := w.rest
				w.rest = content
				if inner(w); w.err == nil {
					w.rest = after
				}
			}
		}
	}
}

// versions is a field that only the versions from first to last have.
func versions(first, last int16, f field) field {
	return func(w *walker) {
		if first <= w.version && w.version <= last {
			f(w)
		}
	}
}

// nullable is a structure after a byte that says whether it is there.
func nullable(f field) field {
	return func(w *walker) {
		if marker := w.take(1); len(marker) == 1 && int8(marker[0]) >= 0 {
			f(w)
		}
	}
}

func since(first int16, f field) field { return versions(first, math.MaxInt16, f) }

// tagSince is a tagged field that older versions must not have, though kmsg would read it there.
func tagSince(first int16, f field) field {
	return func(w *walker) {
		if w.version < first {
			w.fail(malformed, "it has a tagged field of version %d", first)
		}
		f(w)
	}
}

func fixed(bytes int64) field { return func(w *walker) { w.take(bytes) } }

var (
	boolField  = fixed(1)
	int8Field  = fixed(1)
	int16Field = fixed(2)
	int32Field = fixed(4)
	int64Field = fixed(8)
	uuidField  = fixed(16)
)

func stringField(w *walker)         { w.text(false) }
func nullableStringField(w *walker) { w.text(true) }

func bytesField(w *walker) { w.take(w.length(4, false)) }

func recordsField(w *walker) { w.recordBytes += int64(len(w.take(w.length(4, true)))) }

func array(element field) field         { return func(w *walker) { w.array(element, false) } }
func nullableArray(element field) field { return func(w *walker) { w.array(element, true) } }

func (w *walker) array(element field, nullable bool) {
	for n := w.count(w.length(4, nullable)); n > 0 && w.err == nil; n-- {
		element(w)
	}
}

func (w *walker) text(nullable bool) []byte {
	n := w.length(2, nullable)
	if n > math.MaxInt16 {
		w.fail(malformed, "a string has %d bytes, and the most allowed is %d", n, math.MaxInt16)
	}
	text := w.take(n)
	w.badText = w.badText || !utf8.Valid(text)
	return text
}

// length reads the length of a string or an array, which takes width bytes in versions that are not
// flexible. Null counts as empty.
func (w *walker) length(width int64, nullable bool) (n int64) {
	if w.flexible {
		n = w.uvarint() - 1
	} else {
		for i, b := range w.take(width) {
			if n = n<<8 | int64(b); i == 0 {
				n = int64(int8(b))
			}
		}
	}
	if n < 0 && !nullable {
		w.fail(malformed, "a field that cannot be null is null")
	}
	return max(n, 0)
}

// count takes note of n more items, and returns n if there can be that many.
func (w *walker) count(n int64) int64 {
	switch {
	case n > int64(len(w.rest)):
		w.fail(malformed, "a count of %d is followed by only %d bytes", n, len(w.rest))
	case n > int64(maxItems-w.items):
		w.fail(tooLarge, "it has more than %d items; ask for less at a time", maxItems)
	default:
		w.items += int(n)
		return n
	}
	return 0
}

func (w *walker) uvarint() int64 {
	n, size := binary.Uvarint(w.rest)
	if size <= 0 || size > binary.MaxVarintLen32 || n > math.MaxInt32 {
		w.fail(malformed, "a length is cut short or out of range")
		return 0
	}
	w.rest = w.rest[size:]
	return int64(n)
}

func (w *walker) take(n int64) []byte {
	if n > int64(len(w.rest)) {
		w.fail(malformed, "it ends in the middle of a field")
		return nil
	}
	taken := w.rest[:n]
	w.rest = w.rest[n:]
	return taken
}

func (w *walker) fail(why reason, format string, args ...any) {
	if w.err == nil {
		w.rest, w.err = nil, badFrame(why, format, args...)
	}
}
