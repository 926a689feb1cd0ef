package coordinator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/broker/internal/coordinator/machine"
	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/internal/seam"
)

const (
	// batchBytes is the size at which a step's output goes on in another batch, where it may.
	batchBytes = 256 << 10
	// reloadDelay keeps a log that takes no writes from being read over and over.
	reloadDelay = time.Second
)

// shard is one load of one partition. It ends when the leader epoch does, or an append fails.
type shard[M machine.Machine] struct {
	all   *shards[M]
	id    records.Partition
	epoch int32
	life  context.Context
	end   context.CancelFunc
	// started needs the owner's lock.
	started bool
	delay   time.Duration
	loaded  atomic.Bool
	// sooner rings when the machine's next tick has moved up.
	sooner notify.Bell
	// helpers are started under mu while it lives.
	helpers sync.WaitGroup

	// mu is held for a step, append and all.
	mu      sync.Mutex
	machine M
	// committed waits for all that has been written.
	committed waitFunc
	nextTick  time.Time
}

func newShard[M machine.Machine](all *shards[M], id records.Partition, epoch int32) *shard[M] {
	s := &shard[M]{all: all, id: id, epoch: epoch, sooner: notify.NewBell()}
	s.life, s.end = context.WithCancel(context.Background())
	return s
}

// run loads the machine, and then keeps its time.
func (s *shard[M]) run() {
	defer func() {
		s.mu.Lock() // so that no step is starting a helper
		defer s.helpers.Wait()
		s.mu.Unlock()
	}()
	if notify.Sleep(s.life, s.delay, nil) != nil {
		return
	}
	for backoff := (notify.Backoff{Min: 50 * time.Millisecond, Max: 30 * time.Second}); ; {
		err := s.load()
		if err == nil {
			break
		}
		if !moved(err) && s.life.Err() == nil {
			s.all.logger.Error("cannot load a partition, and will try again", "partition", s.id.Index, "error", err)
		}
		if backoff.Sleep(s.life, nil) != nil {
			return
		}
	}
	s.mu.Lock()
	s.loaded.Store(true) // before the step takes its image, so that whoever has a later one tells this shard too
	err := s.stepLocked(func(m M) error { m.Loaded(); return nil })
	s.mu.Unlock()
	for s.all.changed.Set(struct{}{}); err == nil; {
		s.mu.Lock()
		s.nextTick = s.machine.Base().Next()
		wait := cmp.Or(s.nextTick, seam.Now().Add(24*time.Hour)).Sub(seam.Now())
		s.mu.Unlock()
		if err = notify.Sleep(s.life, wait, s.sooner); err == nil {
			err = s.step(func(m M) error { m.Tick(); return nil })
		}
	}
	<-s.life.Done()
}

// load reads to the end of the log. What is not committed yet will be, under this leader, and answers wait for that.
func (s *shard[M]) load() error {
	m := s.all.newMachine()
	committed, err := s.all.config.Replicas.Replay(s.id, s.epoch, func(b batch.Batch) error {
		if err := replay(m, b); err != nil {
			return fmt.Errorf("the batch at offset %d: %w", b.Header().BaseOffset, err)
		}
		return s.life.Err()
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	s.machine, s.committed = m, committed
	return err
}

func replay(m machine.Machine, b batch.Batch) (err error) {
	h := b.Header()
	if h.Attributes.Has(batch.Control) {
		m.EndTransaction(h.ProducerID, h.Marker.Outcome == batch.Committed)
		return nil
	}
	unreadable := b.Each(func(r batch.Record) bool {
		err = m.Replay(machine.Record{Key: r.Key, Value: r.Value}, h.ProducerID)
		return err == nil
	})
	return cmp.Or(err, unreadable)
}

// step lets work use the machine, and appends what that writes. It returns work's error, unless the shard has ended.
func (s *shard[M]) step(work func(M) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stepLocked(work)
}

func (s *shard[M]) stepLocked(work func(M) error) error {
	core := s.machine.Base()
	if core.Now, core.Image = seam.Now(), s.all.config.Image(); !s.leads(core) {
		return errNotCoordinator
	}
	stored := false
	defer func() {
		if core.Image = nil; !stored { // which holds after a panic too
			s.all.reload(s)
		}
	}()
	outcome := work(s.machine)
	if err := s.store(core.Take()); err != nil {
		if !moved(err) {
			s.all.logger.Warn("cannot append to a partition, and will load it again", "partition", s.id.Index, "error", err)
		}
		return writeFailure(err)
	}
	if stored = true; s.all.stepped != nil {
		s.all.stepped(s)
	}
	if next := core.Next(); !next.IsZero() && (s.nextTick.IsZero() || next.Before(s.nextTick)) {
		s.nextTick = next
		s.sooner.Ring()
	}
	return outcome
}

// leads also makes sure that a machine never sees an image from after its term. So its successor knows every topic
// that it has known, and can take one that is missing for deleted.
func (s *shard[M]) leads(core *machine.Core) bool {
	topic := core.Image.Topics().ByID(s.id.Topic)
	if topic == nil || s.life.Err() != nil {
		return false
	}
	state, _ := topic.Partition(s.id.Index)
	return state.LeaderEpoch == s.epoch
}

// store needs mu.
func (s *shard[M]) store(units [][]machine.Record) error {
	var gathered []machine.Record
	bytes := 0
	for i, unit := range units {
		gathered = append(gathered, unit...)
		for _, r := range unit {
			bytes += len(r.Key) + len(r.Value)
		}
		if bytes < batchBytes && i < len(units)-1 {
			continue
		}
		if err := s.appendRecords(batch.Header{ProducerID: batch.NoProducer, ProducerEpoch: -1}, gathered, records.Guard{}); err != nil {
			return err
		}
		gathered, bytes = nil, 0
	}
	return nil
}

// appendRecords needs mu.
func (s *shard[M]) appendRecords(h batch.Header, all []machine.Record, guard records.Guard) error {
	h.FirstTimestamp, h.BaseSequence = seam.Now().UnixMilli(), batch.NoSequence
	builder := batch.NewBuilder(h)
	for i, r := range all {
		builder.Add(batch.Record{Offset: int64(i), Timestamp: h.FirstTimestamp, Key: r.Key, Value: r.Value})
	}
	b, err := builder.Finish(batch.Compression{})
	if err != nil {
		return err
	} else if len(b) > batch.MaxSize {
		return fmt.Errorf("%d bytes must be written together, and a batch holds %d", len(b), batch.MaxSize)
	}
	return s.append(b, guard)
}

// append needs mu.
func (s *shard[M]) append(b batch.Batch, guard records.Guard) error {
	committed, err := s.all.config.Replicas.AppendOwn(s.id, s.epoch, b, guard)
	if err == nil {
		s.committed = committed
	}
	return err
}

// settle waits until whatever the steps so far have seen or done is committed.
func (s *shard[M]) settle(ctx context.Context) error {
	s.mu.Lock()
	committed, ended := s.committed, s.life.Err() != nil
	s.mu.Unlock()
	if ended {
		return errNotCoordinator
	}
	ctx, cancel := context.WithTimeout(ctx, s.all.commitTimeout)
	defer cancel()
	return writeFailure(committed(ctx))
}

// do is a step whose outcome can be shown to a client.
func (s *shard[M]) do(ctx context.Context, work func(M) error) error {
	outcome := s.step(work)
	return cmp.Or(s.settle(ctx), outcome)
}

// writable turns a request away that would only add to what cannot be committed.
func (s *shard[M]) writable() error {
	return writeFailure(s.all.config.Replicas.Writable(s.id, s.epoch))
}

// What a request does to a machine, as a rule.
const (
	reads  = false
	writes = true
)

// shardFor is shardOf for a request.
func (all *shards[M]) shardFor(ctx context.Context, id string, writes bool) (*shard[M], error) {
	s, err := all.shardOf(ctx, id)
	if err == nil && writes {
		err = s.writable()
	}
	return s, err
}

// ask does a step on the shard that has an id.
func ask[M machine.Machine, T any](ctx context.Context, all *shards[M], id string, writes bool, work func(M) (T, error)) (answer T, err error) {
	s, err := all.shardFor(ctx, id, writes)
	if err != nil {
		return answer, err
	}
	err = s.do(ctx, func(m M) (err error) {
		answer, err = work(m)
		return err
	})
	return answer, err
}

// collect gathers a list from every shard.
func collect[M machine.Machine, T any](ctx context.Context, all *shards[M], list func(M) []T) (listed []T, err error) {
	every, err := all.everyShard(ctx)
	for i := 0; err == nil && i < len(every); i++ {
		err = every[i].do(ctx, func(m M) error {
			listed = append(listed, list(m)...)
			return nil
		})
	}
	if codeOf(err) == kerr.NotCoordinator { // which would tell a client nothing about whom to ask
		err = errLoading
	}
	return listed, err
}

// codeOf returns nil for nil.
func codeOf(err error) *kerr.Error {
	if refused, ok := errors.AsType[*nodepb.Error](err); ok {
		return kerr.TypedErrorForCode(int16(refused.GetCode()))
	} else if err != nil {
		return kerr.UnknownServerError
	}
	return nil
}

// moved reports whether an error of the log's says no more than that the broker does not lead at the epoch.
func moved(err error) bool {
	code := codeOf(err)
	return code == kerr.NotLeaderForPartition || code == kerr.FencedLeaderEpoch || code == kerr.UnknownLeaderEpoch
}

// writeFailure turns an error of the log's into one that has a client look for its coordinator, and try again.
func writeFailure(err error) error {
	switch code := codeOf(err); {
	case moved(err), code == kerr.KafkaStorageError:
		return refuse(kerr.NotCoordinator, "%v", err)
	case code == kerr.RequestTimedOut, code == kerr.NotEnoughReplicas:
		return refuse(kerr.CoordinatorNotAvailable, "the coordinator cannot store its state: %v", err)
	}
	return err
}
