// Package txn is the transaction coordinator's state machine: the transactional ids of one partition of the
// transaction topic. See package machine for how it is driven.
//
//	Empty ─▶ Ongoing ─▶ PrepareCommit ─▶ CompleteCommit ─▶ Ongoing …
//	                 └▶ PrepareAbort  ─▶ CompleteAbort
//
// Once a Prepare record is committed the outcome is final. The driver then has a marker written to each partition,
// however long that takes, and calls Complete.
package txn

import (
	"log/slog"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/broker/internal/coordinator/machine"
	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/config"
	"github.com/balsa/balsa/internal/coordination"
)

const (
	noEpoch int16 = -1
	// finalEpoch is the last that a producer is given. The one above is for the markers that fence it.
	finalEpoch int16 = math.MaxInt16 - 1
	// idRetry is how soon a timeout is tried again that needed a new producer id.
	idRetry = time.Second
)

const (
	empty          = kmsg.TransactionStateEmpty
	ongoing        = kmsg.TransactionStateOngoing
	prepareCommit  = kmsg.TransactionStatePrepareCommit
	prepareAbort   = kmsg.TransactionStatePrepareAbort
	completeCommit = kmsg.TransactionStateCompleteCommit
	completeAbort  = kmsg.TransactionStateCompleteAbort
)

var (
	refuse = machine.Refuse

	// ErrEnding is the error of a request that must wait for the markers of the transaction before.
	ErrEnding = refuse(kerr.ConcurrentTransactions, "the transaction before is still being ended")
	errNoID   = refuse(kerr.CoordinatorLoadInProgress, "the broker has run out of producer ids, and no controller has given it more")
)

// Config sets up a machine.
type Config struct {
	config.Transactions
	// NewProducerID does not wait. It returns false if it has none at hand.
	NewProducerID func() (int64, bool)
	Logger        *slog.Logger
}

// Machine implements [machine.Machine].
type Machine struct {
	machine.Core
	config  Config
	ids     map[string]*transaction
	endings []Ending
}

// Ending is a transaction whose markers are due, once what has been written is committed.
type Ending struct {
	TransactionalID string
	// Marker lacks the coordinator's epoch.
	Marker     coordination.Marker
	Partitions []coordination.Partition
}

// transaction is a transactional id.
type transaction struct {
	id         string
	producerID int64
	epoch      int16
	// lastEpoch is the one whose holder caused or suffered the latest bump, and so may ask again. After the epochs
	// ran out it goes with previousID.
	lastEpoch int16
	// nextID replaces producerID when the markers have been written.
	previousID, nextID int64

	state      kmsg.TransactionState
	partitions map[coordination.Partition]bool
	// bumped says that the epoch was raised to end the transaction.
	bumped             bool
	timeout            time.Duration
	beganMs, updatedMs int64
	// abortAt is for an open transaction. It is not stored, and follows no jump of the clock.
	abortAt time.Time
}

// New returns a machine that knows no id.
func New(config Config) *Machine { return &Machine{config: config, ids: map[string]*transaction{}} }

func (t *transaction) ending() bool { return t.state == prepareCommit || t.state == prepareAbort }

func (t *transaction) sortedPartitions() []coordination.Partition {
	return slices.SortedFunc(maps.Keys(t.partitions), coordination.Partition.Compare)
}

// next returns who the producer is in its next transaction.
func (t *transaction) next() coordination.Producer {
	if t.nextID != batch.NoProducer {
		return coordination.Producer{TransactionalID: t.id, ID: t.nextID}
	}
	return coordination.Producer{TransactionalID: t.id, ID: t.producerID, Epoch: t.epoch}
}

func (t *transaction) holds(p coordination.Producer) bool {
	return p.ID == t.producerID && p.Epoch == t.epoch
}

// precedes reports whether a producer is one bump behind, and has not been replaced by another.
func (t *transaction) precedes(p coordination.Producer) bool {
	id := t.producerID
	if t.epoch == 0 {
		id = t.previousID
	}
	return t.lastEpoch != noEpoch && p.ID == id && p.Epoch == t.lastEpoch
}

// refusal is for a producer that is not the current one.
func (t *transaction) refusal(p coordination.Producer) error {
	if t == nil || p.ID != t.producerID && (p.ID != t.previousID || p.ID == batch.NoProducer) {
		return refuse(kerr.InvalidProducerIDMapping, "the transactional id %.200q does not belong to producer %d", p.TransactionalID, p.ID)
	}
	return refuse(kerr.ProducerFenced, "the transactional id %.200q has gone on to epoch %d from %d: another producer has it, or a transaction timed out",
		t.id, t.epoch, p.Epoch)
}

// enter stores a new state.
func (m *Machine) enter(t *transaction, state kmsg.TransactionState) {
	t.state, t.updatedMs = state, m.Now.UnixMilli()
	m.Write(t.record())
	m.watch(t)
}

// watch sets off whatever a state leads to.
func (m *Machine) watch(t *transaction) {
	if !t.ending() {
		m.WakeBy(t.id, m.deadline(t))
		return
	}
	m.endings = append(m.endings, Ending{t.id, coordination.Marker{
		ProducerID: t.producerID, ProducerEpoch: t.epoch, Commit: t.state == prepareCommit, Bumped: t.bumped,
	}, t.sortedPartitions()})
}

// deadline is when an open transaction is aborted, or an idle id forgotten.
func (m *Machine) deadline(t *transaction) time.Time {
	if t.state == ongoing {
		return t.abortAt
	}
	return m.Now.Add(m.until(t.updatedMs) + m.config.IDExpiration)
}

// until is how far ahead a stored time is. Deadlines are made from that and Now, so that all are on the monotonic clock.
func (m *Machine) until(ms int64) time.Duration { return time.UnixMilli(ms).Sub(m.Now) }

// TakeEndings returns those that have begun since the last call.
func (m *Machine) TakeEndings() []Ending {
	endings := m.endings
	m.endings = nil
	return endings
}

// Loaded implements [machine.Machine].
func (m *Machine) Loaded() {
	for _, id := range slices.Sorted(maps.Keys(m.ids)) {
		t := m.ids[id]
		t.abortAt = m.Now.Add(min(m.until(t.beganMs), 0) + t.timeout) // the last coordinator's clock may have been ahead
		m.watch(t)
	}
}

// EndTransaction implements [machine.Machine]. Its topic has no transactions.
func (m *Machine) EndTransaction(int64, bool) {}

// Tick implements [machine.Machine].
func (m *Machine) Tick() {
	for id := range m.Due() {
		switch t := m.ids[id]; {
		case t.ending():
		case !m.Passed(m.deadline(t)):
			m.watch(t)
		case t.state != ongoing:
			delete(m.ids, id)
			m.Write(machine.Record{Key: key(id)})
		case m.prepare(t, false, true) != nil:
			m.WakeBy(id, m.Now.Add(idRetry))
		default:
			m.config.Logger.Info("aborting a transaction that has timed out", "transactional_id", id, "timeout", t.timeout)
		}
	}
}

// Describe says how an id stands.
func (m *Machine) Describe(id string) (coordination.Transaction, error) {
	t := m.ids[id]
	if t == nil {
		return coordination.Transaction{}, refuse(kerr.TransactionalIDNotFound, "there is no transactional id %.200q", id)
	}
	described := t.describe()
	described.Partitions = t.sortedPartitions()
	return described, nil
}

// List describes all ids in order, without their partitions.
func (m *Machine) List() (listed []coordination.Transaction) {
	for _, id := range slices.Sorted(maps.Keys(m.ids)) {
		listed = append(listed, m.ids[id].describe())
	}
	return listed
}

func (t *transaction) describe() coordination.Transaction {
	return coordination.Transaction{
		Producer: coordination.Producer{TransactionalID: t.id, ID: t.producerID, Epoch: t.epoch}, State: t.state, Timeout: t.timeout, BeganMs: t.beganMs,
	}
}
