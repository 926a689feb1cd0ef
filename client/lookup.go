package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/balsa/balsa/proto/apipb"
)

const (
	// lookupWait is how long a broker is asked to wait for news, and lookupGrace how much longer its answer may take.
	lookupWait  = 10 * time.Second
	lookupGrace = 3 * time.Second
	// lookupBytes bounds the names in one request. A client with more asks for the parts in turn, every lookupRound.
	lookupBytes = 48 << 10
	lookupRound = time.Second
	// doubtPause is the least time between two lookups that have no other reason than a doubt.
	doubtPause = 200 * time.Millisecond
	// creationGrace is how long a topic may be unknown to a broker after it was created through another.
	creationGrace = time.Second
	maxTopicName  = 249
)

// layout is a topic at one time. It never changes.
type layout struct {
	// err says why the topic cannot be used.
	err error
	id  []byte
	// leaders has an address for each partition, or "".
	leaders []string
	// outdated is closed when there is a newer.
	outdated chan struct{}
}

// leader fails finally if the partition cannot be used.
func (l *layout) leader(partition int32) (string, error) {
	switch {
	case l.err != nil:
		return "", final{l.err}
	case partition < 0 || int(partition) >= len(l.leaders):
		return "", final{fmt.Errorf("%w: the topic has %d partitions", ErrUnknownTopic, len(l.leaders))}
	case l.leaders[partition] == "":
		return "", errors.New("the partition has no leader that the client's listener can name")
	}
	return l.leaders[partition], nil
}

// topic is one that the lookup service follows. It needs that one's mu.
type topic struct {
	name   string
	users  int
	layout *layout
}

// lookupService knows the leaders of the topics in use. One request, which waits at some broker, brings all their changes.
type lookupService struct {
	client *Client
	seeds  []string
	// ask is over gRPC or HTTP.
	ask func(ctx context.Context, address string, request *apipb.LookupRequest) (*apipb.LookupResponse, error)

	mu     sync.Mutex
	topics map[string]*topic
	// brokers and newest are from the newest answer.
	brokers []string
	newest  *apipb.LookupResponse
	// turn chooses whom to ask.
	turn int
	// interrupt ends the request that waits. It is nil while no goroutine follows.
	interrupt context.CancelFunc
	// unseen is set if a topic has been added, and doubted if a leader has failed, since that request was made.
	unseen, doubted bool
	// failure is that of the last request, and ended is raised after each.
	failure error
	ended   signal
}

func newLookupService(c *Client, scheme string, seeds []string) *lookupService {
	l := &lookupService{client: c, seeds: seeds, topics: map[string]*topic{}, turn: rand.IntN(1 << 20)}
	if l.ask = l.askOverGRPC; strings.HasPrefix(scheme, "http") {
		l.ask = l.overHTTP()
	}
	return l
}

func (l *lookupService) askOverGRPC(ctx context.Context, address string, request *apipb.LookupRequest) (response *apipb.LookupResponse, err error) {
	err = l.client.pool.call(ctx, slot{address: address}, func(ctx context.Context, c *connection) (err error) {
		response, err = apipb.NewLookupServiceClient(c.rpc).Lookup(ctx, request)
		return err
	})
	return response, err
}

// open follows a topic until it is released, and returns once that can be used.
func (l *lookupService) open(ctx context.Context, name string) (*topic, error) {
	if name == "" || len(name) > maxTopicName || strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, fmt.Errorf("%w: %.300q cannot be a topic's name", ErrUnknownTopic, name)
	}
	t := l.use(name)
	if err := l.await(ctx, t); err != nil {
		l.release(t)
		return nil, fmt.Errorf("looking up the topic %s: %w", name, err)
	}
	return t, nil
}

func (l *lookupService) use(name string) *topic {
	l.mu.Lock()
	defer l.mu.Unlock()
	t := l.topics[name]
	if t == nil {
		t = &topic{name: name}
		l.topics[name], l.unseen, l.failure = t, true, nil
		if l.interrupt != nil {
			l.interrupt()
		} else if l.client.spawn(l.follow) {
			l.interrupt = func() {}
		}
	}
	t.users++
	return t
}

func (l *lookupService) release(t *topic) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if t.users--; t.users == 0 {
		if delete(l.topics, t.name); len(l.topics) == 0 && l.interrupt != nil {
			l.interrupt()
		}
	}
}

// await takes a refusal for true only after a while, since a broker may not have heard of a new topic, user or right yet.
func (l *lookupService) await(ctx context.Context, t *topic) error {
	ctx, cancel := within(ctx, l.client.ctx)
	defer cancel()
	ctx, cancel = context.WithTimeout(ctx, l.client.options.Timeout)
	defer cancel()
	for began := time.Now(); ; {
		l.mu.Lock()
		known, err, ended := t.layout, l.failure, l.ended.wait()
		l.mu.Unlock()
		if known != nil {
			err = known.err
		}
		switch settled := known != nil || errors.Is(err, ErrDenied) || err != nil && !passing(err); {
		case ctx.Err() != nil && err != nil:
			return fmt.Errorf("%w, after: %w", context.Cause(ctx), err)
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case settled && (err == nil || time.Since(began) >= creationGrace):
			return err
		}
		_ = sleep(ctx, creationGrace/4, ended)
	}
}

// current returns the layout of a topic that open has given.
func (l *lookupService) current(t *topic) *layout {
	l.mu.Lock()
	defer l.mu.Unlock()
	return t.layout
}

// doubt follows a failure at a leader. The broker that is asked may be cut off from the news, so another gets its turn.
func (l *lookupService) doubt() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.doubted = true
}

// anyBroker returns the one whose turn it is. The URL's come after those that the cluster has named.
func (l *lookupService) anyBroker(skip int) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	if all := len(l.brokers) + len(l.seeds); skip%all < len(l.brokers) {
		return l.brokers[(l.turn+skip)%len(l.brokers)]
	}
	return l.seeds[(l.turn+skip)%len(l.seeds)]
}

func older(a, b *apipb.LookupResponse) bool {
	at, bt := a.GetPosition(), b.GetPosition()
	return bytes.Equal(a.GetHistoryId(), b.GetHistoryId()) &&
		cmp.Or(cmp.Compare(at.GetGeneration(), bt.GetGeneration()), cmp.Compare(at.GetOffset(), bt.GetOffset())) < 0
}

// apply needs mu.
func (l *lookupService) apply(response *apipb.LookupResponse) {
	l.newest, l.brokers = &apipb.LookupResponse{HistoryId: response.HistoryId, Position: response.Position}, nil
	addresses := map[int32]string{}
	for _, b := range response.Brokers {
		addresses[b.Id], l.brokers = b.Address, append(l.brokers, b.Address)
	}
	l.client.pool.keepOnly(l.brokers)
	for _, told := range response.Topics {
		t := l.topics[told.Name]
		if t == nil {
			continue
		}
		next := &layout{err: errorOf(told.Refusal), id: told.Id, outdated: make(chan struct{})}
		for _, leader := range told.Leaders {
			next.leaders = append(next.leaders, addresses[leader])
		}
		if old := t.layout; old == nil {
			t.layout = next
		} else if !bytes.Equal(old.id, next.id) || !slices.Equal(old.leaders, next.leaders) || fmt.Sprint(old.err) != fmt.Sprint(next.err) {
			t.layout = next
			close(old.outdated)
		}
	}
}
