package coordinator

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"

	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/proto/nodepb"
)

var errStopped = errors.New("the broker is stopping")

// peers calls brokers, over one connection to each that is opened when it is first needed.
type peers struct {
	config Config
	local  service

	mu    sync.Mutex
	lines map[int32]*line
}

// line leads to one broker. Its fields need the turn.
type line struct {
	turn        *semaphore.Weighted
	client      *transport.RPCClient
	incarnation metadatapb.UUID
	closed      bool
}

func (p *peers) enlist(ctx context.Context, broker int32, request *nodepb.EnlistRequest) (*nodepb.EnlistResponse, error) {
	return call(ctx, p, broker, request, p.local.Enlist, nodepb.BrokerServiceClient.Enlist)
}

func (p *peers) writeMarkers(ctx context.Context, broker int32, request *nodepb.WriteMarkersRequest) (*nodepb.WriteMarkersResponse, error) {
	return call(ctx, p, broker, request, p.local.WriteMarkers, nodepb.BrokerServiceClient.WriteMarkers)
}

func (p *peers) listBounds(ctx context.Context, broker int32, request *nodepb.ListBoundsRequest) (*nodepb.ListBoundsResponse, error) {
	return call(ctx, p, broker, request, p.local.ListBounds, nodepb.BrokerServiceClient.ListBounds)
}

func call[Q, R any](
	ctx context.Context, p *peers, broker int32, request Q,
	local func(context.Context, Q) (R, error), remote func(nodepb.BrokerServiceClient, context.Context, Q, ...grpc.CallOption) (R, error),
) (response R, err error) {
	if broker == p.config.Node.ID {
		return local(ctx, request)
	}
	client, err := p.connect(ctx, broker)
	if err == nil {
		response, err = remote(nodepb.NewBrokerServiceClient(client), ctx, request)
	}
	if err != nil {
		return response, fmt.Errorf("calling broker %d: %w", broker, err)
	}
	return response, nil
}

func (p *peers) connect(ctx context.Context, id int32) (_ *transport.RPCClient, err error) {
	broker, registered := p.config.Image().Cluster().Broker(id)
	if !registered {
		return nil, errors.New("it is not registered")
	}
	p.mu.Lock()
	if p.lines != nil && p.lines[id] == nil {
		p.dropUnregistered()
		p.lines[id] = &line{turn: semaphore.NewWeighted(1)}
	}
	l := p.lines[id]
	p.mu.Unlock()
	if l == nil {
		return nil, errStopped
	}
	if err := l.turn.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer l.turn.Release(1)
	if l.closed {
		return nil, errors.New("its connection has been closed")
	}
	if l.client != nil && (l.client.Broken() || l.incarnation != broker.Incarnation) {
		l.client.Close()
		l.client = nil
	}
	if l.client == nil {
		l.client, err = p.config.Dial(ctx, broker)
		l.incarnation = broker.Incarnation
	}
	return l.client, err
}

// dropUnregistered closes the lines to brokers that have left the cluster, but for any that is being dialled. It needs mu.
func (p *peers) dropUnregistered() {
	for id, l := range p.lines {
		if _, registered := p.config.Image().Cluster().Broker(id); !registered && l.turn.TryAcquire(1) {
			l.close()
			delete(p.lines, id)
		}
	}
}

// close gives up the turn, which it needs.
func (l *line) close() {
	if l.closed = true; l.client != nil {
		l.client.Close()
	}
	l.turn.Release(1)
}

// close waits for the dials in hand, which have deadlines.
func (p *peers) close() {
	p.mu.Lock()
	lines := p.lines
	p.lines = nil
	p.mu.Unlock()
	for _, l := range lines {
		_ = l.turn.Acquire(context.Background(), 1) // which cannot fail
		l.close()
	}
}
