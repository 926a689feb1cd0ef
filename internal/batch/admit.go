package batch

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/internal/pb/nodepb"
)

// maxFaults bounds how many of a batch's bad records are named.
const maxFaults = 1000

// Rules is what a topic asks of the batches that producers send.
type Rules struct {
	MaxBytes       int // max.message.bytes
	MaxRecordBytes int // max.decompressed.message.bytes
	// NeedKeys is set for a compacted topic.
	NeedKeys      bool
	LogAppendTime bool // message.timestamp.type
	// BeforeMs and AfterMs are how far a timestamp may be from the broker's clock.
	BeforeMs, AfterMs int64
	// Compression is nil if each batch is kept as it came.
	Compression *Compression
}

// Fault is what is wrong with one record of a batch.
type Fault struct {
	Index   int32
	Message string
}

// FaultsError refuses a batch for some of its records. It wraps a *[nodepb.Error].
type FaultsError struct {
	Faults []Fault
	code   *kerr.Error
}

func (e *FaultsError) Error() string { return e.Unwrap().Error() }

func (e *FaultsError) Unwrap() error {
	return refuse(e.code, "the batch is refused for record %d: %s", e.Faults[0].Index, e.Faults[0].Message)
}

func refuse(code *kerr.Error, format string, args ...any) error {
	return nodepb.Errorf(code.Code, format, args...)
}

// Admit checks what a producer has sent for one partition, and returns the batch to store, which may be the
// same bytes, changed. An error is or wraps a *[nodepb.Error] with Kafka's code.
func (r *Rules) Admit(sent []byte, nowMs int64) (Batch, error) {
	h, err := r.checkHeader(sent)
	if err != nil {
		return nil, err
	}
	admitted := Batch(sent)
	err = inflate(h.Attributes.Codec(), sent[HeaderSize:], func(plain []byte) (err error) {
		stored := h
		if stored.MaxTimestamp, err = r.checkRecords(h, plain, nowMs); err != nil {
			return err
		}
		if stored.Attributes &= codecMask | Transactional; r.LogAppendTime {
			stored.Attributes, stored.MaxTimestamp = stored.Attributes|LogAppendTime, nowMs
		}
		if r.Compression != nil && r.Compression.Codec != h.Attributes.Codec() {
			admitted, err = assemble(stored, plain, *r.Compression)
		} else if stored != h {
			admitted.setHeader(stored)
		}
		return err
	})
	switch {
	case errors.Is(err, ErrInflates):
		return nil, refuse(kerr.InvalidRecord, "%v; send smaller batches", err)
	case errors.Is(err, ErrBadRecord), errors.Is(err, ErrCorrupt):
		return nil, refuse(kerr.InvalidRecord, "%v", err)
	case err != nil:
		return nil, err
	}
	return admitted, r.checkSize(len(admitted), "has, in the topic's compression.type,")
}

// CheckSize refuses a batch by its size alone.
func (r *Rules) CheckSize(size int) error { return r.checkSize(size, "has") }

func (r *Rules) checkSize(size int, has string) error {
	if most := min(r.MaxBytes, MaxSize); size > most {
		return refuse(kerr.MessageTooLarge, "the batch %s %d bytes, and the topic's max.message.bytes allows %d", has, size, most)
	}
	return nil
}

// CheckFrame returns the header of what a producer has sent, if that is one batch of the current format. Kafka asks
// this before it asks who leads the partition. An error is a *[nodepb.Error].
func CheckFrame(sent []byte) (Header, error) {
	if len(sent) <= atMagic || statedSize(sent) > int64(len(sent)) {
		return Header{}, refuse(kerr.InvalidRecord, "the %d bytes that were sent hold no whole batch", len(sent))
	}
	switch size := statedSize(sent); {
	case sent[atMagic] < magic && size > atMagic:
		return Header{}, refuse(kerr.InvalidRecord, "the records have format version %d, and only 2 is taken; upgrade the client", sent[atMagic])
	case sent[atMagic] != magic || size < HeaderSize:
		return Header{}, refuse(kerr.CorruptMessage, "the batch claims format version %d and %d bytes", sent[atMagic], size)
	case size < int64(len(sent)):
		rest, code := sent[size:], kerr.CorruptMessage
		if next, err := ParseHeader(rest); err == nil && next.Size <= len(rest) {
			code = kerr.InvalidRecord
		}
		return Header{}, refuse(code, "%d bytes follow the batch, and a request may have only one for a partition", len(rest))
	}
	return Batch(sent).Header(), nil
}

// checkHeader makes Kafka's checks in Kafka's order.
func (r *Rules) checkHeader(sent []byte) (Header, error) {
	h, err := CheckFrame(sent)
	if err != nil {
		return h, err
	}
	if h.BaseOffset != 0 {
		return h, refuse(kerr.InvalidRecord, "the batch's base offset must be 0, and is %d", h.BaseOffset)
	}
	if err := r.checkSize(h.Size, "has"); err != nil {
		return h, err
	}
	switch {
	case Checksum(0, sent[ChecksumFrom:]) != h.Checksum:
		return h, refuse(kerr.CorruptMessage, "the batch's checksum is wrong")
	case h.Count <= 0 || h.Count-1 != h.LastDelta:
		return h, refuse(kerr.InvalidRecord, "the batch claims %d records, with a last offset of %d", h.Count, h.LastDelta)
	case h.ProducerID > NoProducer && h.BaseSequence < 0:
		return h, refuse(kerr.InvalidRecord, "the batch of producer %d has the sequence number %d", h.ProducerID, h.BaseSequence)
	case h.Attributes.Has(Control):
		return h, refuse(kerr.InvalidRecord, "only brokers may write control records")
	case h.Attributes.Has(Transactional) && h.ProducerID <= NoProducer:
		return h, refuse(kerr.InvalidRecord, "the batch is part of a transaction, and names no producer")
	}
	return h, nil
}

// checkRecords returns the greatest timestamp.
func (r *Rules) checkRecords(h Header, plain []byte, nowMs int64) (int64, error) {
	greatest, index := NoTimestamp, int32(0)
	refusal := FaultsError{code: kerr.InvalidRecord}
	fault := func(format string, args ...any) {
		refusal.Faults = append(refusal.Faults, Fault{index, fmt.Sprintf(format, args...)})
	}
	var oversized error
	err := eachRecord(h, plain, func(record Record) bool {
		if record.size > r.MaxRecordBytes && h.Attributes.Codec() != Uncompressed {
			oversized = refuse(kerr.InvalidRecord, "record %d decompresses to %d bytes, and the topic's max.decompressed.message.bytes allows %d",
				index, record.size, r.MaxRecordBytes)
			return false
		}
		t := record.Timestamp
		switch timed := !r.LogAppendTime && t != NoTimestamp; {
		case record.Offset != int64(index):
			fault("its offset in the batch is %d", record.Offset)
		case r.NeedKeys && record.Key == nil:
			fault("it has no key, and the topic is compacted")
		case timed && (t < nowMs-r.BeforeMs || t > nowMs && t-nowMs > r.AfterMs):
			refusal.code = kerr.InvalidTimestamp
			fault("its timestamp %d is further from the broker's %d than the topic's message.timestamp.before.max.ms or after.max.ms allows", t, nowMs)
		case !timed && h.Attributes.Has(LogAppendTime):
			refusal.code = kerr.InvalidTimestamp
			fault("only brokers may set the timestamp type LogAppendTime")
		}
		greatest, index = max(greatest, t), index+1
		return len(refusal.Faults) < maxFaults
	})
	if err = cmp.Or(err, oversized); err == nil && len(refusal.Faults) > 0 {
		err = new(refusal)
	}
	return greatest, err
}
