package faults

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/autopaho"
	"github.com/eclipse/paho.golang/paho"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/balsa/balsa/internal/config"
	"github.com/balsa/balsa/internal/freeport"
	"github.com/balsa/balsa/internal/inspect"
	"github.com/balsa/balsa/test/internal/procs"
)

var long = flag.Bool("long", false, "have the test of MQTT kill more brokers, and freeze some")

// mqttBroker is a node that is broker and controller, through all its starts.
type mqttBroker struct {
	*procs.Process
	config.Shorthand
	address string
	// down keeps clients from dialling one that is frozen or starting, as their timeouts would after a while.
	down atomic.Bool
}

// fleet is three brokers. Each has a sensor and a subscriber at QoS 1, and the same at QoS 2.
type fleet struct {
	t       *testing.T
	binary  string
	brokers []*mqttBroker
	roamers []*roamer
	sensors []*sensor
	tallies []*tally
	// bereaved has the topics of the wills that must have fired.
	bereaved []string
}

func (f *fleet) reserve() string {
	port, err := freeport.Reserve()
	require.NoError(f.t, err)
	f.t.Cleanup(port.Release)
	return port.Address()
}

func (f *fleet) start(b *mqttBroker) {
	settings := b.Settings()
	maps.Copy(settings, map[string]string{
		"balsa.protocols": "kafka,mqtt", "balsa.protocol.mqtt.listeners": "MQTT://" + b.address,
		"num.partitions": "3", "default.replication.factor": "3", "min.insync.replicas": "2",
	})
	command := exec.Command(f.binary, "server")
	for key, value := range settings {
		command.Args = append(command.Args, "--override", key+"="+value)
	}
	b.Process = procs.Spawn(f.t, command)
}

// awaitHealthy waits until each broker is ready, and sees all three active and in every ISR.
func (f *fleet) awaitHealthy() {
	for _, b := range f.brokers {
		procs.Eventually(f.t, func() error {
			require.True(f.t, b.Running(), "broker %d has exited", b.ID)
			if !strings.Contains(b.Output(), "the broker is ready") {
				return fmt.Errorf("broker %d is not ready", b.ID)
			}
			ctx, cancel := context.WithTimeout(f.t.Context(), procs.Patience)
			defer cancel()
			view, err := inspect.FromNode(ctx, b.Listen)
			if err != nil {
				return err
			}
			for _, other := range f.brokers {
				if registered, found := view.Image.Cluster().Broker(other.ID); !found || !registered.Active() {
					return fmt.Errorf("broker %d is not active", other.ID)
				}
			}
			for topic := range view.Image.Topics().All() {
				for index, p := range topic.Partitions() {
					if p.ISR.Len() != len(f.brokers) {
						return fmt.Errorf("partition %d of %s has the ISR %s", index, topic.Name(), p.ISR)
					}
				}
			}
			return nil
		})
		b.down.Store(false)
	}
}

func startFleet(t *testing.T) *fleet {
	f := &fleet{t: t, binary: procs.Build(t)}
	var quorum []string
	for id := int32(1); id <= 3; id++ {
		b := &mqttBroker{Shorthand: config.Shorthand{ID: id, Dir: t.TempDir(), Listen: f.reserve(), Controller: f.reserve()}, address: f.reserve()}
		f.brokers, quorum = append(f.brokers, b), append(quorum, fmt.Sprint(id, "@", b.Controller))
	}
	for _, b := range f.brokers {
		b.Quorum = strings.Join(quorum, ",")
		f.start(b)
	}
	f.awaitHealthy()
	for _, b := range f.brokers {
		for _, qos := range []byte{1, 2} {
			name := fmt.Sprintf("%d-at-qos-%d", b.ID, qos)
			y := newTally("subscriber-" + name)
			subscriber := newRoamer(t, y.name, b, f.brokers, func(p *paho.Publish) {
				y.count(p.Topic, p.Payload, min(qos, qosOfTopic(p.Topic)))
			})
			_, err := subscriber.Subscribe(t.Context(), &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{{Topic: "sensors/#", QoS: qos}, {Topic: "wills/#", QoS: qos}}})
			require.NoError(t, err)
			s := &sensor{roamer: newRoamer(t, "sensor-"+name, b, f.brokers, func(*paho.Publish) {}), topic: "sensors/" + name, qos: qos}
			f.roamers, f.sensors, f.tallies = append(f.roamers, subscriber, s.roamer), append(f.sensors, s), append(f.tallies, y)
		}
	}
	return f
}

// qosOfTopic tells by a sensor's topic what it has asked for, so that a broker cannot excuse a repeat by lowering the QoS.
func qosOfTopic(topic string) byte {
	if strings.HasSuffix(topic, "-at-qos-2") {
		return 2
	}
	return 1
}

// publish keeps a sensor going, but never far ahead of the foremost subscriber.
func (f *fleet) publish(ctx context.Context, s *sensor) {
	const lead = 50
	for ; ctx.Err() == nil; time.Sleep(4 * time.Millisecond) {
		if number := s.sent.Load(); slices.ContainsFunc(f.tallies, func(y *tally) bool { return number < y.next(s.topic)+lead }) {
			message := &paho.Publish{Topic: s.topic, QoS: s.qos, Payload: fmt.Append(nil, number)}
			assert.NoError(f.t, s.PublishViaQueue(f.t.Context(), &autopaho.QueuePublish{Publish: message}))
			s.sent.Add(1)
		}
	}
}

// awaitDelivery waits until every subscriber has all that was sent so far, and so many more.
func (f *fleet) awaitDelivery(more int64) {
	f.t.Helper()
	goals := map[string]int64{}
	for _, s := range f.sensors {
		goals[s.topic] = s.sent.Load() + more
	}
	procs.Eventually(f.t, func() error {
		for _, y := range f.tallies {
			for topic, goal := range goals {
				if next := y.next(topic); next < goal {
					return fmt.Errorf("%s has %d of %d from %s", y.name, next, goal, topic)
				}
			}
		}
		return nil
	})
}

func (f *fleet) awaitWills() {
	f.t.Helper()
	for _, y := range f.tallies {
		procs.Eventually(f.t, func() error {
			y.mu.Lock()
			defer y.mu.Unlock()
			if i := slices.IndexFunc(f.bereaved, func(topic string) bool { return y.wills[topic] == 0 }); i >= 0 {
				return fmt.Errorf("%s has not got %s", y.name, f.bereaved[i])
			}
			return nil
		})
	}
}

// survive has a fault take a broker away and bring it back. Only that one's clients may notice, and its wills must fire.
func (f *fleet) survive(round int, victim *mqttBroker, fault func(*mqttBroker)) {
	var testators []testator
	for _, b := range f.brokers {
		for _, sessionSeconds := range []uint32{0, hourInSeconds} {
			c := newTestator(f.t, fmt.Sprintf("round-%d-broker-%d-session-%d", round, b.ID, sessionSeconds), b, sessionSeconds)
			if testators = append(testators, c); b == victim {
				f.bereaved = append(f.bereaved, c.topic)
			}
		}
	}
	before := map[*roamer]int{}
	for _, r := range f.roamers {
		r.awaitHome(f.t)
		before[r], _ = r.counts()
	}
	f.awaitDelivery(10)

	victim.down.Store(true)
	fault(victim)
	f.awaitHealthy()
	f.awaitWills()
	f.awaitDelivery(10)

	for _, r := range f.roamers {
		connections, resumed := r.counts()
		assert.Equal(f.t, r.home == victim, connections > before[r], "whether %s has reconnected in round %d", r.name, round)
		assert.Equal(f.t, connections-1, resumed, "how often %s has found its session", r.name)
	}
	for _, c := range testators {
		if c.at != victim {
			_, err := c.Publish(f.t.Context(), &paho.Publish{Topic: "still-here", QoS: 1})
			require.NoError(f.t, err, c.topic)
			require.NoError(f.t, c.Disconnect(&paho.Disconnect{}))
		}
	}
}

// killForAWhile starts it again only when all goes on without it.
func (f *fleet) killForAWhile(b *mqttBroker) {
	b.Kill()
	f.awaitDelivery(10)
	f.awaitWills()
	f.start(b)
}

func (f *fleet) killAndStart(b *mqttBroker) {
	b.Kill()
	f.start(b)
}

// freeze lets it wake with connections and messages that it still takes for its own.
func (f *fleet) freeze(b *mqttBroker) {
	b.Signal(syscall.SIGSTOP)
	time.Sleep(100 * time.Millisecond) // for messages to gather in its sockets
	for _, r := range f.roamers {
		r.leave(func(at *mqttBroker) bool { return at == b })
	}
	f.awaitDelivery(10)
	f.awaitWills()
	b.Signal(syscall.SIGCONT)
}

// stored reads the topic as a client of Kafka's does.
func (f *fleet) stored() *tally {
	ctx, cancel := context.WithTimeout(f.t.Context(), procs.Patience)
	defer cancel()
	client, err := kgo.NewClient(kgo.SeedBrokers(f.brokers[0].Listen), kgo.ConsumeTopics("mqtt"), kgo.KeepControlRecords())
	require.NoError(f.t, err)
	defer client.Close()
	var left int64
	procs.Eventually(f.t, func() error {
		ends, err := kadm.NewClient(client).ListEndOffsets(ctx, "mqtt")
		left = 0
		ends.Each(func(end kadm.ListedOffset) { left += end.Offset })
		return errors.Join(err, ends.Error())
	})
	y := newTally("the topic")
	for left > 0 {
		fetches := client.PollFetches(ctx)
		require.NoError(f.t, fetches.Err())
		for r := range fetches.RecordsAll() {
			if left--; !r.Attrs.IsControl() && string(r.Key) != "still-here" {
				y.count(string(r.Key), r.Value, qosOfTopic(string(r.Key)))
			}
		}
	}
	return y
}

func TestMQTTSessionsAndWillsSurviveTheirBroker(t *testing.T) {
	t.Parallel()
	f := startFleet(t)
	faults := []func(*mqttBroker){f.killForAWhile, f.killAndStart, f.killForAWhile}
	if *long {
		faults = slices.Repeat(append(faults, f.freeze), 3) // each broker meets each
	}
	ctx, stop := context.WithCancel(t.Context())
	var sensors sync.WaitGroup
	defer sensors.Wait()
	defer stop()
	for _, s := range f.sensors {
		sensors.Go(func() { f.publish(ctx, s) })
	}
	for round, fault := range faults {
		f.survive(round, f.brokers[round%len(f.brokers)], fault)
	}
	stop()
	sensors.Wait()
	f.awaitDelivery(0)

	sent := map[string]int64{}
	for _, s := range f.sensors {
		sent[s.topic] = s.sent.Load()
	}
	t.Log("sent:", sent)
	for _, y := range append(f.tallies, f.stored()) {
		y.mu.Lock()
		t.Logf("%s has had %d messages again", y.name, y.repeats)
		assert.Empty(t, y.faults)
		assert.Equal(t, sent, y.due, y.name)
		assert.ElementsMatch(t, f.bereaved, slices.Collect(maps.Keys(y.wills)), y.name)
		y.mu.Unlock()
	}
}
