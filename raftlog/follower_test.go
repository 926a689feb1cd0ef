package raftlog

import (
	"bytes"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/internal/wiring/logwiring"
	"github.com/balsa/balsa/raftlog/internal/journal"
)

const brokerID = 9

func (n *node) feeds() bool { return len(n.followers.list()) > 0 }

func TestFollowerResumesFromItsJournal(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	broker := c.newNode(brokerID, "").start()
	c.write(5)
	c.converge(broker)
	c.await("a watermark", func() bool { return broker.machine.get().watermark == broker.machine.get().at })
	live := new(machine)
	require.NoError(t, Replay(broker.config.Dir, live))
	assert.Equal(t, c.acked, live.words)

	broker.stop()
	broker.joined = func() { c.isolate(brokerID) }
	c.converge(broker.start())
	c.write(5)
	c.heal(brokerID)
	c.converge(broker)
	assert.Zero(t, broker.machine.get().restores)

	broker.stop()
	damage(t, broker.config.Dir, "journal", "*.log")
	assert.ErrorIs(t, Replay(broker.config.Dir, new(machine)), ErrDamaged)
	broker.joined = nil
	c.converge(broker.start())
	only(t, broker.config.Dir, "damaged", "*", "*.log")
}

func TestFollowerMovesToTheLeader(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, steady)
	broker := c.newNode(brokerID, "")
	broker.config.Controllers = c.config.Controllers[:1] // it learns of the others
	c.converge(broker.start())
	old, _ := c.lead()
	require.NoError(t, old.HandOver(t.Context()))
	leader, term := c.lead(c.others(old)...)
	c.await("the move", func() bool {
		return leader.feeds() && !old.feeds() && broker.machine.get().leader == Leader{leader.id, term.Epoch()}
	})

	quorum, err := logService{member: leader.member}.DescribeQuorum(t.Context(), nil)
	require.NoError(t, err)
	assert.Len(t, quorum.Voters, 3)
	require.Len(t, quorum.Observers, 1)
	assert.EqualValues(t, brokerID, quorum.Observers[0].NodeId)
	_, err = logService{member: old.member}.DescribeQuorum(t.Context(), nil)
	assert.ErrorContains(t, err, "does not lead")
}

func TestFollowerLeavesASilentController(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	broker := c.newNode(brokerID, "").start()
	leader, _ := c.lead()
	c.await("the stream", leader.feeds)
	c.fail(link{brokerID, leader.id}, errFrozen)
	c.write(3)
	c.converge(broker)
}

func TestFollowerGetsASnapshotButNeverAnOlderOne(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, compacting)
	broker, behind := c.newNode(brokerID, "").start(), c.members[2]
	c.converge(broker)
	broker.stop()
	c.isolate(behind.id)
	for _, n := range c.others(behind) {
		c.await("pruning", func() bool {
			c.write(5)
			cursor := n.status.Get().instance.ledger.journal.Cursor(journal.Position(broker.machine.get().at))
			defer cursor.Close()
			_, err := cursor.Next(1)
			return err != nil
		})
	}
	c.converge(broker.start())
	before := broker.machine.get()
	assert.Positive(t, before.restores)

	c.fail(link{brokerID, behind.id}, nil)
	for _, n := range c.others(behind) {
		c.fail(link{brokerID, n.id}, syscall.EHOSTUNREACH)
	}
	c.await("a stream from the controller that is behind", behind.feeds)
	c.await("its end", func() bool { return !behind.feeds() })
	var older bytes.Buffer
	require.NoError(t, broker.follower.ledger.encode(&older, behind.machine.Snapshot()))
	require.NoError(t, broker.follower.ledger.restore(&older))
	assert.Equal(t, before.restores, broker.machine.get().restores)

	broker.stop()
	replayed := new(machine)
	require.NoError(t, Replay(broker.config.Dir, replayed))
	assert.Equal(t, before.words, replayed.words)
}

func TestDivergedFollowerWritesNoSnapshot(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	for _, verdict := range []error{nil, ErrDiverged} {
		broker := c.newNode(brokerID, "")
		broker.config.SnapshotBytes, broker.config.SnapshotInterval = 1<<20, time.Millisecond
		broker.verdict = func(word string) error {
			if word == "word 0" {
				return verdict
			}
			return nil
		}
		snapshots := func() bool {
			paths, _ := filepath.Glob(filepath.Join(broker.config.Dir, "journal", "*.snapshot"))
			return len(paths) > 0
		}
		for range 2 { // the second start finds the divergence in its journal
			broker.start()
			c.write(10)
			c.converge(broker)
			c.await("a snapshot", func() bool { return verdict != nil || snapshots() })
			broker.stop()
			assert.Equal(t, verdict == nil, snapshots())
		}
	}
}

func newLedger(t *testing.T) *ledger {
	config := setup{logwiring.Config{Dir: t.TempDir(), Transport: transport.New(transport.Network{}, 1, transport.Cluster{})}, new(machine)}
	survey, err := journal.Inspect(journalDir(config.Dir), config.Transport.Cluster().History)
	require.NoError(t, err)
	l, err := openLedger(config, survey)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, l.journal.Close()) })
	return l
}

func encodedWord(t *testing.T, previous Position) []byte {
	encoded, err := proto.Marshal(wordBatch(previous, "word"))
	require.NoError(t, err)
	return encoded
}

func TestFollowerTakesOnlyTheNextBatch(t *testing.T) {
	s := &stream{follower: &follower{ledger: newLedger(t)}}
	commit := func(previous, at Position) error {
		return s.commit([]*nodepb.Entry{{Position: at.Proto(), Batch: encodedWord(t, previous)}})
	}
	require.NoError(t, commit(Position{}, Position{1, 5}))
	assert.ErrorContains(t, commit(Position{1, 6}, Position{1, 7}), "controller 0 sent the batch")
	assert.ErrorContains(t, commit(Position{1, 5}, Position{1, 4}), "controller 0 sent the batch")
}

func TestNoRaftSnapshotWhileEntriesAreDeliveredAgain(t *testing.T) {
	f := &fsm{ledger: newLedger(t), generation: 1}
	first, second := &raft.Log{Index: 2, Data: encodedWord(t, Position{})}, &raft.Log{Index: 4, Data: encodedWord(t, Position{1, 2})}
	require.Nil(t, f.Apply(first))
	require.Nil(t, f.Apply(second))
	f.Apply(first)
	_, err := f.Snapshot()
	assert.Error(t, err)
	f.Apply(second)
	_, err = f.Snapshot()
	assert.NoError(t, err)
	assert.Len(t, f.ledger.config.StateMachine.(*machine).words, 2)
}

type divergingRestore struct{ machine }

func (*divergingRestore) Restore(Snapshot) error { return ErrDiverged }

func TestFailedRestoreIsNotTolerated(t *testing.T) {
	l := newLedger(t)
	require.NoError(t, l.store((&machine{state: state{at: Position{1, 5}}}).Snapshot()))
	err := Replay(l.config.Dir, new(divergingRestore))
	assert.ErrorIs(t, err, errUnusableSnapshot)
	assert.NotErrorIs(t, err, ErrDiverged)
}
