package client_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/balsa/balsa/client"
)

func (r *rig) consumer(c *client.Client, options client.ConsumerOptions) *client.Consumer {
	consumer, err := c.NewConsumer(r.ctx, "billing", []string{"orders"}, options)
	require.NoError(r.t, err)
	return consumer
}

func TestAGroupGoesOnAfterWhatWasDone(t *testing.T) {
	r := newRig(t, 1, 1)
	c := r.client(client.Options{})
	r.send(r.producer(c, client.ProducerOptions{}), 0, numbered(9)...)
	turn := func(options client.ConsumerOptions, commit bool, want ...string) {
		consumer := r.consumer(c, options)
		assert.Equal(t, want, r.values(consumer, len(want)))
		if commit {
			require.NoError(t, consumer.Commit(r.ctx))
		}
		require.NoError(t, consumer.Close(r.ctx))
		assert.ErrorIs(t, consumer.Commit(r.ctx), client.ErrClosed)
	}
	turn(client.ConsumerOptions{}, false, "0", "1", "2")
	turn(client.ConsumerOptions{Start: client.Latest()}, true, "2", "3")
	turn(client.ConsumerOptions{ManualCommit: true}, false, "4", "5")
	turn(client.ConsumerOptions{ManualCommit: true}, true, "4", "5")
	offsets, err := r.admin().FetchOffsets(r.ctx, "billing")
	require.NoError(t, err)
	assert.Equal(t, int64(6), offsets["orders"][0].At)
	assert.Zero(t, c.Stats().Memory)
}

func TestMembersComeAndGoAndEachRecordIsSeenOnce(t *testing.T) {
	const partitions = 6
	r := newRig(t, 3, partitions)
	c := r.client(client.Options{})
	p := r.producer(c, client.ProducerOptions{})
	var (
		mu    sync.Mutex
		next  = map[int32]int64{}
		taken = map[int]int{}
		sent  int64
	)
	join := func(id int) (leave func()) {
		consumer := r.consumer(c, client.ConsumerOptions{})
		ctx, cancel := context.WithCancel(r.ctx)
		var reading sync.WaitGroup
		reading.Go(func() {
			for m, err := range consumer.Messages(ctx) {
				if mu.Lock(); err == nil {
					assert.Equal(t, next[m.Partition], m.Offset)
					next[m.Partition], taken[id] = m.Offset+1, taken[id]+1
				} else {
					assert.ErrorIs(t, err, context.Canceled)
				}
				mu.Unlock()
			}
		})
		return func() {
			cancel()
			reading.Wait()
			assert.NoError(t, consumer.Close(r.ctx))
		}
	}
	untilRead := func(id int) {
		r.eventually(func() bool {
			for i := range int32(partitions) {
				r.send(p, i, fmt.Sprint(sent))
			}
			mu.Lock()
			defer mu.Unlock()
			sent++
			return taken[id] > 0
		})
	}
	leaves := []func(){join(0), join(1)}
	for id := 2; id < 5; id++ {
		leaves = append(leaves, join(id))
		untilRead(id)
		victim := r.Brokers()[id%3] // each in turn, and so the coordinator too
		require.NoError(t, victim.Stop())
		leaves[id-2]()
		require.NoError(t, victim.Start())
	}
	r.eventually(func() bool {
		mu.Lock()
		defer mu.Unlock()
		return assert.ObjectsAreEqual(map[int32]int64{0: sent, 1: sent, 2: sent, 3: sent, 4: sent, 5: sent}, next)
	})
	leaves[3]()
	leaves[4]()
}

func TestAMemberThatHoldsAMessageTooLongIsDroppedAndToldSo(t *testing.T) {
	r := newRig(t, 1, 2)
	c := r.client(client.Options{})
	p, slow := r.producer(c, client.ProducerOptions{}), r.consumer(c, client.ConsumerOptions{RebalanceTimeout: 100 * time.Millisecond})
	r.send(p, 1, "held") // a member keeps its lower partition when another joins
	assert.Equal(t, []string{"held"}, r.values(slow, 1))
	other := r.consumer(c, client.ConsumerOptions{})
	r.eventually(func() bool {
		ctx, cancel := context.WithTimeout(r.ctx, 10*time.Millisecond)
		defer cancel()
		m, _ := other.Next(ctx)
		return string(m.Value) == "held"
	})
	_, err := slow.Next(r.ctx)
	var refusal *client.Error
	require.ErrorAs(t, err, &refusal)
	assert.Contains(t, []int16{kerr.UnknownMemberID.Code, kerr.FencedMemberEpoch.Code}, refusal.Code)
	require.NoError(t, other.Commit(r.ctx))
	require.NoError(t, other.Close(r.ctx))
	r.send(p, 1, "later")
	assert.Equal(t, []string{"later"}, r.values(slow, 1))
}

func TestAGroupCanHaveKafkaClientsToo(t *testing.T) {
	r := newRig(t, 1, 2)
	c, admin := r.client(client.Options{ID: "ours"}), r.admin()
	consumer := r.consumer(c, client.ConsumerOptions{})
	franz := r.franz(kgo.ConsumerGroup("billing"), kgo.ConsumeTopics("orders"), kgo.ClientID("theirs"), kgo.HeartbeatInterval(50*time.Millisecond))
	r.eventually(func() bool {
		groups, err := admin.DescribeConsumerGroups(r.ctx, "billing")
		counts := map[string]int{}
		for _, member := range groups["billing"].Members {
			counts[member.ClientID] = len(member.Assignment["orders"])
		}
		return err == nil && groups["billing"].State == "Stable" && counts["ours"] == 1 && counts["theirs"] == 1
	})
	p := r.producer(c, client.ProducerOptions{})
	r.send(p, 0, "a")
	r.send(p, 1, "b")
	theirs := franz.PollFetches(r.ctx).Records()
	require.Len(t, theirs, 1)
	assert.ElementsMatch(t, []string{"a", "b"}, append(r.values(consumer, 1), string(theirs[0].Value)))
}

func TestAGroupKeepsItsStartInAPartitionThatHasGivenNothing(t *testing.T) {
	r := newRig(t, 1, 1)
	c := r.client(client.Options{})
	p, latest := r.producer(c, client.ProducerOptions{}), client.ConsumerOptions{Start: client.Latest()}
	r.send(p, 0, "before")
	first, admin := r.consumer(c, latest), r.admin()
	r.eventually(func() bool {
		offsets, _ := admin.FetchOffsets(r.ctx, "billing")
		return offsets["orders"][0].At == 1
	})
	require.NoError(t, first.Close(r.ctx))
	r.send(p, 0, "between")
	second := r.consumer(c, latest)
	assert.Equal(t, []string{"between"}, r.values(second, 1))
	require.NoError(t, second.Close(r.ctx))
}
