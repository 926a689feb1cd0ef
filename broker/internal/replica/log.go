package replica

// noEpoch is the leader epoch of a log that holds no record, and of a replica that has no role.
const noEpoch int32 = -1

// logEnd is where a log ends.
type logEnd struct {
	// epoch is the leader epoch of the last record, or noEpoch.
	epoch int32
	// offset is the one that the next record will get.
	offset int64
}

// emptyLog is a replica's log. Brokers store no records yet, so all logs are alike. Nothing else in
// the package relies on that.
type emptyLog struct{}

func (emptyLog) end() logEnd { return logEnd{epoch: noEpoch} }

// highWatermark returns the offset below which all records are committed.
func (emptyLog) highWatermark() int64 { return 0 }

// continues reports whether a log that ends there is a prefix of this one. If not, it has diverged.
func (l emptyLog) continues(other logEnd) bool { return other == l.end() }
