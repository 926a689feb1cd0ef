package forward

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/proto/metadatapb"
)

var errStopped = errors.New("the broker is stopping")

// Lines has a connection to each broker, which is opened when it is first needed. It is safe for concurrent use.
type Lines struct {
	image func() *image.MetadataImage
	dial  func(context.Context, image.Broker) (*transport.RPCClient, error)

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

// NewLines takes the published image.
func NewLines(img func() *image.MetadataImage, dial func(context.Context, image.Broker) (*transport.RPCClient, error)) *Lines {
	return &Lines{image: img, dial: dial, lines: map[int32]*line{}}
}

// Call does some work with the connection to a broker.
func (p *Lines) Call(ctx context.Context, broker int32, work func(*transport.RPCClient) error) error {
	client, err := p.connect(ctx, broker)
	if err == nil {
		err = work(client)
	}
	if err != nil {
		return fmt.Errorf("calling broker %d: %w", broker, err)
	}
	return nil
}

func (p *Lines) connect(ctx context.Context, id int32) (_ *transport.RPCClient, err error) {
	broker, registered := p.image().Cluster().Broker(id)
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
		l.client, err = p.dial(ctx, broker)
		l.incarnation = broker.Incarnation
	}
	return l.client, err
}

// dropUnregistered closes the lines to brokers that have left the cluster, but for any that is being dialled. It needs mu.
func (p *Lines) dropUnregistered() {
	for id, l := range p.lines {
		if _, registered := p.image().Cluster().Broker(id); !registered && l.turn.TryAcquire(1) {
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

// Close waits for the dials in hand, which have deadlines.
func (p *Lines) Close() {
	p.mu.Lock()
	lines := p.lines
	p.lines = nil
	p.mu.Unlock()
	for _, l := range lines {
		_ = l.turn.Acquire(context.Background(), 1) // which cannot fail
		l.close()
	}
}
