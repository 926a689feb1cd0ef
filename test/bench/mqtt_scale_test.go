package bench

import (
	"context"
	"encoding/binary"
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/balsa/balsa/internal/inspect"
	"github.com/balsa/balsa/test/internal/procs"
)

var mqttDevices = flag.Int("mqtt-devices", 10_000, "how many BenchmarkMQTTDevices connects; ulimit -n must leave balsa room for them")

var (
	rowQuietDevice = row{"Memory for each connected device", bytes}
	rowUsedDevice  = row{"The same, once each has sent a message and got one", bytes}
)

// converse has each device publish to its own subscription, which also shows that it is still connected.
func converse(tb testing.TB, devices []*device, topic func(int) string) {
	payload := make([]byte, mqttPayloadSize)
	inParallel(tb, len(devices), func(i int) error {
		d := devices[i]
		d.publish(topic(i), payload)
		for acknowledged, received := false, false; !acknowledged || !received; {
			first, err := d.in.Peek(1)
			switch {
			case err != nil:
			case first[0] == mqttPubAck:
				acknowledged, err = true, d.expect(mqttPubAck, binary.BigEndian.AppendUint16(nil, d.packetID)...)
			default:
				received = true
				_, err = d.receive()
			}
			if err != nil {
				return fmt.Errorf("device %d: %w", i, err)
			}
		}
		return d.flush()
	})
}

// memory returns the growth of the resident set for each device. A fiftieth as many come first, so that what a server needs only once is left out.
func (s *mqttServer) memory(count int, rest time.Duration) figures {
	defer s.discard()
	resident := func() float64 {
		time.Sleep(rest)
		return float64(s.Resident())
	}
	early := func(i int) string { return fmt.Sprintf("early/%d/commands", i) }
	own := func(i int) string { return fmt.Sprintf("devices/%d/commands", i) }
	converse(s.tb, s.connect("early", count/50, 256, early), early)
	before, devices := resident(), s.connect("device", count, 256, own)
	quiet := resident()
	converse(s.tb, devices, own)
	return figures{rowQuietDevice: (quiet - before) / float64(count), rowUsedDevice: (resident() - before) / float64(count)}
}

// BenchmarkMQTTDevices connects 10,000 devices, each with a persistent session, a will and a subscription. The aim is under 30 KB for each.
func BenchmarkMQTTDevices(b *testing.B) {
	const rest = 3 * time.Second
	require.Positive(b, *roundCount)
	var ours, theirs rounds
	balsa := procs.Build(b)
	for range *roundCount {
		if ours = append(ours, startBalsaForMQTT(b, balsa).memory(*mqttDevices, rest)); !*alone {
			theirs = append(theirs, startMosquitto(b, true).memory(*mqttDevices, rest))
		}
	}
	fmt.Print("\n", markdown([]string{fmt.Sprintf("With %d devices", *mqttDevices), "Mosquitto", "balsa"}, []row{rowQuietDevice, rowUsedDevice}, func(r row) []string {
		return []string{theirs.small(r, 1e-3, "KB"), ours.small(r, 1e-3, "KB")}
	}))
}

var (
	rowMetadataOffset = row{name: "The metadata's offset"}
	rowMetadataBytes  = row{name: "The bytes of its records"}
)

func (s *mqttServer) metadata() figures {
	ctx, cancel := context.WithTimeout(s.tb.Context(), patience)
	defer cancel()
	view, err := inspect.FromNode(ctx, s.kafkaAddress)
	require.NoError(s.tb, err)
	f := figures{rowMetadataOffset: float64(view.Image.Provenance().Position.Offset)}
	for record := range view.Image.Records() {
		f[rowMetadataBytes] += float64(proto.Size(record))
	}
	return f
}

// manyTopics returns the metadata after a first message, and after one to each of so many further MQTT topics. A subscriber must get them all.
func (s *mqttServer) manyTopics(count int) (before, after figures) {
	defer s.discard()
	subscriber := s.connect("subscriber", 1, 64<<10, func(int) string { return "things/#" })[0]
	publisher := s.connect("publisher", 1, 4096, noFilter)[0]
	heard, sent := map[string]bool{}, 0
	reach := func(total int) figures {
		var listener errgroup.Group
		listener.Go(func() error {
			for len(heard) < total {
				payload, err := subscriber.receive()
				if err != nil {
					return err
				}
				heard[string(payload)] = true
			}
			return subscriber.flush()
		})
		assert.NoError(s.tb, publisher.stream(100, func() (string, []byte, bool) {
			if sent == total {
				return "", nil, false
			}
			sent++
			topic := fmt.Sprintf("things/%d/state", sent)
			return topic, []byte(topic), true
		}))
		require.NoError(s.tb, listener.Wait())
		return s.metadata()
	}
	return reach(1), reach(1 + count)
}

// BenchmarkMQTTTopics publishes to 100,000 MQTT topics. The aim is that the metadata does not grow.
func BenchmarkMQTTTopics(b *testing.B) {
	var before, after figures
	for binary := procs.Build(b); b.Loop(); {
		before, after = startBalsaForMQTT(b, binary).manyTopics(100_000)
	}
	fmt.Print("\n", markdown([]string{"What", "With one MQTT topic", "With 100,000 more"}, []row{rowMetadataOffset, rowMetadataBytes}, func(r row) []string {
		return []string{fmt.Sprint(before[r]), fmt.Sprint(after[r])}
	}))
}
