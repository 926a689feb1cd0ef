package store

import (
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/raftlog/internal/frame"
)

var (
	cluster  = transport.Cluster{History: metadatapb.UUID{1}, Generation: 1, ID: "c"}
	identity = Identity{NodeID: 1, Directory: metadatapb.UUID{2}, Cluster: cluster}
	members  = raft.Configuration{Servers: []raft.Server{{ID: "1", Address: "1"}}}
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func create(t *testing.T) *Store {
	s, err := Create(filepath.Join(t.TempDir(), "raft"), identity)
	require.NoError(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func fill(t require.TestingT, s *Store, first, last, term uint64, size int) {
	var entries []*raft.Log
	for index := first; index <= last; index++ {
		entries = append(entries, &raft.Log{Index: index, Term: term, Data: []byte(strings.Repeat("x", size))})
	}
	require.NoError(t, s.StoreLogs(entries))
}

func writeBody(w io.Writer) error {
	return frame.WriteSnapshot(w, identity.History, new(metadatapb.SnapshotHeader), func(func(*metadatapb.Record, error) bool) {})
}

func addSnapshot(t *testing.T, s *Store, index, term uint64) *Snapshots {
	snapshots, err := s.Snapshots(identity.History)
	require.NoError(t, err)
	sink, err := snapshots.Create(1, index, term, members, 1, nil)
	require.NoError(t, err)
	require.NoError(t, writeBody(sink))
	require.NoError(t, sink.Close())
	return snapshots
}

func TestStoredForm(t *testing.T) {
	s := create(t)
	fill(t, s, 1, 1, 2, 1)
	require.NoError(t, s.SetUint64([]byte(voteTermKey), 2))
	require.NoError(t, s.Set([]byte(candidateKey), []byte("a")))
	addSnapshot(t, s, 1, 2)
	var entry raft.Log
	require.NoError(t, s.BoltStore.GetLog(1, &entry))
	var stored strings.Builder
	fmt.Fprintf(&stored, "entry %x\n", entry.Data)
	for _, key := range []string{identityKey, voteTermKey, candidateKey} {
		value, err := s.BoltStore.Get([]byte(key))
		require.NoError(t, err)
		fmt.Fprintf(&stored, "%s %q\n", key, value)
	}
	for _, name := range []string{reachName, snapshotName} {
		fmt.Fprintf(&stored, "%s\n%s", name, hex.Dump(load(t, filepath.Join(s.dir, name))))
	}
	assert.Equal(t, string(load(t, "testdata/stored.txt")), stored.String())
}

func load(t *testing.T, path string) []byte {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

func TestChecksums(t *testing.T) {
	s := create(t)
	for name, alter := range map[string]func(*raft.Log){
		"data":  func(e *raft.Log) { e.Data[0] ^= 1 },
		"short": func(e *raft.Log) { e.Data = nil },
		"term":  func(e *raft.Log) { e.Term++ },
		"type":  func(e *raft.Log) { e.Type++ },
		"index": func(e *raft.Log) { e.Index++ },
	} {
		fill(t, s, 1, 1, 1, 5)
		var entry raft.Log
		require.NoError(t, s.BoltStore.GetLog(1, &entry))
		alter(&entry)
		require.NoError(t, s.BoltStore.StoreLog(&entry))
		assert.ErrorIs(t, s.GetLog(entry.Index, new(raft.Log)), frame.ErrDamaged, name)
	}
	require.NoError(t, s.BoltStore.Set([]byte(termKey), seal([]byte("another key"), make([]byte, 8))))
	_, err := s.GetUint64([]byte(termKey))
	assert.ErrorIs(t, err, frame.ErrDamaged)
}

func TestHalfAVoteIsNoVote(t *testing.T) {
	s := create(t)
	candidate := func() []byte {
		value, err := s.Get([]byte(candidateKey))
		require.NoError(t, err)
		return value
	}
	assert.Nil(t, candidate())
	require.NoError(t, s.SetUint64([]byte(voteTermKey), 4))
	require.NoError(t, s.Set([]byte(candidateKey), []byte("a")))
	assert.Equal(t, "a", string(candidate()))
	require.NoError(t, s.SetUint64([]byte(voteTermKey), 5))
	assert.Nil(t, candidate())
}

func TestDropSuperseded(t *testing.T) {
	for name, c := range map[string]struct {
		first, last, term uint64
		kept              bool
	}{
		"holds the snapshot's entry":   {5, 15, 3, true},
		"ends at it":                   {5, 10, 3, true},
		"begins after it":              {11, 15, 4, true},
		"conflicts with it":            {5, 15, 2, false},
		"conflicts in a later term":    {5, 15, 4, false},
		"ends before it":               {5, 9, 3, false},
		"conflicted before compaction": {11, 15, 2, false},
	} {
		s := create(t)
		fill(t, s, c.first, c.last, c.term, 1)
		require.NoError(t, s.DropSuperseded(addSnapshot(t, s, 10, 3).Latest()))
		last, err := s.LastIndex()
		require.NoError(t, err)
		assert.Equal(t, c.kept, last == c.last, name)
		require.NoError(t, s.Close())
		summary, err := Inspect(s.dir)
		require.NoError(t, err, name)
		assert.Equal(t, max(last, 10), summary.LastIndex, name)
	}
}

func TestSnapshotsKeepTheNewestSoundOne(t *testing.T) {
	s := create(t)
	addSnapshot(t, s, 10, 3)
	snapshots := addSnapshot(t, s, 5, 2)
	halting := Halting{Snapshots: snapshots, Fail: func(err error) { t.Error("a bad snapshot stopped the member:", err) }}
	for _, cancelled := range []bool{true, false} {
		sink, err := halting.Create(1, 20, 3, members, 1, nil)
		require.NoError(t, err)
		_, _ = io.WriteString(sink, "no snapshot")
		if cancelled {
			require.NoError(t, sink.Cancel())
		} else {
			require.ErrorIs(t, sink.Close(), frame.ErrDamaged)
		}
	}
	meta, body, err := snapshots.Open("")
	require.NoError(t, err)
	defer body.Close()
	var want strings.Builder
	require.NoError(t, writeBody(&want))
	got, err := io.ReadAll(body)
	require.NoError(t, err)
	assert.Equal(t, want.String(), string(got))
	assert.Equal(t, &raft.SnapshotMeta{
		Version: 1, ID: snapshotName, Index: 10, Term: 3, Configuration: members, ConfigurationIndex: 1, Size: int64(len(got)),
	}, meta)
}
