package message

import (
	"bufio"
	"bytes"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/mqtt/packet"
	"github.com/balsa/balsa/internal/records"
)

func TestAMessageComesBackWhole(t *testing.T) {
	sent := packet.Message{
		Topic: "a/b", Payload: []byte("x"), QoS: 2, Retain: true, IsText: true, ExpirySeconds: new(uint32(10)), ContentType: new("t"), ResponseTopic: "r",
		Correlation: []byte{0, 255}, User: []packet.Pair{{Name: "k", Value: "1"}, {Name: "mqtt.qos", Value: "0"}, {Name: "k"}, {Name: "mqtt.mqtt.k"}},
	}
	m := FromRecord(records.Partition{}, batch.Record{Timestamp: 5000, Value: sent.Payload, Headers: Headers(&sent, "me")}, sent.Topic, "mqtt")
	assert.Equal(t, sent, m.Message)
	assert.Equal(t, "me", m.ClientID)
	for now, want := range map[int64][]any{0: {10, false}, 8500: {7, false}, 15_000: {0, true}} {
		aged, expired := m.At(time.UnixMilli(now))
		assert.Equal(t, want, []any{int(*aged.ExpirySeconds), expired})
	}
}

// Whatever a producer has stored, a device gets a sound packet.
func FuzzFromRecord(f *testing.F) {
	for _, key := range []string{qosHeader, expiryHeader, responseHeader, correlationHeader, contentTypeHeader, "k", "\x00"} {
		f.Add([]byte("a"), key, []byte("#"))
		f.Add([]byte("a"), key, []byte("\xed\xa0\x80"))
	}
	f.Fuzz(func(t *testing.T, key []byte, header string, value []byte) {
		topic, valid := TopicOf(key)
		if !valid {
			return
		}
		p := packet.Publish{ID: 1, Message: FromRecord(records.Partition{}, batch.Record{Headers: batch.EncodeHeaders([]batch.RecordHeader{{Key: header, Value: value}})}, topic, "").Message}
		reader := packet.Reader{From: bufio.NewReader(bytes.NewReader(p.Append(nil, packet.V5))), MaxBytes: 1 << 20, Version: packet.V5}
		_, err := reader.Read()
		require.NoError(t, err)
	})
}
