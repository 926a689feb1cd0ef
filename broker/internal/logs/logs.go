// Package logs lets a broker write and read any partition on its own account, through the leader, which may be itself.
//
// This file finds the leader, lane.go gathers what is written, and leader.go is the other end.
package logs

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"google.golang.org/grpc"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/forward"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/publisher"
)

// callTimeout bounds one call to another broker, which may be frozen.
const callTimeout = readWait + 2*time.Second

var (
	errDeleted  = errors.New("the topic has been deleted")
	errNoLeader = errors.New("the partition has no leader")
)

// Replicas is what is needed of the replica manager.
type Replicas interface {
	records.Replicas
	Settle(ctx context.Context, id records.Partition) error
}

// Config is what the logs take from their broker.
type Config struct {
	BrokerID      int32
	Cache         *publisher.MetadataCache
	Replicas      Replicas
	NewProducerID func(context.Context) (int64, error)
	// Dial opens a connection whose other end the broker passes to Serve.
	Dial func(context.Context, image.Broker) (*transport.RPCClient, error)
}

// Logs implements [records.Logs]. It costs nothing until it is used.
type Logs struct {
	config Config
	local  leader
	server *transport.RPCServer
	lines  *forward.Lines
	// life ends with Run.
	life context.Context
	end  context.CancelFunc

	mu      sync.Mutex
	lanes   map[records.Partition]*lane
	running sync.WaitGroup
}

// New must be followed by Run before anything is written.
func New(config Config) *Logs {
	l := &Logs{
		config: config, local: leader{replicas: config.Replicas}, server: transport.NewNodeRPCServer(),
		lines: forward.NewLines(config.Cache.Image, config.Dial), lanes: map[records.Partition]*lane{},
	}
	l.life, l.end = context.WithCancel(context.Background())
	nodepb.RegisterLeaderServiceServer(l.server, l.local)
	return l
}

// Serve answers another broker for as long as its connection lasts.
func (l *Logs) Serve(ctx context.Context, conn transport.Conn) { l.server.ServeNode(ctx, conn) }

// Run owns the lanes, until ctx ends.
func (l *Logs) Run(ctx context.Context) {
	defer l.lines.Close()
	defer context.AfterFunc(ctx, l.end)()
	l.server.Run(ctx)
	l.mu.Lock() // so that no lane is being started
	l.end()
	l.mu.Unlock()
	l.running.Wait()
}

// Read implements [records.Logs].
func (l *Logs) Read(ctx context.Context, p records.Partition, offset int64) (records.Chunk, error) {
	request := &nodepb.ReadBatchesRequest{Partition: p.Proto(), Offset: offset}
	response, err := call(ctx, l, p, request, l.local.ReadBatches, nodepb.LeaderServiceClient.ReadBatches)
	chunk := records.Chunk{From: response.GetOffset(), Batches: response.GetBatches()}
	for _, a := range response.GetAborted() {
		chunk.Aborted = append(chunk.Aborted, records.Aborted{ProducerID: a.GetProducerId(), FirstOffset: a.GetFirstOffset()})
	}
	return chunk, err
}

// End implements [records.Logs].
func (l *Logs) End(ctx context.Context, p records.Partition) (int64, error) {
	response, err := call(ctx, l, p, &nodepb.FindEndRequest{Partition: p.Proto()}, l.local.FindEnd, nodepb.LeaderServiceClient.FindEnd)
	return response.GetHighWatermark(), err
}

// call asks a partition's leader until that answers without an error. Its own is never a *nodepb.Error.
func call[Q any, R interface{ GetError() *nodepb.Error }](
	ctx context.Context, l *Logs, p records.Partition, request Q,
	local func(context.Context, Q) (R, error), remote func(nodepb.LeaderServiceClient, context.Context, Q, ...grpc.CallOption) (R, error),
) (none R, err error) {
	for pause := (notify.Backoff{Min: 2 * time.Millisecond, Max: 500 * time.Millisecond}); ; {
		img, changed := l.config.Cache.Watch()
		topic := img.Topics().ByID(p.Topic)
		if topic == nil || p.Index >= topic.PartitionCount() {
			return none, errDeleted
		}
		var response R
		switch state, _ := topic.Partition(p.Index); state.Leader {
		case image.NoLeader:
			err = errNoLeader
		case l.config.BrokerID:
			response, err = local(ctx, request)
		default:
			ctx, cancel := context.WithTimeout(ctx, callTimeout)
			err = l.lines.Call(ctx, state.Leader, func(client *transport.RPCClient) (err error) {
				response, err = remote(nodepb.NewLeaderServiceClient(client), ctx, request)
				return err
			})
			cancel()
		}
		if err == nil && response.GetError() == nil {
			return response, nil
		} else if err == nil {
			err = errors.New(response.GetError().GetMessage())
		}
		if pause.Sleep(ctx, changed) != nil {
			return none, fmt.Errorf("partition %d of %s is not available: %w", p.Index, topic.Name(), err)
		}
	}
}

// refusalOf returns nil for nil.
func refusalOf(err error) *nodepb.Error {
	if refusal, coded := errors.AsType[*nodepb.Error](err); coded || err == nil {
		return refusal
	}
	return nodepb.Errorf(kerr.KafkaStorageError.Code, "%v", err)
}
