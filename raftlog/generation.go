package raftlog

import (
	"bufio"
	"fmt"
	"io"

	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/raftlog/internal/frame"
)

// dropSuperseded makes errors of the answers from generations that this node, or another answer, shows to be over.
// However many they are, they count for nothing.
func (c census) dropSuperseded(ours transport.Cluster) {
	known := []transport.Cluster{ours}
	for _, a := range c {
		known = append(known, a.cluster())
	}
	for i, a := range c {
		for _, later := range known {
			if later.Supersedes(a.cluster()) {
				c[i] = answer{peer: a.peer, err: fmt.Errorf("it is of generation %d, which a recovery has ended", a.cluster().Generation)}
			}
		}
	}
}

// hasSuperseded reports whether a position is in an earlier generation than the state machine. Only a snapshot leads on
// from there: the journal's entries of that generation may be those of another recovery.
func (l *ledger) hasSuperseded(at Position) bool {
	return max(at.Generation, 1) < l.applied.Get().Generation
}

// openBeginning opens the journal's first snapshot of this generation. A broker that goes on from there gets the account
// of the recovery into its own history. It returns nil if there is none that is sound, or it lies too far back.
func (l *ledger) openBeginning() io.ReadCloser {
	file, at, err := l.journal.OpenFirstSnapshot(l.applied.Get().Generation)
	if err != nil {
		return nil
	}
	if l.snapshotIsShorter(l.journal.Cursor(at)) || l.checkAndRewind(file) != nil {
		_ = file.Close()
		return nil
	}
	return file
}

func (l *ledger) checkAndRewind(snapshot io.ReadSeeker) error {
	if _, err := frame.CheckSnapshot(bufio.NewReader(snapshot), l.history); err != nil {
		return err
	}
	_, err := snapshot.Seek(0, io.SeekStart)
	return err
}

// retiredError is why a controller cannot run whose metadata folder has the Raft store of an earlier generation than
// the cluster's.
func retiredError(dir string, cluster transport.Cluster) error {
	return fmt.Errorf("this controller belongs to a quorum that a recovery has replaced with generation %d, and it must never vote again; "+
		`to make it a member of the new quorum, move %s away and start it again (if "balsa quorum recover" was cut short here, run that again)`,
		cluster.Generation, storeDir(dir))
}
