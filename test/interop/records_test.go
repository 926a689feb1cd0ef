package interop

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/test/internal/kafka"
	"github.com/balsa/balsa/test/internal/procs"
)

// Each writer has a topic, whose partition i it writes with codecs[i].
var (
	writers = []string{"java", "kcat", "franz-go", "sarama", "kafka-go"}
	codecs  = []string{"none", "gzip", "snappy", "lz4", "zstd"}
)

func topicOf(writer string) string { return "records-" + writer }

// message is a record as any client has it. Nil is null.
type message struct {
	Key     []byte   `json:"key"`
	Value   []byte   `json:"value"`
	Headers []header `json:"headers"`
}

type header struct {
	Key   string `json:"key"`
	Value []byte `json:"value"`
}

// messagesFor returns what a writer writes to a partition. The first is one that every codec makes smaller.
func messagesFor(writer string, partition int) []message {
	name := writer + " " + codecs[partition]
	// kcat prints headers as text, so they have no NUL, comma or newline.
	headers := []header{{"by", []byte(name)}, {"by", []byte("\xff\x01")}, {"empty", []byte{}}, {"null", nil}, {"ключ", []byte("值")}}
	noise := make([]byte, 100_000) // more than a block of snappy or lz4
	_, _ = rand.NewChaCha8([32]byte{byte(partition)}).Read(noise)
	messages := []message{
		{[]byte(name), bytes.Repeat([]byte(name), 10_000), headers},
		{noise[:300], noise, headers},
		{nil, []byte("a null key"), headers},
		{[]byte{}, []byte("an empty key"), headers},
		{[]byte("an empty value"), []byte{}, headers},
		{[]byte{}, []byte{}, headers},
		{[]byte("a null value"), nil, nil},
		{nil, nil, nil},
	}
	for i := range 200 {
		messages = append(messages, message{fmt.Append(nil, i), fmt.Appendf(nil, "\x00%s\n%d", name, i), nil})
	}
	return messages
}

// recordsClient is a client that the test can call. Read returns as many messages as a writer writes.
type recordsClient struct {
	write func(ctx context.Context, t *testing.T, topic string, partition int, messages []message)
	read  func(ctx context.Context, t *testing.T, topic string, partition, count int) []message
}

// TestRecords has five clients write with every codec, and each read what all have written.
// Whatever it expects holds on Kafka too.
func TestRecords(t *testing.T) {
	var c *cluster
	if *againstKafka {
		c = startKafka(t)
	} else {
		c = startBalsa(t, procs.Build(t))
	}
	s := newSite(t, c)
	for _, writer := range writers {
		s.create(t, topicOf(writer), layout{{4, 5, 6}, {5, 6, 4}, {6, 4, 5}, {4, 6, 5}, {5, 4, 6}}...)
	}
	clients := map[string]recordsClient{
		"kcat": {writeWithKcat, readWithKcat}, "franz-go": {writeWithFranz, readWithFranz},
		"sarama": {writeWithSarama, readWithSarama}, "kafka-go": {writeWithKafkaGo, readWithKafkaGo},
	}
	for name, client := range clients {
		require.True(t, t.Run(name+" writes", func(t *testing.T) {
			for partition := range codecs {
				client.write(patient(t), t, topicOf(name), partition, messagesFor(name, partition))
			}
		}))
	}
	readByJava, dump := runJava(t, filepath.Join(c.dir, "data"))
	compacted := s.writeForCompaction(t)
	clients["java"] = recordsClient{read: func(_ context.Context, _ *testing.T, topic string, partition, _ int) []message {
		return readByJava[topic][partition]
	}}
	for reader, client := range clients {
		t.Run(reader+" reads", func(t *testing.T) {
			for _, writer := range writers {
				for partition, codec := range codecs {
					want := messagesFor(writer, partition)
					got := client.read(patient(t), t, topicOf(writer), partition, len(want))
					require.Len(t, got, len(want), "%s with %s", writer, codec)
					for i := range want {
						require.Equal(t, asReadBy(reader, want[i]), got[i], "record %d of %s with %s", i, writer, codec)
					}
				}
			}
		})
	}
	t.Run("DumpLogSegments finds valid batches with the writer's codec", func(t *testing.T) { checkDump(t, dump) })
	t.Run("a compacted log is read", func(t *testing.T) { testReadingACompactedLog(t, clients, compacted) })
}

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), procs.Patience)
	t.Cleanup(cancel)
	return ctx
}

// asReadBy returns what a reader makes of a message. The Reader of kafka-go gives nil for whatever is empty.
func asReadBy(reader string, m message) message {
	if reader != "kafka-go" {
		return m
	}
	blurred := message{Key: append([]byte(nil), m.Key...), Value: append([]byte(nil), m.Value...)}
	for _, h := range m.Headers {
		blurred.Headers = append(blurred.Headers, header{h.Key, append([]byte(nil), h.Value...)})
	}
	return blurred
}

// runJava has the Java client write its topic and read all, and dumps every replica's segments.
func runJava(t *testing.T, dir string) (read map[string]map[int][]message, dump string) {
	var (
		messages [][]message
		topics   []string
	)
	for partition := range codecs {
		messages = append(messages, messagesFor("java", partition))
	}
	for _, writer := range writers {
		topics = append(topics, topicOf(writer))
	}
	job, err := json.Marshal(map[string]any{
		"bootstrap": bootstrap, "topic": topicOf("java"), "codecs": codecs, "messages": messages, "topics": topics, "dir": dir,
	})
	require.NoError(t, err)
	in, out := filepath.Join(t.TempDir(), "job.json"), filepath.Join(t.TempDir(), "read.json")
	require.NoError(t, os.WriteFile(in, job, 0o600))
	dump = string(output(t, kafka.Java("testdata/RecordsClient.java", in, out)))
	result, err := os.ReadFile(out)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(result, &read))
	return read, dump
}

func checkDump(t *testing.T, dump string) {
	segments := strings.Split(dump, "Dumping ")[1:]
	require.Len(t, segments, len(writers)*len(codecs)*len(brokerIDs))
	for _, segment := range segments {
		path, _, _ := strings.Cut(segment, "\n")
		name := regexp.MustCompile(`/records-([a-z-]+)-(\d)[./]`).FindStringSubmatch(path)
		partition, err := strconv.Atoi(name[2])
		require.NoError(t, err)
		writer, codec := name[1], codecs[partition]

		stored := captures(`(?m)^baseOffset: .* magic: 2 compresscodec: (\w+) crc: \d+ isvalid: true$`, segment)
		require.NotEmpty(t, stored, path)
		assert.Len(t, stored, strings.Count(segment, "\nbaseOffset: "), "the valid batches of %s", path)
		assert.NotContains(t, segment, "invalid bytes", path)
		assert.Equal(t, len(messagesFor(writer, partition)), strings.Count(segment, "\n| offset: "), "the records of %s", path)
		// A client may leave a batch as it is if the codec would not make it smaller.
		assert.Subset(t, []string{codec, "none"}, stored, path)
		assert.Equal(t, codec, stored[0], path)
	}
}
