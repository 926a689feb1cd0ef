package node_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/balsa/balsa/balsatest"
	"github.com/balsa/balsa/internal/kafkatest"
	"github.com/balsa/balsa/internal/topicname"
)

func clientOf(t *testing.T, c *balsatest.Cluster, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(c.Bootstrap()...), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.AlwaysRetryEOF(), kgo.MetadataMinAge(10*time.Millisecond), kgo.RetryBackoffFn(func(int) time.Duration { return 50 * time.Millisecond }))...)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

func adminOf(t *testing.T, c *balsatest.Cluster) *kadm.Client { return kadm.NewClient(clientOf(t, c)) }

// commit takes an offset for each partition from 0 on.
func commit(t *testing.T, admin *kadm.Client, group, topic string, at ...int64) {
	t.Helper()
	var offsets kadm.Offsets
	for index, offset := range at {
		offsets.AddOffset(topic, int32(index), offset, -1)
	}
	require.NoError(t, admin.CommitAllOffsets(t.Context(), group, offsets))
}

// scrape returns the exporter's series, as "name label values", and the sums of those that count what is left out. It
// fails if two nodes have the same series.
func scrape(t require.TestingT, nodes ...*balsatest.Node) map[string]int {
	all := map[string]int{}
	for _, n := range nodes {
		families, err := n.Metrics().Gather()
		require.NoError(t, err)
		for _, family := range families {
			name, exported := strings.CutPrefix(family.GetName(), "kafka_")
			if !exported && !strings.HasPrefix(name, "balsa_omitted") {
				continue
			}
			for _, series := range family.GetMetric() {
				key := name
				for _, label := range series.GetLabel() {
					key += " " + label.GetName() + "=" + label.GetValue()
				}
				_, twice := all[key]
				require.False(t, twice && exported, "two brokers have %s", key)
				all[key] += int(series.GetGauge().GetValue())
			}
		}
	}
	return all
}

func starting(series map[string]int, prefix string) map[string]int {
	series = maps.Clone(series)
	maps.DeleteFunc(series, func(key string, _ int) bool { return !strings.HasPrefix(key, prefix) })
	return series
}

func TestEachOfTheExportersSeriesComesFromOneBroker(t *testing.T) {
	t.Parallel()
	c := balsatest.New(t, balsatest.Config{Brokers: 3, Settings: map[string]string{
		"group.initial.rebalance.delay.ms": "0", "broker.session.timeout.ms": "60000",
		"offsets.topic.replication.factor": "2",
	}})
	ctx, client, placer := t.Context(), clientOf(t, c), kafkatest.Dial(t, c.Node(2).Address())
	require.NoError(t, placer.PlaceTopic(ctx, topicname.Offsets, []int32{3, 2}))
	require.NoError(t, placer.PlaceTopic(ctx, "orders", []int32{2}, []int32{3}, []int32{4}))
	require.NoError(t, c.Settle())
	for _, partition := range []int32{0, 0, 0, 1, 1, 2, 2, 2, 2, 2} {
		require.NoError(t, client.ProduceSync(ctx, &kgo.Record{Topic: "orders", Partition: partition}).FirstErr())
	}
	admin := kadm.NewClient(client)
	commit(t, admin, "billing", "orders", 1, 9, 1)
	commit(t, admin, strings.Repeat("long", 300), "orders", 1)
	var first kadm.Offsets
	first.AddOffset("orders", 2, 1, -1)
	_, err := admin.DeleteRecords(ctx, first)
	require.NoError(t, err)
	member := clientOf(t, c, kgo.ConsumerGroup("billing"), kgo.ConsumeTopics("orders"), kgo.DisableAutoCommit())
	require.NotZero(t, member.PollFetches(ctx).NumRecords())

	const billing = " consumergroup=billing"
	want := map[string]int{
		"consumergroup_members" + billing:                                      1,
		"consumergroup_current_offset" + billing + " partition=0 topic=orders": 1,
		"consumergroup_current_offset" + billing + " partition=1 topic=orders": 9,
		"consumergroup_current_offset" + billing + " partition=2 topic=orders": 1,
		"consumergroup_current_offset_sum" + billing + " topic=orders":         11,
		"consumergroup_lag" + billing + " partition=0 topic=orders":            2,
		"consumergroup_lag" + billing + " partition=1 topic=orders":            0,
		"consumergroup_lag" + billing + " partition=2 topic=orders":            4,
		"consumergroup_lag_sum" + billing + " topic=orders":                    6,
	}
	all := scrape(t, c.Nodes()...)
	assert.Equal(t, want, starting(all, "consumergroup"))
	assert.Subset(t, all, map[string]int{
		"brokers": 3, "topic_partitions topic=orders": 3, "topic_partition_replicas partition=0 topic=orders": 1,
		"balsa_omitted_topic_series": 0, "balsa_omitted_group_series reason=limit": 1, "balsa_omitted_group_series reason=no_answer": 0,
	})
	lastPartition := func(series map[string]int) map[string]int {
		found := map[string]int{}
		for key, value := range series {
			if name, is := strings.CutSuffix(key, " partition=2 topic=orders"); is && strings.HasPrefix(name, "topic_partition_") {
				found[strings.TrimPrefix(name, "topic_partition_")] = value
			}
		}
		return found
	}
	assert.Equal(t, map[string]int{
		"current_offset": 5, "oldest_offset": 1, "leader": 4, "replicas": 1, "in_sync_replica": 1, "leader_is_preferred": 1, "under_replicated_partition": 0,
	}, lastPartition(all))

	// A broker that is cut off, and not yet fenced, costs only its partition's lag.
	c.Node(4).CutOff()
	delete(want, "consumergroup_lag"+billing+" partition=2 topic=orders")
	want["consumergroup_lag_sum"+billing+" topic=orders"] = 2
	all = scrape(t, c.Node(2), c.Node(3))
	assert.Equal(t, want, starting(all, "consumergroup"))
	assert.Equal(t, 1, all["balsa_omitted_group_series reason=no_answer"])

	c.Node(4).Reconnect()
	require.NoError(t, c.Settle())
	require.NoError(t, c.Node(4).Crash())
	require.NoError(t, c.Settle())
	all = scrape(t, c.Node(2), c.Node(3))
	assert.Equal(t, 2, all["brokers"])
	assert.Equal(t, map[string]int{"leader": -1, "replicas": 1, "in_sync_replica": 0, "leader_is_preferred": 0, "under_replicated_partition": 1}, lastPartition(all))
}

func TestALargeClusterHasFewerSeries(t *testing.T) {
	t.Parallel()
	const partitions = 10_001
	c := balsatest.New(t, balsatest.Config{
		Topics: []balsatest.Topic{{Name: "wide", Partitions: partitions}}, Settings: map[string]string{"offsets.topic.num.partitions": "1"},
	})
	admin, want := adminOf(t, c), map[string]int{
		"brokers": 1, "topic_partitions topic=wide": partitions, "topic_partitions topic=" + topicname.Offsets: 1,
		"balsa_omitted_topic_series": 7 * (partitions + 1), "balsa_omitted_group_series reason=limit": 5 * 2 * partitions,
		"balsa_omitted_group_series reason=no_answer": 0,
	}
	for i := range 5 {
		commit(t, admin, fmt.Sprint("g", i), "wide", slices.Repeat([]int64{1}, partitions)...)
		group := fmt.Sprint(" consumergroup=g", i)
		if want["consumergroup_members"+group] = 0; i < 4 { // the fifth would make it over 50,000 offsets
			want["consumergroup_current_offset_sum"+group+" topic=wide"], want["consumergroup_lag_sum"+group+" topic=wide"] = partitions, 0
		}
	}
	for range 2 {
		assert.Equal(t, want, scrape(t, c.Nodes()...))
	}

	_, err := admin.DeleteGroup(t.Context(), "g0")
	require.NoError(t, err)
	assert.Contains(t, scrape(t, c.Nodes()...), "consumergroup_lag_sum consumergroup=g4 topic=wide", "there is room for it now")
}
