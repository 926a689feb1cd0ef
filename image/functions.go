package image

import (
	"cmp"
	"iter"
	"slices"

	"github.com/balsa/balsa/proto/metadatapb"
)

// Function is a function, a source or a sink.
type Function struct {
	FunctionSpec
	// ID is random for each creation, and Revision rises with each change.
	ID       metadatapb.UUID
	Revision int64
	// Its instances have the rights of Owner, calling from OwnerAddress.
	Owner, OwnerAddress string
	Stopped             bool
	// FormerParallelisms are those that it has had before, in ascending order.
	FormerParallelisms []int32
}

// Assignment says where an instance of a function runs.
type Assignment struct {
	Function string
	Instance int32
	Worker   int32
	// Run is random for each assignment.
	Run metadatapb.UUID
}

// Worker is a live node that runs instances.
type Worker struct {
	ID          int32
	Epoch       int64
	Incarnation metadatapb.UUID
	// Host and Port are where other nodes dial it.
	Host string
	Port int32
}

// FunctionsImage holds the functions, where they run, and the workers that are no brokers.
type FunctionsImage struct {
	functions   tree[Function]
	assignments tree[Assignment]
	workers     tree[Worker]
}

// Get finds a function.
func (f *FunctionsImage) Get(name string) (Function, bool) {
	return find(f.functions, Function{FunctionSpec: FunctionSpec{Name: name}})
}

// All yields the functions by name.
func (f *FunctionsImage) All() iter.Seq[Function] { return each(f.functions) }

// Assignment finds where an instance runs.
func (f *FunctionsImage) Assignment(function string, instance int32) (Assignment, bool) {
	return find(f.assignments, Assignment{Function: function, Instance: instance})
}

// Assignments yields all, by function and instance.
func (f *FunctionsImage) Assignments() iter.Seq[Assignment] { return each(f.assignments) }

// AssignmentsOf yields those of one function.
func (f *FunctionsImage) AssignmentsOf(function string) iter.Seq[Assignment] {
	return eachFrom(f.assignments, Assignment{Function: function}, func(a Assignment) bool { return a.Function == function })
}

// Worker finds a worker that is no broker.
func (f *FunctionsImage) Worker(id int32) (Worker, bool) { return find(f.workers, Worker{ID: id}) }

// Workers yields those that are no brokers, by id.
func (f *FunctionsImage) Workers() iter.Seq[Worker] { return each(f.workers) }

// LiveWorkers returns, by id, all nodes that may be given instances: the workers, and the active brokers that are workers too.
func (m *MetadataImage) LiveWorkers() []Worker {
	workers := slices.Collect(m.functions.Workers())
	for b := range m.cluster.Brokers() {
		if b.Worker && b.Active() {
			endpoint, _ := b.Endpoint(b.InterBrokerListener)
			workers = append(workers, Worker{b.ID, b.Epoch, b.Incarnation, endpoint.Host, endpoint.Port})
		}
	}
	slices.SortFunc(workers, Worker.compare)
	return workers
}

// FunctionFrom reads a function's record, and keeps no reference to it.
func FunctionFrom(r *metadatapb.Function) Function {
	return Function{
		FunctionSpec: functionSpecFrom(r.GetSpec()), ID: metadatapb.UUIDFrom(r.GetId()), Revision: r.GetRevision(), Owner: r.GetOwner(),
		OwnerAddress: r.GetOwnerAddress(), Stopped: r.GetStopped(), FormerParallelisms: append([]int32(nil), r.GetFormerParallelisms()...),
	}
}

// Record implements [Entity].
func (f Function) Record() *metadatapb.Record {
	return &metadatapb.Record{Kind: &metadatapb.Record_Function{Function: &metadatapb.Function{
		Spec: f.proto(), Id: f.ID.Bytes(), Revision: f.Revision, Owner: f.Owner, OwnerAddress: f.OwnerAddress, Stopped: f.Stopped,
		FormerParallelisms: slices.Clone(f.FormerParallelisms),
	}}}
}

func (f Function) hash() uint64 {
	return newDigest("function").functionSpec(f.FunctionSpec).id(f.ID).number(f.Revision).text(f.Owner).text(f.OwnerAddress).
		flag(f.Stopped).numbers(f.FormerParallelisms).sum()
}

func (f Function) compare(other Function) int       { return cmp.Compare(f.Name, other.Name) }
func (f Function) putInto(m *MetadataImage, e edit) { put(&m.functions.functions, e, f) }
func (f Function) removeFrom(m *MetadataImage, e edit) bool {
	return remove(&m.functions.functions, e, f)
}

// Record implements [Entity].
func (a Assignment) Record() *metadatapb.Record {
	return &metadatapb.Record{Kind: &metadatapb.Record_Assignment{Assignment: &metadatapb.Assignment{
		Function: a.Function, Instance: a.Instance, Worker: a.Worker, Run: a.Run.Bytes(),
	}}}
}

func (a Assignment) hash() uint64 {
	return newDigest("assignment").text(a.Function).number(int64(a.Instance)).number(int64(a.Worker)).id(a.Run).sum()
}

func (a Assignment) compare(other Assignment) int {
	return cmp.Or(cmp.Compare(a.Function, other.Function), cmp.Compare(a.Instance, other.Instance))
}

func (a Assignment) putInto(m *MetadataImage, e edit) { put(&m.functions.assignments, e, a) }
func (a Assignment) removeFrom(m *MetadataImage, e edit) bool {
	return remove(&m.functions.assignments, e, a)
}

// Address returns the worker's HOST:PORT.
func (w Worker) Address() string { return Endpoint{Host: w.Host, Port: w.Port}.Address() }

// Record implements [Entity].
func (w Worker) Record() *metadatapb.Record {
	return &metadatapb.Record{Kind: &metadatapb.Record_RegisterWorker{RegisterWorker: &metadatapb.RegisterWorker{
		Id: w.ID, Epoch: w.Epoch, Incarnation: w.Incarnation.Bytes(), Host: w.Host, Port: w.Port,
	}}}
}

func (w Worker) hash() uint64 {
	return newDigest("worker").number(int64(w.ID)).number(w.Epoch).id(w.Incarnation).text(w.Host).number(int64(w.Port)).sum()
}

func (w Worker) compare(other Worker) int                 { return cmp.Compare(w.ID, other.ID) }
func (w Worker) putInto(m *MetadataImage, e edit)         { put(&m.functions.workers, e, w) }
func (w Worker) removeFrom(m *MetadataImage, e edit) bool { return remove(&m.functions.workers, e, w) }
