package txn

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/broker/internal/coordinator/machine"
	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/coordination"
)

// Init gives a producer the next epoch, which fences all before it. If a transaction is open it is aborted first, and
// the producer must ask again.
func (m *Machine) Init(p coordination.Producer, timeout time.Duration) (coordination.Producer, error) {
	t, resumes := m.ids[p.TransactionalID], p.ID != batch.NoProducer
	switch {
	case timeout <= 0 || timeout > m.config.MaxTimeout:
		return p, refuse(kerr.InvalidTransactionTimeout, "the timeout must be from 1 to transaction.max.timeout.ms, which is %d", m.config.MaxTimeout.Milliseconds())
	case len(p.TransactionalID) > machine.MaxNameBytes:
		return p, refuse(kerr.InvalidRequest, "a transactional id may have %d bytes", machine.MaxNameBytes)
	case t == nil && len(m.ids) >= machine.MaxIDs:
		return p, refuse(kerr.PolicyViolation, "the id's partition of the transaction topic has %d ids already", machine.MaxIDs)
	case t == nil:
		t = &transaction{id: p.TransactionalID, producerID: batch.NoProducer, epoch: finalEpoch, nextID: batch.NoProducer}
		resumes = false
	case t.ending():
		return p, ErrEnding
	case resumes && !t.holds(p) && (!t.precedes(p) || t.state == ongoing):
		return p, refuse(kerr.ProducerFenced, "another producer has taken over the transactional id %.200q", t.id)
	case t.state == ongoing:
		if err := m.prepareAs(t, false, true, resumes); err != nil {
			return p, err
		}
		return p, refuse(kerr.ConcurrentTransactions, "the open transaction is being aborted; ask again")
	}
	if !resumes || t.holds(p) { // otherwise the bump has been made, and it has missed the answer
		last := t.epoch
		if t.epoch < finalEpoch {
			t.epoch++
		} else if fresh, found := m.config.NewProducerID(); found {
			t.previousID, t.producerID, t.epoch = t.producerID, fresh, 0
		} else {
			return p, errNoID
		}
		if t.lastEpoch = noEpoch; resumes {
			t.lastEpoch = last
		}
	}
	m.ids[t.id], t.timeout, t.beganMs = t, timeout, -1
	m.enter(t, empty)
	return t.next(), nil
}

// Enlist adds partitions to a producer's transaction, which that begins, or only reports which it has.
func (m *Machine) Enlist(p coordination.Producer, partitions []coordination.Partition, add bool) ([]bool, error) {
	t := m.ids[p.TransactionalID]
	switch {
	case t != nil && t.ending() && (t.holds(p) || p.ID == t.nextID && p.Epoch == 0):
		return nil, ErrEnding
	case t == nil || !t.holds(p):
		return nil, t.refusal(p)
	}
	// A marker is spared a partition that the coordinator does not know, which must therefore be gone for good.
	for _, partition := range partitions {
		if topic := m.Image.Topics().ByName(partition.Topic); topic == nil || partition.Index < 0 || partition.Index >= topic.PartitionCount() {
			return nil, refuse(kerr.UnknownTopicOrPartition, "the coordinator knows no partition %d of %.250s", partition.Index, partition.Topic)
		}
	}
	enlisted, had := make([]bool, len(partitions)), len(t.partitions)
	if add && t.partitions == nil {
		t.partitions = map[coordination.Partition]bool{}
	}
	for i, partition := range partitions {
		if enlisted[i] = add || t.partitions[partition]; add {
			t.partitions[partition] = true
		}
	}
	if len(t.partitions) > had || add && t.state != ongoing {
		if t.state != ongoing {
			t.beganMs, t.abortAt = m.Now.UnixMilli(), m.Now.Add(t.timeout)
		}
		m.enter(t, ongoing)
	}
	return enlisted, nil
}

// End decides a transaction, and returns who the producer is in the next.
func (m *Machine) End(p coordination.Producer, commit bool) (coordination.Producer, error) {
	t := m.ids[p.TransactionalID]
	if t == nil {
		return p, t.refusal(p)
	}
	// In the first protocol a repeated request cannot be told from a new one. In the second it has the epoch before.
	repeated := t.state != empty && t.state != ongoing && (p.Bumps && t.precedes(p) || !p.Bumps && t.holds(p))
	switch committed := t.state == prepareCommit || t.state == completeCommit; {
	case repeated && commit != committed:
		return p, refuse(kerr.InvalidTxnState, "the transaction has had the other outcome: its state is %s", t.state)
	case t.ending() && (repeated || t.holds(p) || p.ID == t.nextID && p.Epoch == 0):
		return p, ErrEnding
	case repeated:
		return t.next(), nil
	case !t.holds(p):
		return p, t.refusal(p)
	case t.state != ongoing && (commit || !p.Bumps):
		return p, refuse(kerr.InvalidTxnState, "the producer has no transaction open")
	case t.state != ongoing: // it cannot know whether a write has begun one, and the bump fences that if it is late
		t.beganMs = m.Now.UnixMilli()
	}
	err := m.prepare(t, commit, p.Bumps)
	return t.next(), err
}

// prepare makes the outcome final. The producer may go on at the new epoch.
func (m *Machine) prepare(t *transaction, commit, bump bool) error {
	return m.prepareAs(t, commit, bump, true)
}

// prepareAs is prepare for a producer that may have been replaced, and then must not learn the new epoch.
func (m *Machine) prepareAs(t *transaction, commit, bump, goesOn bool) error {
	if bump && t.epoch == finalEpoch {
		fresh, found := m.config.NewProducerID()
		if !found {
			return errNoID
		}
		t.nextID = fresh
	}
	if t.bumped = bump; bump {
		if t.lastEpoch = noEpoch; goesOn {
			t.lastEpoch = t.epoch
		}
		t.epoch++
	}
	if commit {
		m.enter(t, prepareCommit)
	} else {
		m.enter(t, prepareAbort)
	}
	return nil
}

// Complete follows the last marker of an [Ending].
func (m *Machine) Complete(id string) {
	t := m.ids[id]
	if t.partitions = nil; t.nextID != batch.NoProducer {
		t.previousID, t.producerID, t.nextID, t.epoch = t.producerID, t.nextID, batch.NoProducer, 0
	}
	if t.state == prepareCommit {
		m.enter(t, completeCommit)
	} else {
		m.enter(t, completeAbort)
	}
}
