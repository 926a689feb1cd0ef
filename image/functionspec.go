package image

import (
	"maps"
	"slices"

	"github.com/balsa/balsa/proto/metadatapb"
)

// FunctionSpec is what a user has asked to have run. [metadatapb.FunctionSpec] describes the fields.
type FunctionSpec struct {
	Name                     string
	Kind                     metadatapb.FunctionSpec_Kind
	Inputs                   []string
	Output                   string
	Wasm                     string
	Connector                string
	Options, Config, Secrets map[string]string
	Guarantee                metadatapb.FunctionSpec_Guarantee
	Parallelism              int32
	Workers                  []int32
	FromLatest               bool
	DeadLetter               string
	Attempts                 int32
	BackoffMs, TimeoutMs     int64
	MemoryBytes              int64
}

// Instances returns how many the function has.
func (s FunctionSpec) Instances() int32 { return max(s.Parallelism, 1) }

// MayRunOn reports whether a worker is among those that the spec allows.
func (s FunctionSpec) MayRunOn(worker int32) bool {
	return len(s.Workers) == 0 || slices.Contains(s.Workers, worker)
}

func functionSpecFrom(r *metadatapb.FunctionSpec) FunctionSpec {
	return FunctionSpec{
		Name: r.GetName(), Kind: r.GetKind(), Inputs: append([]string(nil), r.GetInputs()...), Output: r.GetOutput(), Wasm: r.GetWasm(),
		Connector: r.GetConnector(), Options: settingsFrom(r.GetOptions()), Config: settingsFrom(r.GetConfig()), Secrets: settingsFrom(r.GetSecrets()),
		Guarantee: r.GetGuarantee(), Parallelism: r.GetParallelism(), Workers: append([]int32(nil), r.GetWorkers()...), FromLatest: r.GetFromLatest(),
		DeadLetter: r.GetDeadLetter(), Attempts: r.GetAttempts(), BackoffMs: r.GetBackoffMs(), TimeoutMs: r.GetTimeoutMs(), MemoryBytes: r.GetMemoryBytes(),
	}
}

func (s FunctionSpec) proto() *metadatapb.FunctionSpec {
	return &metadatapb.FunctionSpec{
		Name: s.Name, Kind: s.Kind, Inputs: slices.Clone(s.Inputs), Output: s.Output, Wasm: s.Wasm,
		Connector: s.Connector, Options: settingsProto(s.Options), Config: settingsProto(s.Config), Secrets: settingsProto(s.Secrets),
		Guarantee: s.Guarantee, Parallelism: s.Parallelism, Workers: slices.Clone(s.Workers), FromLatest: s.FromLatest,
		DeadLetter: s.DeadLetter, Attempts: s.Attempts, BackoffMs: s.BackoffMs, TimeoutMs: s.TimeoutMs, MemoryBytes: s.MemoryBytes,
	}
}

func settingsFrom(list []*metadatapb.Setting) map[string]string {
	if len(list) == 0 {
		return nil
	}
	settings := map[string]string{}
	for _, setting := range list {
		settings[setting.GetKey()] = setting.GetValue()
	}
	return settings
}

func settingsProto(settings map[string]string) (list []*metadatapb.Setting) {
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		list = append(list, &metadatapb.Setting{Key: key, Value: settings[key]})
	}
	return list
}

func (d digest) functionSpec(s FunctionSpec) digest {
	d = d.text(s.Name).number(int64(s.Kind)).number(int64(len(s.Inputs)))
	for _, input := range s.Inputs {
		d = d.text(input)
	}
	d = d.text(s.Output).text(s.Wasm).text(s.Connector)
	for _, settings := range []map[string]string{s.Options, s.Config, s.Secrets} {
		d = d.number(int64(len(settings)))
		for _, key := range slices.Sorted(maps.Keys(settings)) {
			d = d.text(key).text(settings[key])
		}
	}
	return d.number(int64(s.Guarantee)).number(int64(s.Parallelism)).numbers(s.Workers).flag(s.FromLatest).text(s.DeadLetter).
		number(int64(s.Attempts)).number(s.BackoffMs).number(s.TimeoutMs).number(s.MemoryBytes)
}

func (d digest) numbers(list []int32) digest {
	d = d.number(int64(len(list)))
	for _, n := range list {
		d = d.number(int64(n))
	}
	return d
}
