package configdef

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/image"
)

var (
	topic     = image.TopicResource("orders")
	cluster   = image.ClusterResource()
	brokerOne = image.ConfigResource{Type: image.ResourceBroker, Name: "1"}
	brokerTwo = image.ConfigResource{Type: image.ResourceBroker, Name: "2"}
)

func TestTheTableAgreesWithItself(t *testing.T) {
	assert.True(t, slices.IsSortedFunc(topicKeys, func(a, b Def) int { return strings.Compare(a.Key, b.Key) }))
	for _, def := range slices.Concat(topicKeys, BrokerKeys()) {
		assert.NotZero(t, def.Type, def.Key)
		if def.Default != nil {
			usual, err := def.Parse(*def.Default)
			require.NoError(t, err, def.Key)
			assert.Equal(t, *def.Default, usual, def.Key)
		}
	}
	for _, def := range topicKeys {
		assert.NotEmpty(t, def.Doc, def.Key)
		for _, key := range def.inherits {
			if key.fallback != nil {
				assert.Equal(t, *def.Default, key.convert(*key.fallback), def.Key)
			}
		}
	}
}

func TestCheck(t *testing.T) {
	for _, test := range []struct {
		resource         image.ConfigResource
		key, value, want string
	}{
		{topic, "retention.ms", " +5 ", ""},
		{topic, "retention.ms", "-2", "at least -1"},
		{topic, "retention.ms", "1d", "a whole number"},
		{topic, "retention.bytes", "9223372036854775808", "a whole number"},
		{topic, "segment.bytes", "200", "at least 1048576"},
		{topic, "segment.bytes", "2147483648", "32 bits"},
		{topic, "preallocate", "TRUE", ""},
		{topic, "preallocate", "yes", "true or false"},
		{topic, "cleanup.policy", "compact, delete", ""},
		{topic, "cleanup.policy", "", ""},
		{topic, "cleanup.policy", "delete,", "any of compact, delete"},
		{topic, "compression.type", "GZIP", "one of producer"},
		{topic, "compression.gzip.level", "0", "1 to 9, or -1"},
		{topic, "min.cleanable.dirty.ratio", "NaN", "from 0 to 1"},
		{topic, "leader.replication.throttled.replicas", "0:1, 1:1", ""},
		{topic, "leader.replication.throttled.replicas", "*,0:1", "PARTITION:BROKER"},
		{topic, "leader.replication.throttled.replicas", strings.Repeat("0:1,", 9000), "the most allowed is 32767"},
		{topic, "remote.storage.enable", "false", ""},
		{topic, "remote.storage.enable", "True", "no tiered storage"},
		{topic, "log.retention.ms", "5", "not a topic setting"},
		{brokerOne, "log.retention.ms", "-5", ""},
		{brokerOne, "log.roll.ms", "0", "at least 1"},
		{brokerOne, "log.retention.hours", "5", "set log.retention.ms instead"},
		{cluster, "min.insync.replicas", "2", ""},
		{cluster, "num.io.threads", "2", ""},
		{cluster, "com.example.owner", "anyone", ""},
		{cluster, "balsa.log.level", "debug", "restart it"},
		{brokerOne, "log.dirs", "/a", "restart it"},
		{brokerOne, "listeners", "PLAINTEXT://:1", "restart it"},
		{brokerOne, "max.connections", "0", "every client"},
		{brokerOne, "metric.reporters", "com.example.Reporter", "no Java classes"},
		{brokerOne, "ssl.key.password", "x", "put listener.name.NAME. before it"},
		{brokerOne, "listener.name.a.ssl.key.password", "x", ""},
		{brokerOne, "listener.name.a.plain.connections.max.reauth.ms", "x", "a whole number"},
		{cluster, "listener.name.a.ssl.key.password", "x", "set it for each broker"},
		{cluster, "listener.name.a.max.connections", "5", ""},
	} {
		if err := Check(test.resource, test.key, test.value); test.want == "" {
			require.NoError(t, err)
		} else {
			require.ErrorContains(t, err, test.want, test.key)
		}
	}
}

func TestValuesGetTheirUsualSpelling(t *testing.T) {
	for key, spellings := range map[string][2]string{
		"cleanup.policy": {" delete , compact,delete", "delete,compact"}, "preallocate": {"False", "false"},
		"retention.ms": {"+007", "7"}, "min.cleanable.dirty.ratio": {"1", "1.0"},
	} {
		def, _ := Lookup(image.ResourceTopic, key)
		usual, err := def.Parse(spellings[0])
		require.NoError(t, err)
		assert.Equal(t, spellings[1], usual)
	}
}

func resolver(static map[string]string, dynamic ...image.Config) Resolver {
	builder := image.NewBuilder(image.Empty())
	for _, config := range dynamic {
		builder.Put(config)
	}
	return Resolver{Configs: builder.Build(image.MetadataProvenance{}).Configs(), NodeID: 1, Static: static}
}

// show writes a key's value and source, and then each synonym's.
func show(entries []Entry, key string) string {
	at := func(value *string, source Source) string {
		if value == nil {
			return fmt.Sprint("null@", source)
		}
		return fmt.Sprint(*value, "@", source)
	}
	i := slices.IndexFunc(entries, func(e Entry) bool { return e.Key == key })
	if i < 0 {
		return "absent"
	}
	text := at(entries[i].Value, entries[i].Source)
	for _, s := range entries[i].Synonyms {
		text += " " + s.Key + "=" + at(s.Value, s.Source)
	}
	return text
}

func TestEachSourceBeatsTheNext(t *testing.T) {
	const key = "log.retention.ms"
	static := map[string]string{"log.retention.hours": "2", "log.retention.minutes": "1"}
	everyBroker := image.Config{Resource: cluster, Key: key, Value: "30"}
	thisBroker := image.Config{Resource: brokerOne, Key: key, Value: "20"}
	otherBroker := image.Config{Resource: brokerTwo, Key: key, Value: "99"}
	retention := func(r Resolver, own map[string]string) string { return show(r.Topic(own, 1), "retention.ms") }

	const tail = " log.retention.minutes=1@4 log.retention.hours=2@4 log.retention.hours=168@5"
	assert.Equal(t, "604800000@5", retention(resolver(nil), nil))
	assert.Equal(t, "60000@4", retention(resolver(static), nil))
	assert.Equal(t, "30@3 log.retention.ms=30@3"+tail, retention(resolver(static, everyBroker, otherBroker), nil))
	all := resolver(static, everyBroker, thisBroker)
	assert.Equal(t, "20@2 log.retention.ms=20@2 log.retention.ms=30@3"+tail, retention(all, nil))
	assert.Equal(t, "10@1 retention.ms=10@1 log.retention.ms=20@2 log.retention.ms=30@3"+tail,
		retention(all, map[string]string{"retention.ms": "10"}))
	assert.Equal(t, "-1@4", retention(resolver(map[string]string{"log.retention.hours": "-3"}), nil))

	assert.Equal(t, "null@5", show(resolver(static).Broker(1), key), "another key's value does not stand in")
	assert.Equal(t, "2@4 log.retention.hours=2@4 log.retention.hours=168@5", show(all.Broker(1), "log.retention.hours"))
	assert.Equal(t, "30@3 log.retention.ms=30@3", show(all.Cluster(), key))
}

func TestMinISRIsTheOneThatApplies(t *testing.T) {
	assert.Equal(t, "1@5 min.insync.replicas=1@5", show(resolver(nil).Topic(nil, 2), MinISRKey))
	assert.Equal(t, "2@5 min.insync.replicas=2@5", show(resolver(nil).Topic(nil, 3), MinISRKey))
	overruled := resolver(map[string]string{MinISRKey: "3"}, image.Config{Resource: cluster, Key: MinISRKey, Value: "1"})
	assert.Equal(t, "1@3 min.insync.replicas=1@3 min.insync.replicas=3@4 min.insync.replicas=2@5", show(overruled.Topic(nil, 3), MinISRKey))
}

func TestWhatIsNotShown(t *testing.T) {
	const hidden = "internal.segment.bytes"
	assert.Equal(t, "absent", show(resolver(nil).Topic(nil, 1), hidden))
	assert.Equal(t, "9@1 "+hidden+"=9@1", show(resolver(nil).Topic(map[string]string{hidden: "9"}, 1), hidden))

	later := resolver(nil, image.Config{Resource: cluster, Key: "from.a.later.release", Value: "hunter2"})
	assert.Equal(t, "null@3 from.a.later.release=null@3", show(later.Cluster(), "from.a.later.release"))
	_, err := Def{Type: Int, Secret: true}.Parse("hunter2")
	require.Error(t, err)
	assert.NotContains(t, err.Error(), "hunter2")
}
