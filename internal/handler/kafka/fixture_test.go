package kafka

import (
	"context"
	"encoding/binary"
	"io"
	"log/slog"
	"maps"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/balsa/balsa/broker/protocol"
	"github.com/balsa/balsa/delta"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/config"
	"github.com/balsa/balsa/internal/coordination"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/quota"
	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/internal/security/acl"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/raftlog"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var ordersID, offsetsID = metadatapb.UUID{1}, metadatapb.UUID{2}

// fakeService is a node whose image and controller a test decides.
type fakeService struct {
	protocol.BrokerService

	image    *image.MetadataImage
	replicas records.Replicas
	level    slog.LevelVar
	decide   func(context.Context, *nodepb.SubmitRequest) (*nodepb.SubmitResponse, error)
	quorum   func() (*nodepb.DescribeQuorumResponse, error)

	// The last that was submitted.
	mu      sync.Mutex
	request *nodepb.SubmitRequest
	caller  protocol.Caller
}

func (f *fakeService) Image() *image.MetadataImage { return f.image }

func (f *fakeService) Replicas(protocol.Caller) (records.Replicas, bool) {
	return f.replicas, f.replicas != nil
}

func (f *fakeService) NewProducerID(context.Context, protocol.Caller) (int64, error) { return 7, nil }

func (f *fakeService) Groups(protocol.Caller) (coordination.Groups, bool) { return nil, false }

func (f *fakeService) Transactions(protocol.Caller) (coordination.Transactions, bool) {
	return nil, false
}

func (f *fakeService) Access(protocol.Caller) acl.Access { return acl.Access{} }

func (f *fakeService) Quota(protocol.Caller, string) quota.Account { return quota.Account{} }

func (f *fakeService) Spend(quota.Account, float64) time.Duration { return 0 }

func (f *fakeService) Tokens(protocol.Caller) ([]image.DelegationToken, error) { return nil, nil }

func (f *fakeService) TokenID([]byte) string { return "" }

func (f *fakeService) CreateOwnTopic(ctx context.Context, caller protocol.Caller, name string) (*nodepb.SubmitResponse, error) {
	create := &nodepb.CreateTopicsRequest{Topics: []*nodepb.NewTopic{{Name: name}}}
	return f.Submit(ctx, caller, &nodepb.SubmitRequest{Kind: &nodepb.SubmitRequest_CreateTopics{CreateTopics: create}})
}

func (f *fakeService) LogLevel() *slog.LevelVar { return &f.level }

func (f *fakeService) Submit(
	ctx context.Context, caller protocol.Caller, request *nodepb.SubmitRequest,
) (*nodepb.SubmitResponse, error) {
	f.mu.Lock()
	f.request, f.caller = request, caller
	f.mu.Unlock()
	return f.decide(ctx, request)
}

func (f *fakeService) DescribeQuorum(context.Context, protocol.Caller) (*nodepb.DescribeQuorumResponse, error) {
	return f.quorum()
}

// answers makes the controller give one answer to everything.
func (f *fakeService) answers(response *nodepb.SubmitResponse, err error) {
	f.decide = func(context.Context, *nodepb.SubmitRequest) (*nodepb.SubmitResponse, error) { return response, err }
}

// fixture is the handler of node 2, a broker and a controller, in this cluster:
//
//	broker 1  INTERNAL, EXTERNAL
//	broker 2  INTERNAL, EXTERNAL, in rack "b"
//	broker 3  INTERNAL alone
//	broker 4  INTERNAL, EXTERNAL, fenced
type fixture struct {
	*server
	fake *fakeService
	t    testing.TB
}

func start(t testing.TB, settings map[string]string) *fixture {
	t.Helper()
	all := map[string]string{
		"process.roles": "broker,controller", "node.id": "2", "controller.quorum.voters": "2@c2:9093",
		"listeners": "INTERNAL://i2:9091,EXTERNAL://e2:9092,QUORUM://c2:9093", "controller.listener.names": "QUORUM",
		"inter.broker.listener.name":     "INTERNAL",
		"listener.security.protocol.map": "INTERNAL:PLAINTEXT,EXTERNAL:PLAINTEXT,QUORUM:PLAINTEXT",
	}
	maps.Copy(all, settings)
	node, err := config.FromSettings(all)
	require.NoError(t, err)

	noQuorum := &nodepb.Error{Code: 7, Message: "no quorum"}
	fake := &fakeService{image: image.Empty(), quorum: func() (*nodepb.DescribeQuorumResponse, error) { return nil, noQuorum }}
	fake.answers(nil, noQuorum)
	f := &fixture{server: Definition(node, prometheus.NewRegistry()).New().(*server), fake: fake, t: t}
	f.replay(image.Feature{Name: image.MetadataVersion, Level: 1}.Record(), image.ClusterIdentity{ID: "cluster"}.Record())
	for _, b := range []image.Broker{broker(1), broker(2), broker(3), broker(4)} {
		f.replay(b.Record())
	}
	for _, id := range []int32{2, 7} {
		endpoint := image.Endpoint{Listener: "QUORUM", Host: "c" + string('0'+id), Port: 9093}
		f.replay(image.Controller{ID: id, Endpoints: []image.Endpoint{endpoint}}.Record())
	}
	f.addTopic("orders", ordersID, partition(1, 1, 2, 4), partition(3, 3, 1, 2), partition(image.NoLeader, 4, 5, 6))
	f.addTopic("__consumer_offsets", offsetsID, partition(2, 2))

	require.NoError(t, f.Initialize(protocol.Config{NodeID: 2, Logger: slog.New(slog.DiscardHandler)}))
	require.NoError(t, f.Start(t.Context(), fake))
	t.Cleanup(func() {
		assert.True(t, f.memory.free.TryAcquire(f.memory.capacity), "a request kept some of the budget")
		assert.NoError(t, f.Close())
	})
	return f
}

func broker(id int32) image.Broker {
	digit := string('0' + id)
	b := image.Broker{ID: id, Epoch: int64(id), InterBrokerListener: "INTERNAL", Fenced: id == 4}
	b.Endpoints = []image.Endpoint{{Listener: "INTERNAL", Host: "i" + digit, Port: 9091}}
	if id != 3 {
		b.Endpoints = append(b.Endpoints, image.Endpoint{Listener: "EXTERNAL", Host: "e" + digit, Port: 9092})
	}
	if id == 2 {
		b.Rack = "b"
	}
	return b
}

// partition makes one whose replicas are in sync, apart from those on broker 4 and above.
func partition(leader int32, replicas ...int32) image.Partition {
	p := image.Partition{Leader: leader, LeaderEpoch: 5}
	p.Replicas = image.BrokerListOf(replicas...)
	p.ISR = p.Replicas.Filter(func(id int32) bool { return id < 4 })
	return p
}

func (f *fixture) replay(records ...*metadatapb.Record) {
	f.t.Helper()
	d := delta.New(f.fake.image)
	for _, record := range records {
		require.NoError(f.t, d.Replay(record))
	}
	f.fake.image = d.Apply(image.MetadataProvenance{Position: raftlog.Position{Offset: 42}, Controller: raftlog.Leader{ID: 7}})
}

func (f *fixture) addTopic(name string, id metadatapb.UUID, partitions ...image.Partition) {
	f.t.Helper()
	f.replay(&metadatapb.Record{Kind: &metadatapb.Record_Topic{Topic: &metadatapb.Topic{Id: id.Bytes(), Name: name}}},
		image.PartitionsRecord(id, 0, partitions))
}

func (f *fixture) badFrames(why reason) int {
	return int(testutil.ToFloat64(f.metrics.badFrames.WithLabelValues(string(why))))
}

// client is the far end of one connection.
type client struct {
	net.Conn
	t testing.TB
	// served is closed when the handler is done with the connection.
	served chan struct{}
}

func (f *fixture) dial(listener string) *client {
	near, far := net.Pipe()
	return f.serve(listener, near, far)
}

func (f *fixture) serve(listener string, near, far net.Conn) *client {
	c := &client{Conn: far, t: f.t, served: make(chan struct{})}
	go func() {
		defer close(c.served)
		f.Serve(f.t.Context(), protocol.Conn{Conn: near, Listener: listener})
		assert.NoError(f.t, near.Close())
	}()
	f.t.Cleanup(func() {
		assert.NoError(f.t, far.Close())
		<-c.served
	})
	return c
}

func frameOf(request kmsg.Request, correlationID int32) []byte {
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID("tester")).AppendRequest(nil, request, correlationID)
}

// sized puts its size before a frame's content.
func sized(content []byte) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(content))), content...)
}

func (c *client) send(frame []byte) {
	c.t.Helper()
	_, err := c.Write(frame)
	require.NoError(c.t, err)
}

// receive reads the next frame into response, and returns its correlation id.
func (c *client) receive(response kmsg.Response) int32 {
	c.t.Helper()
	var size uint32
	require.NoError(c.t, binary.Read(c, binary.BigEndian, &size))
	frame := make([]byte, size)
	_, err := io.ReadFull(c, frame)
	require.NoError(c.t, err)
	body := frame[4:]
	if response.IsFlexible() && response.Key() != kmsg.ApiVersions.Int16() {
		require.Zero(c.t, body[0])
		body = body[1:]
	}
	require.NoError(c.t, response.ReadFrom(body))
	return int32(binary.BigEndian.Uint32(frame))
}

// refused sends a frame, and requires that the connection is closed without an answer.
func (c *client) refused(frame []byte) {
	c.t.Helper()
	_, _ = c.Write(frame) // it may be closed before the last byte
	_, err := c.Read(make([]byte, 1))
	require.ErrorIs(c.t, err, io.EOF)
}

func (c *client) ask(request kmsg.Request) kmsg.Response {
	c.t.Helper()
	c.send(frameOf(request, 77))
	response := request.ResponseKind()
	require.EqualValues(c.t, 77, c.receive(response))
	return response
}

// ask sends one request on a new connection to the EXTERNAL listener.
func ask[R kmsg.Response](f *fixture, request kmsg.Request) R {
	f.t.Helper()
	return f.dial("EXTERNAL").ask(request).(R)
}

func each[T, U any](items []T, part func(T) U) (parts []U) {
	for _, item := range items {
		parts = append(parts, part(item))
	}
	return parts
}
