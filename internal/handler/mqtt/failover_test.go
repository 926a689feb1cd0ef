package mqtt_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/mqtt/mqtttest"
)

func TestEveryStepOfQoS2SurvivesTheBroker(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 3)
	witness := f.connect(3, options{})
	in, out := f.idAt(2, "in"), f.idAt(4, "out")
	publisher, subscriber := f.connect(2, lasting(in)), f.connect(2, lasting(out))
	subscriber.Subscribe("t", 2)
	publisher.PublishWith(publish(9, "t", "done", 2))
	subscriber.ExpectMessage("t", "done")
	var unreleased []packet
	for i, payload := range []string{"a", "b", "c", "d", "e", "f", "g"} { // more than a leader remembers of a producer
		unreleased = append(unreleased, publish(uint16(i+1), "t", payload, 2))
		publisher.Request(unreleased[i], mqtttest.PUBREC)
	}
	released := subscriber.Expect(mqtttest.PUBLISH)
	subscriber.Request(packet{Type: mqtttest.PUBREC, ID: released.ID}, mqtttest.PUBREL)
	unanswered := subscriber.Expect(mqtttest.PUBLISH)

	require.NoError(t, f.Node(2).Crash())
	publisher, subscriber = f.connect(4, lasting(in)), f.connect(3, lasting(out))
	require.True(t, publisher.Connack.SessionPresent && subscriber.Connack.SessionPresent)
	for _, p := range unreleased { // as if the PUBRECs had been lost
		p.Dup = true
		publisher.PublishWith(p)
	}
	publisher.PublishWith(publish(9, "t", "id used again", 2))
	witness.Publish("t", "end", 1)
	want := []string{"done", "a", "b", "c", "d", "e", "f", "g", "id used again"}
	assert.Equal(t, want, valuesOf(f.stored("mqtt")))

	for id := uint16(0); id != released.ID; { // the PUBCOMP for the first may not have been stored
		id = subscriber.Expect(mqtttest.PUBREL).ID
	}
	again := subscriber.ExpectMessage("t", "b")
	assert.Equal(t, []any{unanswered.ID, true}, []any{again.ID, again.Dup})
	for _, payload := range append(want[3:], "end") {
		subscriber.ExpectMessage("t", payload)
	}
}

func TestOnlyADeadBrokersWillsFire(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 3)
	witness := f.connect(3, options{})
	witness.Subscribe("gone/#", 1)
	dead := []string{f.idAt(2, "dead"), f.idAt(4, "dead")}
	for _, id := range dead {
		f.connect(2, withWill(id))
	}
	bystander := f.connect(4, withWill(f.idAt(2, "bystander")))
	bystander.Subscribe("t", 1)
	require.NoError(t, f.Node(2).Crash())
	fired := map[string]bool{}
	for len(fired) < len(dead) {
		fired[witness.Receive().Topic[len("gone/"):]] = true
	}
	assert.Equal(t, map[string]bool{dead[0]: true, dead[1]: true}, fired)
	bystander.Subscribe("more", 1)
	witness.Publish("t", "still here", 1)
	bystander.ExpectMessage("t", "still here")
	bystander.Publish("gone/end", "", 1)
	witness.ExpectMessage("gone/end", "")
}

func TestABrokerThatWasCutOffLetsGoOfItsSessions(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 3)
	witness := f.connect(3, options{})
	witness.Subscribe("gone/#", 1)
	o := withWill("d")
	o.Resume, o.Expiry = true, 60
	stale := f.connect(2, o)
	stale.Subscribe("t", 1)
	require.NoError(t, f.Settle())
	f.Node(2).CutOff()
	witness.ExpectMessage("gone/d", "gone")
	fresh := f.connect(4, lasting("d"))
	f.Node(2).Reconnect()
	stale.Send(packet{Type: mqtttest.UNSUBSCRIBE, ID: 1, Filters: []mqtttest.Filter{{Filter: "t"}}})
	stale.ExpectClose()
	witness.Publish("t", "x", 1)
	fresh.ExpectMessage("t", "x")
}

func TestAllLastsThroughAPlannedRestart(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 1)
	o := withWill("d")
	o.Resume, o.Expiry, o.Will.Retain = true, 600, true
	device := f.connect(2, o)
	device.Subscribe("t", 1)
	device.Publish("t", "acknowledged", 1)
	device.ExpectMessage("t", "acknowledged")
	device.Publish("t", "in flight", 1)
	inFlight := device.Expect(mqtttest.PUBLISH)
	require.NoError(t, f.Node(2).Stop())
	assert.EqualValues(t, 0x8b, device.ExpectClose().Code)
	require.NoError(t, f.Node(2).Start())

	device = f.connect(2, lasting("d"))
	again := device.ExpectMessage("t", "in flight")
	assert.Equal(t, []any{inFlight.ID, true}, []any{again.ID, again.Dup})
	device.Subscribe("gone/#", 1)
	assert.True(t, device.ExpectMessage("gone/d", "gone").Retain)
	assert.NotContains(t, f.Log(), "stopping without")
}

func TestAWillGoesBeforeWhatTheNextConnectionSays(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 2)
	witness := f.connect(2, options{})
	witness.Subscribe("gone/d", 1)
	last := f.connect(2, withWill("d"))
	for i := range int32(10) {
		next := f.connect(2+i%2, withWill("d"))
		next.Publish("gone/d", "back", 1)
		assert.EqualValues(t, 0x8e, last.ExpectClose().Code)
		witness.ExpectMessage("gone/d", "gone")
		witness.ExpectMessage("gone/d", "back")
		last = next
	}
}

func TestAWillIsCancelledByADisconnectAndByNothingLess(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 1)
	witness := f.connect(2, options{})
	witness.Subscribe("gone/#", 1)
	hasty := f.connect(2, withWill("hasty"))
	hasty.Send(append(slices.Repeat([]packet{publish(1, "t", strings.Repeat("x", 100), 1)}, 50), packet{Type: mqtttest.DISCONNECT})...)
	hasty.Close() // so that the acknowledgements cannot be written
	f.awaitMetric(2, 1, "connections")

	o := withWill("d")
	o.Resume, o.Expiry, o.Will.Props = true, 7200, mqtttest.Props{mqtttest.Number(mqtttest.WillDelay, 3600)}
	f.connect(2, o).Close()
	refused := lasting("d")
	refused.Props = mqtttest.Props{mqtttest.Number(mqtttest.MaximumPacketSize, 8)}
	require.EqualValues(t, 0x95, f.hello(2, refused))
	f.connect(2, options{ClientID: "d"}).Publish("gone/end", "", 1)
	witness.ExpectMessage("gone/d", "gone")
	witness.ExpectMessage("gone/end", "")
}

func TestWritingGoesOnAfterAnUncleanElection(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 3)
	create := kmsg.NewPtrCreateTopicsRequest()
	create.Topics = []kmsg.CreateTopicsRequestTopic{{
		Topic: "mqtt", NumPartitions: -1, ReplicationFactor: -1, ReplicaAssignment: []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: []int32{2, 3}}},
		Configs: []kmsg.CreateTopicsRequestTopicConfig{{Name: "unclean.leader.election.enable", Value: new("true")}},
	}}
	_, err := create.RequestWith(t.Context(), f.kafka())
	require.NoError(t, err)
	require.NoError(t, f.Settle())
	device := f.connect(4, options{})
	device.Publish("t", "kept", 1)
	require.NoError(t, f.Node(3).Stop())
	device.Publish("t", "lost", 1)
	require.NoError(t, f.Node(2).Stop())
	require.NoError(t, f.Node(3).Start())
	device.Publish("t", "next", 1)
	device.Publish("t", "end", 1)
	assert.Equal(t, []string{"kept", "next"}, valuesOf(f.stored("mqtt")))
}
