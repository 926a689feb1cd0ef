package delta

import (
	"fmt"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/proto/metadatapb"
)

// FunctionsDelta lists the functions, the assignments and the workers that changed.
type FunctionsDelta struct {
	Functions   []Change[image.Function]
	Assignments []Change[image.Assignment]
	Workers     []Change[image.Worker]
}

type instanceKey struct {
	function string
	instance int32
}

func instanceKeyOf(a image.Assignment) instanceKey { return instanceKey{a.Function, a.Instance} }

// Functions says what changed among the functions.
func (d *MetadataDelta) Functions() FunctionsDelta {
	return FunctionsDelta{
		Functions: changes(d, d.functions, func(img *image.MetadataImage, name string) (image.Function, bool) { return img.Functions().Get(name) }),
		Assignments: changes(d, d.assignments, func(img *image.MetadataImage, key instanceKey) (image.Assignment, bool) {
			return img.Functions().Assignment(key.function, key.instance)
		}),
		Workers: changes(d, d.workers, func(img *image.MetadataImage, id int32) (image.Worker, bool) { return img.Functions().Worker(id) }),
	}
}

func (d *MetadataDelta) setFunction(r *metadatapb.Function) {
	function := image.FunctionFrom(r)
	d.functions.add(function.Name)
	d.builder.Put(function)
}

func (d *MetadataDelta) removeFunction(r *metadatapb.RemoveFunction) error {
	for a := range d.builder.Peek().Functions().AssignmentsOf(r.GetName()) {
		return fmt.Errorf("instance %d of %q is still assigned", a.Instance, a.Function)
	}
	d.functions.add(r.GetName())
	d.builder.Remove(image.Function{FunctionSpec: image.FunctionSpec{Name: r.GetName()}})
	return nil
}

func (d *MetadataDelta) assign(r *metadatapb.Assignment) error {
	if _, found := d.builder.Peek().Functions().Get(r.GetFunction()); !found || r.GetInstance() < 0 {
		return fmt.Errorf("there is no instance %d of %q", r.GetInstance(), r.GetFunction())
	}
	a := image.Assignment{Function: r.GetFunction(), Instance: r.GetInstance(), Worker: r.GetWorker(), Run: metadatapb.UUIDFrom(r.GetRun())}
	d.assignments.add(instanceKeyOf(a))
	d.builder.Put(a)
	return nil
}

func (d *MetadataDelta) removeAssignment(r *metadatapb.RemoveAssignment) {
	a := image.Assignment{Function: r.GetFunction(), Instance: r.GetInstance()}
	d.assignments.add(instanceKeyOf(a))
	d.builder.Remove(a)
}

func (d *MetadataDelta) registerWorker(r *metadatapb.RegisterWorker) {
	d.workers.add(r.GetId())
	d.builder.Put(image.Worker{ID: r.GetId(), Epoch: r.GetEpoch(), Incarnation: metadatapb.UUIDFrom(r.GetIncarnation()), Host: r.GetHost(), Port: r.GetPort()})
}

func (d *MetadataDelta) unregisterWorker(r *metadatapb.UnregisterWorker) {
	d.workers.add(r.GetId())
	d.builder.Remove(image.Worker{ID: r.GetId()})
}
