package raftlog

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/balsa/balsa/internal/notify"
)

// spreadCommits tells the other members of a commit as soon as the writing pauses. The library would tell
// them only with the next append, or when its commit timeout is over.
func (i *instance) spreadCommits(ctx context.Context) {
	s := &spreader{instance: i}
	defer s.calling.Wait()
	i.whileLeading(ctx, func(ctx context.Context, epoch int64) {
		term, told := uint64(epoch), map[raft.ServerID]uint64{}
		for {
			select {
			case <-i.appended:
			case <-i.calls.Advanced:
			case <-ctx.Done():
				return
			}
			seen := i.appends.Load()
			if len(i.servers()) > 1 && notify.Sleep(ctx, time.Millisecond, nil) == nil && i.appends.Load() == seen {
				s.spread(term, told)
			}
		}
	})
}

type spreader struct {
	*instance
	// busy has the members with a call in hand, so that one which hangs holds up nobody and piles up nothing.
	busy    sync.Map
	calling sync.WaitGroup
}

// spread calls the members that hold the last commit. Told has the last that each has been sent.
func (s *spreader) spread(term uint64, told map[raft.ServerID]uint64) {
	var committed raft.Log
	if s.entries.GetLog(s.raft.CommitIndex(), &committed) != nil || committed.Term != term {
		return // nothing of this term has committed yet, or the term is over
	}
	for _, server := range s.servers() {
		if server.ID == s.id || told[server.ID] >= committed.Index || s.calls.Progress(server.ID, term).Match < committed.Index {
			continue
		}
		if _, busy := s.busy.LoadOrStore(server.ID, nil); busy {
			continue
		}
		told[server.ID] = committed.Index
		s.calling.Go(func() {
			_ = s.calls.Announce(server, term, committed.Index) // the commit timeout makes up for a failure
			s.busy.Delete(server.ID)
			if s.raft.CommitIndex() > committed.Index {
				s.appended.Ring()
			}
		})
	}
}
