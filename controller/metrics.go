package controller

import (
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/balsa/balsa/controller/internal/decide"
	"github.com/balsa/balsa/internal/metric"
)

type metrics struct {
	operations    *prometheus.CounterVec
	elections     *prometheus.CounterVec
	fencings      prometheus.Counter
	rejected      prometheus.Counter
	batchBytes    prometheus.Histogram
	commitSeconds prometheus.Histogram
}

func newMetrics(registerer prometheus.Registerer, c *controller) *metrics {
	with := promauto.With(registerer)
	gauge := func(name, help string, value func() int) {
		with.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(value()) })
	}
	gauge("balsa_controller_active", "1 on the active controller, and 0 on those that stand by.", func() int {
		if c.active.Get().leads() {
			return 1
		}
		return 0
	})
	gauge("balsa_controller_queue_length", "Requests that wait for the write loop.", func() int {
		if w := c.active.Get(); w != nil {
			return len(w.queue)
		}
		return 0
	})
	brokers := func(fenced bool) func() int {
		return func() (count int) {
			for broker := range c.config.Image().Cluster().Brokers() {
				if broker.Fenced == fenced {
					count++
				}
			}
			return count
		}
	}
	gauge("balsa_controller_fenced_brokers", "Registered brokers that are fenced.", brokers(true))
	gauge("balsa_controller_unfenced_brokers", "Registered brokers that are not fenced.", brokers(false))

	m := &metrics{
		operations: with.NewCounterVec(prometheus.CounterOpts{
			Name: "balsa_controller_operations_total", Help: "Operations committed, by the kind of their cause.",
		}, []string{"kind"}),
		elections: with.NewCounterVec(prometheus.CounterOpts{
			Name: "balsa_controller_elections_total", Help: "Partition leaders elected, by the ground for the choice.",
		}, []string{"kind"}),
		fencings: with.NewCounter(prometheus.CounterOpts{
			Name: "balsa_controller_fencings_total", Help: "Times that a broker was fenced.",
		}),
		rejected: with.NewCounter(prometheus.CounterOpts{
			Name: "balsa_controller_rejected_decisions_total", Help: "Decisions whose records could not be written.",
		}),
		batchBytes: with.NewHistogram(prometheus.HistogramOpts{
			Name: "balsa_controller_batch_bytes", Help: "Size of the operations in a batch.",
			Buckets: prometheus.ExponentialBuckets(64, 4, 9),
		}),
		commitSeconds: with.NewHistogram(metric.Seconds("balsa_controller_commit_seconds", "Time to commit a batch.")),
	}
	m.elections.WithLabelValues(decide.UncleanElection.String()) // an alert needs the series to exist at 0
	return m
}

func (m *metrics) committed(b *batch, took time.Duration) {
	m.commitSeconds.Observe(took.Seconds())
	m.batchBytes.Observe(float64(b.bytes - batchFrameBytes))
	for _, operation := range b.operations {
		kind := strings.TrimPrefix(operation.GetCause().GetKind().String(), "CAUSE_KIND_")
		m.operations.WithLabelValues(strings.ToLower(kind)).Inc()
		for _, record := range operation.GetRecords() {
			if record.GetChangeBroker().GetFenced() {
				m.fencings.Inc()
			}
		}
	}
	for kind, count := range b.elections {
		if count > 0 {
			m.elections.WithLabelValues(decide.Election(kind).String()).Add(float64(count))
		}
	}
}
