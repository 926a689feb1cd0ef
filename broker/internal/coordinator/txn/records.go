package txn

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/broker/internal/coordinator/machine"
	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/coordination"
)

// The records are Kafka's, for the tools that read the topic, with one more tagged field.
const (
	keyVersion   = 0
	valueVersion = 1
	lastEpochTag = 0x4000
	// bumpingVersion is the version of the transaction protocol that stands for a raised epoch.
	bumpingVersion = 2
)

var errUnknownFormat = errors.New("this release does not know its format; run the release that wrote it, or a later one")

func key(id string) []byte {
	return (&kmsg.TxnMetadataKey{Version: keyVersion, TransactionalID: id}).AppendTo(nil)
}

func (t *transaction) record() machine.Record {
	value := kmsg.TxnMetadataValue{
		Version: valueVersion, ProducerID: t.producerID, ProducerEpoch: t.epoch, PreviousProducerID: t.previousID,
		NextProducerID: t.nextID, NextProducerEpoch: noEpoch, TimeoutMillis: int32(t.timeout.Milliseconds()), State: t.state,
		LastUpdateTimestamp: t.updatedMs, StartTimestamp: t.beganMs,
	}
	if t.bumped {
		value.ClientTransactionVersion = bumpingVersion
	}
	value.UnknownTags.Set(lastEpochTag, binary.BigEndian.AppendUint16(nil, uint16(t.lastEpoch)))
	for _, p := range t.sortedPartitions() {
		if len(value.Topics) == 0 || value.Topics[len(value.Topics)-1].Topic != p.Topic {
			value.Topics = append(value.Topics, kmsg.TxnMetadataValueTopic{Topic: p.Topic})
		}
		topic := &value.Topics[len(value.Topics)-1]
		topic.Partitions = append(topic.Partitions, p.Index)
	}
	return machine.Record{Key: key(t.id), Value: value.AppendTo(nil)}
}

// Replay implements [machine.Machine].
func (m *Machine) Replay(record machine.Record, _ int64) error {
	var k kmsg.TxnMetadataKey
	value := kmsg.NewTxnMetadataValue()
	err := k.ReadFrom(record.Key)
	if err == nil && record.Value != nil {
		err = value.ReadFrom(record.Value)
	}
	if k.Version != keyVersion || value.Version < 0 || value.Version > valueVersion || value.State < 0 || value.State > completeAbort {
		err = errUnknownFormat
	}
	if err != nil {
		return fmt.Errorf("a record of type %d and version %d: %w", k.Version, value.Version, err)
	}
	if record.Value == nil {
		delete(m.ids, k.TransactionalID)
		return nil
	}
	t := &transaction{
		id: k.TransactionalID, producerID: value.ProducerID, epoch: value.ProducerEpoch, lastEpoch: noEpoch,
		previousID: value.PreviousProducerID, nextID: max(value.NextProducerID, batch.NoProducer), state: value.State,
		bumped: value.ClientTransactionVersion >= bumpingVersion, timeout: machine.Millis(value.TimeoutMillis),
		beganMs: value.StartTimestamp, updatedMs: value.LastUpdateTimestamp,
	}
	value.UnknownTags.Each(func(tag uint32, content []byte) {
		if tag == lastEpochTag && len(content) == 2 {
			t.lastEpoch = int16(binary.BigEndian.Uint16(content))
		}
	})
	if len(value.Topics) > 0 {
		t.partitions = map[coordination.Partition]bool{}
	}
	for _, topic := range value.Topics {
		for _, index := range topic.Partitions {
			t.partitions[coordination.Partition{Topic: topic.Topic, Index: index}] = true
		}
	}
	m.ids[t.id] = t
	return nil
}
