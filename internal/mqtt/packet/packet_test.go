package packet

import (
	"bytes"
	"encoding/hex"
	"errors"
	"io"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func raw(tb testing.TB, text string) []byte {
	b, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	require.NoError(tb, err)
	return b
}

func reader(version Version, b []byte) *Reader {
	return &Reader{From: bytes.NewReader(b), MaxBytes: 1 << 20, Version: version}
}

// These are what mosquitto_pub and mosquitto_sub have sent.
var captures = map[string][]Packet{
	"101f00044d51545404ec003c000364657600017700036279650002616c00027077 35090003612f6200016869 62020001 e000": {
		&Connect{
			ClientID: "dev", KeepAliveSeconds: 60, User: new("al"), Password: []byte("pw"), Will: &Message{Topic: "w", Payload: []byte("bye"), QoS: 1, Retain: true},
			SessionExpirySeconds: Never, ReceiveMaximum: math.MaxUint16, MaximumPacketBytes: math.MaxUint32,
		},
		&Publish{Message: Message{Topic: "a/b", Payload: []byte("hi"), QoS: 2, Retain: true}, ID: 1}, Ack{Type: TypePubrel, ID: 1}, &Disconnect{},
	},
	"103400044d5154540506003c1221000527000003e72200031700110000003c0003646576091800000007030001740001770003627965" + fullPublishBytes + "e00700051100000000": {
		&Connect{
			ClientID: "dev", CleanStart: true, KeepAliveSeconds: 60, Will: &Message{Topic: "w", Payload: []byte("bye"), ContentType: new("t")}, WillDelaySeconds: 7,
			SessionExpirySeconds: 60, ReceiveMaximum: 5, AliasMaximum: 3, MaximumPacketBytes: 999,
		},
		fullPublish, &Disconnect{SessionExpirySeconds: new(uint32(0))},
	},
	"101300044d5154540502003c032100140003646576 82120001030bac020003612f2b090003622f2309 a206000200000163": {
		&Connect{ClientID: "dev", CleanStart: true, KeepAliveSeconds: 60, ReceiveMaximum: 20, MaximumPacketBytes: math.MaxUint32},
		&Subscribe{ID: 1, SubscriptionID: 300, Filters: []Filter{{Text: "a/+", QoS: 1, RetainAsPublished: true}, {Text: "b/#", QoS: 1, RetainAsPublished: true}}},
		&Unsubscribe{ID: 2, Filters: []string{"c"}},
	},
}

const fullPublishBytes = "322e0003612f62000124010102000000090300017408000172090001632300022600016b0001312600016b0001326869"

var fullPublish = &Publish{ID: 1, Alias: 2, Message: Message{
	Topic: "a/b", Payload: []byte("hi"), QoS: 1, IsText: true, ExpirySeconds: new(uint32(9)), ContentType: new("t"), ResponseTopic: "r", Correlation: []byte("c"),
	User: []Pair{{"k", "1"}, {"k", "2"}},
}}

func readAll(r *Reader) (packets []Packet, _ error) {
	for {
		p, err := r.Read()
		if err != nil {
			return packets, err
		}
		packets = append(packets, p)
	}
}

func TestWhatRealClientsSendIsRead(t *testing.T) {
	for text, want := range captures {
		whole, ends := raw(t, text), 0
		got, err := readAll(reader(0, whole))
		require.ErrorIs(t, err, io.EOF)
		assert.Equal(t, want, got)
		for size := range len(whole) {
			if _, err := readAll(reader(0, whole[:size])); errors.Is(err, io.EOF) {
				ends++
			} else {
				require.ErrorIs(t, err, io.ErrUnexpectedEOF)
			}
		}
		assert.Equal(t, len(want), ends, "only a cut between packets is an orderly end")
	}
}

func TestEachBreachHasItsReason(t *testing.T) {
	const mqtt = "00044d515454"
	for _, c := range []struct {
		version Version
		// A length of -- is worked out.
		bytes  string
		reason Reason
		words  string
	}{
		{0, "c0 00", ProtocolError, "must be a CONNECT"},
		{V5, "10 00", ProtocolError, "second CONNECT"},
		{0, "10 -- 00024849 04", ProtocolError, "not MQTT"},
		{0, "10 -- 00064d5149736470 03", UnsupportedVersion, "version"},
		{0, "10 --" + mqtt + "06", UnsupportedVersion, "version"},
		{0, "10 --" + mqtt + "04 03 0000 0000", Malformed, "reserved flag"},
		{0, "10 --" + mqtt + "04 22 0000 0000", Malformed, "no will"},
		{0, "10 --" + mqtt + "04 42 0000 0000 0000", Malformed, "no user"},
		{0, "10 --" + mqtt + "04 82 0000 0000", Malformed, "middle of a field"},
		{0, "10 --" + mqtt + "04 00 0000 0000", BadClientID, "needs a client id"},
		{0, "10 --" + mqtt + "04 06 0000 0000 000123 0000", BadTopicName, "will's topic"},
		{0, "10 --" + mqtt + "05 02 0000 03 210000 0000", ProtocolError, "receive maximum"},
		{0, "10 --" + mqtt + "05 02 0000 02 1702 0000", ProtocolError, "neither 0 nor 1"},
		{0, "10 --" + mqtt + "05 02 0000 03 160000 0000", ProtocolError, "no method"},
		{V5, "00 00", Malformed, "no packet begins"},
		{V3, "60 02 0001", Malformed, "no packet begins"},
		{V3, "f0 00", Malformed, "no packet begins"},
		{V5, "f0 00", ProtocolError, "no authentication method"},
		{V5, "d0 00", ProtocolError, "only a server"},
		{V5, "c0 01 00", Malformed, "after its last field"},
		{V5, "c0 8000", Malformed, "length"},
		{V3, "30 ffffffff01", Malformed, "length"},
		{V3, "30 fdff3f", TooLarge, "1048577 bytes"},
		{V3, "36 -- 000161 0001", Malformed, "QoS 3"},
		{V3, "38 -- 000161", Malformed, "duplicate"},
		{V3, "32 -- 000161 0000", ProtocolError, "identifier is 0"},
		{V3, "30 -- 000100", Malformed, "U+0000"},
		{V3, "30 -- 0003eda080", Malformed, "UTF-8"},
		{V5, "30 -- 00012b 00", BadTopicName, "wildcard"},
		{V5, "30 -- 0000 00", ProtocolError, "neither a topic nor an alias"},
		{V5, "30 -- 000161 03 230000", BadTopicAlias, "alias is 0"},
		{V5, "30 -- 000161 02 0b01", ProtocolError, "subscription identifier"},
		{V5, "30 -- 000161 04 0100 0100", ProtocolError, "twice"},
		{V5, "30 -- 000161 03 210001", Malformed, "not for this packet"},
		{V5, "30 -- 000161 01 0100", Malformed, "middle of a field"},
		{V5, "30 -- 000161 04 08000123", ProtocolError, "response topic"},
		{V5, "30 -- 000161 8000", Malformed, "variable byte integer"},
		{V5, "30 9227 000161 8d27" + strings.Repeat("2600000000", maxPairs+1), TooLarge, "user properties"},
		{V3, "40 -- 0001 00", Malformed, "after its last field"},
		{V5, "62 -- 0001 10", ProtocolError, "reason code"},
		{V5, "40 -- 0001 00 05 1100000000", Malformed, "not for this packet"},
		{V5, "e0 -- 8e", ProtocolError, "reason code"},
		{V3, "82 -- 0001", ProtocolError, "no filter"},
		{V5, "a2 -- 0001 00", ProtocolError, "no filter"},
		{V3, "82 -- 0001 00026123 00", Malformed, "whole level"},
		{V3, "82 -- 0001 000161 04", Malformed, "reserved bits"},
		{V5, "82 -- 0001 00 000161 30", ProtocolError, "retain handling"},
		{V5, "82 -- 0001 02 0b00 000161 00", ProtocolError, "identifier is 0"},
		{V5, "82 -- 0001 00 000a" + hex.EncodeToString([]byte("$share/g/a")) + "04", ProtocolError, "no local"},
		{V3, "a2 bd17 0001" + strings.Repeat("000161", maxFilters+1), TooLarge, "too many filters"},
	} {
		b := raw(t, strings.Replace(c.bytes, "--", "00", 1))
		if strings.Contains(c.bytes, "--") {
			b[1] = byte(len(b) - 2)
		}
		_, err := reader(c.version, b).Read()
		if breach, is := errors.AsType[*Error](err); assert.True(t, is, "%.60s: %v", c.bytes, err) {
			assert.Equal(t, c.reason, breach.Reason, breach.Text)
			assert.Contains(t, breach.Text, c.words)
		}
	}
}

func TestWhatAServerSends(t *testing.T) {
	for _, c := range []struct {
		packet interface{ Append([]byte, Version) []byte }
		v3, v5 string
	}{
		{&Connack{SessionPresent: true}, "2002 0100", "2003 0100 00"},
		{&Connack{SessionPresent: true, Reason: NotAuthorized, Text: "x"}, "2002 0005", "2007 0087 04 1f000178"},
		{&Connack{Reason: Unspecified}, "2002 0003", "2003 0080 00"},
		{&Connack{Reason: Malformed}, "", "2003 0081 00"},
		{&Connack{
			AssignedClientID: "x", SessionExpirySeconds: new(uint32(0)), KeepAliveSeconds: new(uint16(1)), AliasMaximum: 2, ReceiveMaximum: 3,
			MaximumPacketBytes: 4, NoSharedSubscriptions: true,
		}, "2002 0000", "201c 0000 19 12000178 1100000000 130001 220002 210003 2700000004 2a00"},
		{fullPublish, "3209 0003612f62 0001 6869", fullPublishBytes},
		{&Publish{Message: Message{Topic: "a", Retain: true}, SubscriptionIDs: []uint32{1, 300}}, "3103 000161", "3109 000161 05 0b01 0bac02"},
		{Ack{TypePubrel, 258, Success}, "6202 0102", "6202 0102"},
		{Ack{TypePuback, 1, NotAuthorized}, "4002 0001", "4003 0001 87"},
		{&Suback{TypeSuback, 1, []Reason{2, NotAuthorized}}, "9004 0001 0280", "9005 0001 00 0287"},
		{&Suback{TypeUnsuback, 1, []Reason{0x11}}, "b002 0001", "b004 0001 00 11"},
		{Ping{}, "d000", "d000"},
		{&Disconnect{Reason: TooLarge, Text: "x"}, "", "e006 95 04 1f000178"},
	} {
		assert.Equal(t, raw(t, "ff"+c.v3), c.packet.Append([]byte{0xff}, V3), c.v3)
		assert.Equal(t, raw(t, "ff"+c.v5), c.packet.Append([]byte{0xff}, V5), c.v5)
	}
}

func TestALargePublishComesBack(t *testing.T) {
	want := &Publish{Message: Message{Topic: "a", Payload: bytes.Repeat([]byte("xyz"), 100_000), ContentType: new(strings.Repeat("t", 200))}}
	got, err := reader(V5, want.Append(nil, V5)).Read()
	require.NoError(t, err)
	assert.Equal(t, want, got)
}

func FuzzRead(f *testing.F) {
	for text := range captures {
		f.Add(raw(f, text))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		r := reader(0, input)
		packets, err := readAll(r)
		if _, is := errors.AsType[*Error](err); !is {
			require.Contains(t, []error{io.EOF, io.ErrUnexpectedEOF}, err)
		}
		for _, p := range packets {
			if publish, is := p.(*Publish); is {
				again, err := reader(r.Version, publish.Append(nil, r.Version)).Read()
				require.NoError(t, err)
				require.Equal(t, publish, again)
			}
		}
	})
}
