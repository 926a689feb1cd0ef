package metatest

import (
	"fmt"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/raftlog"
)

// Log writes a chain of batches as a controller would, each with its fingerprint.
type Log struct {
	// Controller writes the batches from now on.
	Controller raftlog.Leader

	t     T
	image *image.MetadataImage
}

// NewLog returns a log that holds nothing, not even [Founding].
func NewLog(t T) *Log {
	return &Log{Controller: raftlog.Leader{ID: 1, Epoch: 1}, t: t, image: image.Empty()}
}

// Image returns the image of the last batch.
func (l *Log) Image() *image.MetadataImage { return l.image }

// Append adds a batch of one operation, and returns what to pass to a state machine's Commit. The
// summary of its cause is its position. Offsets have gaps.
func (l *Log) Append(records ...*metadatapb.Record) (raftlog.Position, *metadatapb.Batch) {
	l.t.Helper()
	previous := l.image.Provenance().Position
	at := raftlog.Position{Generation: previous.Generation, Offset: previous.Offset + 2}
	now := time.Unix(1_800_000_000+at.Offset, 0).UTC()
	d, _ := Replay(l.t, l.image, records...)
	l.image = d.Apply(image.MetadataProvenance{Position: at, Time: now, Controller: l.Controller})
	return at, overWire(l.t, &metadatapb.Batch{
		Previous:        previous.Proto(),
		ControllerId:    l.Controller.ID,
		ControllerEpoch: l.Controller.Epoch,
		Fingerprint:     l.image.Fingerprint().Sums(),
		Operations: []*metadatapb.Operation{
			{TimeMs: now.UnixMilli(), Cause: &metadatapb.Cause{Summary: fmt.Sprint(at)}, Records: records},
		},
	})
}

// Snapshot returns an image's snapshot as another node would get it: through protobuf's bytes.
func Snapshot(t T, img *image.MetadataImage) raftlog.Snapshot {
	snapshot := img.Snapshot()
	return raftlog.Snapshot{
		Header: overWire(t, snapshot.Header),
		Records: func(yield func(*metadatapb.Record, error) bool) {
			for record, err := range snapshot.Records {
				if !yield(overWire(t, record), err) {
					return
				}
			}
		},
	}
}

func overWire[M proto.Message](t T, sent M) M {
	t.Helper()
	bytes, err := proto.Marshal(sent)
	require.NoError(t, err)
	received, _ := sent.ProtoReflect().New().Interface().(M)
	require.NoError(t, proto.Unmarshal(bytes, received))
	return received
}
