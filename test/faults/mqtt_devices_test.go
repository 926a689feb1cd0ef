package faults

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/autopaho"
	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/test/internal/procs"
)

const hourInSeconds = 3600

// roamer is a client with a persistent session, which connects to its home broker, or to the next that is up. It is Paho's Go
// client for MQTT 5, whose session keeps to QoS 2 across connections. Paho's Python client sends a message again
// in place of its PUBREL once a reconnection has failed.
type roamer struct {
	*autopaho.ConnectionManager
	name string
	home *mqttBroker

	mu   sync.Mutex
	conn net.Conn
	at   *mqttBroker
	// connections counts those that were accepted, and resumed those that found the session.
	connections, resumed int
	up                   bool
}

func newRoamer(t *testing.T, name string, home *mqttBroker, all []*mqttBroker, receive func(*paho.Publish)) *roamer {
	r := &roamer{name: name, home: home}
	var err error
	r.ConnectionManager, err = autopaho.NewConnection(t.Context(), autopaho.ClientConfig{
		ServerUrls: []*url.URL{{Scheme: "mqtt", Host: home.address}}, SessionExpiryInterval: hourInSeconds, KeepAlive: hourInSeconds,
		ConnectTimeout: procs.Patience, ReconnectBackoff: func(int) time.Duration { return 20 * time.Millisecond },
		AttemptConnection: func(ctx context.Context, _ autopaho.ClientConfig, _ *url.URL) (net.Conn, error) {
			return r.dial(ctx, append([]*mqttBroker{home}, all...))
		},
		OnConnectionUp: func(_ *autopaho.ConnectionManager, ack *paho.Connack) {
			r.mu.Lock()
			defer r.mu.Unlock()
			if r.up, r.connections = true, r.connections+1; ack.SessionPresent {
				r.resumed++
			}
		},
		ClientConfig: paho.ClientConfig{
			ClientID: name, PacketTimeout: procs.Patience,
			OnServerDisconnect: func(d *paho.Disconnect) { t.Logf("%s is disconnected: %#x %+v", name, d.ReasonCode, d.Properties) },
			OnPublishReceived: []func(paho.PublishReceived) (bool, error){func(p paho.PublishReceived) (bool, error) {
				receive(p.Packet)
				return true, nil
			}},
		},
	})
	require.NoError(t, err)
	t.Cleanup(func() { <-r.Done() })
	r.awaitHome(t)
	return r
}

func (r *roamer) dial(ctx context.Context, brokers []*mqttBroker) (conn net.Conn, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.up = false
	for _, b := range brokers {
		if b.down.Load() {
			continue
		}
		if conn, err = new(net.Dialer).DialContext(ctx, "tcp", b.address); err == nil {
			r.conn, r.at = conn, b
			return packets.NewThreadSafeConn(conn), nil
		}
	}
	return nil, errors.Join(errors.New("no broker is up"), err)
}

// leave breaks the connection, if it is to a broker of which that is wanted.
func (r *roamer) leave(wanted func(*mqttBroker) bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.conn != nil && wanted(r.at) {
		_ = r.conn.Close() // it may be broken already
		r.up = false
	}
}

func (r *roamer) awaitHome(t *testing.T) {
	procs.Eventually(t, func() error {
		r.leave(func(b *mqttBroker) bool { return b != r.home })
		r.mu.Lock()
		defer r.mu.Unlock()
		if !r.up || r.at != r.home {
			return fmt.Errorf("%s is not connected to broker %d", r.name, r.home.ID)
		}
		return nil
	})
}

func (r *roamer) counts() (connections, resumed int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.connections, r.resumed
}

// sensor publishes the numbers from 0 to a topic of its own.
type sensor struct {
	*roamer
	topic string
	qos   byte
	sent  atomic.Int64
}

// tally follows the sensors' numbers at one receiver.
type tally struct {
	name string

	mu      sync.Mutex
	due     map[string]int64
	wills   map[string]int
	repeats int
	faults  []string
}

func newTally(name string) *tally {
	return &tally{name: name, due: map[string]int64{}, wills: map[string]int{}}
}

// count takes a message that is promised at least once, or with QoS 2 exactly once. None may come ahead of its turn.
func (y *tally) count(topic string, payload []byte, qos byte) {
	y.mu.Lock()
	defer y.mu.Unlock()
	if strings.HasPrefix(topic, "wills/") {
		y.wills[topic]++
		return
	}
	number, err := strconv.ParseInt(string(payload), 10, 64)
	due := y.due[topic]
	if (err != nil || number > due || number < due && qos == 2) && len(y.faults) < 10 {
		y.faults = append(y.faults, fmt.Sprintf("%s has got %q from %s at QoS %d, when %d was due", y.name, payload, topic, qos, due))
	}
	if y.due[topic] = max(due, number+1); number < due {
		y.repeats++
	}
}

func (y *tally) next(topic string) int64 {
	y.mu.Lock()
	defer y.mu.Unlock()
	return y.due[topic]
}

// testator is a client with a will, which does not reconnect.
type testator struct {
	*paho.Client
	topic string
	at    *mqttBroker
}

func newTestator(t *testing.T, name string, at *mqttBroker, sessionSeconds uint32) testator {
	conn, err := net.Dial("tcp", at.address)
	require.NoError(t, err)
	c := testator{paho.NewClient(paho.ClientConfig{Conn: packets.NewThreadSafeConn(conn), PacketTimeout: procs.Patience}), "wills/" + name, at}
	_, err = c.Connect(t.Context(), &paho.Connect{
		ClientID: name, CleanStart: true, KeepAlive: hourInSeconds, Properties: &paho.ConnectProperties{SessionExpiryInterval: &sessionSeconds},
		WillMessage: &paho.WillMessage{Topic: c.topic, QoS: 1, Payload: []byte("offline")},
	})
	require.NoError(t, err)
	t.Cleanup(func() {
		_ = conn.Close() // the client may have
		<-c.Done()
	})
	return c
}
