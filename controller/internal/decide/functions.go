package decide

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/spec"
	"github.com/balsa/balsa/proto/metadatapb"
)

// maxInstances bounds those of all functions, stopped or not. Moving them all fits one batch.
const maxInstances = 4096

// ChangeFunction creates, replaces or removes a function. Its instances lose their assignments, and are placed anew.
func (d *Decider) ChangeFunction(img *image.MetadataImage, submitted *nodepb.SubmitRequest) Outcome {
	request := submitted.GetChangeFunction()
	next := image.FunctionFrom(request.GetFunction())
	old, found := img.Functions().Get(next.Name)
	switch {
	case found && next.Revision == 0 && !request.GetRemove():
		return refuse(Errorf(kerr.DuplicateResource, "%s exists already", spec.Title(old.FunctionSpec)))
	case found && (old.ID != next.ID || old.Revision != next.Revision), !found && (next.Revision != 0 || request.GetRemove()):
		return refuse(Errorf(kerr.InvalidUpdateVersion, "%s has been changed or deleted meanwhile; try again", quoted(next.Name)))
	}
	var out Outcome
	for a := range img.Functions().AssignmentsOf(next.Name) {
		out.Records = append(out.Records, unassign(a))
	}
	if request.GetRemove() {
		out.Cause = requestCause(submitted, "deleted %s", spec.Title(old.FunctionSpec))
		out.Records = append(out.Records, &metadatapb.Record{Kind: &metadatapb.Record_RemoveFunction{RemoveFunction: &metadatapb.RemoveFunction{Name: next.Name}}})
		return out
	}
	if err := spec.Check(next.FunctionSpec); err != nil {
		return refuse(Errorf(kerr.InvalidRequest, "%v", err))
	}
	verb := "created"
	if next.Revision, next.FormerParallelisms = next.Revision+1, nil; found {
		if err := spec.CheckUpdate(old.FunctionSpec, next.FunctionSpec); err != nil {
			return refuse(Errorf(kerr.InvalidRequest, "%v", err))
		}
		had := slices.Compact(slices.Sorted(slices.Values(append([]int32{old.Instances()}, old.FormerParallelisms...))))
		next.FormerParallelisms = slices.DeleteFunc(had, func(n int32) bool { return n == next.Instances() })
		if verb = "updated"; next.Stopped != old.Stopped && reflect.DeepEqual(old.FunctionSpec, next.FunctionSpec) {
			verb = map[bool]string{true: "stopped", false: "started"}[next.Stopped]
		}
	}
	instances := next.Instances()
	for other := range img.Functions().All() {
		if other.Name != next.Name {
			instances += other.Instances()
		}
	}
	if instances > maxInstances {
		return refuse(Errorf(kerr.PolicyViolation, "the cluster would have %d instances, and the most is %d", instances, maxInstances))
	}
	out.Cause, out.Records = requestCause(submitted, "%s %s", verb, spec.Title(next.FunctionSpec)), append(out.Records, next.Record())
	out.Records = append(out.Records, d.place(after(img, out.Records...))...)
	return d.whole(out, false)
}

func unassign(a image.Assignment) *metadatapb.Record {
	return &metadatapb.Record{Kind: &metadatapb.Record_RemoveAssignment{
		RemoveAssignment: &metadatapb.RemoveAssignment{Function: a.Function, Instance: a.Instance},
	}}
}

// PlaceInstances follows an event that may have changed who is live, or has freed a worker.
func (d *Decider) PlaceInstances(img *image.MetadataImage, event *metadatapb.Cause) Outcome {
	return Outcome{
		Records: d.place(img),
		Cause:   nodeCause(metadatapb.CauseKind_CAUSE_KIND_INSTANCES_PLACED, event.GetNodeId(), "instances were placed after %s", event.GetSummary()),
	}
}

// place gives each instance a live worker, and moves one only if that evens out the load, first those that crowd others of their
// function. Applied to its own result it changes nothing.
func (d *Decider) place(img *image.MetadataImage) (records []*metadatapb.Record) {
	type instance struct {
		function *image.Function
		was      image.Assignment
		worker   int32
	}
	const nowhere = -1
	var instances []*instance
	workers, load, siblings := img.LiveWorkers(), map[int32]int{}, map[string]map[int32]int{}
	put := func(in *instance, worker int32) {
		load[in.worker]--
		siblings[in.function.Name][in.worker]--
		in.worker = worker
		load[worker]++
		siblings[in.function.Name][worker]++
	}
	for f := range img.Functions().All() {
		siblings[f.Name] = map[int32]int{}
		for i := int32(0); i < f.Instances() && !f.Stopped; i++ {
			in := &instance{&f, image.Assignment{Function: f.Name, Instance: i, Worker: nowhere}, nowhere}
			if a, found := img.Functions().Assignment(f.Name, i); found {
				if in.was = a; slices.ContainsFunc(workers, func(w image.Worker) bool { return w.ID == a.Worker }) {
					put(in, a.Worker)
				}
			}
			instances = append(instances, in)
		}
	}
	best := func(f *image.Function) int32 {
		best := int32(nowhere)
		for _, w := range workers {
			if f.MayRunOn(w.ID) && (best == nowhere || cmp.Or(load[w.ID]-load[best], siblings[f.Name][w.ID]-siblings[f.Name][best]) < 0) {
				best = w.ID
			}
		}
		return best
	}
	for _, in := range instances {
		if in.worker == nowhere {
			put(in, best(in.function))
		}
	}
	evenOut := func(onlyToSpread bool) (moved bool) {
		for _, in := range instances {
			to, own := best(in.function), siblings[in.function.Name]
			if to != nowhere && load[in.worker]-load[to] > 1 && (!onlyToSpread || own[in.worker]-own[to] > 1) {
				put(in, to)
				moved = true
			}
		}
		return moved
	}
	for moved := true; moved; { // which ends, since each move lowers the sum of the loads' squares
		moved = evenOut(true) || evenOut(false)
	}
	for _, in := range instances {
		switch a := in.was; in.worker {
		case a.Worker:
		case nowhere:
			records = append(records, unassign(a))
		default:
			a.Worker, a.Run = in.worker, d.NewID()
			records = append(records, a.Record())
		}
	}
	return records
}
