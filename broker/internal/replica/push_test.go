package replica

import (
	"fmt"
	"math"
	"net"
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
	socket = new(sockettest.Conn)
	socket.Room.Store(room)
	c.with(func() {
		c.leaderReads = true
		c.wrapLeader = func(conn net.Conn) net.Conn {
			socket.Conn = conn
			return socket
		}
	})
	c.commit(create(metatest.Partition(1, 2))...)
	return c.start(1), c.start(2), socket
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
