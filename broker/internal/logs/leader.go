package logs

import (
	"bytes"
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/records"
)

const (
	readWait = 5 * time.Second
	// chunkBytes bounds a read, but for its first batch. It is small, since a reader that has no room for all of it reads the rest again.
	chunkBytes = 128 << 10
)

// leader answers brokers, this one included.
type leader struct {
	nodepb.UnimplementedLeaderServiceServer
	replicas Replicas
}

func (l leader) AppendBatches(ctx context.Context, request *nodepb.AppendBatchesRequest) (*nodepb.AppendBatchesResponse, error) {
	results, waits, failure := l.appendAll(request)
	for i := 0; failure == nil && i < len(waits); i++ {
		failure = refusalOf(waits[i](ctx))
	}
	return &nodepb.AppendBatchesResponse{Error: failure, Results: results}, nil
}

// appendAll stops at a failure that may pass, so that no batch overtakes another.
func (l leader) appendAll(request *nodepb.AppendBatchesRequest) (results []*nodepb.Error, waits []func(context.Context) error, _ *nodepb.Error) {
	defer l.replicas.Push()
	p, firstStamped := records.PartitionFrom(request.GetPartition()), len(request.GetBatches())-int(request.GetStamped())
	for i, b := range request.GetBatches() {
		appended, err := l.replicas.AppendGuarded(p, bytes.Clone(b), true, records.Guard{}) // the caller may send it again
		result := new(nodepb.Error)
		switch refusal := refusalOf(err); {
		case refusal == nil:
			waits = append(waits, appended.Wait)
		case refusal.Code == int32(kerr.InvalidProducerEpoch.Code) && i >= firstStamped: // it is in the log, but may not be committed
			waits = append(waits, func(ctx context.Context) error { return l.replicas.Settle(ctx, p) })
		case kerr.IsRetriable(kerr.ErrorForCode(int16(refusal.Code))):
			return nil, nil, refusal
		default:
			result = refusal
		}
		results = append(results, result)
	}
	return results, waits, nil
}

func (l leader) ReadBatches(ctx context.Context, request *nodepb.ReadBatchesRequest) (*nodepb.ReadBatchesResponse, error) {
	p, offset := records.PartitionFrom(request.GetPartition()), request.GetOffset()
	empty := func(r *nodepb.ReadBatchesResponse) bool {
		return r.Error == nil && r.Offset == offset && len(r.Batches) == 0
	}
	response := l.read(p, offset)
	if !empty(response) {
		return response, nil
	}
	bell, until := notify.NewBell(), time.Now().Add(readWait)
	defer l.replicas.Watch([]records.Partition{p}, bell)()
	for response = l.read(p, offset); empty(response) && time.Now().Before(until); response = l.read(p, offset) {
		if err := notify.Sleep(ctx, time.Until(until), bell); err != nil {
			return nil, err
		}
	}
	return response, nil
}

func (l leader) read(p records.Partition, offset int64) *nodepb.ReadBatchesResponse {
	read, err := l.replicas.Read(records.ReadRequest{
		Partition: p, Offset: offset, LeaderEpoch: records.NoEpoch, LastEpoch: records.NoEpoch, MaxBytes: chunkBytes, AtLeastOne: true, OnlyStable: true,
	})
	response := &nodepb.ReadBatchesResponse{Offset: offset}
	if refusalOf(err).GetCode() == int32(kerr.OffsetOutOfRange.Code) {
		response.Offset, err = max(read.StartOffset, min(offset, read.HighWatermark)), nil
	} else if err == nil && read.Batches != nil {
		response.Batches, err = read.Batches.AppendTo(nil)
	}
	for _, a := range read.Aborted {
		response.Aborted = append(response.Aborted, &nodepb.AbortedRun{ProducerId: a.ProducerID, FirstOffset: a.FirstOffset})
	}
	response.Error = refusalOf(err)
	return response
}

func (l leader) FindEnd(_ context.Context, request *nodepb.FindEndRequest) (*nodepb.FindEndResponse, error) {
	found, err := l.replicas.FindOffset(records.PartitionFrom(request.GetPartition()), records.NoEpoch, records.Latest)
	return &nodepb.FindEndResponse{Error: refusalOf(err), HighWatermark: found.Offset}, nil
}
