package kraft

import (
	"errors"
	"fmt"
	"io"

	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/raftlog"
)

func position(offset int64) raftlog.Position {
	return raftlog.Position{Generation: generation, Offset: offset}
}

// openSnapshot reads a snapshot's first batch, which has the time of the last batch that the snapshot covers.
func openSnapshot(f file) (*scanner, batch, *metadatapb.SnapshotHeader, error) {
	s := scan(f, 0)
	first, err := s.next(everyBatch)
	if errors.Is(err, io.EOF) || err == nil && first.records[0].controlType() != snapshotHeader {
		err = &damage{path: f.Name(), problem: "it does not begin as a snapshot does"}
	}
	if err != nil {
		return nil, batch{}, nil, err
	}
	body := first.records[0].controlBody()
	header := &metadatapb.SnapshotHeader{Position: position(f.offset - 1).Proto(), TimeMs: body.Int64(), ControllerEpoch: f.epoch}
	return s, first, header, nil
}

// readSnapshot visits a snapshot's records. They count only if there is no error.
func readSnapshot(f file, visit func(record)) (*metadatapb.SnapshotHeader, error) {
	s, b, header, err := openSnapshot(f)
	for ; err == nil; b, err = s.next(everyBatch) {
		for _, r := range b.records {
			switch r.controlType() {
			case snapshotHeader:
			case snapshotFooter:
				return header, nil
			default:
				visit(r)
			}
		}
	}
	if errors.Is(err, io.EOF) {
		err = s.damaged("it ends before its footer")
	}
	return nil, err
}

func unusable(snapshot error) error { return fmt.Errorf("a snapshot cannot be used: %w", snapshot) }
