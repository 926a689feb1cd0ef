package console

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/proto/metadatapb"
)

func TestABudgetBoundsNumberAndTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBudget(2, time.Minute)
		endless := func(ctx context.Context) (any, error) {
			<-ctx.Done()
			return nil, context.Cause(ctx)
		}
		var running sync.WaitGroup
		for range 2 {
			running.Go(func() {
				_, err := b.spend(t.Context(), endless)
				assert.ErrorContains(t, err, "gives up after 1m")
			})
		}
		synctest.Wait()
		_, err := b.spend(t.Context(), endless)
		assert.ErrorContains(t, err, "busy with 2")
		running.Wait()
		assert.Empty(t, b.seats)
	})
}

func TestThePulseBeatsOnlyWhileSomebodyLooks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		builder, began := image.NewBuilder(image.Empty()), time.Now()
		builder.Put(image.Broker{ID: 1})
		img := builder.Build(image.MetadataProvenance{})
		p := newPulse(Node{
			Image: func() *image.MetadataImage { return img },
			Quorum: func(context.Context) (*nodepb.DescribeQuorumResponse, error) {
				return new(nodepb.DescribeQuorumResponse), nil
			},
			Brokers: &Brokers{Traffic: func(context.Context, image.Broker) (*nodepb.Traffic, error) {
				ms := time.Since(began).Milliseconds()
				return &nodepb.Traffic{UptimeMs: ms, AppendedRecords: ms, AppendedBytes: 2 * ms, FetchedBytes: 3 * ms}, nil
			}},
		})
		go p.run(t.Context())
		time.Sleep(time.Hour)
		assert.Zero(t, p.last.Load().time)
		_, err := p.look(t.Context())
		require.NoError(t, err)
		time.Sleep(time.Hour)
		last := p.last.Load()
		assert.WithinDuration(t, began.Add(time.Hour+lingering), last.time, 2*beatInterval)
		require.Len(t, last.samples, beatsKept)
		assert.Equal(t, [3]float64{1000, 2000, 3000}, last.samples[0].Rates[1])
	})
}

func TestABrokerIsUnreachableOnlyOnceItHasBeenAsked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		builder := image.NewBuilder(image.Empty())
		builder.Put(image.Broker{ID: 1})
		img := builder.Build(image.MetadataProvenance{})
		c := ForNode(Node{
			Image:   func() *image.MetadataImage { return img },
			Quorum:  func(context.Context) (*nodepb.DescribeQuorumResponse, error) { return nil, assert.AnError },
			Brokers: &Brokers{Traffic: func(context.Context, image.Broker) (*nodepb.Traffic, error) { return nil, assert.AnError }},
		})
		_, err := c.pulse.look(t.Context())
		require.NoError(t, err)
		builder = image.NewBuilder(img)
		builder.Put(image.Broker{ID: 2})
		answer, err := c.overview(t.Context(), &request{image: builder.Build(image.MetadataProvenance{})})
		require.NoError(t, err)
		nodes := answer.(overview).Nodes
		assert.Equal(t, []string{"unreachable", "active"}, []string{nodes[0].Broker, nodes[1].Broker})
	})
}

// BenchmarkMap is the node's part at 100,000 partitions, of which half are under-replicated.
func BenchmarkMap(b *testing.B) {
	builder := image.NewBuilder(image.Empty())
	for topic := range 100 {
		id := metadatapb.UUID{1, byte(topic)}
		require.NoError(b, builder.AddTopic(id, fmt.Sprint("topic-", topic)))
		require.NoError(b, builder.SetPartitions(id, 0, 1000, func(i int) (p image.Partition) {
			p.Leader = int32(i % 6)
			p.Replicas = image.BrokerListOf(p.Leader, (p.Leader+1)%6, (p.Leader+2)%6)
			p.ISR = p.Replicas.Filter(func(id int32) bool { return id != 3 })
			return p
		}))
	}
	img := builder.Build(image.MetadataProvenance{})
	for b.Loop() {
		encoded, err := json.Marshal(mapOf(img))
		require.NoError(b, err)
		b.ReportMetric(float64(len(encoded)), "bytes")
	}
}
