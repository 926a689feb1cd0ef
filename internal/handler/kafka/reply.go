package kafka

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"io"
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/buffer"
	"github.com/balsa/balsa/internal/records"
)

const (
	usualReplyBytes = 1 << 10
	// gatherBytes is how much of a reply's small pieces is gathered for one write.
	gatherBytes = 64 << 10
)

// placeholder stands in a response for batches that are still in their file. So kmsg encodes everything, and a
// reply holds no records however slowly it is read. It is never sent, so no client can know it.
var placeholder = []byte(rand.Text())

// enclose returns what to put into a response in place of some batches. Calls must be in the response's order.
func (c *call) enclose(batches records.Span) []byte {
	c.spans = append(c.spans, batches)
	return placeholder
}

// reply is a response's frame: the pieces of encoded, with a span between each two.
type reply struct {
	pieces [][]byte
	spans  []records.Span
	size   int
	// held is the memory that it takes.
	held int
}

// encode uses room if that is large enough.
func (c *call) encode(room []byte) (reply, error) {
	encoded := binary.BigEndian.AppendUint32(room[:4], c.correlationID)
	// A client reads ApiVersions before it knows which headers the broker speaks, so that has the old one.
	flexible := c.response.IsFlexible()
	if flexible && c.response.Key() != kmsg.ApiVersions.Int16() {
		encoded = append(encoded, 0) // no tagged fields
	}
	encoded = c.response.AppendTo(encoded)

	r, rest := reply{spans: c.spans, held: cap(encoded) + len(c.spans)*itemBytes}, encoded
	for _, span := range c.spans {
		var piece []byte
		piece, rest, _ = bytes.Cut(rest, placeholder)
		if flexible { // the true length takes the room of the placeholder
			piece = binary.AppendUvarint(piece[:len(piece)-1], uint64(span.Len())+1)
		} else {
			piece = binary.BigEndian.AppendUint32(piece[:len(piece)-4], uint32(span.Len()))
		}
		r.pieces, r.size = append(r.pieces, piece), r.size+len(piece)+span.Len()
	}
	if r.pieces, r.size = append(r.pieces, rest), r.size+len(rest); r.size > math.MaxInt32 {
		return r, badFrame(tooLarge, "the answer would have %d bytes; ask for less at a time", r.size)
	}
	binary.BigEndian.PutUint32(encoded, uint32(r.size-4))
	return r, nil
}

// send gathers the small pieces, and has the kernel send the large spans.
func (r reply) send(w io.Writer) (err error) {
	if len(r.spans) == 0 {
		_, err = w.Write(r.pieces[0])
		return err
	}
	room := buffer.Get(min(r.size, gatherBytes+records.CopyBelow))
	defer room.Free()
	gathered := room.Bytes[:0]
	flush := func() (err error) {
		_, err = w.Write(gathered)
		gathered = gathered[:0]
		return err
	}
	for i, span := range r.spans {
		if gathered = append(gathered, r.pieces[i]...); span.Len() < records.CopyBelow {
			if gathered, err = span.AppendTo(gathered); err == nil && len(gathered) >= gatherBytes {
				err = flush()
			}
		} else if err = flush(); err == nil {
			_, err = span.WriteTo(w)
		}
		if err != nil {
			return fmt.Errorf("sending records: %w", err)
		}
	}
	if gathered = append(gathered, r.pieces[len(r.spans)]...); len(gathered) == 0 {
		return nil
	}
	return flush()
}
