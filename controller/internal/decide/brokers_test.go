package decide

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/proto/metadatapb"
)

func TestBadRegistrations(t *testing.T) {
	type request = nodepb.RegisterBrokerRequest
	c := newCluster(t, 1)
	directories := func(ids ...metadatapb.UUID) func(*request) {
		return func(r *request) {
			r.Broker.Directories = image.Broker{Directories: ids}.Record().GetRegisterBroker().Directories
		}
	}
	for name, test := range map[string]struct {
		spoil func(*request)
		want  *kerr.Error
	}{
		"other cluster":   {func(r *request) { r.ClusterId = "other" }, kerr.InconsistentClusterID},
		"no broker":       {func(r *request) { r.Broker = nil }, kerr.InvalidRegistration},
		"negative id":     {func(r *request) { r.Broker.Id = -1 }, kerr.InvalidRegistration},
		"no incarnation":  {func(r *request) { r.Broker.Incarnation = []byte{1} }, kerr.InvalidRegistration},
		"too new":         {func(r *request) { r.Broker.Features[0].Min = 9 }, kerr.UnsupportedVersion},
		"no features":     {func(r *request) { r.Broker.Features = nil }, kerr.UnsupportedVersion},
		"no directory":    {directories(), kerr.InvalidRegistration},
		"reserved id":     {directories(metadatapb.UUID{15: 1}), kerr.InvalidRegistration},
		"other's":         {directories(c.broker(1).Directories...), kerr.InvalidRegistration},
		"directory twice": {directories(metadatapb.UUID{7}, metadatapb.UUID{7}), kerr.InvalidRegistration},
	} {
		t.Run(name, func(t *testing.T) {
			r := c.registration(2, unclean)
			r.MinInsyncReplicas = 2
			test.spoil(r)
			out := c.RegisterBroker(c.img, r, gone)
			wantCode(t, test.want, out.Reply.GetError())
			assert.Empty(t, out.Records)
		})
	}
}

func TestRegistration(t *testing.T) {
	c := newCluster(t, 2)
	request := c.registration(7, unclean)
	request.ClusterId = "" // not configured
	request.Broker.Epoch, request.Broker.ShuttingDown = 99, true
	assert.EqualValues(t, 3, c.register(request).Reply.GetRegisterBroker().GetEpoch())
	assert.True(t, c.broker(7).Fenced)
	c.unfence(7)

	again := c.RegisterBroker(c.img, request, alive)
	assert.EqualValues(t, 3, again.Reply.GetRegisterBroker().GetEpoch())
	assert.Empty(t, again.Records)

	request.Broker.Rack = "east"
	c.register(request)
	assert.Equal(t, "east", c.broker(7).Rack)
	assert.EqualValues(t, 3, c.broker(7).Epoch)
	assert.True(t, c.broker(7).Active(), "the same process keeps its flags")
}

func TestSecondProcessWithOneID(t *testing.T) {
	c := newCluster(t, 1)
	err := c.RegisterBroker(c.img, c.registration(1, unclean), alive).Reply.GetError()
	wantCode(t, kerr.DuplicateBrokerRegistration, err)
	assert.Contains(t, err.GetMessage(), "id 1 is running at broker1:9092")

	c.fence(1)
	wantCode(t, kerr.DuplicateBrokerRegistration, c.RegisterBroker(c.img, c.registration(1, unclean), alive).Reply.GetError())
	assert.EqualValues(t, 2, c.RegisterBroker(c.img, c.registration(1, unclean), gone).Reply.GetRegisterBroker().GetEpoch())
}

func TestRestarts(t *testing.T) {
	c := withTopic(t)
	c.restart(3, unclean)
	c.want("leader=1 isr=[1 2]")

	out := c.restart(1, clean)
	assert.Equal(t, "broker 1 registered after a clean restart", out.Cause.GetSummary())
	c.want("leader=2 isr=[2] elr=[1]")
	require.Len(t, out.Records, 4)
	assert.True(t, out.Records[0].GetChangeBroker().GetFenced())
	assert.NotNil(t, out.Records[2].GetProducerIds())
	assert.NotNil(t, out.Records[3].GetRegisterBroker(), "the registration comes last")

	assert.Equal(t, "broker 1 registered after an unclean restart", c.restart(1, unclean).Cause.GetSummary())
	c.want("leader=2 isr=[2] last=[1]")
	c.restart(1, clean)
	c.want("leader=2 isr=[2] last=[1]")

	request := c.registration(2, clean)
	request.Broker.Directories[0] = c.NewID().Bytes()
	assert.Contains(t, c.register(request).Cause.GetSummary(), "log directories changed")
	c.want("leader=-1 isr=[] last=[1]")
}

func TestUncleanRestartInSeveralSteps(t *testing.T) {
	c := newCluster(t, 1)
	c.create(automatic("t", 2000, 1))
	c.MaxBytes, c.log = 2000, nil
	epoch := c.broker(1).Epoch
	c.afterStep = func(_ *image.MetadataImage, out Outcome) {
		assert.True(t, c.broker(1).Fenced)
		assert.Equal(t, out.Again, c.broker(1).Epoch == epoch, "only the last step registers")
		assert.Equal(t, out.Again, out.Reply == nil)
	}
	c.restart(1, unclean)
	assert.Greater(t, len(c.log), 3)
	for _, p := range c.img.Topics().ByName("t").Partitions() {
		assert.True(t, p.AwaitsBestLog())
	}
}

func TestNodesMinISRBecomesTheDefault(t *testing.T) {
	c := newCluster(t, 3)
	c.create(automatic("t", 1000, 3))
	c.fence(3, 2)
	c.MaxBytes = 2000
	c.afterStep = func(*image.MetadataImage, Outcome) { wantInvariants(t, c.img) }

	request := c.registration(4, unclean)
	request.MinInsyncReplicas = 1
	c.register(request)
	assert.Equal(t, "1", c.config(image.ClusterResource(), minISRKey))
	assert.NotZero(t, c.broker(4).Epoch)
	c.want("leader=1 isr=[1]")

	request.MinInsyncReplicas = 3
	assert.Empty(t, c.register(request).Records)
	assert.Equal(t, "1", c.config(image.ClusterResource(), minISRKey))
}

func (c *cluster) controllerRegistration(id int32, features []image.FeatureRange) *nodepb.RegisterControllerRequest {
	controller := image.Controller{ID: id, Incarnation: c.NewID(), Features: features}
	return &nodepb.RegisterControllerRequest{Controller: controller.Record().GetRegisterController()}
}

func TestRegisterController(t *testing.T) {
	c := newCluster(t, 0)
	request := c.controllerRegistration(100, c.Features)
	request.MinInsyncReplicas = 2
	assert.True(t, c.apply(c.RegisterController(c.img, request)).Again)
	assert.Equal(t, "2", c.config(image.ClusterResource(), minISRKey))
	assert.Len(t, c.apply(c.RegisterController(c.img, request)).Records, 1)
	assert.Equal(t, Outcome{}, c.RegisterController(c.img, request))

	assert.Len(t, c.RegisterController(c.img, c.controllerRegistration(100, c.Features)).Records, 1)
	wantCode(t, kerr.InvalidRegistration, c.RegisterController(c.img, &nodepb.RegisterControllerRequest{}).Reply.GetError())
}

func TestWhatKeepsABrokerFenced(t *testing.T) {
	c := newCluster(t, 1)
	c.restart(1, clean)
	for name, spoil := range map[string]func(Heartbeat){
		"wants fence":    func(h Heartbeat) { h.WantFence = true },
		"wants shutdown": func(h Heartbeat) { h.WantShutdown = true },
		"is behind":      func(h Heartbeat) { h.PublishedEpoch-- },
	} {
		h := c.heartbeat(1)
		spoil(h)
		out := c.Heartbeat(c.img, h)
		assert.Empty(t, out.Records, name)
		assert.True(t, out.Reply.GetHeartbeat().GetFenced(), name)
		assert.Equal(t, h.WantShutdown, out.Reply.GetHeartbeat().GetMayShutDown(), name)
		assert.NotNil(t, h.Steady(c.broker(1)), name)
	}
	assert.Nil(t, c.heartbeat(1).Steady(c.broker(1)))
}

func TestHeartbeatNeedsCurrentEpoch(t *testing.T) {
	c := newCluster(t, 1)
	old := c.heartbeat(1)
	c.restart(1, clean)
	wantCode(t, kerr.StaleBrokerEpoch, c.Heartbeat(c.img, old).Reply.GetError())
	wantCode(t, kerr.StaleBrokerEpoch, c.Heartbeat(c.img, c.heartbeat(9)).Reply.GetError())
}

func TestFenceOnRequest(t *testing.T) {
	for _, leaving := range []bool{false, true} {
		c := withTopic(t)
		h := c.heartbeat(1)
		h.WantFence, h.WantShutdown = true, leaving
		reply := c.apply(c.Heartbeat(c.img, h)).Reply.GetHeartbeat()
		assert.True(t, reply.GetFenced())
		assert.Equal(t, leaving, reply.GetMayShutDown())
		c.want("leader=2 isr=[2 3]")
	}
}

func TestControlledShutdown(t *testing.T) {
	c := withTopic(t)
	reply := c.shutDown(1).Reply.GetHeartbeat()
	assert.False(t, reply.GetFenced())
	assert.False(t, reply.GetMayShutDown())
	c.want("leader=2 isr=[2 3]")
	assert.Empty(t, c.shutDown(1).Records)

	h := c.heartbeat(1)
	h.WantShutdown, h.HandedOver = true, true
	assert.True(t, c.apply(c.Heartbeat(c.img, h)).Reply.GetHeartbeat().GetMayShutDown())
	assert.True(t, c.broker(1).Fenced)
	assert.Empty(t, c.Heartbeat(c.img, c.heartbeat(1)).Records, "a delayed heartbeat does not bring it back")

	assert.True(t, c.shutDown(3).Reply.GetHeartbeat().GetMayShutDown(), "it leads nothing")
	assert.True(t, c.broker(3).Fenced)
	c.want("leader=2 isr=[2] elr=[3]")

	c.restart(1, clean)
	c.unfence(1)
}

func (c *cluster) unregister(id int32) Outcome {
	request := &nodepb.SubmitRequest{Kind: &nodepb.SubmitRequest_UnregisterBroker{UnregisterBroker: &nodepb.UnregisterBrokerRequest{BrokerId: id}}}
	for {
		if out := c.apply(c.UnregisterBroker(c.img, request, nil)); !out.Again {
			return out
		}
	}
}

func TestUnregisteringTheLastCompleteReplicaElectsNoOther(t *testing.T) {
	c := withTopic(t)
	c.fence(3, 2)
	c.restart(2, unclean)
	c.unfence(2, 3)
	c.unregister(1)
	p := c.partition("t", 0)
	assert.Equal(t, []any{image.NoLeader, "[1]"}, []any{p.Leader, p.ELR.String()})
	wantCode(t, kerr.BrokerIDNotRegistered, c.unregister(1).Reply.GetError())

	// What it comes back with may be anything, whatever it says of its stop.
	c.register(c.registration(1, clean))
	c.unfence(1)
	p = c.partition("t", 0)
	assert.Equal(t, []any{image.NoLeader, true}, []any{p.Leader, p.LastKnown.Contains(1)})
}

func TestUnregisteringInSteps(t *testing.T) {
	c := newCluster(t, 3)
	c.create(automatic("t", 300, 3))
	c.MaxBytes = 1000
	c.unregister(1)
	_, registered := c.img.Cluster().Broker(1)
	assert.False(t, registered)
	for _, p := range partitionsOf(c.img) {
		require.True(t, p.ISR.Contains(p.Leader) && !p.ISR.Contains(1), "%s", p)
	}
}
