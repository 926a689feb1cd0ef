package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/internal/coordination"
)

var (
	errNoCoordinator     = refusal(kerr.NotCoordinator, "this node is only a controller")
	errNoGroupID         = refusal(kerr.InvalidGroupID, "the group id is empty")
	errNoTransactionalID = refusal(kerr.InvalidRequest, "the transactional id is empty")
)

// withGroups runs a part of a request that needs the group coordinator.
func (c *call) withGroups(work func(coordination.Groups) error) error {
	if groups, isBroker := c.service.Groups(c.caller); isBroker {
		defer c.waiting()()
		return work(groups)
	}
	return errNoCoordinator
}

// withNamedGroup is withGroups for the APIs that take no empty id.
func (c *call) withNamedGroup(id string, work func(coordination.Groups) error) error {
	if id == "" {
		return errNoGroupID
	}
	return c.withGroups(work)
}

// withTransactions runs a part of a request that needs the transaction coordinator.
func (c *call) withTransactions(work func(coordination.Transactions) error) error {
	if transactions, isBroker := c.service.Transactions(c.caller); isBroker {
		defer c.waiting()()
		return work(transactions)
	}
	return errNoCoordinator
}

// withTransactionalID is withTransactions for a request about one id.
func (c *call) withTransactionalID(id string, work func(coordination.Transactions) error) error {
	if id == "" {
		return errNoTransactionalID
	}
	return c.withTransactions(work)
}

// untilDrain is for a request that may wait for minutes. That gives up its memory meanwhile, since the coordinator
// has copied and counted what it keeps.
func (c *call) untilDrain(ctx context.Context) (context.Context, context.CancelFunc) {
	c.claim.shrinkTo(allowanceBytes)
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(c.draining, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

// spell returns an error's code, or another in place of one that the request's version does not know.
func spell(err error, unknown bool, code, instead *kerr.Error) int16 {
	if unknown && codeOf(err) == code.Code {
		return instead.Code
	}
	return codeOf(err)
}

// fencedCode is for the APIs that once had no PRODUCER_FENCED.
func fencedCode(err error, old bool) int16 {
	return spell(err, old, kerr.ProducerFenced, kerr.InvalidProducerEpoch)
}

// failureFields is errorFields for any error, or nil.
func failureFields(err error) (code int16, message *string) {
	if err == nil {
		return 0, nil
	}
	return errorFields(refusalFrom(err))
}
