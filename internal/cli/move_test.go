package cli

import (
	"context"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/balsa/balsa/balsatest"
	"github.com/balsa/balsa/image"
)

const recordsEach = 10

// lopsided has brokers 2 and 3 in one rack and 4 and 5 in another, and four partitions of 500 KB in the first.
func lopsided(t *testing.T) *balsatest.Cluster {
	racks := map[int32]map[string]string{}
	for id, rack := range map[int32]string{2: "east", 3: "east", 4: "west", 5: "west"} {
		racks[id] = map[string]string{"broker.rack": rack}
	}
	c := balsatest.New(t, balsatest.Config{Controllers: 1, Brokers: 4, NodeSettings: racks})
	place(t, c, "orders", slices.Repeat([][]int32{{2, 3}}, 4)...)
	client, err := kgo.NewClient(kgo.SeedBrokers(c.Bootstrap()...), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	require.NoError(t, err)
	defer client.Close()
	for i := range int32(4 * recordsEach) {
		value := make([]byte, 50_000)
		_, _ = rand.NewChaCha8([32]byte{}).Read(value)
		require.NoError(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: "orders", Partition: i % 4, Key: []byte("key"), Value: value}).FirstErr())
	}
	return c
}

// placement counts the replicas and the leaders of each broker.
func placement(t *testing.T, c *balsatest.Cluster) (replicas, leaders map[int32]int) {
	require.NoError(t, c.Settle())
	replicas, leaders = map[int32]int{}, map[int32]int{}
	for _, p := range c.Node(1).Image().Topics().ByName("orders").Partitions() {
		leaders[p.Leader]++
		for id := range p.Replicas.All() {
			replicas[id]++
		}
	}
	return replicas, leaders
}

func TestRebalancingAndDraining(t *testing.T) {
	t.Parallel()
	c := lopsided(t)
	plan := decode[movePlan](t, succeed(t, "cluster rebalance --dry-run --json", at(c.Node(1))))
	assert.Equal(t, 4, plan.Copies)
	assert.InDelta(t, 2_000_000, plan.Bytes, 20_000)
	replicas, _ := placement(t, c)
	assert.Equal(t, map[int32]int{2: 4, 3: 4}, replicas)

	stdout, stderr, status := run(t, "cluster rebalance --at-once 3 --throttle 20000000", at(c.Node(2)))
	require.Zero(t, status, stderr)
	assert.Contains(t, stdout, "4 partitions to change: 4 replicas to copy, of about 1.9 MiB.")
	assert.Contains(t, stderr, "#] 4 of 4 partitions, 1.9 MiB of 1.9 MiB")
	replicas, leaders := placement(t, c)
	assert.Equal(t, map[int32]int{2: 2, 3: 2, 4: 2, 5: 2}, replicas)
	assert.Equal(t, map[int32]int{2: 1, 3: 1, 4: 1, 5: 1}, leaders)
	assert.Empty(t, slices.Collect(c.Node(1).Image().Configs().All()), "the throttle is lifted")
	assert.Contains(t, succeed(t, "cluster rebalance", at(c.Node(2))), "There is no move to begin")

	crash(t, c, 5)
	for _, broker := range []string{"5", "2"} {
		_, stderr, status = run(t, "cluster drain "+broker, at(c.Node(3)))
		require.Zero(t, status, stderr)
	}
	replicas, _ = placement(t, c)
	assert.Equal(t, map[int32]int{3: 4, 4: 4}, replicas)
	require.NoError(t, c.Node(2).Stop())
	assert.Equal(t, 4*recordsEach, strings.Count(succeed(t, "consume orders --json", at(c.Node(3))), "\n"))

	fail(t, "add a broker, or give it fewer replicas", "cluster drain 3", at(c.Node(3)))
	fail(t, "there is no broker 9", "cluster drain 9", at(c.Node(3)))
	fail(t, "a whole number", "cluster drain three", at(c.Node(3)))
	fail(t, "--at-once from 1", "cluster rebalance --at-once 0", at(c.Node(3)))
}

func TestAThrottledMoveIsInterruptedAndCancelled(t *testing.T) {
	t.Parallel()
	c := lopsided(t)
	ctx, interrupt := context.WithCancel(t.Context())
	var stderr strings.Builder
	var mover sync.WaitGroup
	mover.Go(func() {
		assert.Equal(t, 1, Main(ctx, []string{"cluster", "drain", "2", "--throttle=1", "--at-once=2", at(c.Node(3))}, io.Discard, &stderr))
	})
	moving := func(img *image.MetadataImage) (count int) {
		for _, p := range img.Topics().ByName("orders").Partitions() {
			count += p.Adding.Len()
		}
		return count
	}
	assert.NoError(t, c.Await(func(img *image.MetadataImage) bool { return moving(img) == 2 }))
	assert.Equal(t, "Cancelled 2 moves.\n", succeed(t, "cluster cancel-moves", at(c.Node(3))))
	interrupt()
	mover.Wait()
	assert.Contains(t, stderr.String(), "interrupted")
	replicas, _ := placement(t, c)
	assert.GreaterOrEqual(t, replicas[2], 2, "the cancelled ones are back")
	assert.Empty(t, slices.Collect(c.Node(1).Image().Configs().All()))
}
