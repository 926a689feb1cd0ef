package kafka

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/coordination"
)

var initProducerIDAPI = api{
	key: kmsg.InitProducerID, minVersion: 0, maxVersion: 5, answer: typed(initProducerID),
	layout: structure(nullableStringField, int32Field, since(3, int64Field), since(3, int16Field)),
}

// producerIDWait is how long a producer waits for a broker that has run out of ids, before it is told to ask again.
const producerIDWait = time.Second

// initProducerID gives an idempotent producer a new id, even if it names one that it has, and a transactional
// producer a new epoch.
func initProducerID(ctx context.Context, c *call, request *kmsg.InitProducerIDRequest, response *kmsg.InitProducerIDResponse) error {
	response.ProducerID, response.ProducerEpoch = batch.NoProducer, -1
	switch id := request.TransactionalID; {
	case (request.ProducerID == batch.NoProducer) != (request.ProducerEpoch == -1), id != nil && *id == "":
		response.ErrorCode = kerr.InvalidRequest.Code
	case id != nil:
		response.ErrorCode = fencedCode(c.withTransactions(func(transactions coordination.Transactions) error {
			next, err := transactions.Init(ctx, coordination.Producer{TransactionalID: *id, ID: request.ProducerID, Epoch: request.ProducerEpoch},
				time.Duration(request.TransactionTimeoutMillis)*time.Millisecond)
			if err == nil {
				response.ProducerID, response.ProducerEpoch = next.ID, next.Epoch
			}
			return err
		}), request.Version < 4)
	default:
		ctx, cancel := context.WithTimeout(ctx, producerIDWait)
		defer cancel()
		defer c.waiting()()
		fresh, err := c.service.NewProducerID(ctx, c.caller)
		if response.ErrorCode = codeOf(err); err == nil {
			response.ProducerID, response.ProducerEpoch = fresh, 0
		}
	}
	return nil
}
