package function

import (
	"bytes"
	"log/slog"
	"maps"
)

// Tester runs a function in a plain Go test, with the state of one partition. The zero value is ready for use.
type Tester struct {
	Config, Secrets map[string]string
	// Values and Counters are the state, and Metrics has all that was observed.
	Values   map[string][]byte
	Counters map[string]int64
	Metrics  map[string][]float64
}

// Process calls a function with one record. It returns what that has emitted, with no Topic, and published, with one.
// After an error it returns nothing, and the state is as it was.
func (t *Tester) Process(f Func, record Record) ([]Record, error) {
	if t.Metrics == nil {
		t.Metrics = map[string][]float64{}
	}
	attempt := &trial{input: record, values: map[string][]byte{}, counters: map[string]int64{}, metrics: t.Metrics}
	maps.Copy(attempt.values, t.Values)
	maps.Copy(attempt.counters, t.Counters)
	if err := f(&Context{host: attempt, record: record, name: "test", instances: 1, config: t.Config, secrets: t.Secrets, logger: slog.Default()}); err != nil {
		return nil, err
	}
	t.Values, t.Counters = attempt.values, attempt.counters
	return attempt.emitted, nil
}

// trial is the host of one call in a test.
type trial struct {
	input    Record
	emitted  []Record
	values   map[string][]byte
	counters map[string]int64
	metrics  map[string][]float64
}

func (t *trial) emit(topic string, r *Record) {
	record := Record{Topic: topic, Key: bytes.Clone(r.Key), Value: bytes.Clone(r.Value), Time: r.Time}
	for _, h := range r.Headers {
		record.Headers = append(record.Headers, Header{h.Key, bytes.Clone(h.Value)})
	}
	if record.Time.IsZero() {
		record.Time = t.input.Time
	}
	t.emitted = append(t.emitted, record)
}

func (t *trial) get(key string) []byte              { return bytes.Clone(t.values[key]) }
func (t *trial) counter(key string) int64           { return t.counters[key] }
func (t *trial) observe(name string, value float64) { t.metrics[name] = append(t.metrics[name], value) }

func (t *trial) put(key string, value []byte) {
	if t.values[key] = value; value == nil {
		delete(t.values, key)
	}
}

func (t *trial) add(key string, amount int64) {
	if t.counters[key] += amount; t.counters[key] == 0 {
		delete(t.counters, key)
	}
}
