package decide

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"google.golang.org/protobuf/proto"

	"github.com/balsa/balsa/delta"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/proto/metadatapb"
)

type testingT interface {
	require.TestingT
	Helper()
}

// cluster makes decisions and applies them, as the write loop would.
type cluster struct {
	*Decider
	t   testingT
	img *image.MetadataImage
	// log has the outcomes that had records.
	log []Outcome
	// afterStep, if set, sees each outcome that was applied, with the image before it.
	afterStep func(before *image.MetadataImage, out Outcome)
}

// newCluster founds a cluster that has unfenced brokers 1 to n.
func newCluster(t testingT, n int32) *cluster {
	var ids uint64
	c := &cluster{t: t, img: image.Empty(), Decider: &Decider{
		NodeID:   100,
		Features: image.SupportedFeatures(),
		MaxBytes: 4 << 20,
		Rand:     rand.New(rand.NewPCG(1, 2)),
		NewID: func() (id metadatapb.UUID) {
			ids++
			binary.BigEndian.PutUint64(id[:], ids)
			return id
		},
	}}
	c.apply(c.TakeOver(c.img, "test", 1))
	for id := int32(1); id <= n; id++ {
		c.restart(id, unclean)
		c.unfence(id)
	}
	return c
}

// step applies one outcome, and leaves undone what it says must follow.
func (c *cluster) step(out Outcome) Outcome {
	c.t.Helper()
	if len(out.Records) == 0 {
		return out
	}
	require.NotEmpty(c.t, out.Cause.GetSummary())
	require.LessOrEqual(c.t, proto.Size(out.Cause), MaxCauseBytes)
	require.LessOrEqual(c.t, proto.Size(&metadatapb.Operation{Records: out.Records}), c.MaxBytes)
	before, d := c.img, delta.New(c.img)
	for _, record := range out.Records {
		require.NoError(c.t, d.Replay(record))
	}
	c.img = d.Apply(before.Provenance())
	c.Reports.Forget(d)
	c.log = append(c.log, out)
	if c.afterStep != nil {
		c.afterStep(before, out)
	}
	return out
}

// apply applies an outcome with the reconciling that follows it.
func (c *cluster) apply(out Outcome) Outcome {
	c.t.Helper()
	for next := c.step(out); next.Unfinished; {
		next = c.step(c.Resume(c.img, next))
	}
	return out
}

func (c *cluster) broker(id int32) image.Broker {
	broker, _ := c.img.Cluster().Broker(id)
	return broker
}

// How a broker's last process stopped.
const clean, unclean = true, false

func (c *cluster) registration(id int32, stoppedCleanly bool) *nodepb.RegisterBrokerRequest {
	broker := image.Broker{
		ID:                  id,
		Incarnation:         c.NewID(),
		Endpoints:           []image.Endpoint{{Listener: "INTERNAL", Host: fmt.Sprint("broker", id), Port: 9092}},
		InterBrokerListener: "INTERNAL",
		Features:            c.Features,
		Directories:         []metadatapb.UUID{{0: 0xd1, 1: byte(id)}},
	}
	request := &nodepb.RegisterBrokerRequest{ClusterId: "test", Broker: broker.Record().GetRegisterBroker(), PreviousEpoch: -1}
	if stoppedCleanly {
		request.PreviousEpoch = c.broker(id).Epoch
	}
	return request
}

func alive(image.Broker) bool { return true }
func gone(image.Broker) bool  { return false }

// register leaves the reconciling between its steps undone: it must not depend on that.
func (c *cluster) register(request *nodepb.RegisterBrokerRequest) Outcome {
	c.t.Helper()
	for {
		if out := c.step(c.RegisterBroker(c.img, request, gone)); !out.Again {
			return out
		}
	}
}

// restart leaves the broker fenced.
func (c *cluster) restart(id int32, stoppedCleanly bool) Outcome {
	c.t.Helper()
	out := c.register(c.registration(id, stoppedCleanly))
	wantCode(c.t, nil, out.Reply.GetError())
	return out
}

func (c *cluster) heartbeat(id int32) Heartbeat {
	epoch := c.broker(id).Epoch
	return Heartbeat{Broker: id, HeartbeatRequest: &nodepb.HeartbeatRequest{BrokerEpoch: epoch, PublishedEpoch: epoch}}
}

func (c *cluster) unfence(ids ...int32) {
	c.t.Helper()
	for _, id := range ids {
		c.apply(c.Heartbeat(c.img, c.heartbeat(id)))
		require.True(c.t, c.broker(id).Active())
	}
}

func (c *cluster) fence(ids ...int32) {
	c.t.Helper()
	for _, id := range ids {
		c.apply(c.Fence(c.img, c.broker(id), "test"))
	}
}

func (c *cluster) shutDown(id int32) Outcome {
	h := c.heartbeat(id)
	h.WantShutdown = true
	return c.apply(c.Heartbeat(c.img, h))
}

func creation(topics ...*nodepb.NewTopic) *nodepb.SubmitRequest {
	return &nodepb.SubmitRequest{Kind: &nodepb.SubmitRequest_CreateTopics{
		CreateTopics: &nodepb.CreateTopicsRequest{Topics: topics},
	}}
}

func automatic(name string, partitions, factor int32, configs ...string) *nodepb.NewTopic {
	topic := &nodepb.NewTopic{Name: name, Partitions: partitions, ReplicationFactor: factor}
	for _, config := range configs {
		key, value, _ := strings.Cut(config, "=")
		topic.Configs = append(topic.Configs, &nodepb.ConfigValue{Key: key, Value: &value})
	}
	return topic
}

func assignments(replicas ...[]int32) (all []*nodepb.Assignment) {
	for index, ids := range replicas {
		all = append(all, &nodepb.Assignment{Partition: int32(index), Replicas: ids})
	}
	return all
}

func manual(name string, replicas ...[]int32) *nodepb.NewTopic {
	return &nodepb.NewTopic{Name: name, Partitions: -1, ReplicationFactor: -1, Assignments: assignments(replicas...)}
}

func (c *cluster) tryCreate(topics ...*nodepb.NewTopic) []*nodepb.TopicResult {
	c.t.Helper()
	out := c.apply(c.CreateTopics(c.img, creation(topics...)))
	wantCode(c.t, nil, out.Reply.GetError())
	return out.Reply.GetCreateTopics().GetResults()
}

func (c *cluster) create(topics ...*nodepb.NewTopic) {
	c.t.Helper()
	for _, result := range c.tryCreate(topics...) {
		wantCode(c.t, nil, result.GetError())
	}
}

// withTopic makes a cluster whose topic "t" has one partition, on brokers 1, 2 and 3.
func withTopic(t testingT) *cluster {
	c := newCluster(t, 3)
	c.create(manual("t", []int32{1, 2, 3}))
	return c
}

func (c *cluster) partition(topic string, index int32) partition {
	c.t.Helper()
	p, found := findPartition(c.img.Topics().ByName(topic), index)
	require.True(c.t, found)
	return p
}

// want checks partition 0 of "t". Empty sets other than the ISR are left out.
func (c *cluster) want(state string) {
	c.t.Helper()
	p := c.partition("t", 0)
	got := fmt.Sprintf("leader=%d isr=%s", p.Leader, p.ISR)
	if p.ELR.Len() > 0 {
		got += fmt.Sprint(" elr=", p.ELR)
	}
	if p.LastKnown.Len() > 0 {
		got += fmt.Sprint(" last=", p.LastKnown)
	}
	if p.Recovering {
		got += " recovering"
	}
	require.Equal(c.t, state, got)
}

func (c *cluster) proposal(p partition, isr ...int32) *nodepb.IsrProposal {
	proposal := &nodepb.IsrProposal{
		TopicId: p.topic.ID().Bytes(), Partition: p.index, LeaderEpoch: p.LeaderEpoch,
		PartitionEpoch: p.PartitionEpoch, Isr: isr,
	}
	for _, id := range isr {
		proposal.BrokerEpochs = append(proposal.BrokerEpochs, c.broker(id).Epoch)
	}
	return proposal
}

func (c *cluster) propose(sender int32, proposals ...*nodepb.IsrProposal) []int32 {
	request := &nodepb.AlterPartitionsRequest{BrokerEpoch: c.broker(sender).Epoch, Proposals: proposals}
	return c.apply(c.AlterPartitions(c.img, sender, request)).Reply.GetAlterPartitions().GetCodes()
}

// setISR has the leader of partition 0 of "t" change the ISR.
func (c *cluster) setISR(isr ...int32) {
	c.t.Helper()
	p := c.partition("t", 0)
	require.Equal(c.t, []int32{0}, c.propose(p.Leader, c.proposal(p, isr...)))
}

func logOf(p partition, lastEpoch int32, endOffset int64) *nodepb.LogReport {
	return &nodepb.LogReport{
		TopicId: p.topic.ID().Bytes(), Partition: p.index, LeaderEpoch: p.LeaderEpoch,
		LastEpoch: lastEpoch, EndOffset: endOffset,
	}
}

func (c *cluster) report(id int32, logs ...*nodepb.LogReport) Outcome {
	return c.apply(c.ReportLogs(c.img, id, &nodepb.ReportLogsRequest{BrokerEpoch: c.broker(id).Epoch, Reports: logs}))
}

func change(operation int32, key, value string) *nodepb.ConfigChange {
	return &nodepb.ConfigChange{Key: key, Operation: operation, Value: &value}
}

func changing(resource image.ConfigResource, changes ...*nodepb.ConfigChange) *nodepb.ResourceChange {
	return &nodepb.ResourceChange{ResourceType: int32(resource.Type), ResourceName: resource.Name, Changes: changes}
}

func alteration(resources ...*nodepb.ResourceChange) *nodepb.SubmitRequest {
	return &nodepb.SubmitRequest{Kind: &nodepb.SubmitRequest_AlterConfigs{
		AlterConfigs: &nodepb.AlterConfigsRequest{Resources: resources},
	}}
}

func (c *cluster) alter(resource image.ConfigResource, changes ...*nodepb.ConfigChange) *nodepb.Error {
	reply := c.apply(c.AlterConfigs(c.img, alteration(changing(resource, changes...)))).Reply
	if reply.GetError() != nil {
		return reply.GetError()
	}
	return reply.GetAlterConfigs().GetResults()[0].GetError()
}

func (c *cluster) set(resource image.ConfigResource, key, value string) {
	c.t.Helper()
	wantCode(c.t, nil, c.alter(resource, change(configSet, key, value)))
}

func (c *cluster) config(resource image.ConfigResource, key string) string {
	config, _ := c.img.Configs().Get(resource, key)
	return config.Value
}

func (c *cluster) elect(request *nodepb.ElectLeadersRequest) Outcome {
	submitted := &nodepb.SubmitRequest{Kind: &nodepb.SubmitRequest_ElectLeaders{ElectLeaders: request}}
	return c.apply(c.ElectLeaders(c.img, submitted))
}

// wantCode checks a refusal, or its absence if want is nil.
func wantCode(t testingT, want *kerr.Error, got *nodepb.Error) {
	t.Helper()
	if want == nil {
		require.Nil(t, got)
		return
	}
	require.Equal(t, want, kerr.TypedErrorForCode(int16(got.GetCode())), got.GetMessage())
	require.NotEmpty(t, got.GetMessage())
}
