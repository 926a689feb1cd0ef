package broker

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	heartbeatFailures prometheus.Counter
}

func newMetrics(registerer prometheus.Registerer, b *broker) metrics {
	with := promauto.With(registerer)
	with.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "balsa_broker_fenced", Help: "1 if this broker is fenced, or has not caught up with its registration.",
	}, func() float64 {
		if self, ok := b.Registration(b.config.Cache.Image()); ok && !self.Fenced {
			return 0
		}
		return 1
	})
	return metrics{
		heartbeatFailures: with.NewCounter(prometheus.CounterOpts{
			Name: "balsa_broker_heartbeat_failures_total", Help: "Heartbeats that the controller did not accept in time.",
		}),
	}
}
