package kafka

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/coordination"
	"github.com/balsa/balsa/internal/security/acl"
	"github.com/balsa/balsa/internal/topicname"
)

var addOffsetsToTxnAPI = api{
	key: kmsg.AddOffsetsToTxn, minVersion: 0, maxVersion: 4, answer: typed(addOffsetsToTxn),
	layout: structure(stringField, int64Field, int16Field, stringField),
}

// addOffsetsToTxn adds the group's partition of the offsets topic. A producer may get here before anybody has looked
// for a group's coordinator.
func addOffsetsToTxn(ctx context.Context, c *call, request *kmsg.AddOffsetsToTxnRequest, response *kmsg.AddOffsetsToTxnResponse) error {
	response.ErrorCode = fencedCode(c.withTransactionalID(request.TransactionalID, func(transactions coordination.Transactions) error {
		if err := cmp.Or(c.access.Check(acl.Write, acl.TransactionalID(request.TransactionalID)), c.access.Check(acl.Read, acl.Group(request.Group))); err != nil {
			return err
		}
		if c.service.Image().Topics().ByName(topicname.Offsets) == nil {
			_ = c.createInternal(ctx, topicname.Offsets) // which logs why not
		}
		topic := c.service.Image().Topics().ByName(topicname.Offsets)
		if topic == nil {
			return refusal(kerr.CoordinatorNotAvailable, "%s has yet to be created", topicname.Offsets)
		}
		producer := coordination.Producer{TransactionalID: request.TransactionalID, ID: request.ProducerID, Epoch: request.ProducerEpoch}
		_, err := transactions.Enlist(ctx, producer, []coordination.Partition{{Topic: topic.Name(), Index: coordination.PartitionFor(request.Group, topic)}}, true)
		return err
	}), request.Version < 2)
	return nil
}
