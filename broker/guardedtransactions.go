package broker

import (
	"context"
	"slices"
	"time"

	"github.com/balsa/balsa/internal/coordination"
	"github.com/balsa/balsa/internal/handler"
	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/internal/security/acl"
	"github.com/balsa/balsa/internal/topicname"
)

// guardedTransactions is the transaction coordinator as one caller may use it.
type guardedTransactions struct {
	inner  coordination.Transactions
	access acl.Access
}

// mayWrite leaves out the topic of offsets: a commit to it needs the right to its group.
func (g guardedTransactions) mayWrite(producer coordination.Producer, partitions ...coordination.Partition) error {
	if err := g.access.Check(acl.Write, acl.TransactionalID(producer.TransactionalID)); err != nil {
		return err
	}
	partitions = slices.DeleteFunc(slices.Clone(partitions), func(p coordination.Partition) bool { return p.Topic == topicname.Offsets })
	return checkTopics(g.access, acl.Write, partitions, topicOf)
}

func (g guardedTransactions) Init(ctx context.Context, producer coordination.Producer, timeout time.Duration) (coordination.Producer, error) {
	return allowed(g.mayWrite(producer), func() (coordination.Producer, error) { return g.inner.Init(ctx, producer, timeout) })
}

func (g guardedTransactions) Enlist(ctx context.Context, producer coordination.Producer, partitions []coordination.Partition, add bool) ([]bool, error) {
	err := g.mayWrite(producer, partitions...)
	if err != nil && g.access.May(acl.ClusterAction, acl.Cluster) {
		err = nil
	}
	return allowed(err, func() ([]bool, error) { return g.inner.Enlist(ctx, producer, partitions, add) })
}

func (g guardedTransactions) End(ctx context.Context, producer coordination.Producer, commit bool) (coordination.Producer, error) {
	return allowed(g.mayWrite(producer), func() (coordination.Producer, error) { return g.inner.End(ctx, producer, commit) })
}

func (g guardedTransactions) Describe(ctx context.Context, id string) (coordination.Transaction, error) {
	t, err := allowed(g.access.Check(acl.Describe, acl.TransactionalID(id)), func() (coordination.Transaction, error) { return g.inner.Describe(ctx, id) })
	t.Partitions = slices.DeleteFunc(slices.Clone(t.Partitions), func(p coordination.Partition) bool { return !g.access.May(acl.Describe, acl.Topic(p.Topic)) })
	return t, err
}

func (g guardedTransactions) List(ctx context.Context) ([]coordination.Transaction, error) {
	all, err := g.inner.List(ctx)
	return slices.DeleteFunc(all, func(t coordination.Transaction) bool {
		return !g.access.May(acl.Describe, acl.TransactionalID(t.TransactionalID))
	}), err
}

func (g guardedTransactions) Verify(ctx context.Context, producer coordination.Producer, partitions []coordination.Partition, guards []*records.Guard) []error {
	if err := g.mayWrite(producer, partitions...); err != nil {
		return slices.Repeat([]error{err}, len(partitions))
	}
	return g.inner.Verify(ctx, producer, partitions, guards)
}

func (g guardedTransactions) WriteMarker(ctx context.Context, marker coordination.Marker, partitions []records.Partition) []error {
	if err := handler.CheckMarkers(g.access); err != nil {
		return slices.Repeat([]error{err}, len(partitions))
	}
	return g.inner.WriteMarker(ctx, marker, partitions)
}
