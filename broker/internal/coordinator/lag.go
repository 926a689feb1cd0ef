package coordinator

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/singleflight"

	"github.com/balsa/balsa/broker/internal/coordinator/group"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/coordination"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/records"
)

const (
	// leaderWait is how long a scrape waits for other brokers, and lagWait how long for the groups' series in all.
	leaderWait, lagWait = time.Second, 3 * time.Second
	// maxLabelBytes is the longest id of a group that has series.
	maxLabelBytes = 1024
	// remeasureAfter is for how long a group whose offsets did not fit is taken to be as large as it was. Counting
	// them costs as much as reading them.
	remeasureAfter = 5 * time.Minute
)

// The names and the labels are kafka_exporter's.
var (
	byPartition, byTopic = []string{"consumergroup", "topic", "partition"}, []string{"consumergroup", "topic"}

	membersDesc   = prometheus.NewDesc("kafka_consumergroup_members", "Members of a group.", []string{"consumergroup"}, nil)
	offsetDesc    = prometheus.NewDesc("kafka_consumergroup_current_offset", "The offset that a group has committed in a partition.", byPartition, nil)
	lagDesc       = prometheus.NewDesc("kafka_consumergroup_lag", "How far a group's offset is behind the partition's high watermark.", byPartition, nil)
	offsetSumDesc = prometheus.NewDesc("kafka_consumergroup_current_offset_sum", "The sum of a group's offsets in a topic.", byTopic, nil)
	lagSumDesc    = prometheus.NewDesc("kafka_consumergroup_lag_sum", "The sum of a group's lag in a topic.", byTopic, nil)
	omittedDesc   = prometheus.NewDesc("balsa_omitted_group_series", "At least so many kafka_consumergroup series were left out of this scrape.", []string{"reason"}, nil)
)

// lagLimits bound one broker's series.
type lagLimits struct {
	// groups is how many have any series, and offsets how many are read for them.
	groups, offsets int
	// detailed is how many offsets there may be for each to have series of its own, beside the sums.
	detailed int
}

// lagCollector makes the series of the groups that the broker coordinates, at each scrape.
type lagCollector struct {
	all    *Coordinators
	limits lagLimits
	// flight lets scrapes share a measurement. So there is one at a time, even if a stuck disk holds it up.
	flight singleflight.Group
	// oversized is the flight's. It has the groups whose offsets did not fit the last time.
	oversized map[string]groupSize
}

type groupSize struct {
	offsets int
	at      time.Time
}

// groupSample is a group at one moment.
type groupSample struct {
	id      string
	members int
	// offsets are in order.
	offsets []coordination.Offset
}

// lagPage is the outcome of a measurement.
type lagPage struct {
	series                []prometheus.Metric
	overLimit, unanswered int
}

func newLagCollector(all *Coordinators) *lagCollector {
	return &lagCollector{all: all, limits: lagLimits{groups: 5000, offsets: 50_000, detailed: 10_000}}
}

// Describe implements [prometheus.Collector].
func (c *lagCollector) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{membersDesc, offsetDesc, lagDesc, offsetSumDesc, lagSumDesc, omittedDesc} {
		descs <- desc
	}
}

// Collect implements [prometheus.Collector].
func (c *lagCollector) Collect(out chan<- prometheus.Metric) {
	page := &lagPage{unanswered: 1}
	select {
	case result := <-c.flight.DoChan("", func() (any, error) { return c.measure(), nil }):
		page = result.Val.(*lagPage)
	case <-time.After(lagWait):
	}
	for _, series := range page.series {
		out <- series
	}
	out <- prometheus.MustNewConstMetric(omittedDesc, prometheus.GaugeValue, float64(page.overLimit), "limit")
	out <- prometheus.MustNewConstMetric(omittedDesc, prometheus.GaugeValue, float64(page.unanswered), "no_answer")
}

func (c *lagCollector) measure() *lagPage {
	page := new(lagPage)
	// The offsets come first, so that no end is older than they are.
	groups, offsets := c.sample(page)
	ends := c.highWatermarks(groups)
	for _, g := range groups {
		page.addGroup(g, ends, offsets <= c.limits.detailed)
	}
	return page
}

// sample reads the groups that fit, always in the same order, and counts their offsets.
func (c *lagCollector) sample(page *lagPage) (groups []groupSample, offsets int) {
	shards, oversized := c.all.Groups.loadedShards(), map[string]groupSize{}
	slices.SortFunc(shards, func(a, b *shard[*group.Machine]) int { return cmp.Compare(a.id.Index, b.id.Index) })
	for _, s := range shards {
		// This fails only if the groups have gone to another broker.
		_ = s.step(func(m *group.Machine) error {
			for _, listed := range m.List() {
				id := listed.Group
				if len(groups) == c.limits.groups || len(id) > maxLabelBytes || !utf8.ValidString(id) {
					page.overLimit++
					continue
				}
				g, size := groupSample{id: id, members: m.Size(id)}, c.oversized[id]
				if time.Since(size.at) > remeasureAfter || offsets+size.offsets <= c.limits.offsets {
					g.offsets, _ = m.Offsets(coordination.OffsetQuery{Group: id, All: true}) // which refuses only members
					size = groupSize{len(g.offsets), time.Now()}
				}
				if offsets+size.offsets > c.limits.offsets {
					g.offsets, oversized[id] = nil, size
					page.overLimit += 2 * size.offsets
				}
				groups, offsets = append(groups, g), offsets+len(g.offsets)
			}
			return nil
		})
	}
	c.oversized = oversized
	return groups, offsets
}

// highWatermarks asks all the leaders at once. It has -1 for a partition whose leader has not answered in time.
func (c *lagCollector) highWatermarks(groups []groupSample) map[records.Partition]int64 {
	topics, ends, requests := c.all.config.Image().Topics(), map[records.Partition]int64{}, map[int32]*nodepb.ListBoundsRequest{}
	for _, g := range groups {
		for _, o := range g.offsets {
			id := records.Partition{Topic: o.TopicID, Index: o.Index}
			if _, asked := ends[id]; asked {
				continue
			}
			ends[id] = -1
			if leader := leaderOf(topics, id); leader != image.NoLeader {
				requests[leader] = cmp.Or(requests[leader], &nodepb.ListBoundsRequest{})
				requests[leader].Partitions = append(requests[leader].Partitions, id.Proto())
			}
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), leaderWait)
	defer cancel()
	var calls sync.WaitGroup
	var mu sync.Mutex
	for leader, request := range requests {
		calls.Go(func() {
			response, err := c.all.peers.listBounds(ctx, leader, request)
			if err != nil || len(response.GetHighWatermarks()) != len(request.GetPartitions()) {
				return
			}
			mu.Lock()
			defer mu.Unlock()
			for i, id := range fromWire(request.GetPartitions()) {
				ends[id] = response.GetHighWatermarks()[i]
			}
		})
	}
	calls.Wait()
	return ends
}

// leaderOf returns [image.NoLeader] for a partition that does not exist too.
func leaderOf(topics *image.TopicsImage, id records.Partition) int32 {
	if topic := topics.ByID(id.Topic); topic != nil {
		if p, found := topic.Partition(id.Index); found {
			return p.Leader
		}
	}
	return image.NoLeader
}

func (p *lagPage) add(desc *prometheus.Desc, value int64, labels ...string) {
	p.series = append(p.series, prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...))
}

func (p *lagPage) addGroup(g groupSample, ends map[records.Partition]int64, detailed bool) {
	p.add(membersDesc, int64(g.members), g.id)
	// A negative offset is how a client says that it has none.
	stored := slices.DeleteFunc(g.offsets, func(o coordination.Offset) bool { return o.Offset < 0 })
	for _, run := range coordination.TopicRuns(stored) {
		p.addTopic(g.id, run, ends, detailed)
	}
}

// addTopic takes a group's offsets in one topic.
func (p *lagPage) addTopic(id string, offsets []coordination.Offset, ends map[records.Partition]int64, detailed bool) {
	topic, offsetSum, lagSum, answered := offsets[0].Topic, int64(0), int64(0), false
	for _, o := range offsets {
		end := ends[records.Partition{Topic: o.TopicID, Index: o.Index}]
		lag := max(end-o.Offset, 0)
		if offsetSum, lagSum, answered = offsetSum+o.Offset, lagSum+lag, answered || end >= 0; end < 0 {
			p.unanswered++
		}
		if !detailed {
			p.overLimit += 2
			continue
		}
		partition := strconv.Itoa(int(o.Index))
		if p.add(offsetDesc, o.Offset, id, topic, partition); end >= 0 {
			p.add(lagDesc, lag, id, topic, partition)
		}
	}
	if p.add(offsetSumDesc, offsetSum, id, topic); answered {
		p.add(lagSumDesc, lagSum, id, topic)
	} else {
		p.unanswered++
	}
}
