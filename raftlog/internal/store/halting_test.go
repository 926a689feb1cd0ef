package store

import (
	"io"
	"os"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/internal/disk"
)

// fullDisk fails one kind of write: that of "entries", or that of a key.
type fullDisk struct {
	*raft.InmemStore
	failing atomic.Value
}

func (d *fullDisk) write(kind string, do func() error) error {
	if d.failing.Load() == kind {
		return syscall.ENOSPC
	}
	return do()
}

func (d *fullDisk) StoreLogs(entries []*raft.Log) error {
	return d.write("entries", func() error { return d.InmemStore.StoreLogs(entries) })
}

func (d *fullDisk) Set(key, value []byte) error {
	return d.write(string(key), func() error { return d.InmemStore.Set(key, value) })
}

func (d *fullDisk) SetUint64(key []byte, value uint64) error {
	return d.write(string(key), func() error { return d.InmemStore.SetUint64(key, value) })
}

// startHalting runs a member that stays a follower unless told otherwise, and returns a way to call it.
func startHalting(t *testing.T, failing string, lead bool) (*raft.Raft, *raft.InmemTransport, chan error) {
	backend, failed := &fullDisk{InmemStore: raft.NewInmemStore()}, make(chan error, 10)
	stores := Halting{Backend: backend, Snapshots: raft.NewInmemSnapshotStore(), Fail: func(err error) { failed <- err }}
	config := raft.DefaultConfig()
	config.LocalID, config.LogOutput, config.HeartbeatTimeout, config.ElectionTimeout = "1", io.Discard, time.Hour, time.Hour
	require.NoError(t, raft.BootstrapCluster(config, stores, stores, stores, nil, members))
	_, own := raft.NewInmemTransport("1")
	_, caller := raft.NewInmemTransportWithTimeout("2", time.Minute)
	caller.Connect("1", own)
	r, err := raft.NewRaft(config, new(raft.MockFSM), stores, stores, stores, own)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, r.Shutdown().Error()) })
	if lead {
		require.NoError(t, caller.TimeoutNow("1", "1", &raft.TimeoutNowRequest{RPCHeader: header}, new(raft.TimeoutNowResponse)))
		require.Eventually(t, func() bool { return r.Barrier(0).Error() == nil }, time.Minute, time.Millisecond)
	}
	backend.failing.Store(failing)
	return r, caller, failed
}

var header = raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, Addr: []byte("2")}

func TestHaltingAcknowledgesNothing(t *testing.T) {
	for _, failing := range []string{"entries", termKey} {
		_, caller, failed := startHalting(t, failing, false)
		request := &raft.AppendEntriesRequest{RPCHeader: header, Term: 2, Entries: []*raft.Log{{Index: 2, Term: 2}}}
		var response raft.AppendEntriesResponse
		require.NoError(t, caller.AppendEntries("1", "1", request, &response))
		assert.False(t, response.Success)
		require.Len(t, failed, 1)
		assert.ErrorIs(t, <-failed, syscall.ENOSPC)
	}
	for _, failing := range []string{termKey, voteTermKey, candidateKey} {
		_, caller, failed := startHalting(t, failing, false)
		var response raft.RequestVoteResponse
		require.NoError(t, caller.RequestVote("1", "1", &raft.RequestVoteRequest{RPCHeader: header, Term: 2, LastLogTerm: 2}, &response))
		assert.False(t, response.Granted)
		assert.Len(t, failed, 1)
	}
	r, _, failed := startHalting(t, "entries", true)
	assert.Error(t, r.Apply([]byte("x"), 0).Error())
	assert.Len(t, failed, 1)
}

func TestHaltingReportsASnapshotThatCannotBeStored(t *testing.T) {
	snapshots, err := create(t).Snapshots(identity.History)
	require.NoError(t, err)
	var failure error
	sink, err := Halting{Snapshots: snapshots, Fail: func(err error) { failure = err }}.Create(1, 5, 1, members, 1, nil)
	require.NoError(t, err)
	require.NoError(t, writeBody(sink))
	require.NoError(t, os.Remove(snapshots.path+disk.TempSuffix))
	assert.Error(t, sink.Close())
	assert.ErrorIs(t, failure, os.ErrNotExist)
	assert.Nil(t, snapshots.Latest())
}
