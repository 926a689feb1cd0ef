package batch

import (
	"encoding/binary"
	"iter"
)

// Headers is a record's headers as they are encoded: their count, and then themselves. Nil is none.
type Headers []byte

// RecordHeader is one of them.
type RecordHeader struct {
	Key   string
	Value []byte
}

// EncodeHeaders keeps their order.
func EncodeHeaders(all []RecordHeader) Headers {
	encoded := binary.AppendVarint(nil, int64(len(all)))
	for _, h := range all {
		encoded = appendBytes(append(binary.AppendVarint(encoded, int64(len(h.Key))), h.Key...), h.Value)
	}
	return encoded
}

// All yields the keys and values of headers that are sound.
func (h Headers) All() iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		r := reader{rest: h}
		for n := r.number(); n > 0 && !r.failed; n-- {
			if !yield(r.bytes(false), r.bytes(true)) {
				return
			}
		}
	}
}
