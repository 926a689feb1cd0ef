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

// trafficMeter tells other nodes' consoles what a broker has carried. It stands before the node's registry and keeps the
// plain counters in one of its own too, since gathering all the metrics would walk the partitions.
type trafficMeter struct {
	prometheus.Registerer
	nodepb.UnimplementedTrafficServiceServer
	counters *prometheus.Registry
	began    time.Time
}

func newTrafficMeter(all prometheus.Registerer) trafficMeter {
	return trafficMeter{Registerer: all, counters: prometheus.NewRegistry(), began: time.Now()}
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

// ReadTraffic implements [nodepb.TrafficServiceServer].
func (m trafficMeter) ReadTraffic(context.Context, *nodepb.ReadTrafficRequest) (*nodepb.ReadTrafficResponse, error) {
	return &nodepb.ReadTrafficResponse{Traffic: m.read()}, nil
}

func (n *Node) serveTraffic() {
	n.serveRPC(nodepb.Channel_CHANNEL_TRAFFIC, func(s *transport.RPCServer) { nodepb.RegisterTrafficServiceServer(s, n.traffic) })
}

// trafficAsker keeps its connections between questions, since a dial may cost a TLS handshake and a login. Close it.
type trafficAsker struct {
	*forward.Lines
	node *Node
}

func (n *Node) newTrafficAsker() trafficAsker {
	return trafficAsker{forward.NewLines(n.cache.Image, func(ctx context.Context, b image.Broker) (*transport.RPCClient, error) {
		return n.transport.DialRPCOn(ctx, forward.BrokerPeer(b), nodepb.Channel_CHANNEL_TRAFFIC)
	}), n}
}

func (a trafficAsker) ask(ctx context.Context, b image.Broker) (*nodepb.Traffic, error) {
	if a.node.broker != nil && b.ID == a.node.config.ID {
		return a.node.traffic.read(), nil
	}
	var response *nodepb.ReadTrafficResponse
	err := a.Call(ctx, b.ID, func(conn *transport.RPCClient) (err error) {
		response, err = nodepb.NewTrafficServiceClient(conn).ReadTraffic(ctx, &nodepb.ReadTrafficRequest{})
		return err
	})
	return response.GetTraffic(), err
}
