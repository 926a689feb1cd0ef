package client_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/balsa/balsa/client"
)

func (r *rig) eachBroker(count int) map[string]int {
	counts := map[string]int{}
	for _, address := range r.Bootstrap() {
		counts[address] = count
	}
	return counts
}

func TestAThousandProducersShareTheConnections(t *testing.T) {
	for option, connections := range map[int]int{0: 1, 3: 3} {
		t.Run(fmt.Sprint(connections), func(t *testing.T) {
			r, n := newRig(t, 3, 3), newNetwork()
			c := r.client(client.Options{Dial: n.dial, ConnectionsPerBroker: option})
			var group errgroup.Group
			for range 1000 {
				group.Go(func() error {
					p, err := c.NewProducer(r.ctx, "orders", client.ProducerOptions{})
					for i := int32(0); i < 3 && err == nil; i++ {
						_, err = p.Send(r.ctx, client.Record{Partition: &i})
					}
					return err
				})
			}
			require.NoError(t, group.Wait())
			assert.Len(t, r.values(r.reader(c, client.ReaderOptions{}), 3000), 3000)
			dials, open := n.counts()
			assert.Equal(t, r.eachBroker(connections), dials)
			assert.Equal(t, dials, open)
			assert.Equal(t, 3*connections, c.Stats().Connections)
		})
	}
}

func TestIdleAndDeadConnectionsAreDropped(t *testing.T) {
	r, n := newRig(t, 3, 3), newNetwork()
	c := r.client(client.Options{Dial: n.dial, IdleTimeout: 50 * time.Millisecond})
	p := r.producer(c, client.ProducerOptions{})
	connections := func(count int) {
		r.eventually(func() bool {
			_, open := n.counts()
			return len(open) == count && c.Stats().Connections == count
		})
	}
	for range 2 {
		for i := range int32(3) {
			r.send(p, i, "a")
		}
		connections(1) // on which the lookup waits
		n.breakAll()
	}
	require.NoError(t, p.Close(r.ctx))
	connections(0)
	assert.Equal(t, 6, r.stored())
}

func TestABrokerThatTheURLNamesOtherwiseHasOneConnection(t *testing.T) {
	r, n := newRig(t, 1, 1), newNetwork()
	host, port, _ := strings.Cut(r.Bootstrap()[0], ":")
	c, err := client.New("balsa://"+host+":0"+port, client.Options{Dial: n.dial})
	require.NoError(t, err)
	defer c.Close()
	r.send(r.producer(c, client.ProducerOptions{}), 0, "a")
	r.eventually(func() bool {
		_, open := n.counts()
		return assert.ObjectsAreEqual(r.eachBroker(1), open)
	})
}

func TestBadOptionsAreNamed(t *testing.T) {
	for want, try := range map[string]struct {
		url string
		client.Options
	}{
		"must begin with":      {url: "localhost:9092"},
		"set Options.Login":    {url: "balsa://alice:secret@a:1"},
		`"b" in the URL`:       {url: "balsa://a:1,b"},
		"may be negative":      {"balsa://a:1", client.Options{MemoryLimit: -1}},
		"needs a user":         {"balsa://a:1", client.Options{Login: &client.Login{}}},
		`"GSSAPI" is none of`:  {"balsa://a:1", client.Options{Login: &client.Login{Mechanism: "GSSAPI", User: "a", Password: "b"}}},
		"only with PLAIN: use": {"http://a:1", client.Options{Login: &client.Login{User: "a", Password: "b"}}},
	} {
		_, err := client.New(try.url, try.Options)
		assert.ErrorContains(t, err, want)
	}
}
