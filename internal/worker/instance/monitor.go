package instance

import (
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/balsa/balsa/proto/apipb"
)

const (
	maxMetrics         = 100
	maxMetricNameBytes = 100
)

// Monitor is what can be seen of an instance, through all its restarts. It is safe for concurrent use.
type Monitor struct {
	// Log gets the lines of the module and the connector, and those about the instance.
	Log func(level slog.Level, line string)
	// Troubled, if set, is also told of each failure.
	Troubled func(why string)

	read, written, failures, deadLetters, dropped, restarts atomic.Int64
	phase                                                   atomic.Int32

	mu        sync.Mutex
	lastError string
	errorTime time.Time
	metrics   map[string]*apipb.FunctionMetric
}

// Status returns a copy, without the fields that say which instance it is.
func (m *Monitor) Status() *apipb.InstanceStatus {
	status := &apipb.InstanceStatus{
		Phase: max(apipb.InstanceStatus_Phase(m.phase.Load()), apipb.InstanceStatus_PHASE_STARTING), Read: m.read.Load(), Written: m.written.Load(),
		Failures: m.failures.Load(), DeadLetters: m.deadLetters.Load(), Dropped: m.dropped.Load(), Restarts: m.restarts.Load(),
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if status.LastError = m.lastError; m.lastError != "" {
		status.LastErrorTimeMs = m.errorTime.UnixMilli()
	}
	for _, name := range slices.Sorted(maps.Keys(m.metrics)) {
		status.Metrics = append(status.Metrics, proto.CloneOf(m.metrics[name]))
	}
	return status
}

// Fail notes what holds the instance up.
func (m *Monitor) Fail(err error) {
	m.note(err)
	m.phase.Store(int32(apipb.InstanceStatus_PHASE_FAILING))
}

// note is for an error that holds nothing up.
func (m *Monitor) note(err error) {
	why := strings.ToValidUTF8(fmt.Sprintf("%.2000s", err), "?")
	m.Log(slog.LevelError, why)
	m.mu.Lock()
	m.lastError, m.errorTime = why, time.Now()
	m.mu.Unlock()
	if m.Troubled != nil {
		m.Troubled(why)
	}
}

func (m *Monitor) running() { m.phase.Store(int32(apipb.InstanceStatus_PHASE_RUNNING)) }

func (m *Monitor) observe(name []byte, value float64) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	metric := m.metrics[string(name)]
	if metric == nil {
		if len(m.metrics) >= maxMetrics || len(name) > maxMetricNameBytes || strings.ToValidUTF8(string(name), "") != string(name) {
			return fmt.Errorf("it observes %.120q, and may have %d metrics with names of %d bytes of UTF-8", name, maxMetrics, maxMetricNameBytes)
		}
		if m.metrics == nil {
			m.metrics = map[string]*apipb.FunctionMetric{}
		}
		metric = &apipb.FunctionMetric{Name: string(name)}
		m.metrics[metric.Name] = metric
	}
	metric.Count, metric.Sum, metric.Last = metric.Count+1, metric.Sum+value, value
	return nil
}
