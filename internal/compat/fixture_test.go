package compat_test

import (
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/balsa/balsa/internal/mqtt/mqtttest"
)

var (
	lampOptions = mqtttest.Options{ClientID: "lamp", Resume: true, Expiry: math.MaxUint32}
	castagnoli  = crc32.MakeTable(crc32.Castagnoli)
)

func eachFixture(t *testing.T, test func(t *testing.T, fixture string)) {
	for _, fixture := range fixtures(t) {
		t.Run(filepath.Base(fixture), func(t *testing.T) {
			t.Parallel()
			test(t, fixture)
		})
	}
}

func TestTheDataOfEveryReleaseOpensWhole(t *testing.T) {
	t.Parallel()
	eachFixture(t, func(t *testing.T, fixture string) {
		n := unpack(t, fixture)
		n.balsa("image verify --dir", n.path("data"))
		n.start()
		n.checkAll(fixture)
		n.stop()
		for name := range files(t, n.home) {
			assert.NotRegexp(t, "damaged/|strays/", name, "a file was set aside")
		}
	})
}

func TestTheBackupOfEveryReleaseRestores(t *testing.T) {
	t.Parallel()
	eachFixture(t, func(t *testing.T, fixture string) {
		n := unpack(t, fixture)
		require.NoError(t, os.RemoveAll(n.path("data/metadata")))
		n.balsa("quorum recover --id 1 --quorum 1@"+n.controller, "--dir", n.path("data"), n.path("metadata.backup"))
		n.start()
		n.checkAll(fixture)
	})
}

// checkAll compares the node with the record, and then has each kind of client go on from where it was.
func (n *node) checkAll(fixture string) {
	holds, err := os.ReadFile(filepath.Join(fixture, "holds.txt"))
	require.NoError(n.t, err)
	require.Equal(n.t, string(holds), strings.Join(n.survey(), "\n")+"\n")
	n.checkTimeIndex()
	n.checkProducers()
	n.checkTransactions()
	n.checkLogins()
	n.checkFunctions()
	n.checkDevices()
}

func (n *node) checkTimeIndex() {
	records := n.read("codecs", 0)
	for _, record := range records {
		found, err := n.admin.ListOffsetsAfterMilli(n.context(), record.Timestamp.UnixMilli(), "codecs")
		require.NoError(n.t, err)
		assert.Equal(n.t, record.Offset, found["codecs"][0].Offset)
	}
}

// checkProducers repeats the last batch of an idempotent producer, which must be known for a duplicate.
func (n *node) checkProducers() {
	records := n.read("codecs", 0)
	last := records[len(records)-1]
	sent := len(slices.DeleteFunc(records, func(r *kgo.Record) bool { return r.ProducerID != last.ProducerID }))
	record := kmsg.Record{Value: []byte("again")}
	record.Length = int32(len(record.AppendTo(nil)) - 1)
	batch := (&kmsg.RecordBatch{
		Magic: 2, ProducerID: last.ProducerID, ProducerEpoch: last.ProducerEpoch, FirstSequence: int32(sent - 1), NumRecords: 1, Records: record.AppendTo(nil),
	}).AppendTo(nil)
	binary.BigEndian.PutUint32(batch[8:], uint32(len(batch)-12))
	binary.BigEndian.PutUint32(batch[17:], crc32.Checksum(batch[21:], castagnoli))
	topics, err := n.admin.ListTopics(n.context(), "codecs")
	require.NoError(n.t, err)
	request := kmsg.ProduceRequest{Acks: -1, TimeoutMillis: int32(patience.Milliseconds()), Topics: []kmsg.ProduceRequestTopic{{
		Topic: "codecs", TopicID: topics["codecs"].ID, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batch}},
	}}}
	response, err := request.RequestWith(n.context(), n.kafka.Broker(1))
	require.NoError(n.t, err)
	answer := response.Topics[0].Partitions[0]
	require.NoError(n.t, kerr.ErrorForCode(answer.ErrorCode))
	assert.Equal(n.t, last.Offset, answer.BaseOffset, "the duplicate was stored")

	fresh := &kgo.Record{Topic: "codecs", Value: []byte("new")}
	n.produce(n.kafka, fresh)
	assert.Equal(n.t, last.Offset+1, fresh.Offset)
	assert.Greater(n.t, fresh.ProducerID, n.read("tallies", 0)[0].ProducerID, "a producer id was given twice")
}

// checkTransactions relies on the one that was left open, since no setting keeps an idle transactional id for over 25 days.
// Only a coordinator that has read its state can end it.
func (n *node) checkTransactions() {
	n.await("the open transaction is aborted", func() bool {
		ends, err := n.admin.ListCommittedOffsets(n.context(), "unfinished")
		return err == nil && ends["unfinished"][0].Offset == 2
	})
	client := n.client(kgo.TransactionalID("unfinished"))
	require.NoError(n.t, client.BeginTransaction())
	n.produce(client, &kgo.Record{Topic: "unfinished", Value: []byte("committed")})
	require.NoError(n.t, client.EndTransaction(n.context(), kgo.TryCommit))
	n.await("the next one shows", func() bool { return len(n.values("unfinished")) > 0 })
	assert.Equal(n.t, []string{"committed"}, n.values("unfinished"))
}

func (n *node) checkLogins() {
	tokens, err := kadm.NewClient(n.alice()).DescribeDelegationTokens(n.context())
	require.NoError(n.t, err)
	require.Len(n.t, tokens, 1)
	login := scram.Auth{User: tokens[0].TokenID, Pass: base64.StdEncoding.EncodeToString(tokens[0].HMAC), IsToken: true}
	bearer := n.client(kgo.SeedBrokers(n.secured), kgo.SASL(login.AsSha512Mechanism()))
	n.produce(bearer, &kgo.Record{Topic: "codecs"})
	assert.ErrorIs(n.t, bearer.ProduceSync(n.context(), &kgo.Record{Topic: "compacted", Key: []byte("a")}).FirstErr(), kerr.TopicAuthorizationFailed)
}

// checkFunctions adds a line to the source's file. Neither the source nor the function may do anything twice.
func (n *node) checkFunctions() {
	require.NoError(n.t, os.WriteFile(n.path("app.log"), []byte("one\ntwo\nsix\n"), 0o600))
	n.await("the source has the line", func() bool { return slices.Contains(n.values("lines"), "six") })
	assert.Equal(n.t, "counted\n", n.ask("function trigger tally --timeout 1m", "end"))
	assert.Equal(n.t, []string{"one", "two", "ten", "six", "end"}, n.values("lines"))
	assert.Len(n.t, n.values("tallies"), 5)
	assert.Regexp(n.t, `"count": 5\b`, n.ask("function state tally seen --json"))
	assert.Regexp(n.t, "colour.+red", n.ask("function status tally"))
}

func (n *node) checkDevices() {
	lamp := mqtttest.Connect(n.t, n.mqtt, lampOptions)
	require.True(n.t, lamp.Connack.SessionPresent)
	for _, want := range []mqtttest.Packet{
		{Payload: "in flight 1", QoS: 1, Dup: true}, {Payload: "in flight 2", QoS: 2, Dup: true}, {Payload: "queued 1", QoS: 1}, {Payload: "queued 2", QoS: 2},
	} {
		got := lamp.ExpectMessage("home/lamp", want.Payload)
		assert.Equal(n.t, []any{want.QoS, want.Dup}, []any{got.QoS, got.Dup}, want.Payload)
	}
	visitor := mqtttest.Connect(n.t, n.mqtt, mqtttest.Options{ClientID: "visitor"})
	visitor.Subscribe("garden/#", 1)
	retained := visitor.ExpectMessage("garden/gate", "shut")
	assert.True(n.t, retained.Retain)
	assert.Contains(n.t, retained.Props, mqtttest.User("by", "remote"))
	visitor.Publish("home/door", "open", 1)
	lamp.ExpectMessage("home/door", "open")
}
