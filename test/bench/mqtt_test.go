package bench

import (
	"context"
	"encoding/binary"
	"flag"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/balsa/balsa/test/internal/procs"
)

var (
	mqttSpan     = flag.Duration("mqtt-span", 3*time.Second, "how long the publishers of BenchmarkMQTTThroughput go on, after a third of that to warm up")
	mqttSettings = flag.String("mqtt-settings", "", "further `KEY=VALUE` for balsa in the benchmarks of MQTT, with spaces between them")
)

const mqttPayloadSize = 100

// mqttShape is who sends to whom. In pairs each subscriber hears one publisher, and otherwise all, by a wildcard.
type mqttShape struct {
	name                            string
	publishers, window, subscribers int
	pairs                           bool
}

var mqttShapes = []mqttShape{
	{"fan-in", 200, 1, 1, false},
	{"pairs", 100, 1, 100, true},
	{"one-by-one", 1, 1, 1, false},
	{"window-20", 4, 20, 1, false},
	{"window-256", 4, 256, 4, true},
	{"fan-out", 1, 20, 50, false},
}

func (m mqttShape) String() string {
	return fmt.Sprintf("%s: %d to %d, with %d in flight from each", m.name, m.publishers, m.subscribers, m.window)
}

var (
	rowMessages   = row{"Messages delivered", perSecond}
	rowMessageCPU = row{"The server's CPU for each", seconds}
)

// listen counts a subscriber's messages, and insists that it gets each publisher's in order, and once.
func (m mqttShape) listen(d *device, delivered *atomic.Int64) error {
	for due := make([]uint32, m.publishers); ; delivered.Add(1) {
		payload, err := d.receive()
		if err != nil {
			return err
		}
		from, number := binary.BigEndian.Uint32(payload), binary.BigEndian.Uint32(payload[4:])
		if number != due[from] || len(payload) != mqttPayloadSize {
			return fmt.Errorf("message %d of publisher %d came, with %d bytes, in place of %d", number, from, len(payload), due[from])
		}
		due[from]++
	}
}

// throughput times from the first message to when every subscriber has the last, after a pass that warms up.
func (s *mqttServer) throughput(m mqttShape, span time.Duration) figures {
	defer s.discard()
	subscribers := s.connect("subscriber", m.subscribers, 64<<10, func(i int) string {
		if m.pairs {
			return fmt.Sprintf("sensors/%d/reading", i)
		}
		return "sensors/+/reading"
	})
	publishers, sent := s.connect("publisher", m.publishers, 4096, noFilter), make([]uint32, m.publishers)
	listeners, listening := errgroup.WithContext(s.tb.Context())
	defer func() {
		s.Kill()
		_ = listeners.Wait() // the end of the server is their only one
	}()
	var delivered atomic.Int64
	for _, d := range subscribers {
		listeners.Go(func() error { return m.listen(d, &delivered) })
	}
	pass := func(span time.Duration) figures {
		var over atomic.Bool
		var senders errgroup.Group
		before, cpu, began := delivered.Load(), s.CPU(), time.Now()
		time.AfterFunc(span, func() { over.Store(true) })
		for i, d := range publishers {
			topic, payload, first := fmt.Sprintf("sensors/%d/reading", i), make([]byte, mqttPayloadSize), sent[i]
			binary.BigEndian.PutUint32(payload, uint32(i))
			senders.Go(func() error {
				return d.stream(m.window, func() (string, []byte, bool) {
					if over.Load() && sent[i] > first {
						return "", nil, false
					}
					binary.BigEndian.PutUint32(payload[4:], sent[i])
					sent[i]++
					return topic, payload, true
				})
			})
		}
		require.NoError(s.tb, senders.Wait())
		var due int64
		for _, count := range sent {
			due += int64(count)
		}
		if !m.pairs {
			due *= int64(m.subscribers)
		}
		for ; delivered.Load() < due; time.Sleep(time.Millisecond) { // the connections' deadline bounds this
			require.NoError(s.tb, context.Cause(listening), "%d of %d were delivered", delivered.Load(), due)
		}
		require.Equal(s.tb, due, delivered.Load())
		return figures{rowMessages: float64(due-before) / time.Since(began).Seconds(), rowMessageCPU: (s.CPU() - cpu).Seconds() / float64(due-before)}
	}
	pass(span / 3)
	return pass(span)
}

// small is a cell for a figure that the usual units are too large for.
func (r rounds) small(what row, scale float64, unit string) string {
	values := r.of(what)
	if len(values) == 0 {
		return ""
	}
	return fmt.Sprintf("%s %s (%s–%s)", digits(median(values)*scale), unit, digits(slices.Min(values)*scale), digits(slices.Max(values)*scale))
}

// BenchmarkMQTTThroughput has a sub-benchmark for each shape, and a fresh server for each figure. Mosquitto runs with
// TCP's no-delay and without, and the better counts. The aim is its rate.
func BenchmarkMQTTThroughput(b *testing.B) {
	require.Positive(b, *roundCount)
	balsa, cells := procs.Build(b), map[row][]string{}
	var rows []row
	for _, m := range mqttShapes {
		b.Run(m.name, func(b *testing.B) {
			var ours, theirs, delaying rounds
			for b.Loop() {
				for range *roundCount {
					if ours = append(ours, startBalsaForMQTT(b, balsa).throughput(m, *mqttSpan)); !*alone {
						theirs = append(theirs, startMosquitto(b, true).throughput(m, *mqttSpan))
						delaying = append(delaying, startMosquitto(b, false).throughput(m, *mqttSpan))
					}
				}
			}
			if times, _ := delaying.advantage(rowMessages, theirs); times > 1 {
				theirs = delaying
			}
			b.ReportMetric(median(ours.of(rowMessages)), "messages/s")
			r := row{name: m.String()}
			rows, cells[r] = append(rows, r), []string{
				theirs.cell(rowMessages), ours.cell(rowMessages), ours.ratio(rowMessages, theirs),
				theirs.small(rowMessageCPU, 1e6, "µs"), ours.small(rowMessageCPU, 1e6, "µs"),
			}
		})
	}
	header := []string{"Publishers to subscribers", "Mosquitto", "balsa", "Better by", "Mosquitto's CPU for each", "balsa's"}
	fmt.Print("\n", markdown(header, rows, func(r row) []string { return cells[r] }))
}

func TestMQTTIsMeasured(t *testing.T) {
	const span = 30 * time.Millisecond
	balsa := procs.Build(t)
	for name, start := range map[string]func(*testing.T) *mqttServer{
		"Mosquitto": func(t *testing.T) *mqttServer { return startMosquitto(t, true) },
		"balsa":     func(t *testing.T) *mqttServer { return startBalsaForMQTT(t, balsa) },
	} {
		t.Run(name, func(t *testing.T) {
			for _, m := range []mqttShape{{"pairs", 3, 1, 3, true}, {"all to all", 2, 20, 3, false}} {
				measured := start(t).throughput(m, span)
				assert.Positive(t, measured[rowMessages], m)
				assert.Positive(t, measured[rowMessageCPU], m)
			}
			assert.Positive(t, start(t).memory(500, 0)[rowUsedDevice])
		})
	}
	t.Run("metadata", func(t *testing.T) {
		before, after := startBalsaForMQTT(t, balsa).manyTopics(1000)
		assert.Positive(t, before[rowMetadataBytes])
		assert.Equal(t, before, after)
	})
}
