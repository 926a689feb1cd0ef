package mqtttest

import (
	"bufio"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func decode(v Version, raw string) (Packet, error) {
	return readPacket(bufio.NewReader(strings.NewReader(raw)), v)
}

func TestDecoderNamesTheBrokenRule(t *testing.T) {
	for _, c := range []struct {
		version   Version
		raw, want string
	}{
		{V5, "\xd1\x00", "reserved flags"},
		{V5, "\x60\x02\x00\x01", "reserved flags"},
		{V5, "\xd0\x80\x00", "longer than"},
		{V5, "\xd0\x80\x80\x80\x80", "no end"},
		{V5, "\xd0\x01\x00", "left over"},
		{V5, "\x40\x02\x00", "cut short"},
		{V5, "\x40\x02\x00\x00", "id is zero"},
		{V5, "\x40\x03\x00\x01\x92", "no code"},
		{V5, "\x20\x02\x00\x00", "no end"},
		{V5, "\x20\x03\x02\x00\x00", "reserved bits"},
		{V5, "\x20\x03\x01\x80\x00", "claims a session"},
		{V5, "\x20\x07\x00\x00\x04\x25\x01\x25\x01", "repeated"},
		{V5, "\x20\x05\x00\x00\x02\x24\x02", "neither 0 nor 1"},
		{V5, "\x20\x06\x00\x00\x03\x21\x00\x00", "is zero"},
		{V5, "\xe0\x07\x00\x05\x11\x00\x00\x00\x01", "not for this packet"},
		{V5, "\xf0\x00", "does not send"},
		{V311, "\xe0\x00", "only MQTT 5"},
		{V311, "\x90\x03\x00\x01\x87", "no code"},
		{V311, "\x30\x03\x00\x01\xff", "not UTF-8"},
		{V311, "\x30\x03\x00\x01\x00", "null"},
		{V311, "\x30\x03\x00\x02a", "past the end"},
		{V311, "\x30\x03\x00\x01#", "wildcard"},
		{V311, "\x30\x02\x00\x00", "neither a topic"},
		{V311, "\x38\x03\x00\x01a", "DUP"},
		{V311, "\x36\x05\x00\x01a\x00\x01", "QoS is 3"},
	} {
		_, err := decode(c.version, c.raw)
		require.ErrorContains(t, err, c.want, "% x", c.raw)
	}
}

func TestMessageSurvivesEncoding(t *testing.T) {
	want := Packet{Type: PUBLISH, ID: 7, Topic: "a", Payload: strings.Repeat("x", 200), QoS: 2, Retain: true, Dup: true, Props: Props{
		Number(PayloadFormat, 1), Number(TopicAlias, 300), Number(MessageExpiry, 1<<20), Number(SubscriptionID, 1<<20),
		Text(ContentType, "é"), Text(CorrelationData, "\xff"), User("k", "v"),
	}}
	want.Bytes = want.Encode(V5)
	got, err := decode(V5, string(want.Bytes))
	require.NoError(t, err)
	require.Equal(t, want, got)
}

func TestConversationNamesTheBrokenRule(t *testing.T) {
	connack := Packet{Type: CONNACK}
	message := func(id uint16) Packet { return Packet{Type: PUBLISH, QoS: 1, ID: id} }
	for want, packets := range map[string][]Packet{
		"first":                 {{Type: PINGRESP}},
		"once":                  {connack, connack},
		"a refusal":             {{Type: CONNACK, Code: 0x80}, {Type: DISCONNECT}},
		"follows a DISCONNECT":  {connack, {Type: DISCONNECT}, {Type: PINGRESP}},
		"Maximum Packet Size":   {{Type: CONNACK, Bytes: make([]byte, 11)}},
		"Response Information":  {{Type: CONNACK, Props: Props{Text(ResponseInfo, "a")}}},
		"Authentication Method": {{Type: CONNACK, Props: Props{Text(AuthMethod, "a")}}},
		"Topic Alias Maximum":   {connack, {Type: PUBLISH, Props: Props{Number(TopicAlias, 1)}}},
		"problem information":   {connack, {Type: PUBACK, Props: Props{Text(ReasonString, "a")}}},
		"in use":                {connack, message(1), message(1)},
		"Receive Maximum":       {connack, message(1), message(2), message(3)},
	} {
		c := conversation{
			asked:    Props{Number(MaximumPacketSize, 10), Number(ReceiveMaximum, 2), Number(RequestProblemInfo, 0)},
			inflight: map[uint16]bool{},
		}
		last := len(packets) - 1
		for _, p := range packets[:last] {
			require.NoError(t, c.received(p), want)
		}
		require.ErrorContains(t, c.received(packets[last]), want)
	}
}
