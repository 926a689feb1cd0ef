package replica

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	expands, shrinks, failures prometheus.Counter
}

func newMetrics(registerer prometheus.Registerer, m *ReplicaManager) *metrics {
	with := promauto.With(registerer)
	gauge := func(name, help string, labels prometheus.Labels, value func() int) {
		with.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: labels}, func() float64 {
			m.mu.Lock()
			defer m.mu.Unlock()
			return float64(value())
		})
	}
	gauge("balsa_replica_leaders", "Partitions that this broker leads.", nil, func() int { return m.leading.count })
	gauge("balsa_replica_followers", "Replicas on this broker that do not lead.", nil,
		func() int { return m.partitions.count - m.leading.count })
	gauge("balsa_replica_under_replicated", "Partitions that this broker leads with a replica out of sync.", nil,
		func() int { return m.leading.underReplicated.count })
	gauge("balsa_replica_awaiting_election", "Replicas whose logs an election of the best log needs to know.", nil,
		func() int { return m.reports.awaited.count })

	const streams, streamsHelp = "balsa_replica_streams", "Open replication streams, by this broker's role on them."
	gauge(streams, streamsHelp, prometheus.Labels{"role": "leader"}, func() int { return len(m.leading.streams) })
	gauge(streams, streamsHelp, prometheus.Labels{"role": "follower"}, func() (open int) {
		for _, stream := range m.following.streams {
			if stream.open {
				open++
			}
		}
		return open
	})

	counter := func(name, help string) prometheus.Counter {
		return with.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	return &metrics{
		expands:  counter("balsa_replica_isr_expands_total", "Accepted proposals of this broker that enlarged an ISR."),
		shrinks:  counter("balsa_replica_isr_shrinks_total", "Accepted proposals of this broker that reduced an ISR."),
		failures: counter("balsa_replica_isr_failures_total", "Proposals of this broker that were refused or unanswered."),
	}
}

func (m *metrics) count(sent *proposal, result outcome) {
	switch {
	case result != outcomeAccepted:
		m.failures.Inc()
	case sent.growth > 0:
		m.expands.Inc()
	case sent.growth < 0:
		m.shrinks.Inc()
	}
}
