package raftlog

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/protobuf/proto"

	"github.com/balsa/balsa/internal/disk"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/raftlog/internal/frame"
	"github.com/balsa/balsa/raftlog/internal/journal"
)

const (
	// pruneInterval is how often the journal's age is looked at.
	pruneInterval = time.Minute
	// resumeInterval is how often a full disk is tried.
	resumeInterval = 2 * time.Second
	// A snapshot waits until the log has grown by less than burstBytes in a lullInterval, but no longer
	// than maxLullWait.
	burstBytes   = 256 << 10
	lullInterval = 2 * time.Second
	maxLullWait  = 10 * time.Second
)

// ledger keeps a node's journal and its state machine in step. It is the half that members and
// followers have in common.
type ledger struct {
	config    setup
	history   metadatapb.UUID
	journal   *journal.Journal
	snapshots prometheus.Counter
	grown     notify.Bell
	// applied is the state machine's position. On a controller that has just started it is behind
	// the journal's end; it is ahead only while that is paused.
	applied notify.Value[Position]

	// dispensable is set on a broker, which can do without its journal for as long as the disk is full. It must go on
	// following, to hand its partitions over.
	dispensable bool

	mu       sync.Mutex // orders the calls of the state machine
	diverged bool
	// paused is set while the journal has been left behind. A snapshot takes it up again.
	paused bool
}

// openLedger opens a journal, after setting aside whatever the survey found damaged.
func openLedger(config setup, survey *journal.Survey) (*ledger, error) {
	if damage := survey.Damage; damage != nil {
		aside, err := survey.SetAside()
		if err != nil {
			return nil, fmt.Errorf("setting the damaged journal aside: %w", err)
		}
		config.Logger.Warn("the journal is damaged; refilling it", "damage", damage, "sound_to", survey.End(), "kept_in", aside)
	}
	l := &ledger{config: config, history: config.Transport.Cluster().History, grown: notify.NewBell()}
	var err error
	if l.journal, err = journal.Open(survey, l.history); err != nil {
		return nil, fmt.Errorf("opening the journal: %w", err)
	}

	with := promauto.With(config.Metrics)
	l.snapshots = with.NewCounter(prometheus.CounterOpts{
		Name: "balsa_journal_snapshots_total", Help: "Snapshots written to the journal.",
	})
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "balsa_journal_bytes", Help: "Size of the journal."},
		func() float64 { return float64(l.journal.Stats().Bytes) })
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "balsa_journal_end_offset", Help: "Offset of the journal's last batch."},
		func() float64 { return float64(l.journal.Stats().End.Offset) })
	return l, nil
}

func decodeBatch(at Position, encoded []byte) (*metadatapb.Batch, error) {
	batch := new(metadatapb.Batch)
	if err := proto.Unmarshal(encoded, batch); err != nil {
		return nil, fmt.Errorf("decoding the batch at %s: %w", at, err)
	}
	return batch, nil
}

// commit journals a batch, which is given in both forms, and applies it.
func (l *ledger) commit(at Position, batch *metadatapb.Batch, encoded []byte) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	previous := PositionFrom(batch.GetPrevious())
	if !l.paused {
		err := l.journal.Append(journal.Entry{Position: journal.Position(at), Previous: journal.Position(previous), Batch: encoded})
		if err := l.pauseIfFull(err); err != nil {
			return fmt.Errorf("writing the journal: %w", err)
		}
	}
	err := l.config.StateMachine.Commit(at, batch)
	if errors.Is(err, ErrDiverged) {
		l.diverged = true
	} else if err != nil {
		return err
	}
	l.applied.Set(at)
	if !l.paused && l.journal.Stats().TailBytes >= l.config.SnapshotBytes {
		l.grown.Ring()
	}
	return err
}

// pauseIfFull passes on an error of the journal's, unless the node can live with it. It needs mu.
func (l *ledger) pauseIfFull(err error) error {
	if !l.dispensable || !disk.IsFull(err) {
		return err
	}
	if !l.paused {
		l.paused = true
		l.config.Logger.Error("the disk is full; following the metadata without a journal until there is room", "error", err)
		l.grown.Ring()
	}
	return nil
}

// resume tries to take up a journal that is paused, and reports whether it still is.
func (l *ledger) resume() (paused bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.paused || l.diverged {
		return l.paused, nil
	}
	if Position(l.journal.Stats().End).Before(l.applied.Get()) {
		if err := l.store(l.config.StateMachine.Snapshot()); err != nil {
			return true, l.pauseIfFull(err)
		}
	}
	l.paused = false
	l.config.Logger.Info("the journal is being written again")
	return false, nil
}

// errUnusableSnapshot is wrapped by the error of a restore that changed nothing.
var errUnusableSnapshot = errors.New("the snapshot cannot be used")

// restore moves the state machine to a snapshot, and the journal too if it ends sooner. A snapshot
// that is not ahead of the state machine is ignored.
func (l *ledger) restore(encoded io.Reader) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	header, records, err := frame.ReadSnapshot(encoded, l.history)
	at := PositionFrom(header.GetPosition())
	if err == nil {
		if !l.applied.Get().Before(at) {
			return nil
		}
		err = l.config.StateMachine.Restore(Snapshot{Header: header, Records: records})
	}
	if err != nil {
		return fmt.Errorf("%w: %w", errUnusableSnapshot, err)
	}
	if Position(l.journal.Stats().End).Before(at) {
		if err := l.pauseIfFull(l.store(l.config.StateMachine.Snapshot())); err != nil {
			return err
		}
	}
	l.diverged = false
	l.applied.Set(at)
	return nil
}

// capture returns the state machine's snapshot.
func (l *ledger) capture() Snapshot {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.config.StateMachine.Snapshot()
}

func (l *ledger) encode(w io.Writer, snapshot Snapshot) error {
	return frame.WriteSnapshot(w, l.history, snapshot.Header, snapshot.Records)
}

func (l *ledger) store(snapshot Snapshot) error {
	at := PositionFrom(snapshot.Header.GetPosition())
	err := l.journal.AddSnapshot(journal.Position(at), func(w io.Writer) error { return l.encode(w, snapshot) })
	if err != nil {
		return fmt.Errorf("writing a snapshot to the journal: %w", err)
	}
	l.snapshots.Inc()
	return nil
}

// compact takes snapshots and prunes the journal until ctx ends. It rings taken after each snapshot.
func (l *ledger) compact(ctx context.Context, taken notify.Bell) error {
	interval, tick := l.config.SnapshotInterval, pruneInterval
	if interval > 0 {
		tick = min(tick, interval)
	}
	for last := time.Now(); notify.Sleep(ctx, tick, l.grown) == nil; {
		if paused, err := l.resume(); err != nil {
			return err
		} else if paused {
			_ = notify.Sleep(ctx, resumeInterval, nil) // the loop looks at ctx
			l.grown.Ring()
			continue
		}
		threshold := l.config.SnapshotBytes
		if interval > 0 && time.Since(last) >= interval {
			threshold = 1
		}
		if err := l.awaitLull(ctx); err != nil {
			return nil //nolint:nilerr // ctx has ended
		}
		snapshot, due, err := l.roll(threshold)
		if err == nil && due {
			err, last = l.store(snapshot), time.Now()
			taken.Ring()
		}
		if err == nil {
			err = l.journal.Prune(l.config.RetentionBytes, l.config.RetentionTime)
		}
		if l.dispensable && disk.IsFull(err) { // the snapshot can wait
			err, _ = nil, notify.Sleep(ctx, resumeInterval, nil)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// awaitLull holds back a snapshot that is due during a burst of writing. Every node's falls due at the same
// batch, and that is likeliest amid the failover of many partitions, which needs the processors more.
func (l *ledger) awaitLull(ctx context.Context) error {
	for seen, deadline := int64(0), time.Now().Add(maxLullWait); time.Now().Before(deadline); {
		tail := l.journal.Stats().TailBytes
		if tail < l.config.SnapshotBytes || tail >= 2*l.config.SnapshotBytes || tail-seen < burstBytes {
			break
		}
		seen = tail
		if err := notify.Sleep(ctx, lullInterval, nil); err != nil {
			return err
		}
	}
	return nil
}

// roll captures the state and begins a new segment, if this many bytes have been journaled since
// the last snapshot. A diverged state is never stored, so that the damage does not become permanent.
func (l *ledger) roll(threshold int64) (snapshot Snapshot, due bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	stats := l.journal.Stats()
	if l.diverged || stats.TailBytes < threshold || Position(stats.End) != l.applied.Get() {
		return Snapshot{}, false, nil
	}
	return l.config.StateMachine.Snapshot(), true, l.journal.Roll()
}
