package coordinator

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/broker/internal/coordinator/machine"
	"github.com/balsa/balsa/internal/coordination"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/publisher"
)

// patience is how long a request waits for a partition that is being loaded, or that the broker is about to hear of.
// Most are ready by then, and a client that is turned away backs off for longer.
const patience = 250 * time.Millisecond

var (
	refuse = machine.Refuse

	errNotCoordinator = refuse(kerr.NotCoordinator, "this broker is not the coordinator")
	errLoading        = refuse(kerr.CoordinatorLoadInProgress, "the coordinator is still loading its state")
)

// shards has a machine for each partition of an internal topic that the broker leads. It is safe for concurrent use.
type shards[M machine.Machine] struct {
	config     Config
	topic      string
	newMachine func() M
	// commitTimeout bounds the wait for one write.
	commitTimeout time.Duration
	// stepped, if set, is called under a shard's lock after each of its steps.
	stepped func(*shard[M])
	logger  *slog.Logger
	owned   prometheus.Gauge
	// changed is set when a shard has come, gone or been loaded. added rings for one that has yet to run.
	changed notify.Value[struct{}]
	added   notify.Bell

	mu sync.Mutex
	// terms keeps a partition after it is given up, so that a stale election cannot bring it back.
	terms   map[int32]term[M]
	stopped bool
}

// term is the newest that was heard of a partition. It has no shard if another broker leads.
type term[M machine.Machine] struct {
	epoch int32
	shard *shard[M]
}

func newShards[M machine.Machine](config Config, kind, topic string, commitTimeout time.Duration, newMachine func() M) *shards[M] {
	return &shards[M]{
		config: config, topic: topic, newMachine: newMachine, commitTimeout: commitTimeout,
		logger: config.Logger.With("coordinator", kind), added: notify.NewBell(), terms: map[int32]term[M]{},
		owned: promauto.With(config.Metrics).NewGauge(prometheus.GaugeOpts{
			Name:        "balsa_coordinator_partitions",
			Help:        "Partitions of its internal topic that a coordinator owns.",
			ConstLabels: prometheus.Labels{"coordinator": kind},
		}),
	}
}

// Elect implements [publisher.Coordinator]. An epoch that is not new is ignored.
func (all *shards[M]) Elect(partition, leaderEpoch int32) {
	all.mu.Lock()
	defer all.mu.Unlock()
	topic := all.config.Image().Topics().ByName(all.topic)
	if last, known := all.terms[partition]; topic != nil && !all.stopped && (!known || leaderEpoch > last.epoch) {
		all.replace(partition, term[M]{leaderEpoch, newShard(all, records.Partition{Topic: topic.ID(), Index: partition}, leaderEpoch)})
	}
}

// Resign implements [publisher.Coordinator]. An epoch older than the newest is ignored.
func (all *shards[M]) Resign(partition, leaderEpoch int32) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if leaderEpoch == publisher.TopicDeleted || leaderEpoch >= all.terms[partition].epoch {
		all.replace(partition, term[M]{epoch: leaderEpoch})
	}
}

// replace needs mu.
func (all *shards[M]) replace(partition int32, next term[M]) {
	if old := all.terms[partition].shard; old != nil {
		old.end()
		all.owned.Dec()
	}
	if all.terms[partition] = next; next.shard != nil {
		all.owned.Inc()
		all.added.Ring()
	}
	all.changed.Set(struct{}{})
}

// reload throws away a shard whose state is ahead of its log.
func (all *shards[M]) reload(s *shard[M]) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.terms[s.id.Index].shard == s {
		next := newShard(all, s.id, s.epoch)
		next.delay = reloadDelay
		all.replace(s.id.Index, term[M]{s.epoch, next})
	}
}

// run gives each shard a goroutine.
func (all *shards[M]) run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	for stopping := false; !stopping; {
		select {
		case <-all.added:
		case <-ctx.Done():
			stopping = true
		}
		all.mu.Lock()
		all.stopped = stopping
		for index, t := range all.terms {
			if stopping {
				all.replace(index, term[M]{epoch: t.epoch})
			} else if t.shard != nil && !t.shard.started {
				t.shard.started = true
				running.Go(t.shard.run)
			}
		}
		all.mu.Unlock()
	}
}

// shardOf returns the loaded shard that has a group or a transactional id.
func (all *shards[M]) shardOf(ctx context.Context, id string) (*shard[M], error) {
	return patiently(ctx, all, func() (*shard[M], bool, error) {
		topic := all.config.Image().Topics().ByName(all.topic)
		if topic == nil || topic.PartitionCount() == 0 {
			return nil, true, errNotCoordinator
		}
		return all.find(coordination.PartitionFor(id, topic))
	})
}

func (all *shards[M]) shardAt(ctx context.Context, partition int32) (*shard[M], error) {
	return patiently(ctx, all, func() (*shard[M], bool, error) { return all.find(partition) })
}

// everyShard fails if any is not loaded.
func (all *shards[M]) everyShard(ctx context.Context) ([]*shard[M], error) {
	return patiently(ctx, all, func() (found []*shard[M], soon bool, err error) {
		topic := all.config.Image().Topics().ByName(all.topic)
		for index := int32(0); topic != nil && index < topic.PartitionCount(); index++ {
			if s, soon, err := all.find(index); soon {
				return nil, true, err
			} else if s != nil {
				found = append(found, s)
			}
		}
		return found, false, nil
	})
}

// loadedShards does not wait.
func (all *shards[M]) loadedShards() (found []*shard[M]) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, t := range all.terms {
		if t.shard != nil && t.shard.loaded.Load() {
			found = append(found, t.shard)
		}
	}
	return found
}

// find reports with an error whether waiting may help.
func (all *shards[M]) find(partition int32) (s *shard[M], soon bool, err error) {
	topic := all.config.Image().Topics().ByName(all.topic)
	if topic == nil {
		return nil, false, errNotCoordinator
	}
	state, _ := topic.Partition(partition)
	all.mu.Lock()
	defer all.mu.Unlock()
	switch s := all.terms[partition].shard; {
	case state.Leader != all.config.Node.ID || all.stopped:
		return nil, false, errNotCoordinator
	case s == nil || s.epoch != state.LeaderEpoch || !s.loaded.Load():
		return nil, true, errLoading
	default:
		return s, false, nil
	}
}

// patiently looks again at each change, for as long as that may help and patience lasts.
func patiently[M machine.Machine, T any](ctx context.Context, all *shards[M], look func() (T, bool, error)) (T, error) {
	found, soon, err := look()
	if !soon {
		return found, err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		_, changed := all.changed.Watch()
		if found, soon, err = look(); !soon || ctx.Err() != nil {
			return found, err
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}
