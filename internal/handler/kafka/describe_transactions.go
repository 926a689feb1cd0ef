package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/coordination"
)

var describeTransactionsAPI = api{
	key: kmsg.DescribeTransactions, minVersion: 0, maxVersion: 0, answer: typed(describeTransactions),
	layout: structure(array(stringField)),
}

func describeTransactions(ctx context.Context, c *call, request *kmsg.DescribeTransactionsRequest, response *kmsg.DescribeTransactionsResponse) error {
	for _, id := range request.TransactionalIDs {
		var t coordination.Transaction
		result := kmsg.DescribeTransactionsResponseTransactionState{TransactionalID: id}
		if result.ErrorCode = codeOf(c.withTransactionalID(id, func(transactions coordination.Transactions) (err error) {
			t, err = transactions.Describe(ctx, id)
			return err
		})); result.ErrorCode == 0 {
			result.State, result.TimeoutMillis, result.StartTimestamp = t.State.String(), int32(t.Timeout.Milliseconds()), t.BeganMs
			result.ProducerID, result.ProducerEpoch = t.ID, t.Epoch
			for name, run := range coordination.TopicRuns(t.Partitions) {
				topic := kmsg.DescribeTransactionsResponseTransactionStateTopic{Topic: name}
				for _, p := range run {
					topic.Partitions = append(topic.Partitions, p.Index)
				}
				result.Topics = append(result.Topics, topic)
			}
		}
		if err := c.claim.grow(ctx, itemBytes*int64(len(result.Topics))+8*int64(len(t.Partitions))); err != nil {
			return err
		}
		response.TransactionStates = append(response.TransactionStates, result)
	}
	return nil
}
