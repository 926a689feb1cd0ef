package spec

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/proto/metadatapb"
)

// Draft is a spec in the making.
type Draft struct {
	image.FunctionSpec
	// WasmFile, if set, is the module whose digest is to become Wasm.
	WasmFile string
}

// Shape is how many values an option takes.
type Shape int

// An option is a single value, a list of them, or a list of KEY=VALUE.
const (
	Single Shape = iota
	List
	Pairs
)

// Option is both a flag and a key of a YAML file.
type Option struct {
	Name  string
	Shape Shape
	Usage string
	// notFor is a kind that has no such option.
	notFor metadatapb.FunctionSpec_Kind
	set    func(d *Draft, values []string) error
}

// Set gives an option its values. One that is empty gives it its default again. Pairs are added to those there are, and KEY= removes one.
func (o Option) Set(d *Draft, values ...string) error {
	if o.Shape == Single && len(values) != 1 {
		return fmt.Errorf("%s takes one value, and has %d", o.Name, len(values))
	}
	if err := o.set(d, values); err != nil {
		return fmt.Errorf("%s %w", o.Name, err)
	}
	return nil
}

// Options returns those of a kind.
func Options(kind metadatapb.FunctionSpec_Kind) []Option {
	return slices.DeleteFunc(slices.Clone(options), func(o Option) bool { return o.notFor == kind })
}

var options = []Option{
	{"input", List, "a `TOPIC` to read; may be repeated", Source, func(d *Draft, values []string) error {
		d.Inputs = members(values)
		return nil
	}},
	{"output", Single, "the `TOPIC` to write, which is created if need be", Sink, text(func(d *Draft) *string { return &d.Output })},
	{"wasm", Single, "the module's `FILE`; without one, records pass as they are", 0, func(d *Draft, values []string) error {
		d.Wasm, d.WasmFile = "", values[0]
		return nil
	}},
	{"connector", Single, "the connector's `NAME`", Function, text(func(d *Draft) *string { return &d.Connector })},
	{"option", Pairs, "`KEY=VALUE` for the connector; may be repeated", Function, pairs(func(d *Draft) *map[string]string { return &d.Options })},
	{"config", Pairs, "`KEY=VALUE` for the module; may be repeated", 0, pairs(func(d *Draft) *map[string]string { return &d.Config })},
	{"secret", Pairs, "`KEY=FILE`, a secret from the owner's folder on the workers; may be repeated", 0,
		pairs(func(d *Draft) *map[string]string { return &d.Secrets })},
	{"guarantee", Single, "at-most-once, at-least-once or effectively-once, as `WHICH` (default at-least-once)", 0, setGuarantee},
	{"parallelism", Single, "the `NUMBER` of instances (default 1)", 0, count(1, func(d *Draft) *int32 { return &d.Parallelism })},
	{"worker", List, "the `ID` of a node that may run it; may be repeated (default any)", 0, setWorkers},
	{"from", Single, "earliest or latest, as `WHERE` to begin in the inputs (default earliest)", Source, setFrom},
	{"dead-letter", Single, "the `TOPIC` for records that keep failing; without one they are tried for ever", 0,
		text(func(d *Draft) *string { return &d.DeadLetter })},
	{"retries", Single, "the `NUMBER` of further tries before a record is a dead letter (default 2)", 0, count(0, func(d *Draft) *int32 { return &d.Attempts })},
	{"backoff", Single, "the `DURATION` before the first retry, which then doubles (default 100ms)", 0, millis(func(d *Draft) *int64 { return &d.BackoffMs })},
	{"record-timeout", Single, "the `DURATION` that the module has for a record (default 10s)", 0, millis(func(d *Draft) *int64 { return &d.TimeoutMs })},
	{"memory", Single, "the `SIZE` of the module's memory, and of an instance's state (default 64MiB)", 0, setMemory},
}

func members(values []string) (all []string) {
	for _, value := range values {
		for member := range strings.SplitSeq(value, ",") {
			all = append(all, Present(strings.TrimSpace(member))...)
		}
	}
	return all
}

func want(value, what string) error { return fmt.Errorf("is %.100q, and must be %s", value, what) }

func text(field func(*Draft) *string) func(*Draft, []string) error {
	return func(d *Draft, values []string) error {
		*field(d) = values[0]
		return nil
	}
}

func pairs(field func(*Draft) *map[string]string) func(*Draft, []string) error {
	return func(d *Draft, values []string) error {
		settings, seen := map[string]string{}, map[string]bool{}
		maps.Copy(settings, *field(d))
		for _, pair := range values {
			key, value, found := strings.Cut(pair, "=")
			if key = strings.TrimSpace(key); !found || key == "" {
				return errors.New("must be of the form KEY=VALUE") // it is not quoted, since it may be a secret
			} else if seen[key] {
				return fmt.Errorf("has %.100q twice", key)
			}
			if seen[key], settings[key] = true, value; value == "" {
				delete(settings, key)
			}
		}
		*field(d) = settings
		return nil
	}
}

// count stores the least value as 1, since 0 stands for the default.
func count(least int64, field func(*Draft) *int32) func(*Draft, []string) error {
	return func(d *Draft, values []string) error {
		if *field(d) = 0; values[0] == "" {
			return nil
		}
		n, err := strconv.ParseInt(values[0], 10, 31)
		if err != nil || n < least {
			return want(values[0], fmt.Sprint("a whole number of at least ", least))
		}
		*field(d) = int32(n - least + 1)
		return nil
	}
}

func millis(field func(*Draft) *int64) func(*Draft, []string) error {
	return func(d *Draft, values []string) error {
		duration, err := time.ParseDuration(values[0])
		if *field(d) = duration.Milliseconds(); values[0] != "" && (err != nil || duration < time.Millisecond) {
			return want(values[0], "a time of at least 1ms, such as 500ms or 10s")
		}
		return nil
	}
}

func setMemory(d *Draft, values []string) error {
	if d.MemoryBytes = 0; values[0] == "" {
		return nil
	}
	for unit, shift := range map[string]int{"MiB": 20, "GiB": 30} {
		number, has := strings.CutSuffix(values[0], unit)
		if n, err := strconv.ParseUint(strings.TrimSpace(number), 10, 20); has && err == nil && n > 0 {
			d.MemoryBytes = int64(n) << shift
			return nil
		}
	}
	return want(values[0], "a whole number of MiB or GiB, such as 128MiB")
}

func setGuarantee(d *Draft, values []string) error {
	for guarantee, name := range guarantees {
		if values[0] == name || values[0] == "" && guarantee == AtLeastOnce {
			d.Guarantee = guarantee
			return nil
		}
	}
	return want(values[0], "at-most-once, at-least-once or effectively-once")
}

func setFrom(d *Draft, values []string) error {
	if d.FromLatest = values[0] == "latest"; !d.FromLatest && values[0] != "earliest" && values[0] != "" {
		return want(values[0], "earliest or latest")
	}
	return nil
}

func setWorkers(d *Draft, values []string) error {
	d.Workers = nil
	for _, member := range members(values) {
		id, err := strconv.ParseUint(member, 10, 31)
		if err != nil {
			return want(member, "a node's id")
		}
		d.Workers = append(d.Workers, int32(id))
	}
	return nil
}

// Value is an option as it is in force.
type Value struct{ Name, Text string }

// Values returns all options, in a fixed order and with their defaults. One that has no bearing on the spec is empty.
func Values(s image.FunctionSpec) []Value {
	when := func(bears bool, value any) string {
		if !bears {
			return ""
		}
		return fmt.Sprint(value)
	}
	joined := func(settings map[string]string) string {
		var list []string
		for _, key := range slices.Sorted(maps.Keys(settings)) {
			list = append(list, key+"="+settings[key])
		}
		return strings.Join(list, ",")
	}
	return []Value{
		{"input", strings.Join(s.Inputs, ",")}, {"output", s.Output}, {"wasm", s.Wasm}, {"connector", s.Connector},
		{"option", joined(s.Options)}, {"config", joined(s.Config)}, {"secret", joined(s.Secrets)},
		{"guarantee", guarantees[s.Guarantee]}, {"parallelism", fmt.Sprint(s.Instances())},
		{"worker", strings.ReplaceAll(strings.Trim(fmt.Sprint(s.Workers), "[]"), " ", ",")}, {"from", when(s.FromLatest, "latest")},
		{"dead-letter", s.DeadLetter}, {"retries", when(s.DeadLetter != "", Attempts(s)-1)}, {"backoff", when(Attempts(s) != 1, Backoff(s))},
		{"record-timeout", when(s.Wasm != "", Timeout(s))}, {"memory", when(s.Wasm != "", fmt.Sprint(Memory(s)>>20, "MiB"))},
	}
}
