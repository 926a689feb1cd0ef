package spec

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/topicname"
)

const (
	maxParallelism = 64
	maxSpecBytes   = 32 << 10
	maxAttempts    = 1001
	leastMemory    = 16 << 20
	mostMemory     = 4 << 30
)

var (
	nameForm   = regexp.MustCompile(`^[a-z][a-z0-9_-]{0,62}$`)
	secretForm = regexp.MustCompile(`^\w[\w.-]{0,127}$`)
	digestForm = regexp.MustCompile(`^([0-9a-f]{64})?$`)
)

// Check says what is wrong with a spec in itself, by the names of the options.
func Check(s image.FunctionSpec) error {
	switch {
	case !nameForm.MatchString(s.Name):
		return fmt.Errorf("the name is %.100q, and must be a small letter and up to 62 more, digits, dashes or underscores", s.Name)
	case s.Kind != Function && s.Kind != Source && s.Kind != Sink || guarantees[s.Guarantee] == "" || !digestForm.MatchString(s.Wasm):
		return errors.New("the kind or the guarantee is unknown, or wasm is no SHA-256")
	case proto.Size(image.Function{FunctionSpec: s}.Record()) > maxSpecBytes:
		return fmt.Errorf("the options take more than %d KiB", maxSpecBytes>>10)
	}
	return cmp.Or(checkParts(s), checkTopics(s), checkFailures(s), checkRanges(s), checkSettings(s))
}

// first returns an error for the first rule that is broken.
func first(rules ...rule) error {
	for _, r := range rules {
		if r.broken {
			return errors.New(r.complaint)
		}
	}
	return nil
}

type rule struct {
	broken    bool
	complaint string
}

func checkParts(s image.FunctionSpec) error {
	kind, bare := KindName(s.Kind), s.Wasm == ""
	return first(
		rule{s.Kind != Source && len(s.Inputs) == 0, "a " + kind + " needs input"},
		rule{s.Kind == Source && len(s.Inputs) > 0, "a source reads its connector, and has no input"},
		rule{s.Kind == Source && s.FromLatest, "from is for inputs, and a source has none"},
		rule{s.Kind == Sink && s.Output != "", "a sink writes to its connector, and has no output"},
		rule{s.Kind == Function && bare && s.Output == "", "a function without wasm copies its input, and needs output"},
		rule{s.Kind == Function && (s.Connector != "" || len(s.Options) > 0), "connector and option are for a source or a sink"},
		rule{s.Kind != Function && s.Connector == "", "a " + kind + " needs connector"},
		rule{s.Kind == Source && s.Connector == "file" && bare && s.Output == "", "the connector file names no topic, and needs output"},
		rule{bare && len(s.Config) > 0, "config is for a module, and there is no wasm; a connector takes option"},
		rule{bare && s.TimeoutMs != 0, "record-timeout is for a module, and there is no wasm"},
		rule{bare && s.MemoryBytes != 0, "memory is for a module, and there is no wasm"},
		rule{bare && s.Kind == Function && len(s.Secrets) > 0, "secret is for a module or a connector, and there is neither"},
		rule{s.Kind == Sink && s.Guarantee == EffectivelyOnce, "the guarantee effectively-once needs a transaction, which cannot take in what a sink " +
			"does; use at-least-once, with a destination that may be written twice"},
	)
}

func checkTopics(s image.FunctionSpec) error {
	named := map[string]string{}
	for _, option := range []struct {
		name   string
		topics []string
	}{{"input", s.Inputs}, {"output", Present(s.Output)}, {"dead-letter", Present(s.DeadLetter)}} {
		for _, topic := range option.topics {
			err := topicname.Check(topic)
			if option.name != "input" {
				err = CheckDestination(topic)
			}
			if err != nil {
				return fmt.Errorf("%s is %.300q: %w", option.name, topic, err)
			} else if other, taken := named[topic]; other == option.name {
				return fmt.Errorf("%s has %s twice", other, topic)
			} else if taken {
				return fmt.Errorf("%s is both %s and %s", topic, other, option.name)
			}
			named[topic] = option.name
		}
	}
	return nil
}

// CheckDestination says why a function may not write to a topic, whatever its rights.
func CheckDestination(topic string) error {
	if topicname.Internal(topic) || strings.HasPrefix(topic, Prefix) {
		return errors.New("that topic is the cluster's own")
	}
	return topicname.Check(topic)
}

// Present returns the names that are not empty.
func Present(names ...string) []string {
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}

func checkFailures(s image.FunctionSpec) error {
	return first(
		rule{s.Guarantee == AtMostOnce && (s.Attempts > 1 || s.BackoffMs != 0), "retries and backoff contradict the guarantee at-most-once"},
		rule{s.Guarantee != AtMostOnce && s.Attempts != 0 && s.DeadLetter == "", "retries needs dead-letter, or a record that runs out of them would be lost"},
		rule{s.Attempts == 1 && s.BackoffMs != 0, "backoff is the pause between retries, and there are none"},
	)
}

func checkRanges(s image.FunctionSpec) error {
	hour := time.Hour.Milliseconds()
	return first(
		rule{s.Parallelism < 0 || s.Parallelism > maxParallelism, fmt.Sprintf("parallelism must be from 1 to %d", maxParallelism)},
		rule{s.Attempts < 0 || s.Attempts > maxAttempts, fmt.Sprintf("retries must be from 0 to %d", maxAttempts-1)},
		rule{s.BackoffMs < 0 || s.BackoffMs > hour, "backoff must be from 1ms to 1h"},
		rule{s.TimeoutMs < 0 || s.TimeoutMs > hour, "record-timeout must be from 1ms to 1h"},
		rule{s.MemoryBytes != 0 && (s.MemoryBytes < leastMemory || s.MemoryBytes > mostMemory), "memory must be from 16MiB to 4GiB"},
		rule{slices.ContainsFunc(s.Workers, func(id int32) bool { return id < 0 }), "worker must be a node's id"},
	)
}

func checkSettings(s image.FunctionSpec) error {
	for _, settings := range []map[string]string{s.Options, s.Config, s.Secrets} {
		for key, value := range settings {
			if key == "" || !utf8.ValidString(key) || !utf8.ValidString(value) {
				return errors.New("option, config and secret must have keys that are not empty, and be UTF-8")
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(s.Secrets)) {
		if !secretForm.MatchString(s.Secrets[key]) { // it is not quoted, since it may be the secret itself
			return fmt.Errorf("the secret %.100q must name a file on the workers, in letters, digits, dots, dashes and underscores", key)
		}
	}
	return nil
}

// CheckUpdate refuses what would leave the stored state or places without a meaning.
func CheckUpdate(old, next image.FunctionSpec) error {
	const anew = " cannot be changed; create another"
	return first(
		rule{old.Kind != next.Kind, "that name is taken by a " + KindName(old.Kind)},
		rule{old.Guarantee != next.Guarantee, "guarantee" + anew},
		rule{old.FromLatest != next.FromLatest, "from counts only at the creation, and" + anew},
		rule{old.Connector != next.Connector, "connector" + anew},
	)
}
