package kraft

import (
	"github.com/twmb/franz-go/pkg/kbin"
)

// fields reads the body of a record, in Kafka's flexible encoding. Once it has run out of bytes it yields zeros,
// so a layout is read straight through and checked at its end.
type fields struct {
	kbin.Reader
	version int
	// unknownTags counts the tagged fields that the layout does not have.
	unknownTags int
	// wrong is set by a tagged field whose content is not of its stated size.
	wrong bool
}

// whole reports whether the layout took all the bytes, and no more.
func (f *fields) whole() bool { return f.Ok() && !f.wrong && len(f.Src) == 0 }

func (f *fields) text() string { return f.CompactString() }

func (f *fields) id() []byte {
	id := f.Uuid()
	return id[:]
}

// list reads an array. It is nil only if the array is null.
func list[V any](f *fields, element func() V) []V {
	count := f.CompactArrayLen()
	if count < 0 {
		return nil
	}
	all := []V{}
	for ; count > 0 && f.Ok(); count-- {
		all = append(all, element())
	}
	return all
}

func (f *fields) brokers() []int32 { return list(f, f.Int32) }

func (f *fields) ids() [][]byte { return list(f, f.id) }

// tags reads the tagged fields that end every structure. Each reader is at the index of its tag.
func (f *fields) tags(readers ...func()) {
	for count := f.Uvarint(); count > 0 && f.Ok(); count-- {
		tag := f.Uvarint()
		content := f.Span(int(f.Uvarint()))
		if uint64(tag) >= uint64(len(readers)) {
			f.unknownTags++
			continue
		}
		outer := f.Reader
		f.Reader = kbin.Reader{Src: content}
		readers[tag]()
		f.wrong, f.Reader = !f.whole(), outer
	}
}
