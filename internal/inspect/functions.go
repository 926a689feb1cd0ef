package inspect

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/balsa/balsa/delta"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/spec"
)

// functions has each function's assignments below it.
func functions(img *image.MetadataImage) Entry {
	return each(img.Functions().All(), func(f image.Function) (string, Entry) {
		name, entry := function(f)
		entry.list, entry.children = "instances", each(img.Functions().AssignmentsOf(name), assignment).children
		return name, entry
	})
}

func function(f image.Function) (string, Entry) {
	fields := []field{
		{"name", f.Name}, {"kind", spec.KindName(f.Kind)}, {"stopped", f.Stopped}, {"owner", f.Owner}, {"revision", f.Revision}, {"id", f.ID.String()},
	}
	for _, value := range spec.Values(f.FunctionSpec) {
		fields = append(fields, field{strings.ReplaceAll(value.Name, "-", "_"), value.Text})
	}
	return f.Name, leaf(append(fields, field{"owner_address", f.OwnerAddress}, field{"former_parallelisms", append([]int32{}, f.FormerParallelisms...)})...)
}

func assignment(a image.Assignment) (string, Entry) {
	return strconv.Itoa(int(a.Instance)), leaf(field{"instance", a.Instance}, field{"worker", a.Worker}, field{"run", a.Run.String()})
}

func worker(w image.Worker) (string, Entry) {
	return strconv.Itoa(int(w.ID)), leaf(field{"id", w.ID}, field{"address", w.Address()}, field{"epoch", w.Epoch}, field{"incarnation", w.Incarnation.String()})
}

func addFunctions(add func(change), d delta.FunctionsDelta) {
	addEach(add, "/workers", d.Workers, worker)
	addEach(add, "/functions", d.Functions, function)
	for i, c := range d.Assignments {
		addEach(add, "/functions/"+escape(cmp.Or(c.New, c.Old).Function), d.Assignments[i:i+1], assignment)
	}
}

// ran reports whether a worker had an instance before the step.
func (s step) ran(worker int32, function string, instance int32) bool {
	a, found := s.before().Functions().Assignment(function, instance)
	return found && a.Worker == worker
}
