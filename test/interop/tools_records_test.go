package interop

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/balsa/balsa/test/internal/procs"
)

func TestToolsForRecords(t *testing.T) {
	k := startTools(t, newSite(t, startBalsa(t, procs.Build(t))))
	k.tool("TopicCommand", viaBroker).succeeds(t, "--create --topic kept --replica-assignment 4:5,5:6 --config retention.ms=-1")
	client, err := kgo.NewClient(kgo.SeedBrokers(bootstrap), kgo.DefaultProduceTopic("kept"), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	require.NoError(t, err)
	defer client.Close()
	for _, ms := range []int64{1000, 2000, 4000, 3000} {
		require.NoError(t, client.ProduceSync(t.Context(), &kgo.Record{Timestamp: time.UnixMilli(ms)}).FirstErr())
	}

	offsets := k.tool("GetOffsetShell", viaBroker, "--topic kept --time")
	offsets.prints(t, "latest", "kept:0:4", "kept:1:0")
	offsets.prints(t, "1500", "kept:0:1")
	offsets.prints(t, "max-timestamp", "kept:0:2")

	plan := filepath.Join(t.TempDir(), "plan.json")
	require.NoError(t, os.WriteFile(plan, []byte(`{"version": 1, "partitions": [{"topic": "kept", "partition": 0, "offset": 3}]}`), 0o600))
	assert.Contains(t, lines(k.tool("DeleteRecordsCommand", viaBroker).succeeds(t, "--offset-json-file "+plan)), "partition: kept-0 low_watermark: 3")
	offsets.prints(t, "earliest", "kept:0:3", "kept:1:0")

	dirs := k.tool("LogDirsCommand", viaBroker).succeeds(t, "--describe --topic-list kept")
	assert.ElementsMatch(t, []string{"kept-0", "kept-0"}, captures(`"partition":"([^"]+)","size":[1-9]`, dirs))
	assert.ElementsMatch(t, []string{"kept-1", "kept-1"}, captures(`"partition":"([^"]+)","size":0`, dirs))

	producers := lines(k.tool("TransactionsCommand", viaBroker).succeeds(t, "describe-producers --topic kept --partition 0"))
	require.Len(t, producers, 2)
	assert.Regexp(t, `^\d+ 0 -1 3 3000 None$`, producers[1])
}
