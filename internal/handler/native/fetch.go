package native

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/balsa/balsa/internal/handler"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/quota"
	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/internal/security/acl"
	"github.com/balsa/balsa/proto/apipb"
)

type fetching = exchange[apipb.FetchRequest, apipb.FetchResponse]

// fetch is a request, and what the last look at its partition has found.
type fetch struct {
	*fetching
	request *apipb.FetchRequest
	id      records.Partition
	read    records.Read
	refusal error
}

// Fetch implements [apipb.RecordServiceServer].
func (s *Server) Fetch(stream apipb.RecordService_FetchServer) error {
	return serve(s, stream, func(e *fetching, request *apipb.FetchRequest) error {
		began, f := time.Now(), &fetch{fetching: e, request: request}
		request.ProtoReflect().SetUnknown(nil) // which would be kept while it waits
		enough, work := f.look(), time.Since(began)
		if enough || request.WaitMs <= 0 || !e.setAside(f.await) {
			if err := f.answer(); err != nil {
				return err
			}
		}
		return e.throttle(e.ctx, e.caller, quota.FetchedBytes, 0, work)
	})
}

// look reports whether there is reason to answer.
func (f *fetch) look() bool {
	r := f.request
	if _, f.id, f.refusal = f.locate(f.caller, acl.Read, r.Partition); f.refusal != nil {
		f.read = records.Read{}
		return true
	}
	most := min(r.MaxBytes, handler.FetchLimit(f.config.Service, f.config.Node, f.caller))
	asked := records.ReadRequest{
		Partition: f.id, Offset: r.Offset, LeaderEpoch: records.NoEpoch, LastEpoch: records.NoEpoch,
		MaxBytes: int(max(most, 0)), AtLeastOne: r.AtLeastOne, OnlyStable: !r.Uncommitted,
	}
	if r.LastEpoch != nil {
		asked.LastEpoch = *r.LastEpoch
	}
	f.read, f.refusal = f.replicas(f.caller).Read(asked)
	return f.refusal != nil || f.read.Batches != nil || f.read.More || f.read.Diverged != nil
}

func (f *fetch) await() error {
	ctx, cancel := context.WithTimeout(f.ctx, waitOf(f.request.WaitMs))
	defer cancel()
	news := notify.NewBell()
	defer f.replicas(f.caller).Watch([]records.Partition{f.id}, news)()
	for !f.look() && ctx.Err() == nil {
		select {
		case <-news:
		case <-ctx.Done():
		}
	}
	return f.answer()
}

// answer counts the bytes against the caller's quota. Its next request is held up for them.
func (f *fetch) answer() error {
	response := &apipb.FetchResponse{Id: f.request.Id, Refusal: refusalOf(f.refusal), StartOffset: f.read.StartOffset, EndOffset: f.read.StableOffset}
	if f.request.Uncommitted {
		response.EndOffset = f.read.HighWatermark
	}
	if f.read.Diverged != nil {
		response.DivergedAt = &f.read.Diverged.Offset
	}
	for _, aborted := range f.read.Aborted {
		response.Aborted = append(response.Aborted, &apipb.AbortedTransaction{ProducerId: aborted.ProducerID, FirstOffset: aborted.FirstOffset})
	}
	if f.read.Batches == nil {
		return f.send(response)
	}
	response.Size = int32(f.read.Batches.Len())
	f.spend(f.caller, quota.FetchedBytes, float64(response.Size))
	f.sending.Lock()
	defer f.sending.Unlock()
	out := &pieces{stream: f.stream, head: response, missing: int(response.Size)}
	_, err := f.read.Batches.WriteTo(out)
	switch {
	case err == nil:
		return nil
	case out.head != nil: // nothing has gone out, so the stream is still of use
		return f.stream.Send(&apipb.FetchResponse{Id: response.Id, Refusal: refusalOf(refuse(kerr.KafkaStorageError, "%v", err))})
	}
	return status.Errorf(codes.Unavailable, "sending batches: %v", err)
}

// FindOffset implements [apipb.RecordServiceServer].
func (s *Server) FindOffset(ctx context.Context, request *apipb.FindOffsetRequest) (*apipb.FindOffsetResponse, error) {
	began, caller := time.Now(), s.config.Caller(ctx)
	_, id, err := s.locate(caller, acl.Describe, request.Partition)
	response := new(apipb.FindOffsetResponse)
	if err == nil {
		response.Offset, err = findOffset(s.replicas(caller), id, request)
	}
	response.Refusal = refusalOf(err)
	return response, s.throttle(ctx, caller, quota.FetchedBytes, 0, time.Since(began))
}

func findOffset(replicas records.Replicas, id records.Partition, request *apipb.FindOffsetRequest) (int64, error) {
	if request.Timestamp < records.Earliest {
		return 0, refuse(kerr.InvalidRequest, "the timestamp is %d, and must be -2 or more", request.Timestamp)
	}
	if request.Timestamp == records.Earliest {
		start, err := replicas.FindOffset(id, records.NoEpoch, records.Earliest)
		return start.Offset, err
	}
	// The end is found first, so that no record falls between the two searches.
	end, err := replicas.FindOffset(id, records.NoEpoch, records.Latest)
	if err != nil {
		return 0, err
	}
	if !request.Uncommitted {
		status, err := replicas.Status(id)
		if err != nil {
			return 0, err
		}
		end.Offset = min(end.Offset, status.StableOffset)
	}
	if request.Timestamp == records.Latest {
		return end.Offset, nil
	}
	found, err := replicas.FindOffset(id, records.NoEpoch, request.Timestamp)
	if found.Offset < 0 {
		return end.Offset, err
	}
	return min(found.Offset, end.Offset), err
}
