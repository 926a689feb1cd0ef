package mqtt

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	connected              prometheus.Gauge
	received, sent, gaps   prometheus.Counter
	dropped, disconnection *prometheus.CounterVec
}

func newMetrics(s *server) *metrics {
	with := promauto.With(s.registerer)
	counter := func(name, help string) prometheus.CounterOpts {
		return prometheus.CounterOpts{Name: "balsa_mqtt_" + name + "_total", Help: help}
	}
	return &metrics{
		connected: with.NewGauge(prometheus.GaugeOpts{Name: "balsa_mqtt_connections", Help: "MQTT clients that have a session here."}),
		received:  with.NewCounter(counter("received_messages", "Messages of MQTT clients that have been stored.")),
		sent:      with.NewCounter(counter("sent_messages", "Messages that have been sent to MQTT clients.")),
		gaps:      with.NewCounter(counter("gaps", "The times that records were deleted before a session had read them.")),
		dropped:   with.NewCounterVec(counter("dropped_messages", "Messages that were refused, or not sent to a subscriber."), []string{"reason"}),
		disconnection: with.NewCounterVec(counter("closed_connections", "MQTT connections that the broker has refused or closed, by the reason code of MQTT 5."),
			[]string{"code"}),
	}
}

// showSizes needs the hub and the retained messages.
func (*metrics) showSizes(s *server) {
	gauge := func(name, help string, value func() int64) {
		promauto.With(s.registerer).NewGaugeFunc(prometheus.GaugeOpts{Name: "balsa_mqtt_" + name, Help: help}, func() float64 { return float64(value()) })
	}
	gauge("subscriptions", "Subscriptions of the MQTT clients that are connected here.", func() int64 { n, _ := s.hub.Size(); return int64(n) })
	gauge("lagging_sessions", "Connected sessions whose next messages wait in the log.", func() int64 { _, n := s.hub.Size(); return int64(n) })
	gauge("retained_messages", "Retained messages.", func() int64 { n, _ := s.retained.Size(); return int64(n) })
	gauge("retained_bytes", "What the retained messages count against max.retained.bytes.", func() int64 { _, n := s.retained.Size(); return n })
}
