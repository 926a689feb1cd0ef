package loader

import (
	"github.com/balsa/balsa/delta"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/raftlog"
)

// MetadataPublisher is told of each new image. One goroutine calls all publishers, in the order of
// their installation, so a slow one delays the rest; meanwhile batches merge into the next delta.
type MetadataPublisher interface {
	// Name identifies the publisher in logs and metrics. It is unique within a loader.
	Name() string
	// OnMetadataUpdate receives an image, and the delta from the last one that this publisher saw.
	// The first delta starts from the empty image. The delta is shared: do not replay into it.
	//
	// An error is logged and counted. The other publishers still run, and the delta is not
	// delivered again.
	OnMetadataUpdate(d *delta.MetadataDelta, img *image.MetadataImage, manifest Manifest) error
}

// LeaderObserver is a [MetadataPublisher] that also wants to know the active controller.
type LeaderObserver interface {
	// OnControllerChange is called after the publisher's first update, and on each change from
	// then on. Changes that follow each other quickly may merge.
	OnControllerChange(leader raftlog.Leader)
}

// Manifest says where a delta came from.
type Manifest struct {
	// Snapshot is set if the delta was made by comparing two images, and not from the log alone.
	// A publisher's first delta always is.
	Snapshot bool
	// Causes has the cause of each operation in a delta from the log, oldest first. It is empty
	// for a snapshot.
	Causes []*metadatapb.Cause
}
