package check

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/balsa/balsa/test/faults/history"
)

// searchTime bounds the search for an order of one object's changes.
const searchTime = 20 * time.Second

// shownChanges bounds an account.
const shownChanges = 40

var model = porcupine.Model{
	Init: func() any { return history.State{} },
	Step: func(state, input, _ any) (bool, any) {
		change := input.(history.Change)
		next, refusal := apply(state.(history.State), change)
		if change.Verb == history.Look {
			return next == change.State, next
		}
		return change.Outcome == history.Unknown || refusal == change.Refusal, next
	},
}

// apply is what a change does to an object that has no other at the time.
func apply(state history.State, change history.Change) (history.State, history.Refusal) {
	switch verb, exists := change.Verb, state.Partitions > 0; {
	case verb == history.Look:
	case verb == history.Commit, verb == history.Put, verb == history.Set && exists:
		state.Value = change.Argument
	case verb == history.Create && exists:
		return state, history.Exists
	case verb != history.Create && !exists:
		return state, history.Missing
	case verb == history.Delete:
		state = history.State{}
	case change.Argument <= state.Partitions:
		return state, history.NoGrowth
	default:
		state.Partitions = change.Argument
	}
	return state, ""
}

func (j *judge) changes() {
	objects := map[string][]porcupine.Operation{}
	for _, change := range j.Changes {
		operation := porcupine.Operation{Input: change, Call: int64(change.Began), Return: int64(change.Ended)}
		if change.Outcome == history.Unknown {
			operation.Return = math.MaxInt64
		}
		if change.Outcome != history.Failed || change.Refusal != "" {
			objects[change.Object] = append(objects[change.Object], operation)
		}
	}
	for object, operations := range objects {
		switch began := time.Duration(operations[0].Call); porcupine.CheckOperationsTimeout(model, operations, searchTime) {
		case porcupine.Illegal:
			j.Add(Linearizable, began, "no order explains what happened to %s:%s", object, recount(operations))
		case porcupine.Unknown:
			j.Add(Linearizable, began, "no order was found in %s that explains what happened to %s:%s", searchTime, object, recount(operations))
		case porcupine.Ok:
		}
	}
}

func recount(operations []porcupine.Operation) string {
	var text strings.Builder
	for _, operation := range operations[max(0, len(operations)-shownChanges):] {
		c := operation.Input.(history.Change)
		fmt.Fprintf(&text, "\n  %.3f to %.3f s: %s %d: %s %s", c.Began.Seconds(), c.Ended.Seconds(), c.Verb, c.Argument, c.Outcome, c.Refusal)
		if c.Verb == history.Look {
			fmt.Fprintf(&text, "%+v", c.State)
		}
	}
	return text.String()
}
