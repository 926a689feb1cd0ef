package metatest

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"
)

// Metric returns the whole number that a counter or a gauge shows. If label values are given, it is
// that of the series that has them all. It fails the test if there is no such series.
func Metric(t T, registry prometheus.Gatherer, name string, labelValues ...string) int {
	t.Helper()
	families, err := registry.Gather()
	require.NoError(t, err)
	for _, family := range families {
		for _, series := range family.GetMetric() {
			matches := 0
			for _, label := range series.GetLabel() {
				if slices.Contains(labelValues, label.GetValue()) {
					matches++
				}
			}
			if family.GetName() == name && matches == len(labelValues) {
				return int(series.GetCounter().GetValue() + series.GetGauge().GetValue())
			}
		}
	}
	require.Failf(t, "no such metric", "%s%v", name, labelValues)
	return 0
}
