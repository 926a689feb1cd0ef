package loader

import (
	"fmt"
	"strings"
	"time"

	"github.com/balsa/balsa/delta"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/raftlog"
)

// maxCauses bounds what waits for slow publishers. Past it, the delta is published as a snapshot.
const maxCauses = 1 << 16

// batchLoader applies batches as they commit, and gathers them into one delta until that is taken.
type batchLoader struct {
	image    *image.MetadataImage
	delta    *delta.MetadataDelta // from the last image taken, to image
	manifest Manifest
}

func newBatchLoader() batchLoader {
	empty := image.Empty()
	return batchLoader{image: empty, delta: delta.New(empty)}
}

// load applies one batch. If a record does not fit, the image stays as it was.
func (b *batchLoader) load(at raftlog.Position, batch *metadatapb.Batch) error {
	provenance := b.image.Provenance()
	if previous := raftlog.PositionFrom(batch.GetPrevious()); previous != provenance.Position {
		return fmt.Errorf("the batch at %s follows %s, but the image is at %s", at, previous, provenance.Position)
	}
	provenance.Position = at
	provenance.Controller = raftlog.Leader{ID: batch.GetControllerId(), Epoch: batch.GetControllerEpoch()}
	for _, operation := range batch.GetOperations() {
		for _, record := range operation.GetRecords() {
			if err := b.delta.Replay(record); err != nil {
				b.jumpTo(b.image) // drops the part of the batch that did fit
				return fmt.Errorf("the batch at %s: %w", at, err)
			}
		}
		provenance.Time = storedTime(operation.GetTimeMs())
		b.note(operation.GetCause())
	}
	b.image = b.delta.Apply(provenance)
	return nil
}

func (b *batchLoader) note(cause *metadatapb.Cause) {
	if b.manifest.Snapshot || len(b.manifest.Causes) == maxCauses {
		b.manifest = Manifest{Snapshot: true}
		return
	}
	b.manifest.Causes = append(b.manifest.Causes, cause)
}

// jumpTo goes to an image that was not reached through the log.
func (b *batchLoader) jumpTo(img *image.MetadataImage) {
	b.image = img
	b.delta = delta.Between(b.delta.Base(), img)
	b.manifest = Manifest{Snapshot: true}
}

// take hands over what has gathered, and begins the next delta.
func (b *batchLoader) take() (*delta.MetadataDelta, Manifest) {
	gathered, manifest := b.delta, b.manifest
	b.delta, b.manifest = delta.New(b.image), Manifest{}
	return gathered, manifest
}

// loadSnapshot rebuilds the image that a snapshot holds.
func loadSnapshot(snapshot raftlog.Snapshot) (*image.MetadataImage, error) {
	header := snapshot.Header
	at := raftlog.PositionFrom(header.GetPosition())
	d := delta.New(image.Empty())
	for record, err := range snapshot.Records {
		if err == nil {
			err = d.Replay(record)
		}
		if err != nil {
			return nil, fmt.Errorf("the snapshot at %s: %w", at, err)
		}
	}
	img := d.Apply(image.MetadataProvenance{
		Position:   at,
		Time:       storedTime(header.GetTimeMs()),
		Controller: raftlog.Leader{ID: header.GetControllerId(), Epoch: header.GetControllerEpoch()},
	})
	if wrong := img.Fingerprint().Mismatches(header.GetFingerprint()); len(wrong) > 0 {
		return nil, fmt.Errorf("the snapshot at %s does not give the fingerprint that it states, in: %s",
			at, strings.Join(wrong, ", "))
	}
	return img, nil
}

func storedTime(ms int64) time.Time {
	if ms == 0 {
		return time.Time{}
	}
	return time.UnixMilli(ms).UTC()
}
