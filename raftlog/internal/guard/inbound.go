package guard

import (
	"context"
	"slices"

	"github.com/hashicorp/raft"
)

// Pump passes incoming calls to a Raft instance. It returns when ctx ends, after which only Stop may
// follow, or when the instance has installed a snapshot and must be restarted: the library goes on
// believing in the log that the snapshot superseded, and only a restart makes it look again.
func (t *Transport) Pump(ctx context.Context, r *raft.Raft) {
	t.raft.Store(r)
	defer t.raft.Store(nil)
	for {
		select {
		case <-ctx.Done():
			return
		case call := <-t.inner.Consumer():
			switch request := call.Command.(type) {
			case *raft.InstallSnapshotRequest:
				if t.install(ctx, call) {
					return
				}
				continue
			case *raft.AppendEntriesRequest:
				skipCompacted(request, t.snapshot())
			case *raft.RequestPreVoteRequest:
				vouchFor(&request.RPCHeader, r)
			case *raft.RequestVoteRequest:
				vouchFor(&request.RPCHeader, r)
			case *raft.TimeoutNowRequest:
				if !t.votes(r) { // the call is late, and the library would stand all the same
					call.Respond(&raft.TimeoutNowResponse{}, raft.ErrNotVoter)
					continue
				}
			}
			t.deliver(ctx.Done(), call)
		}
	}
}

func (t *Transport) deliver(cancel <-chan struct{}, call raft.RPC) {
	select {
	case t.inbox <- call:
	case <-cancel:
		call.Respond(struct{}{}, raft.ErrRaftShutdown)
	}
}

// install reports whether the instance took the snapshot.
func (t *Transport) install(ctx context.Context, call raft.RPC) bool {
	answer := make(chan raft.RPCResponse, 1)
	t.deliver(ctx.Done(), raft.RPC{Command: call.Command, Reader: call.Reader, RespChan: answer})
	select {
	case response := <-answer:
		call.RespChan <- response
		outcome, _ := response.Response.(*raft.InstallSnapshotResponse)
		return outcome != nil && outcome.Success
	case <-ctx.Done():
		_ = t.streams.Close() // frees the main loop, which may be waiting for the rest
		return false
	}
}

// skipCompacted cuts from an append what the snapshot already holds. The library looks for the
// previous entry in its log, and if that has been compacted it refuses, however often the leader
// then sends the snapshot. The check is needless there, as what is committed matches every leader.
func skipCompacted(request *raft.AppendEntriesRequest, snapshot *raft.SnapshotMeta) {
	if snapshot == nil || request.PrevLogEntry > snapshot.Index {
		return
	}
	for len(request.Entries) > 0 && request.Entries[0].Index <= snapshot.Index {
		request.Entries = request.Entries[1:]
	}
	request.PrevLogEntry, request.PrevLogTerm = 0, 0
}

// vouchFor lets a candidate pass for one that this member knows as a voter. The library refuses any other,
// so a member that was away while the quorum changed could not help to elect the only leader that can
// tell it so. Raft needs no such check: the candidate's own configuration says whose votes count, and one
// that does not know of its removal lacks the log to win. The vote is still recorded under the candidate's address.
func vouchFor(candidate *raft.RPCHeader, r *raft.Raft) {
	for _, server := range r.GetConfiguration().Configuration().Servers {
		if server.Suffrage == raft.Voter {
			candidate.ID = []byte(server.ID)
			return
		}
	}
}

func (t *Transport) votes(r *raft.Raft) bool {
	return slices.ContainsFunc(r.GetConfiguration().Configuration().Servers, func(s raft.Server) bool {
		return s.ID == t.self.ID && s.Suffrage == raft.Voter
	})
}

// heartbeat answers at once if the heartbeat would change nothing, so that a follower whose disk
// is slow does not cost the leader its lease. Raft's main loop gets a copy, to reset its timer.
// Any other heartbeat waits for the main loop.
//
// A node raises its term before it votes, so an equal term, read last, shows that this node has
// not helped to elect a successor.
func (t *Transport) heartbeat(call raft.RPC) {
	request, r := call.Command.(*raft.AppendEntriesRequest), t.raft.Load()
	if r == nil || r.State() != raft.Follower || !followsSender(r, request) {
		t.deliver(t.closed, call)
		return
	}
	call.Respond(&raft.AppendEntriesResponse{
		RPCHeader: t.header(), Term: request.Term, LastLog: r.LastIndex(), Success: true,
	}, nil)
	select {
	case t.inbox <- raft.RPC{Command: request, RespChan: make(chan raft.RPCResponse, 1)}:
	default:
	}
}

func followsSender(r *raft.Raft, request *raft.AppendEntriesRequest) bool {
	_, leader := r.LeaderWithID()
	return leader != "" && leader == raft.ServerID(request.ID) && r.CurrentTerm() == request.Term
}

func (t *Transport) header() raft.RPCHeader {
	return raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(t.self.ID), Addr: []byte(t.self.Address)}
}

// Campaign makes this member stand for election now, and the others vote although they still
// remember a leader. Terms and logs are compared as ever, so it is safe; but it deposes a healthy
// leader, so the caller must know that there is none.
func (t *Transport) Campaign(ctx context.Context) {
	// A candidate would wait out its timer, so an empty append from nobody makes it a follower first.
	// One that stands through an earlier call ignores that in its own term, and is left to win, unless
	// it has been refused a vote: the vote may be split, and only a later term ends it.
	if r := t.raft.Load(); r != nil && r.State() == raft.Candidate {
		nobody, term := raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax}, r.CurrentTerm()
		if t.refusedIn.Load() == term {
			term++
		}
		t.deliver(ctx.Done(), raft.RPC{
			Command: &raft.AppendEntriesRequest{RPCHeader: nobody, Term: term}, RespChan: make(chan raft.RPCResponse, 1),
		})
	}
	t.deliver(ctx.Done(), raft.RPC{
		Command: &raft.TimeoutNowRequest{RPCHeader: t.header()}, RespChan: make(chan raft.RPCResponse, 1),
	})
}
