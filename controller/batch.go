package controller

import (
	"cmp"
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/balsa/balsa/controller/internal/decide"
	"github.com/balsa/balsa/delta"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/seam"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/raftlog"
)

// Upper bounds on what a batch takes besides its operations, and an operation besides its records
// and cause.
const (
	batchFrameBytes     = 256
	operationFrameBytes = 32
)

var (
	errBatchFull = errors.New("the batch is full")
	errTooLarge  = errors.New("the operation is larger than a batch")
	errNotText   = errors.New("the request has text that is not valid UTF-8")
)

// batch is one round of the write loop: the operations decided so far, and who waits for them.
type batch struct {
	// base is committed. Image is what the operations make of it, and is dropped with the batch.
	base, image *image.MetadataImage
	operations  []*metadatapb.Operation
	elections   decide.Elections
	timeMs      int64
	bytes       int
	maxBytes    int

	// authors are the requests that have records in the batch.
	authors []*request
	answers []answer
}

func newBatch(base *image.MetadataImage, maxBytes int) *batch {
	return &batch{
		base: base, image: base, timeMs: base.Provenance().Time.UnixMilli(), bytes: batchFrameBytes, maxBytes: maxBytes,
	}
}

// add appends an operation, and returns what it changes. After an error the batch is as it was.
func (b *batch) add(out decide.Outcome) (*delta.MetadataDelta, error) {
	operation := &metadatapb.Operation{TimeMs: max(b.timeMs, seam.Now().UnixMilli()), Cause: out.Cause, Records: out.Records}

	// Encoding is tried here so that a bad string fails its own request, and not the whole batch.
	encoded, err := proto.Marshal(&metadatapb.Batch{Operations: []*metadatapb.Operation{operation}})
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w: %w", errNotText, err)
	case batchFrameBytes+len(encoded) > b.maxBytes:
		return nil, errTooLarge
	case b.bytes+len(encoded) > b.maxBytes:
		return nil, errBatchFull
	}

	change := delta.New(b.image)
	for _, record := range out.Records {
		if err := change.Replay(record); err != nil {
			return nil, err
		}
	}
	b.image = change.Apply(b.base.Provenance())
	b.operations = append(b.operations, operation)
	b.timeMs = operation.TimeMs
	b.bytes += len(encoded)
	for kind, count := range out.Elections {
		b.elections[kind] += count
	}
	return change, nil
}

func (b *batch) proto() *metadatapb.Batch {
	return &metadatapb.Batch{
		Previous:    b.base.Provenance().Position.Proto(),
		Operations:  b.operations,
		Fingerprint: b.image.Fingerprint().Sums(),
	}
}

// answer is a reply that waits for its batch to commit. A nil response is a plain success.
type answer struct {
	request  *request
	response *nodepb.SubmitResponse
}

func (a answer) send(position raftlog.Position, err error) {
	if err != nil {
		a.request.reply <- a.request.failure(err)
		return
	}
	response := cmp.Or(a.response, &nodepb.SubmitResponse{})
	response.Position = position.Proto()
	a.request.reply <- response
}
