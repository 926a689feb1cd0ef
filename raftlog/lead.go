package raftlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/raft"
	"google.golang.org/protobuf/proto"

	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/wiring/logwiring"
	"github.com/balsa/balsa/proto/metadatapb"
)

// Lead waits until this member leads and its state machine has applied everything committed. It
// fails only when ctx ends.
func (m *member) Lead(ctx context.Context) (logwiring.Term, error) {
	for {
		current, changed := m.status.Watch()
		pause := time.Hour
		if current.leader.ID == m.nodeID() {
			t := &term{instance: current.instance, epoch: current.leader.Epoch, done: changed}
			if t.Confirm(ctx) == nil {
				m.ledEpoch.Set(t.epoch)
				return t, nil
			}
			pause = 10 * time.Millisecond
		}
		if err := notify.Sleep(ctx, pause, changed); err != nil {
			return nil, err
		}
	}
}

type term struct {
	instance *instance
	epoch    int64
	done     <-chan struct{}
}

func (t *term) Epoch() int64          { return t.epoch }
func (t *term) Done() <-chan struct{} { return t.done }

func (t *term) Append(ctx context.Context, batch *metadatapb.Batch) (*metadatapb.Position, error) {
	i := t.instance
	batch.ControllerId, batch.ControllerEpoch = i.member.nodeID(), t.epoch
	encoded, err := proto.Marshal(batch)
	if err == nil && len(encoded) > logwiring.MaxBatchBytes {
		err = fmt.Errorf("a batch of %d bytes exceeds the limit of %d", len(encoded), logwiring.MaxBatchBytes)
	}
	if err != nil {
		return nil, fmt.Errorf("%w, so %w", err, logwiring.ErrNotAppended)
	}

	i.appends.Add(1)
	future, err := write(ctx, i, func() raft.ApplyFuture { return i.raft.Apply(encoded, 0) })
	switch {
	case errors.Is(err, raft.ErrNotLeader):
		return nil, fmt.Errorf("%w, so %w", err, logwiring.ErrNotAppended)
	case err != nil:
		return nil, fmt.Errorf("the batch may or may not commit: %w", err)
	}
	if verdict, rejected := future.Response().(error); rejected {
		return nil, verdict
	}
	i.appended.Ring()
	return Position{i.member.identity.Generation, int64(future.Index())}.Proto(), nil
}

// Confirm uses a barrier, and not the library's VerifyLeader, which a deposed leader can pass.
func (t *term) Confirm(ctx context.Context) error {
	if err := t.instance.barrier(ctx); err != nil {
		return err
	}
	if t.instance.leader().Epoch != t.epoch { // the barrier may have been appended in a later term
		return raft.ErrLeadershipLost
	}
	// A barrier also passes entries that the state machine failed on, which stopped the member.
	return context.Cause(t.instance.ctx)
}

func (i *instance) barrier(ctx context.Context) error {
	_, err := write(ctx, i, func() raft.Future { return i.raft.Barrier(0) })
	return err
}

// compareLogs orders members by how complete their logs are, and then puts the lowest id highest.
func compareLogs(a, b answer) int {
	return cmp.Or(
		cmp.Compare(a.reply.Quorum.LastTerm, b.reply.Quorum.LastTerm),
		cmp.Compare(a.reply.Quorum.LastIndex, b.reply.Quorum.LastIndex),
		cmp.Compare(b.peer.ID, a.peer.ID),
	)
}
