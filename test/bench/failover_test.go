package bench

import (
	"errors"
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/internal/kafkatest"
	"github.com/balsa/balsa/test/internal/procs"
)

const partitions = 300

// trial is one kill. Its clients are connected to the brokers that survive.
type trial struct {
	b       *testing.B
	victim  *procs.Node
	clients []*kafkatest.Admin
}

// measure times from just before a SIGKILL until recovered says so, and brings the node back.
func measure(b *testing.B, victim func(*procs.Cluster, procs.Shape, int) *procs.Node, recovered func(trial) bool) {
	for _, shape := range []procs.Shape{procs.Apart, procs.Combined} {
		b.Run(string(shape), func(b *testing.B) {
			c := procs.Start(b, shape, nil)
			clients := map[*procs.Node]*kafkatest.Admin{}
			for _, n := range c.Brokers() {
				clients[n] = kafkatest.Dial(b, n.Address())
			}
			require.NoError(b, clients[c.Brokers()[0]].CreateTopic(b.Context(), "orders", partitions, 3))

			var times []time.Duration
			for b.Loop() {
				c.AwaitHealthy()
				t := trial{b: b, victim: victim(c, shape, len(times))}
				for _, n := range c.Brokers(t.victim) {
					// So that the victim leads its share, and the clients are connected.
					procs.Eventually(b, func() error {
						_, writeErr := clients[n].ElectPreferred(b.Context())
						_, readErr := clients[n].Metadata(b.Context()) // has a connection of its own
						return errors.Join(writeErr, readErr)
					})
					t.clients = append(t.clients, clients[n])
				}
				c.AwaitHealthy()

				began := time.Now()
				t.victim.Signal(syscall.SIGKILL)
				for !recovered(t) {
					require.Less(b, time.Since(began), procs.Patience)
					time.Sleep(time.Millisecond)
				}
				times = append(times, time.Since(began))
				t.victim.Kill()
				t.victim.Start()
			}
			reportTimes(b, times)
		})
	}
}

// BenchmarkNextWrite kills the active controller, and creates a topic through a broker.
func BenchmarkNextWrite(b *testing.B) {
	tries := 0
	measure(b, func(c *procs.Cluster, _ procs.Shape, _ int) *procs.Node { return c.Active() }, func(t trial) bool {
		tries++
		return t.clients[0].CreateTopic(t.b.Context(), fmt.Sprint("after-", tries), 1, 3) == nil
	})
}

// BenchmarkNewLeaders kills a broker, and polls until both others name a live leader for every
// partition. Among combined nodes it is the hard case: the broker that is also the active controller.
func BenchmarkNewLeaders(b *testing.B) {
	victim := func(c *procs.Cluster, shape procs.Shape, number int) *procs.Node {
		if shape == procs.Combined {
			return c.Active()
		}
		return c.Brokers()[number%3]
	}
	measure(b, victim, func(t trial) bool {
		for _, client := range t.clients {
			metadata, err := client.Metadata(t.b.Context())
			require.NoError(t.b, err)
			require.Len(t.b, metadata.Topics[0].Partitions, partitions)
			for _, p := range metadata.Topics[0].Partitions {
				if p.Leader < 0 || p.Leader == t.victim.ID {
					return false
				}
			}
		}
		return true
	})
}
