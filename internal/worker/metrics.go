package worker

import (
	"context"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/balsa/balsa/proto/apipb"
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("balsa_function_"+name, help, append([]string{"function", "index"}, labels...), nil)
}

var (
	upMetric       = describe("up", "1 while an instance runs and nothing holds it up.")
	recordsMetric  = describe("records_total", "The records that an instance has read, written, failed at, made dead letters of, and dropped.", "outcome")
	restartsMetric = describe("restarts_total", "The times that an instance has begun again from what is stored.")
	observedMetric = describe("observed", "What a module has observed.", "name")
)

// collector has series only for the instances that the worker has.
type collector struct{ *Worker }

func (collector) Describe(to chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{upMetric, recordsMetric, restartsMetric, observedMetric} {
		to <- desc
	}
}

func (c collector) Collect(to chan<- prometheus.Metric) {
	response, _ := c.DescribeInstances(context.Background(), nil) // which cannot fail
	seen := map[[2]string]bool{}
	for _, s := range response.Runs {
		name, index, up := s.Function, strconv.Itoa(int(s.Instance)), 0.0
		if seen[[2]string{name, index}] { // one is on its way out
			continue
		}
		if seen[[2]string{name, index}] = true; s.Phase == apipb.InstanceStatus_PHASE_RUNNING {
			up = 1
		}
		to <- prometheus.MustNewConstMetric(upMetric, prometheus.GaugeValue, up, name, index)
		to <- prometheus.MustNewConstMetric(restartsMetric, prometheus.CounterValue, float64(s.Restarts), name, index)
		for outcome, count := range map[string]int64{"read": s.Read, "written": s.Written, "failed": s.Failures, "dead_letter": s.DeadLetters, "dropped": s.Dropped} {
			to <- prometheus.MustNewConstMetric(recordsMetric, prometheus.CounterValue, float64(count), name, index, outcome)
		}
		for _, m := range s.Metrics {
			to <- prometheus.MustNewConstSummary(observedMetric, uint64(m.Count), m.Sum, nil, name, index, m.Name)
		}
	}
}
