package mqtt_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/balsa/balsa/balsatest"
	"github.com/balsa/balsa/client"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/mqtt/mqtttest"
	"github.com/balsa/balsa/internal/mqtt/retained"
)

func TestMessagesAreRecordsAndRecordsMessages(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 1, ".routes=alarms/#:alarms")
	device := f.connect(2, options{ClientID: "boiler"})
	device.PublishWith(packet{Topic: "home/heat", Payload: "61", QoS: 2, Retain: true, Props: mqtttest.Props{
		mqtttest.Text(mqtttest.ContentType, "text/plain"), mqtttest.User("unit", "C"), mqtttest.User("mqtt.qos", "mine"),
	}})
	device.Publish("home/empty", "", 1)
	device.Publish("alarms/smoke", "!", 1)
	device.Publish("alarms/smoke", "end", 1)
	device.Publish("home/heat", "end", 1)
	stored := f.stored("mqtt")
	require.Equal(t, []string{"61", ""}, valuesOf(stored))
	var headers []string
	for _, h := range stored[0].Headers {
		headers = append(headers, h.Key+"="+string(h.Value))
	}
	assert.Equal(t, "home/heat", string(stored[0].Key))
	assert.Equal(t, []string{"mqtt.qos=2", "mqtt.client=boiler", "mqtt.retain=1", "mqtt.content-type=text/plain", "unit=C", "mqtt.mqtt.qos=mine"}, headers)
	assert.NotNil(t, stored[1].Value, "an empty message is no tombstone")
	assert.Equal(t, []string{"!"}, valuesOf(f.stored("alarms")))

	device.SubscribeWith(mqtttest.Filter{Filter: "#", QoS: 2, RetainHandling: 2})
	producer := f.kafka(kgo.DefaultProduceTopic("mqtt"), kgo.TransactionalID("t"))
	for _, outcome := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit} {
		require.NoError(t, producer.BeginTransaction())
		require.NoError(t, producer.ProduceSync(t.Context(),
			&kgo.Record{Value: []byte("no key")}, kgo.KeyStringRecord("a/+", "wild"), kgo.KeyStringRecord("\xff", "no text"),
			kgo.KeyStringRecord("alarms/smoke", "in the wrong topic"),
			&kgo.Record{Key: []byte("home/lamp"), Value: fmt.Append(nil, outcome), Headers: []kgo.RecordHeader{{Key: "bin", Value: []byte{0}}, {Key: "by", Value: []byte("me")}}},
		).FirstErr())
		require.NoError(t, producer.EndTransaction(t.Context(), outcome))
	}
	got := device.ExpectMessage("home/lamp", "true")
	assert.Equal(t, []any{byte(1), mqtttest.Props{mqtttest.User("by", "me")}}, []any{got.QoS, got.Props})

	for _, own := range []string{"__mqtt_retained", "__mqtt_sessions"} {
		assert.ErrorIs(t, f.kafka().ProduceSync(t.Context(), &kgo.Record{Topic: own, Key: []byte("k")}).FirstErr(), kerr.InvalidTopicException)
	}
}

func TestSubscriptionsFollowTheirTopicAsItGrowsAndIsReplaced(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 1)
	here, away, publisher := f.connect(2, options{}), f.connect(2, lasting("away")), f.connect(2, options{})
	here.Subscribe("#", 1)
	away.Subscribe("#", 1)
	away.Disconnect()
	_, err := f.admin().UpdatePartitions(t.Context(), 5, "mqtt")
	require.NoError(t, err)
	require.NotZero(t, client.PartitionOf([]byte("b"), 5))
	publisher.Publish("b", "grown", 1)
	here.ExpectMessage("b", "grown")
	f.connect(2, lasting("away")).ExpectMessage("b", "grown")

	_, err = f.admin().DeleteTopic(t.Context(), "mqtt")
	require.NoError(t, err)
	publisher.Publish("b", "anew", 1)
	here.ExpectMessage("b", "anew")
}

func TestASlowDeviceHoldsUpNobodyAndLosesNothing(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 1, ".max.queued.messages=10", "num.partitions=3")
	mute, deaf, quick, publisher := f.connect(2, options{}), f.connect(2, options{}), f.connect(2, options{}), f.connect(2, options{})
	mute.Subscribe("#", 1) // which acknowledges nothing, while the other does not read
	deaf.Subscribe("#", 0)
	quick.Subscribe("#", 1)
	const count = 400
	payload := func(i int) string { return fmt.Sprint(i, strings.Repeat(".", 40<<10)) }
	for i := range count {
		publisher.Publish("t", payload(i), 1)
		quick.ExpectMessage("t", payload(i))
	}
	f.awaitMetric(2, 2, "lagging_sessions")
	for i := range count {
		mute.ExpectMessage("t", payload(i))
		deaf.ExpectMessage("t", payload(i))
	}
	f.awaitMetric(2, 0, "lagging_sessions")
	f.awaitMetric(2, 3*count, "sent_messages_total")
	f.awaitMetric(2, count, "received_messages_total")
	f.awaitMetric(2, 4, "connections")
	f.awaitMetric(2, 3, "subscriptions")
}

func TestASessionGoesOnAfterWhatRetentionHasDeleted(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 1)
	away, publisher := f.connect(2, lasting("away")), f.connect(2, options{})
	away.Subscribe("t", 2)
	publisher.Publish("t", "in flight", 2)
	inFlight := away.Expect(mqtttest.PUBLISH)
	away.Disconnect()
	publisher.Publish("t", "deleted", 1)
	publisher.Publish("t", "kept", 1)
	var upTo kadm.Offsets
	upTo.AddOffset("mqtt", 0, 2, -1)
	_, err := f.admin().DeleteRecords(t.Context(), upTo)
	require.NoError(t, err)
	away = f.connect(2, lasting("away"))
	assert.Equal(t, inFlight.ID, away.Expect(mqtttest.PUBREL).ID, "or the client would take the id's next message for a repeat")
	away.ExpectMessage("t", "kept")
	f.awaitMetric(2, 2, "gaps_total")
}

func TestManyRetainedMessagesAllCome(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 2)
	const count = retained.Page + 1000
	publisher := f.connect(2, options{Version: mqtttest.V311})
	var all []packet
	for i := range count {
		all = append(all, packet{Type: mqtttest.PUBLISH, Topic: fmt.Sprintf("r/%05d", i), Payload: "x", Retain: true})
	}
	publisher.Send(all...)
	publisher.Ping()
	first := f.connect(3, options{ClientID: "s", Expiry: 60, Props: mqtttest.Props{mqtttest.Number(mqtttest.ReceiveMaximum, 1)}})
	publisher.PublishWith(packet{Topic: "r/01000", Payload: "x", QoS: 1, Retain: true})
	publisher.PublishWith(packet{Topic: "r/01001", Payload: "x", QoS: 1, Retain: true})
	first.Subscribe("r/#", 1)
	for i := range 1001 {
		require.Equal(t, all[i].Topic, first.Expect(mqtttest.PUBLISH).Topic)
	}
	first.Disconnect()
	second := f.connect(2, lasting("s")) // it goes on with the one that was not acknowledged
	for i := 1000; i < count; i++ {
		require.True(t, second.ExpectMessage(all[i].Topic, "x").Retain)
	}
	f.awaitMetric(3, count, "retained_messages")
}

func TestWhatIsRetainedAfterASubscriptionComesOnce(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 1)
	publisher, slow := f.connect(2, options{}), f.connect(2, options{Props: mqtttest.Props{mqtttest.Number(mqtttest.ReceiveMaximum, 1)}})
	for _, topic := range []string{"first/a", "first/b"} {
		publisher.PublishWith(packet{Topic: topic, Payload: "x", QoS: 1, Retain: true})
	}
	subscribe(slow, "first/#", "second") // the second waits its turn
	publisher.PublishWith(packet{Topic: "second", Payload: "once", QoS: 2, Retain: true})
	publisher.Publish("second", "end", 1)
	f.awaitMetric(2, 3, "retained_messages")
	slow.ExpectMessage("first/a", "x")
	slow.ExpectMessage("first/b", "x")
	assert.False(t, slow.ExpectMessage("second", "once").Retain)
	slow.ExpectMessage("second", "end")
}

func TestARecordThatItsTopicRefusesCostsOnlyItself(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 1)
	require.NoError(t, f.CreateTopic(balsatest.Topic{Name: "mqtt", Configs: map[string]string{"max.message.bytes": "300"}}))
	large := strings.Repeat("x", 300)
	device := f.connect(2, lasting("d"))
	device.Send(publish(1, "t", "a", 1), publish(2, "t", large, 1), publish(3, "t", "b", 1), publish(4, "t", large, 2), publish(5, "t", "c", 2))
	var codes []byte
	for range 5 {
		codes = append(codes, device.Next().Code)
	}
	assert.Equal(t, []byte{0, 0x83, 0, 0x83, 0}, codes)
	device.PublishWith(publish(4, "t", "d", 2))

	old := f.connect(2, options{Version: mqtttest.V311})
	old.Send(publish(1, "t", large, 1), publish(2, "t", "which it will send again", 1))
	old.ExpectClose()
	assert.EqualValues(t, 0x83, f.hello(2, options{Will: &packet{Topic: "t", Payload: large}}))
	assert.EqualValues(t, 0x83, device.TryPublish(packet{Topic: "t", Payload: large, QoS: 1, Retain: true}).Code)
	device.Subscribe("t", 0)
	device.Publish("t", "end", 1)
	device.ExpectMessage("t", "end")
	assert.Equal(t, []string{"a", "b", "c", "d"}, valuesOf(f.stored("mqtt")))
	assert.Contains(t, f.Log(), "max.message.bytes")
}

func TestWhatOnlyTheLeaderRefusesIsNeverTakenForStored(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 1)
	require.NoError(t, f.CreateTopic(balsatest.Topic{Name: "mqtt", Configs: map[string]string{"internal.segment.bytes": "200"}}))
	noise := strings.Repeat("x", 200)
	a, b := publish(1, "t", "a"+noise, 2), publish(2, "t", "b"+noise, 2)
	o := options{Version: mqtttest.V311, ClientID: "old", Resume: true}
	device := f.connect(2, options{})
	device.Send(publish(1, "t", "fits", 1), publish(2, "t", noise, 1), publish(3, "t", "too", 1))
	assert.Equal(t, []byte{0, 0x83, 0}, []byte{device.Next().Code, device.Next().Code, device.Next().Code})
	device = f.connect(2, o)
	device.Send(a, b)
	device.ExpectClose()
	_, err := f.admin().AlterTopicConfigsState(t.Context(), nil, "mqtt")
	require.NoError(t, err)
	require.NoError(t, f.Settle())
	device = f.connect(2, o)
	a.Dup, b.Dup = true, true
	device.PublishWith(a)
	device.PublishWith(b)
	device.Publish("t", "end", 1)
	assert.Equal(t, []string{"fits", "too", a.Payload, b.Payload}, valuesOf(f.stored("mqtt")))
}

func TestARepeatedMessageOfQoS2(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 1)
	require.NoError(t, f.CreateTopic(balsatest.Topic{Name: "mqtt", Partitions: 16}))
	other, device, p := f.connect(2, options{}), f.connect(2, lasting("d")), publish(1, "abc", "old", 2)
	p.Retain = true
	device.Request(p, mqtttest.PUBREC)
	other.PublishWith(packet{Topic: "abc", Payload: "new", QoS: 1, Retain: true})
	p.Dup = true
	f.connect(2, lasting("d")).Request(p, mqtttest.PUBREC)
	other.Subscribe("abc", 1)
	other.ExpectMessage("abc", "new")

	_, err := f.admin().DeleteTopic(t.Context(), "mqtt") // and it comes back without the message's partition
	require.NoError(t, err)
	f.connect(2, lasting("d")).PublishWith(p)
	other.ExpectMessage("abc", "old")
}

func TestTopicsOfMQTTAddNothingToTheMetadata(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 1)
	device := f.connect(2, lasting("d"))
	device.Publish("first", "x", 2)
	require.NoError(t, f.Settle())
	position := func() image.MetadataProvenance { return f.Node(2).Image().Provenance() }
	before := position()
	for i := range 100 {
		device.PublishWith(packet{Topic: fmt.Sprint("t/", i), Payload: "x", QoS: 1, Retain: true})
		f.connect(2, lasting(fmt.Sprint("d", i))).Subscribe(fmt.Sprint("t/", i), 1)
	}
	assert.Equal(t, before, position())
}
