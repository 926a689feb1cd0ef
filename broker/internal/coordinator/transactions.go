package coordinator

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/broker/internal/coordinator/txn"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/coordination"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/internal/topicname"
	"github.com/balsa/balsa/publisher"
)

const (
	// callTimeout bounds one write of the coordinator's, and one call to another broker.
	callTimeout = 5 * time.Second
	// endingWait is how long a request waits for the markers of the transaction before. They take a round trip or
	// two, whereas a client that is told CONCURRENT_TRANSACTIONS backs off for 20 ms or more.
	endingWait = 500 * time.Millisecond
	// verifyRetries is for how long a write's leader looks for the coordinator, before it leaves that to the producer.
	verifyRetries = time.Second
)

// TransactionCoordinator owns the partitions of the transaction topic that its broker leads.
type TransactionCoordinator struct {
	*shards[*transactions]
	all *Coordinators
}

// transactions is a machine, and for each transaction that is being ended a channel that is closed when it has been.
type transactions struct {
	*txn.Machine
	ending map[string]chan struct{}
}

var (
	_ publisher.Coordinator     = (*TransactionCoordinator)(nil)
	_ coordination.Transactions = (*TransactionCoordinator)(nil)
)

func newTransactionCoordinator(all *Coordinators) *TransactionCoordinator {
	config := txn.Config{Transactions: all.config.Node.Transactions, NewProducerID: all.config.NewProducerID, Logger: all.config.Logger}
	c := &TransactionCoordinator{all: all, shards: newShards(all.config, "transaction", topicname.Transactions, callTimeout, func() *transactions {
		return &transactions{txn.New(config), map[string]chan struct{}{}}
	})}
	c.stepped = c.beginEndings
	return c
}

// afterEnding is ask for a request that can wait for the transaction before. It also returns the coordinator's epoch.
func afterEnding[T any](
	ctx context.Context, c *TransactionCoordinator, id string, writes bool, work func(*transactions) (T, error),
) (answer T, epoch int32, err error) {
	s, err := c.shardFor(ctx, id, writes)
	if err != nil {
		return answer, 0, err
	}
	var ended chan struct{}
	attempt := func(m *transactions) (err error) {
		answer, err = work(m)
		ended = m.ending[id]
		return err
	}
	if err = s.step(attempt); errors.Is(err, txn.ErrEnding) {
		_ = notify.Sleep(ctx, endingWait, ended) // settle looks at ctx
		err = s.step(attempt)
	}
	return answer, s.epoch, cmp.Or(s.settle(ctx), err)
}

// Init implements [coordination.Transactions].
func (c *TransactionCoordinator) Init(ctx context.Context, p coordination.Producer, timeout time.Duration) (coordination.Producer, error) {
	next, _, err := afterEnding(ctx, c, p.TransactionalID, writes, func(m *transactions) (coordination.Producer, error) { return m.Init(p, timeout) })
	return next, err
}

// Enlist implements [coordination.Transactions].
func (c *TransactionCoordinator) Enlist(ctx context.Context, p coordination.Producer, partitions []coordination.Partition, add bool) ([]bool, error) {
	enlisted, _, err := c.enlist(ctx, p, partitions, add)
	return enlisted, err
}

func (c *TransactionCoordinator) enlist(ctx context.Context, p coordination.Producer, partitions []coordination.Partition, add bool) ([]bool, int32, error) {
	return afterEnding(ctx, c, p.TransactionalID, add, func(m *transactions) ([]bool, error) { return m.Enlist(p, partitions, add) })
}

// End implements [coordination.Transactions].
func (c *TransactionCoordinator) End(ctx context.Context, p coordination.Producer, commit bool) (coordination.Producer, error) {
	next, _, err := afterEnding(ctx, c, p.TransactionalID, writes, func(m *transactions) (coordination.Producer, error) { return m.End(p, commit) })
	return next, err
}

// Describe implements [coordination.Transactions].
func (c *TransactionCoordinator) Describe(ctx context.Context, id string) (coordination.Transaction, error) {
	return ask(ctx, c.shards, id, reads, func(m *transactions) (coordination.Transaction, error) { return m.Describe(id) })
}

// List implements [coordination.Transactions].
func (c *TransactionCoordinator) List(ctx context.Context) ([]coordination.Transaction, error) {
	listed, err := collect(ctx, c.shards, func(m *transactions) []coordination.Transaction { return m.List() })
	slices.SortFunc(listed, func(a, b coordination.Transaction) int { return cmp.Compare(a.TransactionalID, b.TransactionalID) })
	return listed, err
}

// Verify implements [coordination.Transactions]. Whatever a producer should retry is NOT_ENOUGH_REPLICAS, the one
// code for that which all of them know.
func (c *TransactionCoordinator) Verify(ctx context.Context, p coordination.Producer, partitions []coordination.Partition, guards []*records.Guard) []error {
	request := &nodepb.EnlistRequest{TransactionalId: p.TransactionalID, ProducerId: p.ID, ProducerEpoch: int32(p.Epoch), Add: p.Bumps}
	for _, partition := range partitions {
		request.Partitions = append(request.Partitions, &nodepb.NamedPartition{Topic: partition.Topic, Index: partition.Index})
	}
	response, err := c.askCoordinator(ctx, request)
	switch code := codeOf(err); {
	case code == kerr.ProducerFenced:
		err = refuse(kerr.InvalidProducerEpoch, "%v", err)
	case err != nil && code != kerr.InvalidProducerIDMapping:
		err = refuse(kerr.NotEnoughReplicas, "the transaction's coordinator cannot vouch for the write yet: %v", err)
	}
	results := make([]error, len(partitions))
	for i, guard := range guards {
		if results[i] = err; err == nil && i < len(response.GetEnlisted()) && response.GetEnlisted()[i] {
			guard.Verified, guard.CoordinatorEpoch, guard.Bumps = true, response.GetCoordinatorEpoch(), p.Bumps
		} else if err == nil {
			results[i] = refuse(kerr.TransactionAbortable, "the partition has not been added to the producer's transaction")
		}
	}
	return results
}

func (c *TransactionCoordinator) askCoordinator(ctx context.Context, request *nodepb.EnlistRequest) (response *nodepb.EnlistResponse, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	for began, backoff := time.Now(), (notify.Backoff{Min: 5 * time.Millisecond, Max: 200 * time.Millisecond}); ; {
		leader := coordination.Leader(request.GetTransactionalId(), c.config.Image().Topics().ByName(c.topic))
		if leader == image.NoLeader {
			err = refuse(kerr.CoordinatorNotAvailable, "the transactional id has no coordinator")
		} else if response, err = c.all.peers.enlist(ctx, leader, request); response.GetError() != nil {
			err = response.GetError()
		}
		if code := codeOf(err); err == nil || code == kerr.ProducerFenced || code == kerr.InvalidProducerIDMapping ||
			time.Since(began) > verifyRetries || backoff.Sleep(ctx, nil) != nil {
			return response, err
		}
	}
}
