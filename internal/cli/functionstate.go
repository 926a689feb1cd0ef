package cli

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/balsa/balsa/internal/spec"
	"github.com/balsa/balsa/internal/table"
	"github.com/balsa/balsa/internal/worker/store"
)

// stateEntry is a value in one partition, or a counter's sum over all.
type stateEntry struct {
	Kind      string `json:"kind"`
	Partition *int32 `json:"partition,omitempty"`
	jsonPair
	Count *int64 `json:"count,omitempty"`

	key   string
	shown any
}

// cluster is the way to the brokers, with the user's own rights.
func (a *admin) cluster() store.Cluster {
	return append(a.flags.kafkaOptions(dialTimeout), kgo.SeedBrokers(a.brokers.OptValue(kgo.SeedBrokers).([]string)...), kgo.ClientID("balsa"))
}

func (f *functionFlags) stateCommand() *cobra.Command {
	command := f.verb("state NAME [KEY]", "Show the values and the counters that a %s has committed", "", "apple")
	command.Args = arguments(1, 2)
	command.RunE = f.manage(func(a *functionAdmin, args []string) error {
		r, err := a.find(args[0])
		if err != nil {
			return err
		} else if r.Wasm == "" {
			return fmt.Errorf("%s has no wasm, and so no state", spec.Title(r.FunctionSpec))
		}
		ctx, cancel := a.step()
		defer cancel()
		state := map[store.Key][]byte{}
		err = a.cluster().Restore(ctx, r.Function, nil, func(key store.Key, value []byte) error {
			if value == nil {
				delete(state, key)
			} else if key.Kind != store.Position && (len(args) == 1 || key.Name == args[1]) {
				state[key] = bytes.Clone(value)
			}
			return nil
		})
		switch entries := entriesOf(state); {
		case err != nil:
			return a.brokers.explain("reading "+spec.StateTopic(r.Function), err)
		case len(entries) == 0 && len(args) > 1:
			return fmt.Errorf("%s has nothing under the key %q", spec.Title(r.FunctionSpec), args[1])
		case f.json:
			return printJSON(command.OutOrStdout(), entries)
		default:
			rows := table.New(command.OutOrStdout(), "KEY", "KIND", "PARTITION", "VALUE")
			for _, e := range entries {
				rows.Row(e.key, e.Kind, cell(e.Partition), e.shown)
			}
			return rows.Flush()
		}
	})
	return command
}

// entriesOf is in the order of the keys, and never nil.
func entriesOf(state map[store.Key][]byte) []stateEntry {
	entries := []stateEntry{}
	for _, key := range slices.SortedFunc(maps.Keys(state), func(a, b store.Key) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Scope, b.Scope))
	}) {
		value := state[key]
		if key.Kind == store.Value {
			entries = append(entries, stateEntry{Kind: "value", Partition: &key.Scope, jsonPair: pairOf([]byte(key.Name), value), key: key.Name, shown: string(value)})
			continue
		}
		if len(entries) == 0 || entries[len(entries)-1].key != key.Name {
			entries = append(entries, stateEntry{Kind: "counter", jsonPair: pairOf([]byte(key.Name), nil), Count: new(int64), key: key.Name})
		}
		sum := &entries[len(entries)-1]
		*sum.Count += store.Count(value)
		sum.shown = *sum.Count
	}
	return entries
}
