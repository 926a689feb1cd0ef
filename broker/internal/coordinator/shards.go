package coordinator

import (
	"cmp"
	"log/slog"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/balsa/balsa/publisher"
)

// ownership knows which partitions a coordinator owns, and at which epoch. It is safe for
// concurrent use.
type ownership struct {
	logger *slog.Logger
	owned  prometheus.Gauge

	mu sync.Mutex
	// terms keeps a partition after it is given up, so that a stale election cannot bring it back.
	terms map[int32]term
}

// term is the newest that was heard of a partition.
type term struct {
	epoch int32
	owned bool
}

func newOwnership(kind string, logger *slog.Logger, metrics prometheus.Registerer) *ownership {
	return &ownership{
		logger: cmp.Or(logger, slog.New(slog.DiscardHandler)).With("coordinator", kind),
		owned: promauto.With(metrics).NewGauge(prometheus.GaugeOpts{
			Name:        "balsa_coordinator_partitions",
			Help:        "Partitions of its internal topic that a coordinator owns.",
			ConstLabels: prometheus.Labels{"coordinator": kind},
		}),
		terms: map[int32]term{},
	}
}

// Elect implements [publisher.Coordinator]. An epoch that is not new is ignored.
func (o *ownership) Elect(partition, leaderEpoch int32) {
	o.mu.Lock()
	defer o.mu.Unlock()
	last, known := o.terms[partition]
	if known && leaderEpoch <= last.epoch {
		o.logger.Debug("ignored a stale election", "partition", partition, "epoch", leaderEpoch, "newest", last.epoch)
		return
	}
	o.terms[partition] = term{epoch: leaderEpoch, owned: true}
	if !last.owned {
		o.owned.Inc()
	}
	o.logger.Debug("elected", "partition", partition, "epoch", leaderEpoch)
}

// Resign implements [publisher.Coordinator]. An epoch older than the newest is ignored.
func (o *ownership) Resign(partition, leaderEpoch int32) {
	o.mu.Lock()
	defer o.mu.Unlock()
	last := o.terms[partition]
	switch {
	case leaderEpoch == publisher.TopicDeleted:
		delete(o.terms, partition)
	case leaderEpoch < last.epoch:
		o.logger.Debug("ignored a stale resignation", "partition", partition, "epoch", leaderEpoch, "newest", last.epoch)
		return
	default:
		o.terms[partition] = term{epoch: leaderEpoch}
	}
	if last.owned {
		o.owned.Dec()
		o.logger.Debug("resigned", "partition", partition, "epoch", leaderEpoch)
	}
}
