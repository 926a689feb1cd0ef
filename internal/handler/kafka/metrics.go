package kafka

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/balsa/balsa/internal/metric"
	"github.com/balsa/balsa/internal/quota"
)

type metrics struct {
	requests         *prometheus.CounterVec
	requestSeconds   *prometheus.HistogramVec
	badFrames        *prometheus.CounterVec
	fetchedBytes     prometheus.Counter
	throttledSeconds *prometheus.CounterVec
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
		throttledSeconds: with.NewCounterVec(prometheus.CounterOpts{
			Name: "balsa_kafka_throttled_seconds_total", Help: "Time that Kafka clients were told to wait for their quotas.",
		}, []string{"quota"}),
		badFrames: with.NewCounterVec(prometheus.CounterOpts{
			Name: "balsa_kafka_bad_frames_total", Help: "Kafka requests that cost their connection.",
		}, []string{"reason"}),
	}
	for _, why := range [...]reason{malformed, tooLarge, unsupported, noMemory, notLoggedIn, loginFailed, panicked} {
		m.badFrames.WithLabelValues(string(why)) // an alert needs the series to exist at 0
	}
	for _, key := range [...]string{quota.ProducedBytes, quota.FetchedBytes, quota.RequestTime, quota.Mutations} {
		m.throttledSeconds.WithLabelValues(key)
	}
	return m
}
