package raftlog

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/hashicorp/raft"

	"github.com/balsa/balsa/internal/disk"
	"github.com/balsa/balsa/internal/wiring/logwiring"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/raftlog/internal/frame"
	"github.com/balsa/balsa/raftlog/internal/guard"
	"github.com/balsa/balsa/raftlog/internal/journal"
	"github.com/balsa/balsa/raftlog/internal/store"
)

// ReplayStore feeds a new state machine from the Raft store in a stopped controller's metadata folder, if it has one.
// That may go further than any journal, and there is no telling whether its last batches were committed. It changes
// nothing.
func ReplayStore(dir string, history metadatapb.UUID, feed Feed) error {
	summary, err := store.Inspect(storeDir(dir))
	if err != nil || summary == nil || !summary.Identity.Founded() {
		return err
	}
	identity := summary.Identity
	if identity.History != history {
		return fmt.Errorf("the Raft store in %s belongs to %s, unlike the rest of its directory", storeDir(dir), identity.Cluster)
	}
	var applied Position
	return store.Read(storeDir(dir), identity, func(encoded io.Reader) error {
		header, records, err := frame.ReadSnapshot(encoded, history)
		if err != nil {
			return err
		}
		applied = PositionFrom(header.GetPosition())
		return feed.Restore(Snapshot{Header: header, Records: records})
	}, func(entry *raft.Log) error {
		if entry.Type != raft.LogCommand {
			return nil
		}
		at := Position{identity.Generation, int64(entry.Index)}
		batch, err := decodeBatch(at, entry.Data)
		if err != nil || isStale(batch, entry, applied) {
			return err
		}
		applied = at
		return feed.Commit(at, batch)
	})
}

// Refound gives a stopped node's metadata folder the Raft store of a new generation. The old store is kept in the
// folder that it returns, if there was one, and the journal goes on from what it has. The state is what the generation makes of
// the source, which may be nil. It is for balsa's own recovery.
//
// At whichever step it is cut short, the journal or the old store still leads to the source, and there is a whole
// store or none.
func Refound(dir string, r logwiring.Refounding, source, state func() Snapshot) (keptIn string, err error) {
	survey, err := journal.Inspect(journalDir(dir), r.Cluster.History)
	if err == nil && survey.Damage != nil {
		_, err = survey.SetAside()
	}
	if err != nil {
		return "", err
	}
	j, err := journal.Open(survey, r.Cluster.History)
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, j.Close()) }()
	record := func(snapshot Snapshot) error {
		at := PositionFrom(snapshot.Header.GetPosition())
		if !Position(j.Stats().End).Before(at) {
			return j.Sync()
		}
		return j.AddSnapshot(journal.Position(at), encoder(r.Cluster.History, snapshot))
	}

	draft := storeDir(dir) + ".new"
	if source != nil {
		if err := record(source()); err != nil {
			return "", err
		}
	}
	if err := draftStore(r, state(), draft); err != nil {
		return "", err
	}
	if keptIn, err = keepReplaced(dir, r.Cluster.Generation); err != nil {
		return "", err
	}
	if err := errors.Join(os.Rename(draft, storeDir(dir)), disk.SyncDir(dir)); err != nil {
		return keptIn, err
	}
	return keptIn, record(state())
}

func encoder(history metadatapb.UUID, snapshot Snapshot) func(io.Writer) error {
	return func(w io.Writer) error {
		return frame.WriteSnapshot(w, history, snapshot.Header, snapshot.Records)
	}
}

// draftStore seats the others under directory ids that nobody has. So the leader takes each for a member that has been
// wiped, and replaces it as it would any such.
func draftStore(r logwiring.Refounding, state Snapshot, path string) error {
	r.Founder.Directory = metadatapb.NewUUID()
	members := raft.Configuration{Servers: []raft.Server{guard.Server(r.Founder)}}
	for _, peer := range r.Others {
		peer.Directory = metadatapb.NewUUID()
		seat := guard.Server(peer)
		seat.Suffrage = raft.Nonvoter
		members.Servers = append(members.Servers, seat)
	}
	if err := os.RemoveAll(path); err != nil {
		return err
	}
	identity := store.Identity{NodeID: r.Founder.ID, Directory: r.Founder.Directory, Cluster: r.Cluster}
	s, err := store.Create(path, identity)
	if err != nil {
		return err
	}
	index, term := uint64(state.Header.GetPosition().GetOffset()), uint64(state.Header.GetControllerEpoch())
	return errors.Join(s.Seed(identity, index, term, members, encoder(r.Cluster.History, state)), s.Close(), disk.SyncDir(path))
}

// keepReplaced moves away what belongs to the old quorum.
func keepReplaced(dir string, generation uint32) (keptIn string, err error) {
	for _, path := range []string{filepath.Join(dir, rosterName), storeDir(dir)} {
		if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
			continue
		}
		keptIn = filepath.Join(dir, "replaced", fmt.Sprint("by-generation-", generation))
		if err := disk.MakeDir(keptIn); err != nil {
			return "", err
		}
		if err := errors.Join(os.Rename(path, filepath.Join(keptIn, filepath.Base(path))), disk.SyncDir(keptIn), disk.SyncDir(dir)); err != nil {
			return "", err
		}
	}
	return keptIn, nil
}
