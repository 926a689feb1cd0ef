package replica

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/internal/metatest"
	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/internal/socket/sockettest"
)

// promptPair starts a leader whose socket to its follower takes so many bytes without waiting.
func (c *cluster) promptPair(room int64) (leader, follower *broker, socket *sockettest.Conn) {
	c.commit(create(metatest.Partition(1, 2))...)
	leader, follower = c.start(1), c.start(2)
	c.with(func() { socket = c.socket })
	socket.Room.Store(room)
	return leader, follower, socket
}

func TestWhatAPushCannotSendFollowsAtOnce(t *testing.T) {
	for _, room := range []int64{0, 1, headerSize + standingSize + 1, math.MaxInt32} {
		t.Run(fmt.Sprint(room), func(t *testing.T) {
			withCluster(t, func(t *testing.T, c *cluster) {
				leader, follower, socket := c.promptPair(room)
				c.store(leader, "a")
				socket.Tried.Store(0)
				c.store(leader, "b")
				assert.Equal(t, min(room, int64(headerSize+standingSize+len(plain("b")))), socket.Tried.Load())
				c.store(leader, strings.Repeat("c", records.CopyBelow))
				c.store(leader, "d")
				c.wantContents("a@0 b@0 cccccccccc@0 d@0", leader, follower)
				assert.Equal(t, 1, drain(c, &c.dials))
			})
		})
	}
}

func TestSmallBatchesThatAreLargeTogetherAreLeftToTheStream(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		leader, follower, socket := c.promptPair(math.MaxInt32)
		c.store(leader, "a")
		socket.Tried.Store(0)
		for range 3 {
			_, err := leader.AppendGuarded(first, plain(strings.Repeat("b", records.CopyBelow/2)), false, records.Guard{})
			require.NoError(t, err)
		}
		leader.Push()
		c.wantContents("a@0"+strings.Repeat(" bbbbbbbbbb@0", 3), follower)
		assert.Zero(t, socket.Tried.Load())
	})
}

func TestNothingIsPushedToAFollowerThatOwesAnAnswer(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		tap := c.tap(0)
		leader, follower, socket := c.promptPair(math.MaxInt32)
		tap.lose.Store(true)
		c.scribble(leader, "a")
		socket.Tried.Store(0)
		c.scribble(leader, "b")
		assert.Zero(t, socket.Tried.Load())
		c.wantContents("a@0 b@0", follower)
	})
}

func TestAFollowersHighWatermarkComesWithRecordsOrAfterADelay(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		leader, follower, _ := c.promptPair(math.MaxInt32)
		for stored := range int64(6) {
			c.store(leader, "a")
			assert.Equal(t, stored, c.status(follower).HighWatermark)
			if stored%3 == 2 {
				time.Sleep(commitDelay)
				synctest.Wait()
				assert.Equal(t, stored+1, c.status(follower).HighWatermark)
			}
		}
	})
}

func TestAnAppendDuringAFailedRoundIsSentAtOnce(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		leader, follower, _ := c.promptPair(math.MaxInt32)
		c.store(leader, "a")
		_, err := leader.AppendGuarded(first, plain("b"), false, records.Guard{})
		require.NoError(t, err)
		stream := leader.beginPush(nil)[0]
		stream.shipper.round[0].failed = true
		c.scribble(leader, "c")
		leader.endPush(stream)
		stream.shipper.mu.Unlock()
		c.wantContents("a@0 b@0 c@0", follower)
	})
}

func TestAPushTakesAlongWhatHasNoBatches(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		leader, follower, _ := c.promptPair(math.MaxInt32)
		c.store(leader, "a")
		leader.mu.Lock()
		p := leader.partitions.find(first)
		leader.leading.callerPushes = true // so the shipLoop does not get there first
		leader.enqueue(p, p.leader.follower(2))
		leader.leading.callerPushes = false
		leader.mu.Unlock()
		leader.Push()
		assert.EqualValues(t, 1, c.status(follower).HighWatermark)
	})
}
