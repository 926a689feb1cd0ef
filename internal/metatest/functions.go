package metatest

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/balsa/balsa/proto/metadatapb"
)

var functionNames = []string{"count", "count-2"}

func (g *generator) function() proto.Message {
	name := pick(g, functionNames...)
	assigned, exists := g.functions[name]
	if exists && len(assigned) == 0 && g.flip() {
		delete(g.functions, name)
		return &metadatapb.RemoveFunction{Name: name}
	}
	g.functions[name] = assigned
	setting := func() *metadatapb.Setting { return &metadatapb.Setting{Key: g.word(), Value: g.word()} }
	return &metadatapb.Function{
		Spec: &metadatapb.FunctionSpec{
			Name: name, Kind: metadatapb.FunctionSpec_Kind(g.Int32N(4)), Inputs: some(g, g.word), Output: g.word(), Wasm: g.word(),
			Connector: g.word(), Options: some(g, setting), Config: some(g, setting), Secrets: some(g, setting),
			Guarantee: metadatapb.FunctionSpec_Guarantee(g.Int32N(3)), Parallelism: g.Int32N(3), Workers: some(g, g.node), FromLatest: g.flip(),
			DeadLetter: g.word(), Attempts: g.Int32N(3), BackoffMs: g.Int64N(3), TimeoutMs: g.Int64N(3), MemoryBytes: g.Int64N(3),
		},
		Id: g.newID(), Revision: g.Int64N(3), Owner: g.word(), OwnerAddress: g.word(), Stopped: g.flip(), FormerParallelisms: some(g, g.node),
	}
}

func (g *generator) assignment() proto.Message {
	name, instance := pick(g, functionNames...), g.Int32N(2)
	assigned, exists := g.functions[name]
	if !exists {
		return nil
	}
	if g.functions[name] = slices.DeleteFunc(assigned, func(i int32) bool { return i == instance }); g.IntN(3) == 0 {
		return &metadatapb.RemoveAssignment{Function: name, Instance: instance}
	}
	g.functions[name] = append(g.functions[name], instance)
	return &metadatapb.Assignment{Function: name, Instance: instance, Worker: g.node(), Run: g.newID()}
}

func (g *generator) worker() proto.Message {
	if g.IntN(3) == 0 {
		return &metadatapb.UnregisterWorker{Id: g.node()}
	}
	return &metadatapb.RegisterWorker{Id: g.node(), Epoch: g.brokerEpoch, Incarnation: g.newID(), Host: g.word(), Port: g.Int32N(65536)}
}
