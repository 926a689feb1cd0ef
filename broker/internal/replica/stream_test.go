package replica

import (
	"io"
	"net"
	"os"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/metatest"
	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/proto/metadatapb"
)

// tap watches and spoils what followers write.
type tap struct {
	written atomic.Int64
	// lose drops what is written, as a network does when a host has vanished.
	lose atomic.Bool
	// perByte slows the writes down.
	perByte time.Duration
}

type tapped struct {
	net.Conn
	*tap
}

func (c *cluster) tap(perByte time.Duration) *tap {
	t := &tap{perByte: perByte}
	c.with(func() { c.wrap = func(conn net.Conn) net.Conn { return tapped{conn, t} } })
	return t
}

func (t tapped) Write(b []byte) (int, error) {
	t.written.Add(int64(len(b)))
	time.Sleep(t.perByte * time.Duration(len(b)))
	if t.lose.Load() {
		return len(b), nil
	}
	return t.Conn.Write(b)
}

func TestTrafficIsInProportionToChange(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		tap := c.tap(0)
		c.commit(create(slices.Repeat([]image.Partition{metatest.Partition(1, 2, 3)}, 1000)...)...)
		c.start(1)
		c.start(2)
		c.start(3)
		tap.written.Store(0)
		written := func() int {
			c.commit()
			return int(tap.written.Swap(0))
		}

		time.Sleep(50 * pingInterval)
		assert.Equal(t, 2*50*headerSize, written(), "only pings")
		c.commit(metatest.Patch(orders, &metadatapb.PartitionPatch{}, 5))
		assert.Zero(t, written(), "the leader epoch is the same")
		c.commit(metatest.SetLeader(orders, 1, 5))
		assert.Equal(t, 2*(headerSize+standingSize), written(), "each subscribes again")
		c.commit(metatest.SetLeader(orders, image.NoLeader, 5))
		assert.Equal(t, 2*(headerSize+standingSize), written(), "each unsubscribes")
		assert.Equal(t, 2, drain(c, &c.dials))
		assert.Empty(t, drain(c, &c.proposals))
	})
}

func TestAFollowerDialsWithBackoff(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		c.commit(create(alone(1, 2))...)
		c.start(2)
		time.Sleep(time.Minute)
		assert.InDelta(t, 65, drain(c, &c.dials), 3)
		c.start(1)
		time.Sleep(maxRedialPause)
		assert.Equal(t, []int32{1, 2}, c.isr(0))
	})
}

func TestNewsOfTheLeaderEndsTheBackoff(t *testing.T) {
	for name, news := range map[string]*metadatapb.Record{
		"unfenced": setFenced(1, 1, false), "restarted": registration(1, 7),
	} {
		t.Run(name, func(t *testing.T) {
			withCluster(t, func(t *testing.T, c *cluster) {
				c.commit(append(create(alone(1, 2)), setFenced(1, 1, true))...)
				c.start(2)
				time.Sleep(time.Minute)
				leader := c.startStalled(1)
				c.commit(news)
				c.stall(leader, false)
				assert.Equal(t, []int32{1, 2}, c.isr(0))
			})
		})
	}
}

func TestBothEndsGiveUpASilentStream(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		tap := c.tap(0)
		c.commit(create(metatest.Partition(1, 2))...)
		leader, follower := c.start(1), c.start(2)
		tap.lose.Store(true)
		time.Sleep(streamTimeout)
		assert.Zero(t, c.metric(leader, "streams", "leader"))
		assert.Zero(t, c.metric(follower, "streams", "follower"))

		c.commit(metatest.Patch(orders, &metadatapb.PartitionPatch{Isr: metatest.Brokers(1)}, 0))
		assert.Equal(t, []int32{1}, c.isr(0))
		tap.lose.Store(false)
		time.Sleep(maxRedialPause)
		assert.Equal(t, []int32{1, 2}, c.isr(0), "a new connection subscribes afresh")
	})
}

func TestAStreamSurvivesALongRunOfSubscriptions(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		const frames = 3
		c.tap(streamTimeout * 2 / 5 / (maxStandings * standingSize))
		c.commit(create(slices.Repeat([]image.Partition{metatest.Partition(1, 2)}, frames*maxStandings)...)...)
		c.start(1)
		c.start(2)
		time.Sleep(2 * lagTime)
		assert.Equal(t, 1, drain(c, &c.dials))
		assert.Empty(t, drain(c, &c.proposals))
	})
}

func TestABadStreamCostsOnlyItself(t *testing.T) {
	open := frame{kind: frameOpen, version: streamVersion, brokerEpoch: 3}.encode()
	for want, frames := range map[string][][]byte{
		"kind 71 is not expected":             {[]byte("GET /")},
		"kind 4 is not expected":              {frame{kind: framePing}.encode()},
		"kind 1 is not expected":              {open, open},
		"kind 3 cannot have 4294967292 bytes": {open, {3, 0xff, 0xff, 0xff, 0xfc}},
		"it speaks version 0":                 {frame{kind: frameOpen}.encode()},
		os.ErrDeadlineExceeded.Error():        {},
	} {
		withCluster(t, func(t *testing.T, c *cluster) {
			c.commit(create(metatest.Partition(1, 2, 3))...)
			leader := c.start(1)
			c.start(2)
			bad := c.connectPuppet(leader, 3)
			c.group.Go(func() { _, _ = io.Copy(io.Discard, bad.conn) }) // ends only if the leader closes
			for _, bytes := range frames {
				_, _ = bad.conn.Write(bytes)
			}
			require.ErrorContains(t, <-bad.served, want)
			assert.Equal(t, 1, c.metric(leader, "streams", "leader"))
			assert.Equal(t, 1, drain(c, &c.dials))
		})
	}
}

func TestVersionsAreNegotiated(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		newer := c.connectPuppet(c.start(1), 2)
		require.NoError(t, send(newer.conn, frame{kind: frameOpen, version: streamVersion + 1}))
		accept, err := newer.in.receive(frameAccept)
		require.NoError(t, err)
		assert.EqualValues(t, streamVersion, accept.version)
		require.NoError(t, newer.conn.Close())
		require.NoError(t, <-newer.served, "hanging up is no error")

		near, far := net.Pipe()
		c.group.Go(func() {
			_, _ = newReceiver(far).receive(frameOpen)
			_ = send(far, frame{kind: frameAccept, version: streamVersion + 1})
		})
		require.ErrorContains(t, greet(near, newReceiver(near), 1), "it speaks version 2")
	})
}

func TestEarlySubscriptionsAreBounded(t *testing.T) {
	m, stream := NewReplicaManager(Config{}), &inbound{followerID: 2}
	require.NoError(t, m.admit(stream))
	subscriptions := make([]standing, maxStandings)
	for first := 0; first < maxEarly; first += len(subscriptions) {
		for i := range subscriptions {
			subscriptions[i].id.Index = int32(first + i)
		}
		require.NoError(t, m.hear(stream, subscribing(subscriptions...)))
	}
	require.ErrorContains(t, m.hear(stream, subscribing(standing{id: records.Partition{Topic: orders}})), "more than 1048576")
}
