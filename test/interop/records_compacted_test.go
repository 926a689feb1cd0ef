package interop

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/internal/kafkatest"
	"github.com/balsa/balsa/test/internal/procs"
)

const compactedTopic = "compacted"

// writeForCompaction has each batch begin a segment, and returns what compaction will leave of them. In balsa that
// begins with batches that have no records.
func (s *site) writeForCompaction(t *testing.T) (left []message) {
	s.create(t, compactedTopic, []int32{4, 5, 6})
	for key, value := range map[string]string{"cleanup.policy": "compact", "segment.ms": "1", "min.cleanable.dirty.ratio": "0"} {
		require.NoError(t, kafkatest.Dial(t, bootstrap).SetConfig(t.Context(), compactedTopic, key, value))
	}
	require.NoError(t, s.settle(t.Context()))
	write := func(value string, keys ...string) (messages []message) {
		for _, key := range keys {
			messages = append(messages, message{Key: []byte(key), Value: []byte(value)})
		}
		time.Sleep(5 * time.Millisecond)
		writeWithFranz(patient(t), t, compactedTopic, 0, messages)
		return messages
	}
	write("oldest", "a", "b")
	write("older", "b", "a")
	left = write("old", "a", "kept", "b")[1:2]
	write("old", "b")
	left = append(left, write("new", "b", "a")...)
	return append(left, write("active", "last")...)
}

func testReadingACompactedLog(t *testing.T, clients map[string]recordsClient, want []message) {
	procs.Eventually(t, func() error {
		if got := readWithFranz(patient(t), t, compactedTopic, 0, len(want)); !assert.ObjectsAreEqual(want, got) {
			time.Sleep(250 * time.Millisecond)
			return errors.New("the log has not been compacted")
		}
		return nil
	})
	for _, reader := range []string{"kcat", "sarama", "kafka-go"} {
		assert.Equal(t, want, clients[reader].read(patient(t), t, compactedTopic, 0, len(want)), reader)
	}
}
