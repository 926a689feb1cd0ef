package broker

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/records"
)

const (
	// maxDetailed is how many partitions a cluster may have for each to have series, and how many topics likewise. Past
	// it none has any: a sum over some would mislead, and a scrape then walks nothing.
	maxDetailed = 10_000
	// partitionSeries is how many each partition has.
	partitionSeries = 7
)

func partitionDesc(suffix, help string) *prometheus.Desc {
	return prometheus.NewDesc("kafka_topic_partition_"+suffix, help, []string{"topic", "partition"}, nil)
}

// The names and the labels are kafka_exporter's.
var (
	brokersDesc    = prometheus.NewDesc("kafka_brokers", "Brokers that clients are told of.", nil, nil)
	partitionsDesc = prometheus.NewDesc("kafka_topic_partitions", "Partitions of a topic.", []string{"topic"}, nil)
	omittedDesc    = prometheus.NewDesc("balsa_omitted_topic_series", "The kafka_topic series that are left out because the cluster is too large.", nil, nil)

	endDesc       = partitionDesc("current_offset", "A partition's high watermark.")
	startDesc     = partitionDesc("oldest_offset", "A partition's first offset.")
	leaderDesc    = partitionDesc("leader", "The broker that leads a partition, or -1.")
	replicasDesc  = partitionDesc("replicas", "Replicas of a partition.")
	inSyncDesc    = partitionDesc("in_sync_replica", "Replicas of a partition that are in sync.")
	preferredDesc = partitionDesc("leader_is_preferred", "1 if a partition's first replica leads it.")
	shortDesc     = partitionDesc("under_replicated_partition", "1 if a replica of a partition is out of sync.")
)

// topicCollector makes the series of the partitions that the broker leads, at each scrape. The unfenced broker with the
// lowest id also speaks for the cluster, the topics, and the partitions that have no leader.
type topicCollector struct{ *broker }

// Describe implements [prometheus.Collector].
func (topicCollector) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{
		brokersDesc, partitionsDesc, omittedDesc, endDesc, startDesc, leaderDesc, replicasDesc, inSyncDesc, preferredDesc, shortDesc,
	} {
		descs <- desc
	}
}

// gauges takes a scrape's series.
type gauges chan<- prometheus.Metric

func (out gauges) add(desc *prometheus.Desc, value int64, labels ...string) {
	out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
}

// Collect implements [prometheus.Collector].
func (c topicCollector) Collect(series chan<- prometheus.Metric) {
	out, img, self := gauges(series), c.config.Cache.Image(), c.config.Node.ID
	brokers, speaker := int64(0), image.NoLeader
	for b := range img.Cluster().Brokers() {
		if b.Fenced {
			continue
		}
		if brokers++; brokers == 1 || b.ID < speaker {
			speaker = b.ID
		}
	}
	topics, omitted := img.Topics(), 0
	if speaker == self {
		out.add(brokersDesc, brokers)
		if topics.Len() > maxDetailed {
			omitted += topics.Len()
		} else {
			for topic := range topics.All() {
				out.add(partitionsDesc, int64(topic.PartitionCount()), topic.Name())
			}
		}
	}
	if topics.PartitionCount() <= maxDetailed {
		c.addPartitions(out, topics, speaker == self)
	} else if speaker == self {
		omitted += partitionSeries * topics.PartitionCount()
	}
	out.add(omittedDesc, int64(omitted))
}

func (c topicCollector) addPartitions(out gauges, topics *image.TopicsImage, leaderless bool) {
	for topic := range topics.All() {
		for index, p := range topic.Partitions() {
			leads := p.Leader == c.config.Node.ID
			if !leads && (!leaderless || p.Leader != image.NoLeader) {
				continue
			}
			labels := []string{topic.Name(), strconv.Itoa(int(index))}
			out.add(leaderDesc, int64(p.Leader), labels...)
			out.add(replicasDesc, int64(p.Replicas.Len()), labels...)
			out.add(inSyncDesc, int64(p.ISR.Len()), labels...)
			out.add(preferredDesc, oneIf(leads && p.Replicas.At(0) == p.Leader), labels...)
			out.add(shortDesc, oneIf(p.ISR.Len() < p.Replicas.Len()), labels...)
			if status, err := c.replicas.Status(records.Partition{Topic: topic.ID(), Index: index}); leads && err == nil {
				out.add(endDesc, status.HighWatermark, labels...)
				out.add(startDesc, status.StartOffset, labels...)
			}
		}
	}
}

func oneIf(holds bool) int64 {
	if holds {
		return 1
	}
	return 0
}
