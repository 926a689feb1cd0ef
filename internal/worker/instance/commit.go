package instance

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/spec"
	"github.com/balsa/balsa/internal/worker/store"
)

// places is how far the source has got since the last commit: in the inputs, or in a connector's streams.
type places struct {
	offsets   kadm.Offsets
	positions map[string][]byte
}

func (p *places) note(inputs []input, fromConnector bool) {
	for i := range inputs {
		switch in := &inputs[i]; {
		case fromConnector && in.Position != nil:
			if p.positions == nil {
				p.positions = map[string][]byte{}
			}
			p.positions[in.Cursor] = in.Position
		case !fromConnector && (i == len(inputs)-1 || inputs[i+1].Partition != in.Partition || inputs[i+1].Topic != in.Topic):
			p.offsets.Delete(in.Topic, in.Partition)
			p.offsets.AddOffset(in.Topic, in.Partition, in.Offset+1, -1)
		}
	}
}

// commitFirst is for at-most-once.
func (l *loop) commitFirst(ctx context.Context, inputs []input) error {
	var reached places
	reached.note(inputs, l.source != nil)
	return l.commit(ctx, &reached)
}

// commit stores the places, after or together with all that has been produced, and empties them.
func (l *loop) commit(life context.Context, reached *places) (err error) {
	ctx, cancel := context.WithTimeout(life, stepTimeout)
	defer cancel()
	w, atomic := l.topics, l.Function.Guarantee == spec.EffectivelyOnce
	if !atomic {
		err = w.flush(ctx)
	} else if len(reached.positions) == 0 { // the client ends no transaction that has only offsets
		w.produce(life, store.Mark(w.state, l.Instance))
	}
	if err != nil {
		return err
	}
	for cursor, position := range reached.positions {
		w.produce(life, store.Key{Kind: store.Position, Name: cursor}.Record(w.state, position))
	}
	if err = w.flush(ctx); err != nil {
		return err
	}
	switch {
	case len(reached.offsets) == 0:
	case atomic:
		err = store.Persist(ctx, func() error { return l.addOffsets(ctx, reached.offsets) })
	default:
		err = store.Persist(ctx, func() error {
			return kadm.NewClient(w.client).CommitAllOffsets(ctx, spec.Group(l.Function), reached.offsets)
		})
	}
	if err == nil && atomic {
		err = w.client.EndTransaction(ctx, kgo.TryCommit)
	}
	if *reached = (places{}); err != nil {
		return fmt.Errorf("committing: %w", err)
	}
	return nil
}

// addOffsets is by hand, since the client does it only for a member of the group.
func (l *loop) addOffsets(ctx context.Context, offsets kadm.Offsets) error {
	f, client := l.Function, l.topics.client
	request := kmsg.NewPtrTxnOffsetCommitRequest()
	request.TransactionalID, request.Group = spec.TransactionalID(f, f.Instances(), l.Instance), spec.Group(f)
	var err error
	if request.ProducerID, request.ProducerEpoch, err = client.ProducerID(ctx); err != nil {
		return err
	}
	for name, partitions := range offsets {
		topic := kmsg.TxnOffsetCommitRequestTopic{Topic: name, TopicID: l.inputs.ids[name]}
		for _, o := range partitions {
			topic.Partitions = append(topic.Partitions, kmsg.TxnOffsetCommitRequestTopicPartition{Partition: o.Partition, Offset: o.At, LeaderEpoch: -1})
		}
		request.Topics = append(request.Topics, topic)
	}
	added, err := (&kmsg.AddOffsetsToTxnRequest{
		TransactionalID: request.TransactionalID, ProducerID: request.ProducerID, ProducerEpoch: request.ProducerEpoch, Group: request.Group,
	}).RequestWith(ctx, client)
	if err != nil || added.ErrorCode != 0 {
		return cmp.Or(err, kerr.ErrorForCode(cmp.Or(added, new(kmsg.AddOffsetsToTxnResponse)).ErrorCode))
	}
	response, err := request.RequestWith(ctx, client)
	if err != nil {
		return err
	}
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			err = cmp.Or(err, kerr.ErrorForCode(p.ErrorCode))
		}
	}
	return err
}

// abandon spares readers the wait for an open transaction's timeout, in case no successor comes to fence it.
func (l *loop) abandon() {
	if l.Function.Guarantee == spec.EffectivelyOnce {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		if l.topics.client.AbortBufferedRecords(ctx) == nil {
			_ = l.topics.client.EndTransaction(ctx, kgo.TryAbort)
		}
	}
}

// fence ends the transactions of whoever has had any of this instance's partitions. They can commit no other, even if they take their id
// back: a coordinator that has served this assignment serves no earlier one.
func (l *loop) fence(ctx context.Context) error {
	f, client := l.Function, l.topics.client
	for _, instances := range f.FormerParallelisms {
		for instance := range instances {
			request := kmsg.NewPtrInitProducerIDRequest()
			request.TransactionalID, request.TransactionTimeoutMillis = new(spec.TransactionalID(f, instances, instance)), int32(stepTimeout.Milliseconds())
			err := store.Persist(ctx, func() error {
				response, err := request.RequestWith(ctx, client)
				if err != nil {
					return err
				}
				return kerr.ErrorForCode(response.ErrorCode)
			})
			if err != nil {
				return fmt.Errorf("fencing %s: %w", *request.TransactionalID, err)
			}
		}
	}
	if err := store.Persist(ctx, func() error {
		_, _, err := client.ProducerID(ctx)
		return err
	}); err != nil {
		return fmt.Errorf("taking the transactional id %s: %w", spec.TransactionalID(f, f.Instances(), l.Instance), err)
	}
	return nil
}
