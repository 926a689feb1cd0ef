package connector_test

import (
	"maps"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/balsa/balsa/balsatest"
	"github.com/balsa/balsa/function"
	"github.com/balsa/balsa/internal/security/certstest"
	"github.com/balsa/balsa/internal/worker/connector"
)

// origin is a cluster to mirror, with the topic t.
type origin struct {
	*balsatest.Cluster
	t      *testing.T
	client *kgo.Client
}

func newOrigin(t *testing.T, config balsatest.Config) *origin {
	t.Parallel()
	config.Topics = []balsatest.Topic{{Name: "t", Partitions: 3}}
	o := &origin{Cluster: balsatest.New(t, config), t: t}
	o.connect()
	return o
}

func (o *origin) connect(options ...kgo.Opt) {
	var err error
	o.client, err = kgo.NewClient(append(options, kgo.SeedBrokers(o.Bootstrap()...), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.DefaultProduceTopic("t"))...)
	require.NoError(o.t, err)
	o.t.Cleanup(o.client.Close)
}

func (o *origin) produce(partition int32, values ...string) {
	for _, value := range values {
		require.NoError(o.t, o.client.ProduceSync(o.t.Context(), &kgo.Record{Partition: partition, Value: []byte(value)}).FirstErr())
	}
}

func (o *origin) setup() function.Setup {
	return with(texts{"brokers": o.Bootstrap()[0], "topics": "t", "prefix": "copy."})
}

func (o *origin) mirror(positions map[string][]byte) *reader {
	return openSource(o.t, loopback, "kafka", o.setup(), positions)
}

func TestKafkaSourceKeepsRecordsAndResumes(t *testing.T) {
	o := newOrigin(t, balsatest.Config{})
	at := time.Now().Truncate(time.Millisecond)
	require.NoError(t, o.client.ProduceSync(t.Context(), &kgo.Record{Partition: 2, Key: []byte{}, Timestamp: at, Headers: []kgo.RecordHeader{{Key: "h", Value: []byte("v")}}}).FirstErr())
	r := o.mirror(nil)
	e := r.take(1)[0]
	assert.Equal(t, function.Record{Topic: "copy.t", Partition: 2, Key: []byte{}, Time: e.Time, Headers: []function.Header{{Key: "h", Value: []byte("v")}}}, e.Record)
	assert.True(t, at.Equal(e.Time))
	assert.EqualValues(t, 3, e.TopicPartitions)

	o.produce(2, "one", "two")
	r = o.mirror(r.positions)
	r.expect("one", "two")
	r.expectNothing()
	assert.Empty(t, r.log.String())

	o.produce(2, "deleted", "kept")
	_, err := kadm.NewClient(o.client).DeleteRecords(t.Context(), kadm.OffsetsList{{Topic: "t", Partition: 2, At: 4}}.Offsets())
	require.NoError(t, err)
	r = o.mirror(r.positions)
	r.expect("kept")
	assert.Contains(t, r.log.String(), "partition=2 from=3 until=4")

	_, err = kadm.NewClient(o.client).DeleteTopic(t.Context(), "t")
	require.NoError(t, err)
	require.NoError(t, o.CreateTopic(balsatest.Topic{Name: "t", Partitions: 3}))
	o.connect()
	o.produce(2, "anew")
	r = o.mirror(r.positions)
	r.expect("anew")
	assert.Contains(t, r.log.String(), "not the one that was read before")
}

func TestKafkaSourcesDivideThePartitions(t *testing.T) {
	o := newOrigin(t, balsatest.Config{})
	for p := range int32(3) {
		o.produce(p, "a")
	}
	for instance, want := range [][]int32{{0, 2}, {1}} {
		setup := o.setup()
		setup.Instance, setup.Instances = instance, 2
		r := openSource(t, loopback, "kafka", setup, nil)
		var got []int32
		for _, e := range r.take(len(want)) {
			got = append(got, e.Partition)
		}
		assert.ElementsMatch(t, want, got)
		r.expectNothing()
	}
	setup := o.setup()
	setup.Instance, setup.Instances = 3, 4
	openSource(t, loopback, "kafka", setup, nil).expectNothing()
}

func TestKafkaSourceGivesOnlyWhatIsCommitted(t *testing.T) {
	o := newOrigin(t, balsatest.Config{})
	o.connect(kgo.TransactionalID("x"))
	for _, end := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit} {
		require.NoError(t, o.client.BeginTransaction())
		o.produce(0, map[kgo.TransactionEndTry]string{kgo.TryAbort: "aborted", kgo.TryCommit: "committed"}[end])
		require.NoError(t, o.client.EndTransaction(t.Context(), end))
	}
	o.mirror(nil).expect("committed")
}

func TestKafkaSourceFailsToOpenWithACause(t *testing.T) {
	o := newOrigin(t, balsatest.Config{Brokers: 2})
	source, err := newSource(t, connector.Policy{Hosts: o.Bootstrap()[:1]}, "kafka", o.setup())
	require.NoError(t, err)
	assert.ErrorContains(t, source.Open(t.Context(), nil), o.Bootstrap()[1]+`" is not among the worker's balsa.worker.hosts`)

	source, err = newSource(t, loopback, "kafka", with(texts{"brokers": o.Bootstrap()[0], "topics": "t, absent"}))
	require.NoError(t, err)
	assert.ErrorContains(t, source.Open(t.Context(), nil), "topic absent: UNKNOWN_TOPIC")
}

func TestKafkaSourceLogsInOverTLS(t *testing.T) {
	t.Parallel()
	authority := certstest.NewAuthority(t, "ca")
	cluster := balsatest.New(t, balsatest.Config{Settings: map[string]string{
		"listener.security.protocol.map": "PLAINTEXT:SASL_SSL,CONTROLLER:PLAINTEXT",
		"ssl.keystore.location":          authority.Issue("node").KeyStore(), "ssl.truststore.location": authority.TrustStore(),
		"sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512", "sasl.mechanism.inter.broker.protocol": "PLAIN",
		"sasl.jaas.config": `org.apache.kafka.common.security.plain.PlainLoginModule required username="node" password="own" user_copier="secret";`,
	}})
	o := &origin{Cluster: cluster, t: t}
	o.connect(kgo.DialTLSConfig(authority.ClientConfig()), kgo.SASL(plain.Auth{User: "copier", Pass: "secret"}.AsMechanism()))
	for _, mechanism := range []kadm.ScramMechanism{kadm.ScramSha256, kadm.ScramSha512} {
		_, err := kadm.NewClient(o.client).AlterUserSCRAMs(t.Context(), nil, []kadm.UpsertSCRAM{{User: "copier", Mechanism: mechanism, Iterations: 4096, Password: "secret"}})
		require.NoError(t, err)
	}
	_, err := kadm.NewClient(o.client).CreateTopic(t.Context(), 1, 1, nil, "t")
	require.NoError(t, err)
	o.produce(0, "guarded")

	setup := func(mechanism, password string, authority certstest.Holder) function.Setup {
		setup := o.setup()
		maps.Copy(setup.Options, texts{"tls": "on", "user": "copier", "mechanism": mechanism})
		setup.Secrets = texts{"password": password, "ca": authority.PEM()}
		return setup
	}
	for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
		openSource(t, loopback, "kafka", setup(mechanism, "secret", authority), nil).expect("guarded")
	}
	for want, wrong := range map[string]function.Setup{
		"SASL_AUTHENTICATION_FAILED": setup("PLAIN", "guess", authority),
		"unknown authority":          setup("PLAIN", "secret", certstest.NewAuthority(t, "another")),
	} {
		source, err := newSource(t, loopback, "kafka", wrong)
		require.NoError(t, err)
		assert.ErrorContains(t, source.Open(t.Context(), nil), want)
	}
}
