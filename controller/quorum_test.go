package controller

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"google.golang.org/protobuf/proto"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/wiring/controllerwiring"
	"github.com/balsa/balsa/internal/wiring/logwiring"
	"github.com/balsa/balsa/loader"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/raftlog"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const sessionTimeout = 9 * time.Second

// quorum is two controllers, 100 and 101, on a log that the test steers. Each has a real loader,
// which checks the chain and the fingerprint of every batch. It lives in a synctest bubble.
type quorum struct {
	// removed is a controller that is no longer a member, or 0.
	removed  atomic.Int32
	t        *testing.T
	nodes    [2]*node
	maxBytes int
	current  notify.Value[*reign]

	mu       sync.Mutex
	batches  []*metadatapb.Batch
	confirms int
	// intercept, if set, runs in place of each Append and Confirm. Commit does the real thing.
	intercept func(commit func()) error
}

// reign is one epoch of the quorum.
type reign struct {
	raftlog.Leader
	over chan struct{}
}

// node is one controller, and that controller's Log and Watcher.
type node struct {
	*controller
	quorum   *quorum
	id       int32
	loader   *loader.MetadataLoader
	registry *prometheus.Registry

	mu        sync.Mutex
	watching  map[int32]chan string
	answering metadatapb.UUID
}

// inQuorum runs a test with controller 100 active, and brokers 1 to 3 unfenced.
func inQuorum(t *testing.T, maxBytes int, test func(t *testing.T, q *quorum)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		q := startQuorum(t, maxBytes, func(*controllerwiring.Config) {})
		q.elect(0)
		for id := int32(1); id <= 3; id++ {
			q.join(id)
		}
		test(t, q)
	})
}

func startQuorum(t *testing.T, maxBytes int, configure func(*controllerwiring.Config)) *quorum {
	t.Helper()
	q := &quorum{t: t, maxBytes: maxBytes}
	q.current.Set(&reign{raftlog.Leader{ID: raftlog.NoLeader}, make(chan struct{})})
	var group sync.WaitGroup
	t.Cleanup(group.Wait)
	for i := range q.nodes {
		n := &node{
			quorum: q, id: int32(100 + i), loader: loader.New(loader.Config{}), registry: prometheus.NewRegistry(),
			watching: map[int32]chan string{},
		}
		config := controllerwiring.Config{
			NodeID: n.id, ClusterID: "test", Log: n, Image: n.loader.Image, Watcher: n, SessionTimeout: sessionTimeout,
			Logger: slog.New(slog.NewTextHandler(t.Output(), nil)), Metrics: n.registry,
		}
		configure(&config)
		n.controller = newController(config)
		n.maxBatchBytes = maxBytes
		require.NoError(t, n.loader.Install(n.controller))
		n.loader.SetHighWatermark(raftlog.Position{})
		q.nodes[i] = n
		group.Go(func() { n.loader.Run(t.Context()) })
		group.Go(func() { n.Run(t.Context()) })
	}
	return q
}

// elect begins an epoch, and waits until all is quiet.
func (q *quorum) elect(index int) {
	old := q.current.Get()
	q.current.Set(&reign{raftlog.Leader{ID: q.nodes[index].id, Epoch: old.Epoch + 1}, make(chan struct{})})
	close(old.over)
	synctest.Wait()
}

func (q *quorum) leader() *node { return q.nodes[q.current.Get().ID-100] }

func (q *quorum) image() *image.MetadataImage { return q.nodes[0].loader.Image() }

func (q *quorum) setIntercept(intercept func(commit func()) error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.intercept = intercept
}

// failOnce makes the next write return err, after committing or not.
func (q *quorum) failOnce(committed bool, err error) {
	q.setIntercept(func(commit func()) error {
		q.setIntercept(nil)
		if committed {
			commit()
		}
		return err
	})
}

// stall holds writes up. Each value sent lets one commit, or fails it; closing lets all through.
func (q *quorum) stall() chan<- error {
	gate := make(chan error)
	q.setIntercept(func(commit func()) (err error) {
		select {
		case err = <-gate:
		case <-q.t.Context().Done():
			err = context.Canceled
		}
		if err == nil {
			commit()
		}
		return err
	})
	return gate
}

// take returns the batches since the last call, once all is quiet.
func (q *quorum) take() []*metadatapb.Batch {
	synctest.Wait()
	q.mu.Lock()
	defer q.mu.Unlock()
	batches := q.batches
	q.batches, q.confirms = nil, 0
	return batches
}

// causes is take, as a list of summaries for each batch.
func (q *quorum) causes() (all [][]string) {
	for _, batch := range q.take() {
		var summaries []string
		for _, operation := range batch.GetOperations() {
			summaries = append(summaries, operation.GetCause().GetSummary())
		}
		all = append(all, summaries)
	}
	return all
}

func (q *quorum) confirmed() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.confirms
}

func (n *node) Lead(ctx context.Context) (logwiring.Term, error) {
	r, err := n.quorum.current.Await(ctx, func(r *reign) bool { return r.ID == n.id })
	return &term{n.quorum, r}, err
}

func (n *node) Leader() raftlog.Leader { return n.quorum.current.Get().Leader }
func (n *node) Voters() []int32        { return []int32{100, 101} }

func (n *node) Members() (members []*nodepb.Member) {
	for _, id := range n.Voters() {
		if id != n.quorum.removed.Load() {
			members = append(members, &nodepb.Member{NodeId: id, Voter: true})
		}
	}
	return members
}

func (n *node) ChangeQuorum(_ context.Context, request *nodepb.ChangeQuorumRequest) *nodepb.Error {
	n.quorum.removed.Store(request.GetRemove().GetNodeId())
	return nil
}

type term struct {
	quorum *quorum
	reign  *reign
}

func (t *term) Epoch() int64          { return t.reign.Epoch }
func (t *term) Done() <-chan struct{} { return t.reign.over }

func (t *term) write(commit func()) error {
	q := t.quorum
	if isClosed(t.reign.over) {
		return fmt.Errorf("deposed: %w", logwiring.ErrNotAppended)
	}
	locked := func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		commit()
	}
	q.mu.Lock()
	intercept := q.intercept
	q.mu.Unlock()
	if intercept != nil {
		return intercept(locked)
	}
	locked()
	return nil
}

func (t *term) Confirm(context.Context) error { return t.write(func() { t.quorum.confirms++ }) }

func (t *term) Append(_ context.Context, batch *metadatapb.Batch) (*metadatapb.Position, error) {
	var at raftlog.Position
	q := t.quorum
	batch = proto.CloneOf(batch)
	batch.ControllerId, batch.ControllerEpoch = t.reign.ID, t.reign.Epoch
	assert.LessOrEqual(q.t, proto.Size(batch), q.maxBytes)
	err := t.write(func() {
		at.Offset = q.image().Provenance().Position.Offset + 2 // offsets have gaps
		for _, n := range q.nodes {
			if err := n.loader.Commit(at, batch); err != nil {
				q.t.Errorf("node %d: %v", n.id, err) // not on the test's goroutine, so it cannot stop the test
			}
		}
		q.batches = append(q.batches, batch)
	})
	return at.Proto(), err
}

func (n *node) AwaitGone(ctx context.Context, broker image.Broker) (string, error) {
	gone := make(chan string)
	n.mu.Lock()
	n.watching[broker.ID] = gone
	n.mu.Unlock()
	defer func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		if n.watching[broker.ID] == gone {
			delete(n.watching, broker.ID)
		}
	}()
	select {
	case reason := <-gone:
		return reason, nil
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

func (n *node) Incarnation(context.Context, image.Broker) metadatapb.UUID {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.answering
}

// watched returns the brokers that AwaitGone is waiting for.
func (n *node) watched() []int32 {
	synctest.Wait()
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Sorted(maps.Keys(n.watching))
}

// findGone ends this node's AwaitGone for a broker.
func (n *node) findGone(id int32) {
	require.Contains(n.quorum.t, n.watched(), id)
	n.mu.Lock()
	gone := n.watching[id]
	n.mu.Unlock()
	gone <- "connection refused"
	synctest.Wait()
}
