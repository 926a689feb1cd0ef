package replica

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/metatest"
	"github.com/balsa/balsa/proto/metadatapb"
)

func TestThrottles(t *testing.T) {
	for name, test := range map[string]struct {
		side, broker, replicas string
		throttled              bool
	}{
		"the leader's":      {"leader", "1", "0:1", true},
		"the follower's":    {"follower", "3", "7:3, 0:3", true},
		"every broker's":    {"follower", "", "*", true},
		"another replica's": {"follower", "3", "0:2,1:3", false},
		"another broker's":  {"leader", "2", "*", false},
		"the wrong side's":  {"leader", "3", "0:3", false},
		"without a replica": {"leader", "1", "", false},
	} {
		t.Run(name, func(t *testing.T) {
			withCluster(t, func(t *testing.T, c *cluster) {
				setRate := func(bytes string) {
					resource := image.ConfigResource{Type: image.ResourceBroker, Name: test.broker}
					c.commit(image.Config{Resource: resource, Key: test.side + ".replication.throttled.rate", Value: bytes}.Record())
				}
				c.commit(create(metatest.Partition(1, 2))...)
				c.set(test.side + ".replication.throttled.replicas=" + test.replicas)
				setRate("100000")
				one, _, three := c.start(1), c.start(2), c.start(3)
				for range 40 { // which the rate does not hold up, since the follower is in sync
					c.store(one, strings.Repeat("x", 100_000))
				}
				c.commit(metatest.Patch(orders, &metadatapb.PartitionPatch{Replicas: metatest.Brokers(1, 2, 3)}, 0))
				if !test.throttled {
					assert.Equal(t, []int32{1, 2, 3}, c.isr(0))
					return
				}
				time.Sleep(20 * time.Second)
				assert.InDelta(t, 20, c.status(three).End.Offset, 1)
				c.store(one, "meanwhile")
				setRate("0")
				time.Sleep(time.Minute)
				assert.InDelta(t, 20, c.status(three).End.Offset, 2)
				setRate("1000000000")
				time.Sleep(2 * maxThrottleDelay)
				assert.Equal(t, []int32{1, 2, 3}, c.isr(0))
			})
		})
	}
}
