package loader

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/balsa/balsa/internal/metric"
)

type metrics struct {
	applySeconds   prometheus.Histogram
	snapshots      prometheus.Counter
	diverged       prometheus.Gauge
	publishSeconds *prometheus.HistogramVec
	publishErrors  *prometheus.CounterVec
}

func newMetrics(registerer prometheus.Registerer, l *MetadataLoader) *metrics {
	with := promauto.With(registerer)
	gauge := func(name, help string, value func() int64) {
		with.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(value()) })
	}
	gauge("balsa_loader_applied_offset", "Offset of the last batch applied.",
		func() int64 { return l.Image().Provenance().Position.Offset })
	gauge("balsa_loader_published_offset", "Offset of the last image published, or -1 until the node has caught up.",
		func() int64 {
			if img := l.published.Get(); img != nil {
				return img.Provenance().Position.Offset
			}
			return -1
		})
	gauge("balsa_image_topics", "Topics in the image.", func() int64 { return int64(l.Image().Topics().Len()) })
	gauge("balsa_image_partitions", "Partitions in the image.",
		func() int64 { return int64(l.Image().Topics().PartitionCount()) })

	return &metrics{
		applySeconds: with.NewHistogram(
			metric.Seconds("balsa_delta_apply_seconds", "Time to replay one batch into an image.")),
		snapshots: with.NewCounter(prometheus.CounterOpts{
			Name: "balsa_loader_snapshots_total", Help: "Snapshots loaded.",
		}),
		diverged: with.NewGauge(prometheus.GaugeOpts{
			Name: "balsa_loader_diverged",
			Help: "1 if this node's image has not the fingerprint that the controller stated.",
		}),
		publishSeconds: with.NewHistogramVec(
			metric.Seconds("balsa_publisher_seconds", "Time that a publisher took over one delta."), []string{"publisher"}),
		publishErrors: with.NewCounterVec(prometheus.CounterOpts{
			Name: "balsa_publisher_errors_total", Help: "Deltas that a publisher failed on.",
		}, []string{"publisher"}),
	}
}
