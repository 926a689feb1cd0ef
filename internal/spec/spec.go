// Package spec has the rules for what a user may ask to have run as a function, a source or a sink: the options, their defaults and
// limits, and the names of what each function keeps in the cluster.
package spec

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/proto/metadatapb"
)

// The kinds and the guarantees, under short names.
const (
	Function = metadatapb.FunctionSpec_KIND_FUNCTION
	Source   = metadatapb.FunctionSpec_KIND_SOURCE
	Sink     = metadatapb.FunctionSpec_KIND_SINK

	AtLeastOnce     = metadatapb.FunctionSpec_GUARANTEE_UNSPECIFIED
	AtMostOnce      = metadatapb.FunctionSpec_GUARANTEE_AT_MOST_ONCE
	EffectivelyOnce = metadatapb.FunctionSpec_GUARANTEE_EFFECTIVELY_ONCE
)

// MaxWasmBytes bounds a module.
const MaxWasmBytes = 32 << 20

// Prefix begins the name of every topic, group and transactional id that belongs to a function.
const Prefix = "__function."

var guarantees = map[metadatapb.FunctionSpec_Guarantee]string{AtLeastOnce: "at-least-once", AtMostOnce: "at-most-once", EffectivelyOnce: "effectively-once"}

// KindName returns "function", "source" or "sink".
func KindName(kind metadatapb.FunctionSpec_Kind) string {
	return strings.ToLower(strings.TrimPrefix(kind.String(), "KIND_"))
}

// Title is the kind and the name, as in "sink orders".
func Title(s image.FunctionSpec) string { return KindName(s.Kind) + " " + s.Name }

// Attempts is how often a record is tried before it is given up, or 0 if it never is.
func Attempts(s image.FunctionSpec) int {
	switch {
	case s.Guarantee == AtMostOnce:
		return 1
	case s.DeadLetter == "":
		return 0
	}
	return int(cmp.Or(s.Attempts, 3))
}

// Backoff is the pause after a record's first failure.
func Backoff(s image.FunctionSpec) time.Duration {
	return time.Duration(cmp.Or(s.BackoffMs, 100)) * time.Millisecond
}

// Timeout is the module's time for one record.
func Timeout(s image.FunctionSpec) time.Duration {
	return time.Duration(cmp.Or(s.TimeoutMs, 10_000)) * time.Millisecond
}

// Memory bounds the module's memory and, apart from that, an instance's state.
func Memory(s image.FunctionSpec) int64 { return cmp.Or(s.MemoryBytes, 64<<20) }

// KeepsState reports whether a function has a topic for its state.
func KeepsState(s image.FunctionSpec) bool {
	return s.Wasm != "" || s.Kind == Source || s.Guarantee == EffectivelyOnce
}

// Group names the group that has a function's place in its inputs. With the id in it, a function inherits nothing from an earlier one of its name.
func Group(f image.Function) string { return fmt.Sprintf("%s%s.%x", Prefix, f.Name, f.ID[:4]) }

// OwnsGroup reports whether a group is that of a function which exists.
func OwnsGroup(img *image.MetadataImage, group string) bool {
	rest, named := strings.CutPrefix(group, Prefix)
	name, _, _ := strings.Cut(rest, ".")
	f, found := img.Functions().Get(name)
	return named && found && Group(f) == group
}

// StateTopic names the topic that has a function's state.
func StateTopic(f image.Function) string { return Group(f) + ".state" }

// CodeTopic names the topic that has a function's module.
func CodeTopic(f image.Function) string { return Group(f) + ".code" }

// TransactionalID names one of so many instances. Each id thus always stands for the same partitions.
func TransactionalID(f image.Function, instances, instance int32) string {
	return fmt.Sprintf("%s.%d.%d", Group(f), instances, instance)
}
