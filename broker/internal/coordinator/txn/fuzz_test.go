package txn

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/broker/internal/coordinator/machine"
	"github.com/balsa/balsa/internal/batch"
)

func FuzzReplay(f *testing.F) {
	value := kmsg.TxnMetadataValue{Version: valueVersion, State: completeAbort, Topics: []kmsg.TxnMetadataValueTopic{{Topic: "t", Partitions: []int32{1}}}}
	for _, value.State = range []kmsg.TransactionState{completeAbort, -82} {
		f.Add((&kmsg.TxnMetadataKey{Version: keyVersion, TransactionalID: "a"}).AppendTo(nil), value.AppendTo(nil))
	}
	f.Fuzz(func(t *testing.T, key, value []byte) {
		m := &Machine{ids: map[string]*transaction{}}
		if m.Replay(machine.Record{Key: key, Value: value}, batch.NoProducer) != nil {
			require.Empty(t, m.ids)
		}
		for _, stored := range m.ids {
			require.True(t, 0 <= stored.state && stored.state <= completeAbort, "state %d", stored.state)
		}
	})
}
