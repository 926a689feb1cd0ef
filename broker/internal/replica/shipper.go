package replica

import (
	"errors"
	"net"
	"sync"

	"github.com/balsa/balsa/broker/internal/storage"
	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/internal/socket"
)

// gatherBytes is how much of small frames is gathered for one write.
const gatherBytes = 64 << 10

// shipper writes a leader's frames. It gathers the small ones, and has the kernel send the batches of the large.
type shipper struct {
	conn net.Conn
	// prompt is nil if the connection cannot be written to without waiting, as with TLS.
	prompt socket.Prompt

	// mu is held for a whole round, and taken before the manager's.
	mu       sync.Mutex
	round    []shipment
	gathered []byte
}

// read returns nil if a shipment has no batches, or has failed.
func (s *shipment) read() *storage.Span {
	most := chunkBytes
	if s.throttling != (throttling{}) {
		most = throttledChunkBytes
	}
	span, err := s.log.Read(s.next, s.limit, most, true)
	if errors.Is(err, storage.ErrMoved) || span != nil && s.overtaken() {
		return nil // the next round tells the follower to restart, if this broker still leads
	}
	// A log that has been fenced since may hold another leader's batches by now.
	if s.failed = err != nil || span != nil && s.log.Fenced(s.leaderEpoch); s.failed {
		return nil
	}
	return span
}

func (o *shipper) ship(s *shipment, metrics *metrics) error {
	span := s.read()
	if o.gather(s, span, metrics); s.size >= records.CopyBelow {
		if err := o.flush(); err != nil {
			return err
		}
		_ = o.conn.SetWriteDeadline(deadline(s.size))
		_, err := span.WriteTo(o.conn)
		return err
	}
	if len(o.gathered) >= gatherBytes {
		return o.flush()
	}
	return nil
}

// gather adds a shipment's frame, with its batches if they are small.
func (o *shipper) gather(s *shipment, span *storage.Span, metrics *metrics) {
	if s.failed {
		return
	}
	if span != nil {
		s.size, s.next = span.Len(), span.End()
	}
	frames := frame{kind: s.kind, standings: []standing{s.standing}}.appendTo(o.gathered, s.size)
	if 0 < s.size && s.size < records.CopyBelow {
		var err error
		if frames, err = span.AppendTo(frames); err != nil {
			s.failed = true
			return
		}
	}
	o.gathered = frames
	metrics.shippedBytes.Add(float64(s.size))
}

func (o *shipper) flush() error {
	if len(o.gathered) == 0 {
		return nil
	}
	frames := o.gathered
	o.gathered = o.gathered[:0]
	return write(o.conn, frames)
}
