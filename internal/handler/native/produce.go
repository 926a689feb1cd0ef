package native

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/buffer"
	"github.com/balsa/balsa/internal/configdef"
	"github.com/balsa/balsa/internal/quota"
	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/internal/security/acl"
	"github.com/balsa/balsa/internal/topicname"
	"github.com/balsa/balsa/proto/apipb"
)

// usualBatchBytes is taken in without a look at the topic's settings.
const usualBatchBytes = 1 << 20

type producing = exchange[apipb.ProduceRequest, apipb.ProduceResponse]

// NewProducerId implements [apipb.RecordServiceServer].
func (s *Server) NewProducerId(ctx context.Context, _ *apipb.NewProducerIdRequest) (*apipb.NewProducerIdResponse, error) { //nolint:revive // the schema's name
	ctx, cancel := context.WithTimeout(ctx, maxWait)
	defer cancel()
	id, err := s.config.Service.NewProducerID(ctx, s.config.Caller(ctx))
	return &apipb.NewProducerIdResponse{Refusal: refusalOf(err), ProducerId: id}, nil
}

// Produce implements [apipb.RecordServiceServer].
func (s *Server) Produce(stream apipb.RecordService_ProduceServer) error {
	return serve(s, stream, func(e *producing, request *apipb.ProduceRequest) error {
		var (
			appended records.Appended
			refusal  error
			work     time.Duration
		)
		use := func(whole []byte) {
			began := time.Now()
			appended, refusal = appendBatch(e, request.Partition, whole)
			work = time.Since(began)
		}
		if refusal = vet(e, request); refusal != nil {
			use = nil
		}
		err := assemble(e, request, use)
		if err == nil {
			err = answerProduce(e, request.Id, appended, refusal)
		}
		if err != nil {
			return err
		}
		return e.throttle(e.ctx, e.caller, quota.ProducedBytes, int(request.Size), work)
	})
}

// vet refuses, by its first piece, a batch that would hold the shared memory in vain.
func vet(e *producing, first *apipb.ProduceRequest) error {
	if int(first.Size) == len(first.Data) {
		return nil
	}
	topic, _, err := e.locate(e.caller, acl.Write, first.Partition)
	if err != nil || first.Size <= usualBatchBytes {
		return err
	}
	resolver := configdef.Resolver{Configs: e.config.Service.Image().Configs(), NodeID: e.config.Node.ID, Static: e.config.Node.Settings}
	rules := batch.Rules{MaxBytes: resolver.MaxMessageBytes(topic.Name())}
	return rules.CheckSize(int(first.Size))
}

func appendBatch(e *producing, key *apipb.ReplicaKey, sent []byte) (none records.Appended, _ error) {
	topic, id, err := e.locate(e.caller, acl.Write, key)
	if err != nil {
		return none, err
	}
	switch h, err := batch.CheckFrame(sent); {
	case err != nil:
		return none, err
	case h.Attributes.Has(batch.Transactional):
		return none, refuse(kerr.InvalidRecord, "transactions need Kafka's protocol")
	case topicname.Internal(topic.Name()):
		return none, refuse(kerr.InvalidTopicException, "only brokers may write to %s", topic.Name())
	}
	return e.replicas(e.caller).Append(id, sent, true)
}

// answerProduce holds the stream up only if there is no room to wait aside.
func answerProduce(e *producing, id uint64, appended records.Appended, refusal error) error {
	if refusal != nil {
		refused := refusalOf(refusal)
		return e.send(&apipb.ProduceResponse{Id: id, Refusal: refused, MaybeStored: refused.Code == int32(kerr.KafkaStorageError.Code)})
	}
	finish := func() error {
		ctx, cancel := context.WithTimeout(e.ctx, maxWait)
		defer cancel()
		err := appended.Wait(ctx)
		return e.send(&apipb.ProduceResponse{Id: id, Refusal: refusalOf(err), MaybeStored: err != nil, BaseOffset: appended.BaseOffset})
	}
	if e.setAside(finish) {
		return nil
	}
	return finish()
}

// assemble lends use the batch that a request begins. That must not wait, since others may want the memory.
// If use is nil, the batch is dropped as it comes.
func assemble(e *producing, first *apipb.ProduceRequest, use func([]byte)) error {
	size := int(first.Size)
	switch {
	case size < len(first.Data) || size > batch.MaxSize:
		return status.Errorf(codes.InvalidArgument, "a batch is said to have %d bytes, and must have from the %d that came to %d", size, len(first.Data), batch.MaxSize)
	case size == len(first.Data):
		use(first.Data)
		return nil
	case use == nil:
		return readPieces(e, size-len(first.Data), func([]byte) {})
	}
	ctx, cancel := context.WithTimeout(e.ctx, maxWait)
	defer cancel()
	room := int64(buffer.Capacity(size))
	if e.assembling.Acquire(ctx, room) != nil {
		return status.Error(codes.ResourceExhausted, "other producers hold the memory that all share")
	}
	defer e.assembling.Release(room)
	whole := buffer.Get(size)
	defer whole.Free()
	rest := whole.Bytes[copy(whole.Bytes, first.Data):]
	if err := readPieces(e, len(rest), func(piece []byte) { rest = rest[copy(rest, piece):] }); err != nil {
		return err
	}
	use(whole.Bytes)
	return nil
}

func readPieces(e *producing, missing int, take func([]byte)) error {
	stalled := time.AfterFunc(maxWait, func() { e.config.HangUp(e.ctx) })
	defer stalled.Stop()
	for missing > 0 {
		piece, err := e.stream.Recv()
		switch {
		case errors.Is(err, io.EOF):
			return status.Errorf(codes.InvalidArgument, "the stream ended %d bytes before its last batch did", missing)
		case err != nil:
			return err
		case piece.Size != 0 || len(piece.Data) == 0 || len(piece.Data) > missing:
			return status.Errorf(codes.InvalidArgument, "a batch lacks %d bytes, and the next message is no piece of it", missing)
		}
		take(piece.Data)
		missing -= len(piece.Data)
	}
	return nil
}
