package kafka

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/balsa/balsa/internal/metric"
)

type metrics struct {
	requests       *prometheus.CounterVec
	requestSeconds *prometheus.HistogramVec
	badFrames      *prometheus.CounterVec
	fetchedBytes   prometheus.Counter
}

func newMetrics(registerer prometheus.Registerer) *metrics {
	with := promauto.With(registerer)
	m := &metrics{
		requests: with.NewCounterVec(prometheus.CounterOpts{
			Name: "balsa_kafka_requests_total", Help: "Kafka requests answered.",
		}, []string{"api"}),
		requestSeconds: with.NewHistogramVec(
			metric.Seconds("balsa_kafka_request_seconds",
				"Time from a Kafka request's last byte until its answer was ready."),
			[]string{"api"}),
		fetchedBytes: with.NewCounter(prometheus.CounterOpts{
			Name: "balsa_kafka_fetched_bytes_total", Help: "Bytes of batches sent to Kafka consumers.",
		}),
		badFrames: with.NewCounterVec(prometheus.CounterOpts{
			Name: "balsa_kafka_bad_frames_total", Help: "Kafka requests that got no answer, and cost their connection.",
		}, []string{"reason"}),
	}
	for _, why := range [...]reason{malformed, tooLarge, unsupported, noMemory, panicked} {
		m.badFrames.WithLabelValues(string(why)) // an alert needs the series to exist at 0
	}
	return m
}
