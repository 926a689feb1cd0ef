package faults

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/balsa/balsa/test/internal/procs"
)

// However much is waiting, a worker holds only its queues.
func TestAStalledSinkKeepsItsWorkersMemoryFlat(t *testing.T) {
	t.Parallel()
	const recordBytes, recordsInRound, rounds = 1000, 50_000, 6
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-t.Context().Done() }))
	t.Cleanup(server.Close)
	c := procs.Start(t, procs.OneController, map[string]string{"balsa.worker.hosts": "127.0.0.1:*"})
	worker := c.StartWorker(9)
	c.Balsa("topic", "create", "in", "--partitions=3", "--replication-factor=1")
	c.Balsa("sink", "create", "stalled", "--input=in", "--connector=http", "--option=url="+server.URL, "--worker=9")
	client, err := kgo.NewClient(kgo.SeedBrokers(c.Brokers()[0].Address()), kgo.DefaultProduceTopic("in"), kgo.ProducerBatchCompression(kgo.NoCompression()))
	require.NoError(t, err)
	defer client.Close()

	var resident []int64
	for range rounds {
		promise, value := kgo.AbortingFirstErrPromise(client), make([]byte, recordBytes)
		for range recordsInRound {
			client.Produce(t.Context(), &kgo.Record{Value: value}, promise.Promise())
		}
		require.NoError(t, promise.Err())
		time.Sleep(100 * time.Millisecond)
		resident = append(resident, worker.Resident()>>20)
	}
	var status struct{ Instances []struct{ Read, Written int } }
	require.NoError(t, json.Unmarshal([]byte(c.Balsa("sink", "status", "stalled", "--json")), &status))
	report := fmt.Sprintf("with 50 MB more waiting each time, the worker has %v MiB; %+v", resident, status.Instances[0])
	t.Log(report)
	assert.Positive(t, status.Instances[0].Read, report)
	assert.LessOrEqual(t, status.Instances[0].Read, 6000, report)
	assert.Less(t, resident[rounds-1]-resident[1], int64(recordBytes*recordsInRound>>20), "four rounds must cost less than one holds: %s", report)
}
