package mqtt_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/goleak"

	"github.com/balsa/balsa/balsatest"
	"github.com/balsa/balsa/internal/coordination"
	"github.com/balsa/balsa/internal/freeport"
	"github.com/balsa/balsa/internal/handler/mqtt"
	"github.com/balsa/balsa/internal/metatest"
	"github.com/balsa/balsa/internal/mqtt/mqtttest"
	"github.com/balsa/balsa/internal/testmain"
	"github.com/balsa/balsa/internal/topicname"
)

func TestMain(m *testing.M) {
	testmain.Overlap(6)
	goleak.VerifyTestMain(m)
}

type (
	options = mqtttest.Options
	packet  = mqtttest.Packet
)

// fleet is a controller, and brokers from id 2 on that serve MQTT.
type fleet struct {
	*balsatest.Cluster
	t         *testing.T
	addresses map[int32]string
}

// newFleet takes KEY=VALUE for the brokers. A key that begins with a dot is the handler's.
func newFleet(t *testing.T, brokers int, settings ...string) fleet {
	f := fleet{t: t, addresses: map[int32]string{}}
	config := balsatest.Config{
		Brokers: brokers, NodeSettings: map[int32]map[string]string{},
		Settings: map[string]string{"offsets.topic.num.partitions": "3", "transaction.state.log.num.partitions": "1"},
	}
	for id := int32(2); id < int32(2+brokers); id++ {
		port, err := freeport.Reserve()
		require.NoError(t, err)
		t.Cleanup(port.Release)
		own := map[string]string{"balsa.protocols": "kafka,mqtt", mqtt.SettingsPrefix + "listeners": "MQTT://" + port.Address()}
		for _, pair := range settings {
			key, value, _ := strings.Cut(pair, "=")
			if short, is := strings.CutPrefix(key, "."); is {
				key = mqtt.SettingsPrefix + short
			}
			own[key] = value
		}
		f.addresses[id], config.NodeSettings[id] = port.Address(), own
	}
	f.Cluster = balsatest.New(t, config)
	return f
}

func (f fleet) connect(broker int32, o options) *mqtttest.Client {
	f.t.Helper()
	return mqtttest.Connect(f.t, f.addresses[broker], o)
}

func (f fleet) hello(broker int32, o options) byte {
	f.t.Helper()
	return mqtttest.Dial(f.t, f.addresses[broker]).Hello(o).Code
}

func lasting(id string) options { return options{ClientID: id, Resume: true, Expiry: 3600} }

func withWill(id string) options {
	return options{ClientID: id, Will: &packet{Topic: "gone/" + id, Payload: "gone", QoS: 1}}
}

// idAt returns a client id whose session a broker coordinates. Some client must have connected.
func (f fleet) idAt(broker int32, prefix string) string {
	topic := f.Node(broker).Image().Topics().ByName(topicname.Sessions)
	for i := range 100 {
		if id := fmt.Sprint(prefix, i); coordination.Leader(id, topic) == broker {
			return id
		}
	}
	require.FailNow(f.t, "the broker coordinates nothing")
	return ""
}

func (f fleet) kafka(more ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(more, kgo.SeedBrokers(f.Bootstrap()...), kgo.RetryBackoffFn(func(int) time.Duration { return 10 * time.Millisecond }),
		kgo.MetadataMinAge(10*time.Millisecond))...)
	require.NoError(f.t, err)
	f.t.Cleanup(client.Close)
	return client
}

func (f fleet) admin() *kadm.Client { return kadm.NewClient(f.kafka()) }

// stored returns a topic's records, up to and without the one whose value is "end".
func (f fleet) stored(topic string) (all []*kgo.Record) {
	for client := f.kafka(kgo.ConsumeTopics(topic)); ; {
		fetches := client.PollFetches(f.t.Context())
		require.NoError(f.t, fetches.Err())
		for r := range fetches.RecordsAll() {
			if string(r.Value) == "end" {
				return all
			}
			all = append(all, r)
		}
	}
}

func valuesOf(records []*kgo.Record) (values []string) {
	for _, r := range records {
		values = append(values, string(r.Value))
	}
	return values
}

func (f fleet) awaitMetric(broker int32, want int, name string, labels ...string) {
	f.t.Helper()
	require.EventuallyWithT(f.t, func(t *assert.CollectT) {
		assert.Equal(t, want, metatest.Metric(f.t, f.Node(broker).Metrics(), "balsa_mqtt_"+name, labels...))
	}, time.Minute, 5*time.Millisecond, name)
}

func publish(id uint16, topic, payload string, qos byte) packet {
	return packet{Type: mqtttest.PUBLISH, ID: id, Topic: topic, Payload: payload, QoS: qos}
}
