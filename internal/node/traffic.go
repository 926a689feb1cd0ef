package node

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/forward"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/transport"
)

const trafficWriteTimeout = 2 * time.Second

// trafficMeter tells other nodes' consoles what a broker has carried. It stands before the node's registry and keeps the
// plain counters in one of its own too, since gathering all the metrics would walk the partitions.
type trafficMeter struct {
	prometheus.Registerer
	counters *prometheus.Registry
	began    time.Time
}

func newTrafficMeter(all prometheus.Registerer) trafficMeter {
	return trafficMeter{all, prometheus.NewRegistry(), time.Now()}
}

// MustRegister implements [prometheus.Registerer].
func (m trafficMeter) MustRegister(collectors ...prometheus.Collector) {
	m.Registerer.MustRegister(collectors...)
	for _, collector := range collectors {
		if counter, plain := collector.(prometheus.Counter); plain {
			m.counters.MustRegister(counter)
		}
	}
}

func (m trafficMeter) read() *nodepb.Traffic {
	families, _ := m.counters.Gather() // which cannot fail for plain counters
	counts := map[string]int64{}
	for _, family := range families {
		counts[family.GetName()] = int64(family.Metric[0].GetCounter().GetValue())
	}
	return &nodepb.Traffic{
		UptimeMs:        time.Since(m.began).Milliseconds(),
		AppendedRecords: counts["balsa_log_appended_records_total"],
		AppendedBytes:   counts["balsa_log_appended_bytes_total"],
		FetchedBytes:    counts["balsa_kafka_fetched_bytes_total"],
	}
}

func (m trafficMeter) serve(_ context.Context, conn transport.Conn) {
	_ = conn.SetDeadline(time.Now().Add(trafficWriteTimeout))
	_ = transport.WriteHello(conn, m.read()) // the dialler notices
}

func (n *Node) askTraffic(ctx context.Context, b image.Broker) (*nodepb.Traffic, error) {
	if n.broker != nil && b.ID == n.config.ID {
		return n.traffic.read(), nil
	}
	conn, err := n.transport.Dial(ctx, forward.BrokerPeer(b), nodepb.Channel_CHANNEL_TRAFFIC)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	traffic := new(nodepb.Traffic)
	return traffic, transport.ReadHello(conn, traffic)
}
