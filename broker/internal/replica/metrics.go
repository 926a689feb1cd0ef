package replica

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	expands, shrinks, failures prometheus.Counter

	appendedRecords, appendedBytes, shippedBytes, copiedBytes prometheus.Counter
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
	gauge("balsa_replica_awaiting_election", "Replicas whose logs an election of the best log needs to know.", nil, func() (count int) {
		for _, p := range m.reports.awaited.members() {
			if m.awaitsReport(p.metadata()) {
				count++
			}
		}
		return count
	})
	gauge("balsa_replica_troubled", "Replicas whose disk is full or has failed, or whose log is damaged or incomplete.", nil,
		func() int { return m.trouble.replicas.count })
	gauge("balsa_replica_max_lag_records", "How far the slowest follower of a partition that this broker leads is behind.", nil, m.maxLag)
	gauge("balsa_log_open_files", "Files that the logs have open.", nil, m.store.OpenFiles)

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

		appendedRecords: counter("balsa_log_appended_records_total", "Records that this broker has taken from producers."),
		appendedBytes:   counter("balsa_log_appended_bytes_total", "Bytes of batches that this broker has taken from producers."),
		shippedBytes:    counter("balsa_replica_sent_bytes_total", "Bytes of batches that this broker has sent to followers."),
		copiedBytes:     counter("balsa_replica_received_bytes_total", "Bytes of batches that this broker has copied from leaders."),
	}
}

// maxLag needs mu.
func (m *ReplicaManager) maxLag() (lag int) {
	for _, p := range m.leading.unsettled.members() {
		end := p.log.Position().End.Offset
		for _, f := range p.leader.followers {
			if f.endOffset != unknownOffset {
				lag = max(lag, int(end-f.endOffset))
			}
		}
	}
	return lag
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
