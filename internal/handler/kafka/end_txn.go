package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/coordination"
)

var endTxnAPI = api{
	key: kmsg.EndTxn, minVersion: 0, maxVersion: 5, answer: typed(endTxn),
	layout: structure(stringField, int64Field, int16Field, boolField),
}

func endTxn(ctx context.Context, c *call, request *kmsg.EndTxnRequest, response *kmsg.EndTxnResponse) error {
	response.ProducerID, response.ProducerEpoch = batch.NoProducer, -1
	response.ErrorCode = fencedCode(c.withTransactionalID(request.TransactionalID, func(transactions coordination.Transactions) error {
		next, err := transactions.End(ctx, coordination.Producer{
			TransactionalID: request.TransactionalID, ID: request.ProducerID, Epoch: request.ProducerEpoch, Bumps: request.Version >= 5,
		}, request.Commit)
		if err == nil {
			response.ProducerID, response.ProducerEpoch = next.ID, next.Epoch
		}
		return err
	}), request.Version < 2)
	return nil
}
