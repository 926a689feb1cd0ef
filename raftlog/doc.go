// Package raftlog is the ordered log of committed batches, which it feeds to a [StateMachine].
//
// On a controller a member takes part in Raft. On a broker a follower receives what the
// controllers have committed. Both keep a journal of it, from which a controller serves followers
// and a broker resumes, and which [Replay] reads, even under a running node. Other programs get the log from that,
// or from [Observe]; only balsa's own nodes can make a member or a follower.
//
// A node's metadata folder holds:
//
//	journal/   segments and snapshots
//	raft/      on controllers: the Raft store, which is the truth that the journal copies
//	damaged/   what was found damaged and kept aside
//	replaced/  the Raft stores that [Refound] has replaced
//
// and quorum.json, with the controllers, if they are no longer the configured ones.
package raftlog
