package report

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/spec"
	"github.com/balsa/balsa/proto/apipb"
)

// TimeLayout is that of an instance's errors and log lines.
const TimeLayout = "2006-01-02T15:04:05.000Z07:00"

// Function is a function, a source or a sink, with its instances.
type Function struct {
	Name     string `json:"name"`
	Kind     string `json:"kind"`
	Status   string `json:"status"`
	Owner    string `json:"owner"`
	Revision int64  `json:"revision"`
	// Group has its place in the inputs.
	Group         string            `json:"group,omitempty"`
	Options       map[string]string `json:"options"`
	Instances     []Instance        `json:"instances"`
	CreatedTopics []string          `json:"created_topics,omitempty"`
}

// Instance counts from when it was given to its worker.
type Instance struct {
	Instance      int32             `json:"instance"`
	Worker        *int32            `json:"worker"`
	Status        string            `json:"status"`
	Read          int64             `json:"read"`
	Written       int64             `json:"written"`
	Failures      int64             `json:"failures"`
	DeadLetters   int64             `json:"dead_letters"`
	Dropped       int64             `json:"dropped"`
	Restarts      int64             `json:"restarts"`
	LastError     string            `json:"last_error,omitempty"`
	LastErrorTime string            `json:"last_error_time,omitempty"`
	Metrics       map[string]Metric `json:"metrics,omitempty"`
}

// Metric sums up what a function has observed under one name.
type Metric struct {
	Count int64 `json:"count"`
	// Sum and Last are numbers, or text where JSON has none.
	Sum  any `json:"sum"`
	Last any `json:"last"`
}

func jsonNumber(value float64) any {
	if _, err := json.Marshal(value); err != nil {
		return fmt.Sprint(value)
	}
	return value
}

// PhaseOf says in a word how an instance does.
func PhaseOf(in *apipb.InstanceStatus) string {
	if in.Phase == apipb.InstanceStatus_PHASE_UNSPECIFIED {
		return "unknown"
	}
	return strings.ToLower(strings.TrimPrefix(in.Phase.String(), "PHASE_"))
}

// DescribeFunction gives a function the status of its worst instance.
func DescribeFunction(r image.Function, instances []*apipb.InstanceStatus) Function {
	d := Function{
		Name: r.Name, Kind: spec.KindName(r.Kind), Status: "stopped", Owner: r.Owner, Revision: r.Revision,
		Options: map[string]string{}, Instances: []Instance{},
	}
	if len(r.Inputs) > 0 {
		d.Group = spec.Group(r)
	}
	for _, value := range spec.Values(r.FunctionSpec) {
		if value.Text != "" {
			d.Options[value.Name] = value.Text
		}
	}
	order := []string{"stopped", "running", "starting", "unknown", "unassigned", "failing"}
	for _, in := range instances {
		one := Instance{
			Instance: in.Instance, Status: PhaseOf(in), Read: in.Read, Written: in.Written, Failures: in.Failures, DeadLetters: in.DeadLetters,
			Dropped: in.Dropped, Restarts: in.Restarts, LastError: in.LastError, Metrics: map[string]Metric{},
		}
		if in.Worker >= 0 {
			one.Worker = &in.Worker
		}
		if in.LastError != "" {
			one.LastErrorTime = time.UnixMilli(in.LastErrorTimeMs).UTC().Format(TimeLayout)
		}
		for _, m := range in.Metrics {
			one.Metrics[m.Name] = Metric{m.Count, jsonNumber(m.Sum), jsonNumber(m.Last)}
		}
		if d.Instances = append(d.Instances, one); slices.Index(order, one.Status) > slices.Index(order, d.Status) {
			d.Status = one.Status
		}
	}
	return d
}
