package broker

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/broker/protocol"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/internal/security/acl"
	"github.com/balsa/balsa/proto/metadatapb"
)

// guardedReplicas is the replicas as one caller may use them, by the rules at the time of each call. Like the other
// guards it does not embed what it guards, so that a new method cannot go unchecked.
type guardedReplicas struct {
	inner   records.Replicas
	service service
	caller  protocol.Caller
	// granted has the checks that have passed as of one image. A fetch that waits repeats them often.
	granted map[grant]bool
	asOf    *image.MetadataImage
}

type grant struct {
	topic metadatapb.UUID
	op    acl.Operation
}

// guarded does some work if the caller has a right to a partition's topic.
func guarded[T any](g *guardedReplicas, op acl.Operation, p records.Partition, refused T, work func() (T, error)) (T, error) {
	if img := g.service.Image(); img != g.asOf {
		g.asOf, g.granted = img, map[grant]bool{}
	}
	if wanted := (grant{p.Topic, op}); !g.granted[wanted] {
		topic := g.asOf.Topics().ByID(p.Topic)
		if topic == nil {
			return refused, nodepb.Errorf(kerr.NotLeaderForPartition.Code, "the topic is gone")
		}
		access := g.service.Access(g.caller)
		// Kafka shows the bounds of every log to whoever may act as a broker.
		if err := access.Check(op, acl.Topic(topic.Name())); err != nil && (op != acl.Describe || !access.May(acl.ClusterAction, acl.Cluster)) {
			return refused, err
		}
		g.granted[wanted] = true
	}
	return work()
}

func (g *guardedReplicas) Append(p records.Partition, batch []byte, all bool) (records.Appended, error) {
	defer g.Push()
	return g.AppendGuarded(p, batch, all, records.Guard{})
}

func (g *guardedReplicas) Guard(p records.Partition, h batch.Header) (_ records.Guard, opens bool, _ error) {
	guard, err := guarded(g, acl.Write, p, records.Guard{}, func() (guard records.Guard, err error) {
		guard, opens, err = g.inner.Guard(p, h)
		return guard, err
	})
	return guard, opens, err
}

func (g *guardedReplicas) AppendGuarded(p records.Partition, batch []byte, all bool, guard records.Guard) (records.Appended, error) {
	return guarded(g, acl.Write, p, records.Appended{}, func() (records.Appended, error) { return g.inner.AppendGuarded(p, batch, all, guard) })
}

func (g *guardedReplicas) Push() { g.inner.Push() }

func (g *guardedReplicas) Read(request records.ReadRequest) (records.Read, error) {
	return guarded(g, acl.Read, request.Partition, records.Read{Preferred: image.NoLeader}, func() (records.Read, error) { return g.inner.Read(request) })
}

// Watch tells nothing but when to Read.
func (g *guardedReplicas) Watch(partitions []records.Partition, bell notify.Bell) func() {
	return g.inner.Watch(partitions, bell)
}

func (g *guardedReplicas) FindOffset(p records.Partition, leaderEpoch int32, timestamp int64) (records.Found, error) {
	nowhere := records.Found{Offset: -1, Timestamp: -1, LeaderEpoch: records.NoEpoch}
	return guarded(g, acl.Describe, p, nowhere, func() (records.Found, error) { return g.inner.FindOffset(p, leaderEpoch, timestamp) })
}

func (g *guardedReplicas) EpochEnd(p records.Partition, leaderEpoch, epoch int32) (records.EpochEnd, error) {
	nowhere := records.EpochEnd{Epoch: records.NoEpoch, Offset: -1}
	return guarded(g, acl.Describe, p, nowhere, func() (records.EpochEnd, error) { return g.inner.EpochEnd(p, leaderEpoch, epoch) })
}

func (g *guardedReplicas) DeleteRecords(p records.Partition, offset int64) (func(context.Context) (int64, error), error) {
	return guarded(g, acl.Delete, p, nil, func() (func(context.Context) (int64, error), error) { return g.inner.DeleteRecords(p, offset) })
}

func (g *guardedReplicas) Producers(p records.Partition) ([]records.Producer, error) {
	return guarded(g, acl.Read, p, nil, func() ([]records.Producer, error) { return g.inner.Producers(p) })
}

func (g *guardedReplicas) Status(p records.Partition) (records.Status, error) {
	return guarded(g, acl.Describe, p, records.Status{}, func() (records.Status, error) { return g.inner.Status(p) })
}

// Directories has none for a caller that may not describe the cluster.
func (g *guardedReplicas) Directories() []records.Directory {
	if !g.service.Access(g.caller).May(acl.Describe, acl.Cluster) {
		return nil
	}
	return g.inner.Directories()
}
