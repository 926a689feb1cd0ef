// Package coordinator holds a broker's group and transaction coordinators. Each answers for the
// partitions of its internal topic that the broker leads, and is told which those are by
// [publisher.NewCoordinator]. So far they only keep track of that.
package coordinator

import (
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/balsa/balsa/publisher"
)

// The topics in which the coordinators keep their state.
const (
	OffsetsTopic      = "__consumer_offsets"
	TransactionsTopic = "__transaction_state"
)

// GroupCoordinator owns the partitions of [OffsetsTopic] that its broker leads.
type GroupCoordinator struct {
	*ownership
}

// TransactionCoordinator owns the partitions of [TransactionsTopic] that its broker leads.
type TransactionCoordinator struct {
	*ownership
}

var (
	_ publisher.Coordinator = (*GroupCoordinator)(nil)
	_ publisher.Coordinator = (*TransactionCoordinator)(nil)
)

// NewGroupCoordinator returns a coordinator that owns nothing yet. Either argument may be nil.
func NewGroupCoordinator(logger *slog.Logger, metrics prometheus.Registerer) *GroupCoordinator {
	return &GroupCoordinator{newOwnership("group", logger, metrics)}
}

// NewTransactionCoordinator returns a coordinator that owns nothing yet. Either argument may be nil.
func NewTransactionCoordinator(logger *slog.Logger, metrics prometheus.Registerer) *TransactionCoordinator {
	return &TransactionCoordinator{newOwnership("transaction", logger, metrics)}
}
