package guard

import (
	"errors"
	"io"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/seam"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/proto/metadatapb"
)

const (
	// maxAppendBytes bounds the entries of one call, after the first. The library only counts them.
	maxAppendBytes = 4 << 20
	retryInterval  = 50 * time.Millisecond
)

// Progress is what a leader has learned of one member.
type Progress struct {
	// Term is the leader's term. Nothing carries over from an earlier one.
	Term uint64
	// Match is the last index that the member is known to hold.
	Match        uint64
	LastContact  time.Time
	LastCaughtUp time.Time
	// Stranger, unless zero, is the directory that answers at the member's address in its place.
	Stranger metadatapb.UUID
}

// Progress returns what this node has learned of a member while leading in the given term.
func (t *Transport) Progress(id raft.ServerID, term uint64) Progress {
	t.mu.Lock()
	defer t.mu.Unlock()
	if progress := t.progress[id]; progress.Term == term {
		return progress
	}
	return Progress{Term: term}
}

func (t *Transport) track(id raft.ServerID, term uint64, update func(*Progress)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	progress := t.progress[id]
	if term < progress.Term {
		return
	} else if term > progress.Term {
		progress = Progress{Term: term}
	}
	update(&progress)
	t.progress[id] = progress
}

// reached notes a reply which shows that the member holds everything up to match.
func (t *Transport) reached(id raft.ServerID, term, match uint64) {
	r := t.raft.Load()
	t.track(id, term, func(p *Progress) {
		if match > p.Match {
			t.Advanced.Ring()
		}
		p.Match, p.LastContact, p.Stranger = max(p.Match, match), seam.Now(), metadatapb.UUID{}
		if r != nil && p.Match >= r.CommitIndex() {
			p.LastCaughtUp = p.LastContact
		}
	})
}

// AppendEntries implements [raft.Transport]. It may shorten the request, which the library reads
// afterwards to see how far the member has got.
//
// A call that fails is repeated here for as long as it makes sense. The library would back off for
// up to ten seconds, and leave a member that has come back waiting that long.
func (t *Transport) AppendEntries(id raft.ServerID, address raft.ServerAddress,
	request *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse,
) error {
	if beat := t.HeartbeatInterval; isHeartbeat(request) && time.Since(t.Progress(id, request.Term).LastContact) < beat {
		if err := notify.Sleep(t.streams.context(), notify.UntilBeat(beat), nil); err != nil {
			return err
		}
	}
	return t.appendNow(id, address, request, response)
}

func isHeartbeat(request *raft.AppendEntriesRequest) bool {
	return request.PrevLogEntry == 0 && len(request.Entries) == 0
}

func (t *Transport) appendNow(id raft.ServerID, address raft.ServerAddress,
	request *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse,
) error {
	request.Entries = limitBytes(request.Entries)
	last := request.PrevLogEntry + uint64(len(request.Entries))
	// The member would commit up to the end of its own log, whose rest this call has not checked.
	request.LeaderCommitIndex = min(request.LeaderCommitIndex, last)

	for {
		err := resend(func() error { return t.inner.AppendEntries(id, address, request, response) })
		if err == nil {
			if !response.Success {
				last = 0
			}
			t.reached(id, request.Term, last)
			return nil
		}
		t.noteStranger(id, address, request.Term, err)
		if isHeartbeat(request) || !t.pause(address, request.Term) {
			return err
		}
	}
}

// Announce tells a member that an entry which this node made as leader of a term has committed. It is an
// append of nothing after that entry, so the member believes it only if it holds the same one, and it costs
// no write to any disk.
func (t *Transport) Announce(member raft.Server, term, index uint64) error {
	return t.inner.AppendEntries(member.ID, member.Address, &raft.AppendEntriesRequest{
		RPCHeader: t.header(), Term: term, PrevLogEntry: index, PrevLogTerm: term, LeaderCommitIndex: index,
	}, new(raft.AppendEntriesResponse))
}

func limitBytes(entries []*raft.Log) []*raft.Log {
	size := 0
	for i, entry := range entries {
		if size += len(entry.Data); size > maxAppendBytes && i > 0 {
			return entries[:i]
		}
	}
	return entries
}

// pause waits between two tries, and reports whether this node still replicates to the member
// at this address.
func (t *Transport) pause(address raft.ServerAddress, term uint64) bool {
	if notify.Sleep(t.streams.context(), retryInterval, nil) != nil {
		return false
	}
	r := t.raft.Load()
	return r != nil && r.State() == raft.Leader && r.CurrentTerm() == term &&
		slices.ContainsFunc(r.GetConfiguration().Configuration().Servers, func(s raft.Server) bool { return s.Address == address })
}

func (t *Transport) noteStranger(id raft.ServerID, address raft.ServerAddress, term uint64, err error) {
	refusal, refused := errors.AsType[*transport.RefusedError](err)
	if !refused {
		return
	}
	member, directory := PeerAt(address), metadatapb.UUIDFrom(refusal.By.GetDirectoryId())
	sameNode := refusal.By.GetNodeId() == member.ID && transport.ClusterOf(refusal.By) == t.streams.node.Cluster()
	if sameNode && !directory.IsZero() && directory != member.Directory {
		t.track(id, term, func(p *Progress) { p.Stranger = directory })
		t.Stranger.Ring()
	}
}

// resend repeats a call that may have failed only because its pooled connection led to a process
// that has since been restarted. An election would otherwise be lost to that, and wait for a timeout.
func resend(call func() error) (err error) {
	for range poolSize + 1 {
		started := time.Now()
		err = call()
		if _, notSent := errors.AsType[dialError](err); err == nil || notSent || time.Since(started) > time.Second {
			break
		}
	}
	return err
}

// RequestVote implements [raft.Transport].
func (t *Transport) RequestVote(id raft.ServerID, address raft.ServerAddress,
	request *raft.RequestVoteRequest, response *raft.RequestVoteResponse,
) error {
	err := resend(func() error { return t.inner.RequestVote(id, address, request, response) })
	if err == nil && !response.Granted {
		t.refusedIn.Store(request.Term)
	}
	return err
}

// RequestPreVote implements [raft.WithPreVote].
func (t *Transport) RequestPreVote(id raft.ServerID, address raft.ServerAddress,
	request *raft.RequestPreVoteRequest, response *raft.RequestPreVoteResponse,
) error {
	return resend(func() error { return t.inner.RequestPreVote(id, address, request, response) })
}

// TimeoutNow implements [raft.Transport].
func (t *Transport) TimeoutNow(id raft.ServerID, address raft.ServerAddress,
	request *raft.TimeoutNowRequest, response *raft.TimeoutNowResponse,
) error {
	return resend(func() error { return t.inner.TimeoutNow(id, address, request, response) })
}

// Nominate makes another member stand for election now, as [Transport.Campaign] does this one.
func (t *Transport) Nominate(heir raft.Server) error {
	return t.TimeoutNow(heir.ID, heir.Address, &raft.TimeoutNowRequest{RPCHeader: t.header()}, new(raft.TimeoutNowResponse))
}

// InstallSnapshot implements [raft.Transport]. It first waits, with heartbeats, until the member
// answers: a snapshot cannot be sent again from here, and each failure feeds the library's back-off.
func (t *Transport) InstallSnapshot(id raft.ServerID, address raft.ServerAddress,
	request *raft.InstallSnapshotRequest, response *raft.InstallSnapshotResponse, data io.Reader,
) error {
	heartbeat := &raft.AppendEntriesRequest{RPCHeader: request.RPCHeader, Term: request.Term}
	for {
		// Not on the beat: the snapshot is open already, and the log after it may be compacted meanwhile.
		err := t.appendNow(id, address, heartbeat, new(raft.AppendEntriesResponse))
		if err == nil {
			break
		}
		if !t.pause(address, request.Term) {
			return err
		}
	}
	if err := t.inner.InstallSnapshot(id, address, request, response, data); err != nil {
		return err
	}
	if response.Success {
		t.reached(id, request.Term, request.LastLogIndex)
	}
	return nil
}
