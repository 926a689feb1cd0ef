package compat_test

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/abi"
	"github.com/balsa/balsa/internal/mqtt/mqtttest"
)

var release = flag.String("release", "", "write the fixture of this release, such as v0.1.0")

// properties keep everything for as long as can be set. Producers expire only when retention is checked.
const properties = `process.roles=broker,controller
node.id=1
controller.listener.names=CONTROLLER
sasl.enabled.mechanisms=SCRAM-SHA-256,SCRAM-SHA-512
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS
delegation.token.secret.key=only-for-the-fixture
delegation.token.expiry.time.ms=3153600000000
delegation.token.max.lifetime.ms=3153600000000
metadata.max.retention.ms=-1
log.retention.ms=-1
log.retention.check.interval.ms=3153600000000
offsets.retention.minutes=52560000
offsets.topic.num.partitions=1
transaction.state.log.num.partitions=1
group.initial.rebalance.delay.ms=0
group.consumer.max.session.timeout.ms=1800000
balsa.protocols=kafka,mqtt
balsa.protocol.mqtt.allow.anonymous=true
`

// openTimeout is that of the transaction which is left open.
const openTimeout = 30 * time.Second

// TestWriteFixture is the generator. Without -release it only shows that it still works.
func TestWriteFixture(t *testing.T) {
	if *release == "" && testing.Short() {
		t.Skip("the fixtures that exist are tested without it")
	}
	t.Parallel()
	fixture := filepath.Join(t.TempDir(), "fresh")
	if *release != "" {
		fixture = filepath.Join("testdata/releases", *release)
		require.NoDirExists(t, fixture, "a release's fixture is never written again")
	}
	n := newNode(t, t.TempDir())
	require.NoError(t, os.WriteFile(n.path("server.properties"), []byte(properties), 0o600))
	n.start("metadata.log.max.snapshot.interval.ms=200", "log.cleaner.backoff.ms=20")
	n.writeTopics()
	n.writeCompacted()
	n.writeSecurity()
	n.await("there are snapshots", func() bool {
		return n.count("data/metadata/raft/raft.snapshot")*n.count("data/metadata/journal/*.snapshot") > 0
	})
	n.stop()

	n.start() // so that there is a second epoch, and a journal after the last snapshot
	n.writeTransactions()
	n.writeGroups()
	n.writeFunctions()
	n.writeDevices()
	n.ask("topic create unfinished")
	holds := n.survey()
	began, open := time.Now(), n.client(kgo.TransactionalID("unfinished"), kgo.TransactionTimeout(openTimeout))
	require.NoError(t, open.BeginTransaction())
	n.produce(open, &kgo.Record{Topic: "unfinished", Value: []byte("never committed")})
	n.stop()
	require.Less(t, time.Since(began), openTimeout, "the transaction may have ended")
	require.NotZero(t, n.count("data/partitions/ledger-*/*.aborts"))
	n.balsa("quorum backup", n.path("metadata.backup"), "--dir", n.path("data"))

	require.NoError(t, os.RemoveAll(n.path("data/.modules")))
	all := files(t, n.home)
	for name, content := range all {
		require.False(t, bytes.Contains(content, []byte(n.home)), "%s names the folder that it was written in", name)
	}
	for _, kind := range []string{"cluster", "topic", "config", "record", "offset", "member classic", "member modern", "acl", "user", "quota", "token"} {
		require.Contains(t, "\n"+strings.Join(holds, "\n"), "\n"+kind+" ")
	}
	require.NoError(t, os.MkdirAll(fixture, 0o777))
	require.NoError(t, os.WriteFile(filepath.Join(fixture, archiveName), pack(t, all), 0o666))
	require.NoError(t, os.WriteFile(filepath.Join(fixture, "holds.txt"), []byte(strings.Join(holds, "\n")+"\n"), 0o666))
}

func (n *node) count(pattern string) int {
	found, err := filepath.Glob(n.path(pattern))
	require.NoError(n.t, err)
	return len(found)
}

// day gives records times so far apart that each day has a segment.
func day(number int) time.Time { return time.Date(2026, time.January, 1+number, 0, 0, 0, 0, time.UTC) }

func (n *node) writeTopics() {
	n.ask("topic create codecs --partitions 2 --config segment.ms=3600000 --config index.interval.bytes=64")
	for i, codec := range []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()} {
		client := n.client(kgo.ProducerBatchCompression(codec))
		for j := range 6 {
			n.produce(client, &kgo.Record{
				Topic: "codecs", Partition: int32(j % 2), Timestamp: day(i).Add(time.Duration(j) * time.Second), Key: fmt.Append(nil, "key", j),
				Value: bytes.Repeat(fmt.Appendf(nil, "%d of %d, ", j, i), 50), Headers: []kgo.RecordHeader{{Key: "origin", Value: []byte("fixture")}},
			})
		}
	}
	require.Equal(n.t, 10, n.count("data/partitions/codecs-*/*.log"))
	var trim kadm.Offsets
	trim.AddOffset("codecs", 1, 4, -1)
	trimmed, err := n.admin.DeleteRecords(n.context(), trim)
	require.NoError(n.t, err)
	require.NoError(n.t, trimmed.Error())

	n.ask("topic create deleted")
	n.ask("topic delete deleted")
	n.setConfig(kmsg.ConfigResourceTypeBroker, "", "message.max.bytes", "2000000")
	n.setConfig(kmsg.ConfigResourceTypeBroker, "1", "leader.replication.throttled.rate", "5000000")
}

func (n *node) setConfig(kind kmsg.ConfigResourceType, name, key, value string) {
	request := kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kind, ResourceName: name, Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: key, Value: &value}},
	}}}
	response, err := request.RequestWith(n.context(), n.kafka)
	require.NoError(n.t, err)
	require.Zero(n.t, response.Resources[0].ErrorCode, key)
}

func (n *node) writeCompacted() {
	n.ask("topic create compacted --config cleanup.policy=compact --config segment.ms=3600000 --config min.cleanable.dirty.ratio=0")
	for i, pair := range []string{"a=1", "b=1", "c=1", "a=2", "b", "d=1", "a=3"} {
		record := &kgo.Record{Topic: "compacted", Key: []byte(pair[:1]), Timestamp: day(i / 3)}
		if len(pair) > 1 {
			record.Value = []byte(pair[2:])
		}
		n.produce(n.kafka, record)
	}
	n.await("the topic is compacted", func() bool { return n.read("compacted", 0)[0].Offset == 2 })
}

func (n *node) writeSecurity() {
	password := filepath.Join(n.t.TempDir(), "password")
	require.NoError(n.t, os.WriteFile(password, []byte(alicePassword), 0o600))
	n.ask("user set alice --password-file", password)
	n.ask("acl allow alice read,write --topic co --prefix")
	n.ask("acl deny alice write --topic compacted")
	n.ask("acl allow bob read --group classic --host 10.0.0.0/8")
	n.ask("quota set --user alice producer_byte_rate=10000000 consumer_byte_rate=20000000")
	n.ask("quota set --client-id slow request_percentage=50")
	_, err := kadm.NewClient(n.alice()).CreateDelegationToken(n.context(), kadm.CreateDelegationToken{})
	require.NoError(n.t, err)
}

func (n *node) writeTransactions() {
	n.ask("topic create ledger --config segment.ms=1000")
	client := n.client(kgo.TransactionalID("teller"))
	for i, outcome := range []kgo.TransactionEndTry{kgo.TryCommit, kgo.TryAbort, kgo.TryCommit, kgo.TryAbort} {
		require.NoError(n.t, client.BeginTransaction())
		ahead := time.Now().Add(time.Duration(i) * time.Minute) // of the markers, so that each begins a segment
		n.produce(client, &kgo.Record{Topic: "ledger", Value: fmt.Appendf(nil, "%d commit=%t", i, outcome), Timestamp: ahead})
		require.NoError(n.t, client.EndTransaction(n.context(), outcome))
	}
	n.await("the markers are written", func() bool {
		ends, err := n.admin.ListCommittedOffsets(n.context(), "ledger")
		return err == nil && ends["ledger"][0].Offset == 8
	})
	require.Equal(n.t, []string{"0 commit=true", "2 commit=true"}, n.values("ledger"))
}

// writeGroups has static members, which stay when their clients close.
func (n *node) writeGroups() {
	n.setConfig(kmsg.ConfigResourceTypeGroupConfig, "modern", "consumer.session.timeout.ms", "1800000")
	for name, protocol := range map[string]kgo.Opt{"classic": kgo.SessionTimeout(30 * time.Minute), "modern": kgo.ServerSideBalancer()} {
		client := n.client(protocol, kgo.ConsumerGroup(name), kgo.InstanceID(name+"-1"), kgo.ConsumeTopics("codecs"), kgo.DisableAutoCommit())
		for ctx, read := n.context(), 0; read < 26; {
			fetches := client.PollFetches(ctx)
			require.NoError(n.t, fetches.Err())
			read += fetches.NumRecords()
		}
		require.NoError(n.t, client.CommitUncommittedOffsets(n.context()))
		client.Close()
	}
	var offsets kadm.Offsets
	offsets.Add(kadm.Offset{Topic: "ledger", At: 2, LeaderEpoch: -1, Metadata: "set by an administrator"})
	require.NoError(n.t, n.admin.CommitAllOffsets(n.context(), "memberless", offsets))
}

func (n *node) writeFunctions() {
	module := filepath.Join(n.t.TempDir(), "tally.wasm")
	require.NoError(n.t, os.WriteFile(module, tallyModule(abi.Record{Topic: "lines", Value: []byte("one")}), 0o600))
	require.NoError(n.t, os.WriteFile(n.path("app.log"), []byte("one\ntwo\n"), 0o600))
	n.ask("topic create lines")
	n.ask("source create tail --connector file --option path=app.log --output lines --guarantee effectively-once")
	n.ask("function create tally --input lines --output tallies --guarantee effectively-once --config colour=red --wasm", module)
	n.await("the function has both lines", func() bool { return len(n.read("tallies", 0)) == 2 })
	n.ask("function trigger tally", "ten")
}

// writeDevices leaves a session with an unacknowledged message of each QoS, and two that wait.
func (n *node) writeDevices() {
	lamp := mqtttest.Connect(n.t, n.mqtt, lampOptions)
	lamp.Subscribe("home/#", 2)
	remote := mqtttest.Connect(n.t, n.mqtt, mqtttest.Options{ClientID: "remote"})
	remote.Publish("home/lamp", "acknowledged", 1)
	lamp.ExpectMessage("home/lamp", "acknowledged")
	for qos := range byte(2) {
		remote.Publish("home/lamp", fmt.Sprint("in flight ", qos+1), qos+1)
		lamp.Expect(mqtttest.PUBLISH)
	}
	lamp.Disconnect()
	for qos := range byte(2) {
		remote.Publish("home/lamp", fmt.Sprint("queued ", qos+1), qos+1)
	}
	remote.PublishWith(mqtttest.Packet{Topic: "garden/gate", Payload: "shut", QoS: 1, Retain: true, Props: mqtttest.Props{mqtttest.User("by", "remote")}})
	remote.Disconnect()
}
