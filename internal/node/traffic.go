package node

import (
	"context"
	"io"
	"net"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/forward"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/transport"
)

// trafficIdle is how long a console keeps a connection that it does not use. The broker allows it twice as long.
const trafficIdle = 15 * time.Second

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

// serve sends the counters at once, and again for each byte that the dialler sends.
func (m trafficMeter) serve(ctx context.Context, conn transport.Conn) {
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	for {
		_ = conn.SetDeadline(time.Now().Add(2 * trafficIdle))
		if transport.WriteHello(conn, m.read()) != nil {
			return
		}
		if _, err := io.ReadFull(conn, make([]byte, 1)); err != nil {
			return
		}
	}
}

// trafficAsker keeps its connections between questions, since a dial may cost a TLS handshake and a login.
type trafficAsker struct {
	// own is nil for any broker but this node.
	own  func(image.Broker) *nodepb.Traffic
	dial func(context.Context, image.Broker) (net.Conn, error)
	// idle has an idleLine for a broker's id.
	idle *sync.Map
}

// idleLine is closed by its expiry, or else belongs to whoever stops that.
type idleLine struct {
	conn   net.Conn
	expiry *time.Timer
}

func (n *Node) newTrafficAsker() trafficAsker {
	return trafficAsker{
		own: func(b image.Broker) *nodepb.Traffic {
			if n.broker == nil || b.ID != n.config.ID {
				return nil
			}
			return n.traffic.read()
		},
		dial: func(ctx context.Context, b image.Broker) (net.Conn, error) {
			return n.transport.Dial(ctx, forward.BrokerPeer(b), nodepb.Channel_CHANNEL_TRAFFIC)
		},
		idle: new(sync.Map),
	}
}

func (a trafficAsker) ask(ctx context.Context, b image.Broker) (*nodepb.Traffic, error) {
	if traffic := a.own(b); traffic != nil {
		return traffic, nil
	}
	if kept, found := a.idle.LoadAndDelete(b.ID); found && kept.(idleLine).expiry.Stop() {
		// A failure may only mean that the broker has started again.
		if traffic, err := a.read(ctx, b.ID, kept.(idleLine).conn, true); err == nil {
			return traffic, nil
		}
	}
	conn, err := a.dial(ctx, b)
	if err != nil {
		return nil, err
	}
	return a.read(ctx, b.ID, conn, false)
}

// read keeps the connection, or closes it.
func (a trafficAsker) read(ctx context.Context, id int32, conn net.Conn, again bool) (_ *nodepb.Traffic, err error) {
	hangUp, traffic := func() { _ = conn.Close() }, new(nodepb.Traffic)
	stillOpen := context.AfterFunc(ctx, hangUp)
	if again {
		_, err = conn.Write([]byte{0})
	}
	if err == nil {
		err = transport.ReadHello(conn, traffic)
	}
	if stillOpen() && err == nil {
		a.idle.Store(id, idleLine{conn, time.AfterFunc(trafficIdle, hangUp)})
	} else {
		hangUp()
	}
	return traffic, err
}

// close is for when nobody asks any more.
func (a trafficAsker) close() {
	for _, kept := range a.idle.Range {
		kept.(idleLine).expiry.Stop()
		_ = kept.(idleLine).conn.Close()
	}
}
