// Package metric holds what balsa's Prometheus metrics have in common.
package metric

import "github.com/prometheus/client_golang/prometheus"

// Seconds describes a histogram of durations, with buckets from 50 µs to 13 s.
func Seconds(name, help string) prometheus.HistogramOpts {
	return prometheus.HistogramOpts{Name: name, Help: help, Buckets: prometheus.ExponentialBuckets(50e-6, 4, 10)}
}
