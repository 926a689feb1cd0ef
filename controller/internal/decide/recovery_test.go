package decide

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/raftlog"
)

// The metadata is recovered from one offset, and its counters are lifted to one value.
const recoveredOffset, lifted = 100, 1000

// recovered has four brokers yet to rejoin, and "t" on brokers 1, 2 and 3, of which 3 was out of sync. In its
// partition 1, only 3 was in sync.
func recovered(t *testing.T) *cluster {
	c := newCluster(t, 4)
	c.create(manual("t", []int32{1, 2, 3}, []int32{3, 2, 1}))
	from, b := raftlog.Position{Offset: recoveredOffset}, image.NewBuilder(c.img)
	b.Put(image.Recovery{
		ID: c.NewID(), From: from, Latest: from, LeaderEpoch: lifted, BrokerEpoch: lifted, ProducerID: lifted,
		Awaited: image.BrokerListOf(1, 2, 3, 4),
	})
	b.Put(image.ClusterIdentity{ID: "test", LastBrokerEpoch: lifted})
	b.Put(image.ProducerIDs{Next: lifted})
	for broker := range c.img.Cluster().Brokers() {
		broker.Epoch, broker.Fenced = lifted, true
		b.Put(broker)
	}
	complete := []image.BrokerList{image.BrokerListOf(1, 2), image.BrokerListOf(3)}
	require.NoError(t, b.SetPartitions(c.partition("t", 0).topic.ID(), 0, 2, func(i int) image.Partition {
		p := c.partition("t", int32(i)).Partition
		p.Leader, p.LeaderEpoch, p.ISR, p.ELR, p.Recovering = image.NoLeader, lifted, image.BrokerList{}, complete[i], true
		return p
	}))
	c.img = b.Build(image.MetadataProvenance{Position: raftlog.Position{Generation: 1}})
	return c
}

// bringing is the only request of a broker whose metadata reached some offset.
func bringing(offset int64, partitions ...*nodepb.FormerPartition) *nodepb.RejoinRequest {
	return &nodepb.RejoinRequest{Position: raftlog.Position{Offset: offset}.Proto(), Partitions: partitions, Complete: true}
}

// former is a log of partition 0 of "t".
func (c *cluster) former() *nodepb.FormerPartition {
	return &nodepb.FormerPartition{TopicId: c.partition("t", 0).topic.ID().Bytes(), Folder: "t-0"}
}

func (c *cluster) rejoin(id int32, request *nodepb.RejoinRequest) *nodepb.RejoinResponse {
	c.t.Helper()
	reply := c.apply(c.Rejoin(c.img, id, request)).Reply
	wantCode(c.t, nil, reply.GetError())
	return reply.GetRejoin()
}

// open has these brokers rejoin with nothing new, and then register.
func (c *cluster) open(ids ...int32) {
	c.t.Helper()
	for _, id := range ids {
		c.rejoin(id, bringing(0))
	}
	for _, id := range ids {
		c.restart(id, unclean)
	}
	c.unfence(ids...)
}

func (c *cluster) giveUp(id int32) Outcome {
	return c.apply(c.GiveUp(c.img, &nodepb.SubmitRequest{Kind: &nodepb.SubmitRequest_GiveUp{GiveUp: &nodepb.GiveUpRequest{BrokerId: id}}}))
}

func TestNoBrokerRegistersUntilAllHaveRejoined(t *testing.T) {
	c := recovered(t)
	for id := int32(1); id <= 3; id++ {
		c.rejoin(id, bringing(recoveredOffset))
	}
	partial := bringing(recoveredOffset)
	partial.Complete = false
	assert.Equal(t, []int32{4}, c.rejoin(4, partial).GetAwaited())
	assert.NotNil(t, c.register(c.registration(1, unclean)).Reply.GetError())

	c.open(1, 2, 3, 4)
	assert.Greater(t, c.broker(1).Epoch, int64(lifted))
	c.want("leader=-1 isr=[] last=[1 2] recovering")
	c.report(3, logOf(c.partition("t", 0), 9, 99))
	c.report(1, logOf(c.partition("t", 0), 0, 5))
	c.report(2, logOf(c.partition("t", 0), 0, 7))
	c.want("leader=2 isr=[2] last=[1] recovering")
}

func TestRejoiningLiftsWhatIsBeyondTheMargin(t *testing.T) {
	c := recovered(t)
	log := c.former()
	log.LeaderEpoch = lifted + 5
	request := bringing(recoveredOffset, log)
	request.LastBrokerEpoch, request.NextProducerId = lifted+6, lifted+7
	c.rejoin(1, request)
	assert.EqualValues(t, lifted+6, c.partition("t", 0).LeaderEpoch)
	assert.EqualValues(t, lifted+6, c.img.Cluster().Identity().LastBrokerEpoch)
	assert.EqualValues(t, lifted+7, c.img.ProducerIDs().Next())
	assert.Equal(t, "broker 1 rejoined: its epochs or producer ids are beyond the margin", c.log[len(c.log)-1].Cause.GetSummary())
	assert.Empty(t, c.Rejoin(c.img, 1, request).Records, "a repeat changes nothing")
}

func TestOnlyTheLatestMetadataCorrectsTheRecovered(t *testing.T) {
	c := recovered(t)
	showing := func(offset int64, retention string, replicas ...int32) *nodepb.RejoinRequest {
		log := c.former()
		log.Sets = &metadatapb.ReplicaSets{Replicas: replicas, Isr: replicas}
		request := bringing(offset, log)
		request.Brokers = replicas
		request.Settings = []*nodepb.FormerSettings{{
			Resource: &nodepb.FormerSettings_TopicId{TopicId: log.GetTopicId()}, Values: map[string]string{"retention.ms": retention},
		}}
		return request
	}
	answer := c.rejoin(4, showing(recoveredOffset+20, "-1", 4, 5))
	assert.True(t, answer.GetLatest())
	assert.Equal(t, []int32{1, 2, 3, 5}, answer.GetAwaited(), "broker 5 is newer than the recovered metadata")
	assert.False(t, c.rejoin(1, showing(recoveredOffset+10, "1", 1, 4)).GetLatest())

	c.want("leader=-1 isr=[] elr=[4 5] recovering")
	assert.Equal(t, "-1", c.config(image.TopicResource("t"), "retention.ms"))
}

func TestALogThatIsAheadOfAllMetadataStandsInTheElection(t *testing.T) {
	c := recovered(t)
	log := c.former()
	log.Ahead = true
	c.rejoin(4, bringing(0, log))
	c.open(1, 2, 3, 4)
	c.want("leader=-1 isr=[] last=[1 2 4] recovering")
	assert.Equal(t, image.BrokerListOf(4), c.partition("t", 0).Removing)
}

func TestAnUnknownLogIsNamed(t *testing.T) {
	c := recovered(t)
	c.rejoin(1, bringing(recoveredOffset, &nodepb.FormerPartition{TopicId: c.NewID().Bytes(), Folder: "newer-0"}))
	assert.Contains(t, c.log[len(c.log)-1].Cause.GetSummary(), "log newer-0, which the recovered metadata does not know")
}

func TestLaterMetadataWithUnknownLogsKeepsTheClusterClosed(t *testing.T) {
	for _, allowOlder := range []bool{false, true} {
		c := recovered(t)
		recovery, _ := c.img.Cluster().Recovery()
		recovery.AllowOlder = allowOlder
		c.step(Outcome{Records: []*metadatapb.Record{recovery.Record()}, Cause: &metadatapb.Cause{Summary: "test"}})
		c.rejoin(1, bringing(recoveredOffset+1, &nodepb.FormerPartition{TopicId: c.NewID().Bytes(), Folder: "newer-0"}))
		c.rejoin(2, bringing(recoveredOffset+1))
		c.rejoin(3, bringing(recoveredOffset))
		c.rejoin(4, bringing(recoveredOffset))

		later, refusal := c.rejoin(1, bringing(0)).GetLater(), c.register(c.registration(2, unclean)).Reply.GetError()
		if allowOlder {
			assert.Empty(t, later)
			wantCode(t, nil, refusal)
		} else {
			assert.Equal(t, []int32{1}, later)
			wantCode(t, kerr.InvalidRegistration, refusal)
			assert.Contains(t, c.giveUp(1).Reply.GetError().GetMessage(), "must be recovered again")
		}
	}
}

func TestABrokerThatIsLostAfterRejoiningIsReplacedAsAnyOther(t *testing.T) {
	c := recovered(t)
	c.rejoin(2, bringing(recoveredOffset))
	c.open(1, 3, 4)
	c.report(1, logOf(c.partition("t", 0), 0, 5))
	c.want("leader=-1 isr=[] elr=[2] last=[1] recovering")
	assert.Contains(t, c.giveUp(2).Reply.GetError().GetMessage(), "an empty directory")

	c.wipe(2)
	for id, end := range map[int32]int64{1: 5, 3: 4} {
		c.report(id, logOf(c.partition("t", 0), 0, end))
	}
	assert.EqualValues(t, 1, c.partition("t", 0).Leader)
}

func TestABrokerThatWasGivenUpIsAwaitedOnlyWhereNoOtherWasInSync(t *testing.T) {
	c := recovered(t)
	c.giveUp(2)
	c.giveUp(3)
	assert.Empty(t, c.giveUp(3).Records, "a repeat changes nothing")
	c.open(1, 4)
	c.report(1, logOf(c.partition("t", 0), 0, 5))
	c.want("leader=1 isr=[1] recovering")
	assert.Equal(t, image.BrokerListOf(3), c.partition("t", 1).ELR)

	assert.Equal(t, []uint32{0}, c.rejoin(2, bringing(recoveredOffset, c.former())).GetSetAside(), "following would cut its log")
	alone := c.former()
	alone.Partition = 1
	assert.Empty(t, c.rejoin(3, bringing(recoveredOffset, alone)).GetSetAside())
}

func TestRefusalsAroundARecovery(t *testing.T) {
	never := withTopic(t)
	wantCode(t, kerr.InvalidRequest, never.Rejoin(never.img, 1, bringing(0)).Reply.GetError())
	wantCode(t, kerr.InvalidRequest, never.giveUp(1).Reply.GetError())

	c := recovered(t)
	wantCode(t, kerr.InvalidRequest, c.giveUp(9).Reply.GetError())
	wantCode(t, kerr.InvalidRequest, c.Rejoin(c.img, 1, bringing(0, c.former(), c.former())).Reply.GetError())
	last := c.former()
	last.LeaderEpoch = math.MaxInt32
	wantCode(t, kerr.InvalidRequest, c.Rejoin(c.img, 1, bringing(0, last)).Reply.GetError())
}
