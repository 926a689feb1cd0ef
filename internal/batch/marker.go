package batch

// Outcome is how a transaction ended.
type Outcome int8

// The outcomes. A marker that compaction has emptied has none.
const (
	Undecided Outcome = iota
	Aborted
	Committed
)

// Marker is what the one record of a control batch says.
type Marker struct {
	Outcome          Outcome
	CoordinatorEpoch int32
}

// MaxMarkerSize is more than a control batch takes.
const MaxMarkerSize = 128

// A marker's key is a version and a type, and its value a version and the coordinator's epoch.
const (
	markerKeyBytes   = 4
	markerValueBytes = 6
	abortType        = 0
	commitType       = 1
)

// NewMarker returns the batch that ends a producer's transaction in a partition.
func NewMarker(producerID int64, producerEpoch int16, marker Marker, nowMs int64) Batch {
	kind := uint32(abortType)
	if marker.Outcome == Committed {
		kind = commitType
	}
	builder := NewBuilder(Header{
		Attributes: Transactional | Control, FirstTimestamp: nowMs, ProducerID: producerID, ProducerEpoch: producerEpoch, BaseSequence: NoSequence,
	})
	builder.Add(Record{
		Timestamp: nowMs, Key: be.AppendUint32(nil, kind), Value: be.AppendUint32(make([]byte, 2), uint32(marker.CoordinatorEpoch)),
	})
	b, _ := builder.Finish(Compression{}) // only compressing can fail
	return b
}

// readMarker takes the records of a control batch, which are never compressed.
func readMarker(h Header, plain []byte) (marker Marker) {
	_ = eachRecord(h, plain, func(r Record) bool { // damage is for the checksum to find
		if len(r.Key) >= markerKeyBytes && len(r.Value) >= markerValueBytes {
			marker = Marker{Aborted, int32(be.Uint32(r.Value[2:]))}
			if be.Uint16(r.Key[2:]) == commitType {
				marker.Outcome = Committed
			}
		}
		return false
	})
	return marker
}
