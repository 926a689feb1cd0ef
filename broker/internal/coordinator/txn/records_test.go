package txn

import (
	"encoding/hex"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/internal/coordination"
)

// If this fails, the format has changed. Raise its version, and keep a test that this record is still read.
func TestVersion1IsPinned(t *testing.T) {
	stored := &transaction{
		id: "x", producerID: 7, epoch: 5, lastEpoch: 4, previousID: 6, nextID: 8, state: completeAbort, bumped: true, timeout: time.Minute,
		beganMs: 1, updatedMs: 2, partitions: map[coordination.Partition]bool{{Topic: "t", Index: 3}: true},
	}
	record := stored.record()
	require.Equal(t, "0000000178 0001000000000000000700050000ea60050202740200000003000000000000000002000000000000000104000800000000000000060108000000000000000802020002808001020004",
		hex.EncodeToString(record.Key)+" "+hex.EncodeToString(record.Value))
}
