package replica

import (
	"context"
	"errors"
	"math"
	"net"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/goleak"

	"github.com/balsa/balsa/broker/internal/storage"
	"github.com/balsa/balsa/delta"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/metatest"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/internal/socket/sockettest"
	"github.com/balsa/balsa/internal/vfs/vfstest"
	"github.com/balsa/balsa/loader"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/publisher"
)

const (
	lagTime = 30 * time.Second
	logDir  = "/logs"
)

var orders = metatest.ID(1)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// cluster joins managers by pipes, and plays their controller. Brokers 1 to 3 are registered and
// active, each with its id as its epoch, but none runs until it is started.
type cluster struct {
	t     *testing.T
	group sync.WaitGroup

	mu      sync.Mutex
	log     *metatest.Log
	brokers map[int32]*broker
	// answer, if set, stands in for the controller's handling of AlterPartitions.
	answer    func(*nodepb.AlterPartitionsRequest) ([]int32, error)
	proposals []*nodepb.AlterPartitionsRequest
	reports   []*nodepb.ReportLogsRequest
	dials     int
	// wrap, if set, is put around the follower's end of each new connection.
	wrap func(net.Conn) net.Conn
	// socket is the leader's end of the latest connection.
	socket *sockettest.Conn
	// rackAware has brokers send consumers to followers. It is set before they start.
	rackAware bool
}

type broker struct {
	*ReplicaManager
	ctx      context.Context
	stop     context.CancelFunc
	registry *prometheus.Registry
	disk     *vfstest.Disk
	// published and stalled need the cluster's mu. A stalled broker gets no metadata.
	published *image.MetadataImage
	stalled   bool
}

func withCluster(t *testing.T, test func(t *testing.T, c *cluster)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		c := &cluster{t: t, log: metatest.NewLog(t), brokers: map[int32]*broker{}}
		t.Cleanup(c.group.Wait)
		c.commit(metatest.Founding(), registration(1, 1), registration(2, 2), registration(3, 3))
		test(t, c)
	})
}

func registration(id int32, epoch int64) *metadatapb.Record {
	return image.Broker{ID: id, Epoch: epoch, Incarnation: metatest.ID(int(epoch))}.Record()
}

func setFenced(id int32, epoch int64, fenced bool) *metadatapb.Record {
	return metatest.Record(&metadatapb.ChangeBroker{Id: id, Epoch: epoch, Fenced: &fenced})
}

// create returns the records of the topic "orders".
func create(partitions ...image.Partition) []*metadatapb.Record {
	return metatest.CreateTopic(orders, "orders", partitions...)
}

// alone returns a partition whose ISR is only its leader, the first replica.
func alone(replicas ...int32) image.Partition {
	p := metatest.Partition(replicas...)
	p.ISR = image.BrokerListOf(p.Leader)
	return p
}

// with runs a change of the cluster's fields, and lets everything react.
func (c *cluster) with(change func()) {
	synctest.Wait()
	c.mu.Lock()
	change()
	c.mu.Unlock()
	synctest.Wait()
}

func (c *cluster) commit(records ...*metadatapb.Record) { c.with(func() { c.append(records...) }) }

// append needs mu.
func (c *cluster) append(records ...*metadatapb.Record) {
	c.log.Append(records...)
	for _, b := range c.brokers {
		if img := c.log.Image(); !b.stalled {
			d := delta.Between(b.published, img)
			b.published = img
			assert.NoError(c.t, publisher.NewReplicas(b.config.BrokerID, b).OnMetadataUpdate(d, img, loader.Manifest{}))
		}
	}
}

// startStalled runs a broker that has no image yet.
func (c *cluster) startStalled(id int32) *broker { return c.startOn(id, vfstest.New(logDir)) }

func (c *cluster) startOn(id int32, disk *vfstest.Disk) *broker {
	b := &broker{registry: prometheus.NewRegistry(), disk: disk, published: image.Empty(), stalled: true}
	b.ctx, b.stop = context.WithCancel(c.t.Context())
	b.ReplicaManager = NewReplicaManager(Config{
		BrokerID: id, LagTime: lagTime, Submit: c.submit, Metrics: b.registry, RackAware: c.rackAware,
		Storage: storage.Config{Dirs: []string{logDir}, FS: disk},
		Dial:    func(_ context.Context, leader image.Broker) (net.Conn, error) { return c.dial(id, leader.ID) },
	})
	_, err := b.Open(false)
	require.NoError(c.t, err)
	c.group.Go(func() {
		b.Run(b.ctx)
		assert.NoError(c.t, b.Close(false))
	})
	c.with(func() { c.brokers[id] = b })
	return b
}

func (c *cluster) start(id int32) *broker {
	b := c.startStalled(id)
	c.stall(b, false)
	return b
}

func (c *cluster) stall(b *broker, stalled bool) {
	c.with(func() {
		b.stalled = stalled
		c.append()
	})
}

func (c *cluster) dial(from, to int32) (net.Conn, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dials++
	leader := c.brokers[to]
	if leader == nil || leader.ctx.Err() != nil {
		return nil, errors.New("connection refused")
	}
	near, far := net.Pipe()
	socket := &sockettest.Conn{Conn: far}
	socket.Room.Store(math.MaxInt32)
	c.socket = socket
	c.group.Go(func() { _ = leader.ServeFollower(leader.ctx, socket, from) })
	if c.wrap != nil {
		near = c.wrap(near)
	}
	return near, nil
}

func (c *cluster) submit(ctx context.Context, request *nodepb.SubmitRequest) (*nodepb.SubmitResponse, error) {
	c.mu.Lock()
	alter, answer := request.GetAlterPartitions(), c.answer
	if alter == nil {
		defer c.mu.Unlock()
		c.reports = append(c.reports, request.GetReportLogs())
		return &nodepb.SubmitResponse{}, nil
	}
	c.proposals = append(c.proposals, alter)
	c.mu.Unlock()
	if answer == nil {
		answer = c.decide
	}
	codes, err := answer(alter)
	if errors.Is(err, errSilence) {
		<-ctx.Done()
		err = ctx.Err()
	}
	if err != nil {
		return nil, err
	}
	return &nodepb.SubmitResponse{
		Kind: &nodepb.SubmitResponse_AlterPartitions{AlterPartitions: &nodepb.AlterPartitionsResponse{Codes: codes}},
	}, nil
}

// errSilence, from an answer, makes Submit wait for as long as it may.
var errSilence = errors.New("no answer")

// decide makes those checks of a controller that a correct leader can fail.
func (c *cluster) decide(request *nodepb.AlterPartitionsRequest) (codes []int32, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	img := c.log.Image()
	var records []*metadatapb.Record
	for _, proposal := range request.GetProposals() {
		assert.Equal(c.t, orders.Bytes(), proposal.GetTopicId())
		state, _ := img.Topics().ByID(orders).Partition(proposal.GetPartition())
		var code int16
		for i, member := range proposal.GetIsr() {
			registered, _ := img.Cluster().Broker(member)
			if epoch := proposal.GetBrokerEpochs()[i]; !registered.Active() || epoch != -1 && epoch != registered.Epoch {
				code = kerr.IneligibleReplica.Code
			}
		}
		if proposal.GetPartitionEpoch() != state.PartitionEpoch || proposal.GetLeaderEpoch() != state.LeaderEpoch {
			code = kerr.InvalidUpdateVersion.Code
		}
		if codes = append(codes, int32(code)); code == 0 {
			patch := &metadatapb.PartitionPatch{Isr: metatest.Brokers(proposal.Isr...), Recovering: &proposal.Recovering}
			records = append(records, metatest.Patch(orders, patch, proposal.GetPartition()))
		}
	}
	c.append(records...)
	return codes, nil
}

// answerAll makes the controller give one answer to every proposal, and change nothing.
func (c *cluster) answerAll(code int16, err error) {
	c.with(func() {
		c.answer = func(request *nodepb.AlterPartitionsRequest) ([]int32, error) {
			return slices.Repeat([]int32{int32(code)}, len(request.GetProposals())), err
		}
	})
}

func (c *cluster) answerTruly() { c.with(func() { c.answer = nil }) }

func (c *cluster) partition(index int32) (p image.Partition) {
	c.with(func() { p, _ = c.log.Image().Topics().ByID(orders).Partition(index) })
	return p
}

func (c *cluster) isr(index int32) []int32 { return c.partition(index).ISR.Slice() }

// drain empties one of the cluster's fields, and returns what it held.
func drain[V any](c *cluster, field *V) (held V) {
	c.with(func() { held, *field = *field, held })
	return held
}

func (c *cluster) metric(b *broker, name string, labelValues ...string) int {
	c.t.Helper()
	synctest.Wait()
	return metatest.Metric(c.t, b.registry, "balsa_replica_"+name, labelValues...)
}

// puppet is a follower whose every frame a test chooses.
type puppet struct {
	t    *testing.T
	conn net.Conn
	in   *receiver
	// served delivers the result of ServeFollower.
	served chan error
}

func (c *cluster) connectPuppet(leader *broker, id int32) *puppet {
	near, far := net.Pipe()
	p := &puppet{t: c.t, conn: near, in: newReceiver(near), served: make(chan error, 1)}
	c.group.Go(func() { p.served <- leader.ServeFollower(leader.ctx, far, id) })
	return p
}

func (c *cluster) openPuppet(leader *broker, id int32, brokerEpoch int64) *puppet {
	c.t.Helper()
	p := c.connectPuppet(leader, id)
	require.NoError(c.t, greet(p.conn, p.in, brokerEpoch))
	return p
}

func (p *puppet) subscribe(index, leaderEpoch int32, end records.EpochEnd) {
	p.t.Helper()
	s := standing{id: records.Partition{Topic: orders, Index: index}, leaderEpoch: leaderEpoch, end: end, safe: end.Offset}
	require.NoError(p.t, send(p.conn, frame{kind: frameSubscribe, standings: []standing{s}}))
	synctest.Wait()
}

var empty = records.EpochEnd{Epoch: records.NoEpoch}

func subscribing(standings ...standing) frame {
	return frame{kind: frameSubscribe, standings: standings}
}
