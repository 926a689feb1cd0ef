package group

import (
	"log/slog"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
	"google.golang.org/protobuf/proto"

	"github.com/balsa/balsa/broker/internal/coordinator/machine"
	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/pb/grouppb"
)

func FuzzReplay(f *testing.F) {
	keyOf := func(kind int16) []byte { return kbin.AppendString(kbin.AppendInt16(nil, kind), "g") }
	own := func(message proto.Message) []byte {
		value, err := proto.MarshalOptions{}.MarshalAppend(kbin.AppendInt16(nil, ownVersion), message)
		require.NoError(f, err)
		return value
	}
	head := machine.Record{Key: keyOf(consumerKind), Value: own(&grouppb.Group{Epoch: 2})}
	f.Add(head.Key, head.Value)
	f.Add(kbin.AppendInt32(kbin.AppendString(keyOf(offsetType), "t"), 0), (&kmsg.OffsetCommitValue{Version: offsetVersion}).AppendTo(nil))
	f.Add(keyOf(classicType), (&kmsg.GroupMetadataValue{Version: classicVersion, Members: []kmsg.GroupMetadataValueMember{{MemberID: "m"}}}).AppendTo(nil))
	f.Add(kbin.AppendString(keyOf(memberKind), "m"), own(&grouppb.Member{Regex: "(", Assigned: []*grouppb.Partitions{{Indexes: []int32{1, 2}, Epochs: []int32{1}}}}))
	f.Fuzz(func(t *testing.T, key, value []byte) {
		m := New(Config{Logger: slog.New(slog.DiscardHandler)})
		require.NoError(t, m.Replay(head, batch.NoProducer))
		first := m.Replay(machine.Record{Key: key, Value: value}, batch.NoProducer)
		require.Equal(t, first == nil, m.Replay(machine.Record{Key: key, Value: value}, batch.NoProducer) == nil, "a record can be replayed twice")
	})
}

func FuzzSubscription(f *testing.F) {
	f.Add((&kmsg.ConsumerMemberMetadata{Version: 3, Topics: []string{"b", "a", "\xff"}, Rack: new("r")}).AppendTo(nil))
	f.Fuzz(func(t *testing.T, metadata []byte) {
		_, begins := subscribedTopics(metadata)
		if subscription, readable := readSubscription(metadata); readable {
			require.True(t, begins)
			require.True(t, slices.IsSorted(subscription.Topics))
		}
	})
}
