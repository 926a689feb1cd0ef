package decide

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
)

// afterPowerCut has all three replicas in LastKnown, and their brokers back.
func afterPowerCut(t *testing.T) (*cluster, partition) {
	t.Helper()
	c := withTopic(t)
	c.set(image.TopicResource("t"), minISRKey, "3")
	for _, id := range []int32{3, 1, 2} {
		c.restart(id, unclean)
	}
	c.unfence(1, 2, 3)
	c.want("leader=-1 isr=[] last=[1 2 3]")
	return c, c.partition("t", 0)
}

func TestBestLogWins(t *testing.T) {
	for name, test := range map[string]struct {
		logs [3]report
		want string
	}{
		"highest offset": {
			[3]report{{endOffset: 5}, {endOffset: 9}, {endOffset: 7}}, "leader=2 isr=[2] last=[1 3] recovering",
		},
		"epoch before offset": {
			[3]report{{endOffset: 90}, {lastEpoch: -1}, {lastEpoch: 1, endOffset: 7}}, "leader=3 isr=[3] last=[1 2] recovering",
		},
		"tie": {
			[3]report{{endOffset: 1}, {endOffset: 9}, {endOffset: 9}}, "leader=2 isr=[2] last=[1 3] recovering",
		},
		"damaged": {
			[3]report{{endOffset: 9, damaged: true}, {endOffset: 1}, {endOffset: 2}}, "leader=3 isr=[3] last=[1 2] recovering",
		},
		"all damaged": {
			[3]report{{damaged: true}, {damaged: true}, {damaged: true}}, "leader=-1 isr=[] last=[1 2 3]",
		},
	} {
		t.Run(name, func(t *testing.T) {
			c, p := afterPowerCut(t)
			for id := int32(3); id > 0; id-- {
				c.want("leader=-1 isr=[] last=[1 2 3]")
				log := logOf(p, test.logs[id-1].lastEpoch, test.logs[id-1].endOffset)
				log.Damaged = test.logs[id-1].damaged
				c.report(id, log, log)
			}
			c.want(test.want)
		})
	}
}

func TestBestLogThenRecovery(t *testing.T) {
	c, p := afterPowerCut(t)
	c.report(1, logOf(p, 0, 1))
	c.report(2, logOf(p, 0, 2))
	out := c.report(3, logOf(p, 0, 1))
	assert.Equal(t, "the best log was elected for partition t/0 (broker 3 reported last)", out.Cause.GetSummary())
	assert.Equal(t, Elections{BestLogElection: 1}, out.Elections)
	assert.Zero(t, c.Reports.Len(), "used reports are dropped")

	c.setISR(2)
	c.want("leader=2 isr=[2] last=[1 3]")
	c.setISR(2, 3)
	c.want("leader=2 isr=[2 3] last=[1]")
	c.setISR(2, 3, 1)
	c.want("leader=2 isr=[2 3 1]")
}

func TestReportIsBoundToItsEpochs(t *testing.T) {
	c, p := afterPowerCut(t)
	c.report(1, logOf(p, 0, 100))
	c.report(2, logOf(p, 0, 50))
	oldEpoch := c.broker(1).Epoch
	c.restart(1, unclean)
	c.unfence(1)
	c.report(3, logOf(p, 0, 10))
	c.want("leader=-1 isr=[] last=[1 2 3]")

	late := &nodepb.ReportLogsRequest{BrokerEpoch: oldEpoch, Reports: []*nodepb.LogReport{logOf(p, 0, 100)}}
	wantCode(t, kerr.StaleBrokerEpoch, c.ReportLogs(c.img, 1, late).Reply.GetError())
	stale := logOf(p, 0, 100)
	stale.LeaderEpoch--
	c.report(1, stale)
	c.want("leader=-1 isr=[] last=[1 2 3]")

	c.report(1, logOf(p, 0, 20))
	c.want("leader=2 isr=[2] last=[1 3] recovering")
}

func TestBestLogWaitsForFencedReporter(t *testing.T) {
	c, p := afterPowerCut(t)
	c.fence(3)
	for id := int32(1); id <= 3; id++ {
		c.report(id, logOf(p, 0, 7))
	}
	c.want("leader=-1 isr=[] last=[1 2 3]")
	c.unfence(3)
	c.want("leader=1 isr=[1] last=[2 3] recovering")
}

func TestReportsThatNobodyAwaitsAreNotKept(t *testing.T) {
	c, p := afterPowerCut(t)
	c.create(manual("healthy", []int32{1}))
	c.restart(4, unclean)
	c.report(1, logOf(c.partition("healthy", 0), 0, 1), &nodepb.LogReport{TopicId: c.NewID().Bytes()})
	c.report(4, logOf(p, 0, 1))
	assert.Zero(t, c.Reports.Len())

	c.report(1, logOf(p, 0, 1))
	assert.Equal(t, 1, c.Reports.Len())
	c.delete(&nodepb.TopicRef{Name: new("t")})
	assert.Zero(t, c.Reports.Len())
}

func TestBestLogElectionsInSeveralSteps(t *testing.T) {
	c := newCluster(t, 1)
	c.create(automatic("t", 1000, 1))
	c.restart(1, unclean)
	c.unfence(1)
	var logs []*nodepb.LogReport
	for index := range int32(1000) {
		logs = append(logs, logOf(c.partition("t", index), 0, 1))
	}
	c.MaxBytes = 1000
	assert.True(t, c.report(1, logs...).Unfinished)
	for _, p := range c.img.Topics().ByName("t").Partitions() {
		assert.EqualValues(t, 1, p.Leader)
	}
	assert.Zero(t, c.Reports.Len())
}

func (c *cluster) wipe(id int32) {
	request := c.registration(id, unclean)
	request.Broker.Directories = [][]byte{c.NewID().Bytes()}
	wantCode(c.t, nil, c.register(request).Reply.GetError())
	c.unfence(id)
}

func TestAWipedReplicaIsNeverAllThatAPartitionWaitsFor(t *testing.T) {
	c := withTopic(t)
	c.set(image.TopicResource("t"), minISRKey, "1")
	c.fence(3, 2, 1)
	c.want("leader=-1 isr=[] elr=[1]")
	c.wipe(1)
	c.want("leader=-1 isr=[] last=[2 3]")
	c.wipe(2)
	c.unfence(3)
	p := c.partition("t", 0)
	for id := int32(1); id <= 2; id++ {
		c.report(id, logOf(p, -1, 0))
	}
	c.want("leader=-1 isr=[] last=[3]")
	c.report(3, logOf(p, 0, 1000))
	c.want("leader=3 isr=[3] recovering")
}

func TestAnEmptyLogDoesNotWinOverADamagedOne(t *testing.T) {
	c, p := afterPowerCut(t)
	damaged := logOf(p, 0, 1000)
	damaged.Damaged = true
	c.report(1, damaged)
	c.report(2, logOf(p, -1, 0))
	c.report(3, logOf(p, -1, 0))
	c.want("leader=-1 isr=[] last=[1 2 3]")
}
