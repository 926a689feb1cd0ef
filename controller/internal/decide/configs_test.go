package decide

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
)

func brokerResource(name string) image.ConfigResource {
	return image.ConfigResource{Type: image.ResourceBroker, Name: name}
}

func TestBadConfigChanges(t *testing.T) {
	c := withTopic(t)
	topic, good := image.TopicResource("t"), change(configSet, "retention.ms", "1")
	for want, requests := range map[*kerr.Error][]*nodepb.ResourceChange{
		kerr.UnknownTopicOrPartition: {changing(image.TopicResource("none"), good)},
		kerr.InvalidRequest: {
			changing(image.ConfigResource{Type: image.ResourceClientMetrics, Name: "m"}, good),
			changing(image.ConfigResource{Type: image.ResourceGroup}, change(configSet, "consumer.session.timeout.ms", "50000")),
			changing(brokerResource("one")), changing(brokerResource("01")), changing(brokerResource("-1")),
			changing(topic, good, good),
			changing(topic, good, change(4, "segment.ms", "1")),
			changing(topic, good, &nodepb.ConfigChange{Key: "segment.ms"}),
		},
		kerr.InvalidConfig: {
			changing(image.ConfigResource{Type: image.ResourceGroup, Name: "g"}, change(configSet, "share.auto.offset.reset", "earliest")),
			changing(image.ConfigResource{Type: image.ResourceGroup, Name: "g"}, change(configSet, "consumer.session.timeout.ms", "0")),
			changing(topic, good, change(configSet, "no.such", "1")),
			changing(topic, good, change(configSet, minISRKey, "0")),
			changing(topic, good, change(configAppend, "segment.ms", "1")),
			changing(topic, good, change(configAppend, "cleanup.policy", "shred")),
			changing(topic, change(configSet, "leader.replication.throttled.replicas", strings.Repeat("0:1,", 9000)+"0:2")),
			changing(brokerResource("1"), change(configSet, minISRKey, "1")),
		},
	} {
		for _, request := range requests {
			out := c.AlterConfigs(c.img, alteration(request))
			wantCode(t, want, out.Reply.GetAlterConfigs().GetResults()[0].GetError())
			assert.Empty(t, out.Records)
		}
	}
}

func TestReplacingDropsTheOtherSettings(t *testing.T) {
	c := withTopic(t)
	topic := image.TopicResource("t")
	c.set(topic, "retention.ms", "1")
	c.set(topic, "max.compaction.lag.ms", "1")
	replace := func(resource image.ConfigResource, changes ...*nodepb.ConfigChange) *nodepb.Error {
		request := alteration(changing(resource, changes...))
		request.GetAlterConfigs().Replace = true
		return c.apply(c.AlterConfigs(c.img, request)).Reply.GetAlterConfigs().GetResults()[0].GetError()
	}
	longLag := change(configSet, "min.compaction.lag.ms", "2")
	wantCode(t, kerr.InvalidConfig, c.alter(topic, longLag))
	assert.Nil(t, replace(topic, longLag))
	assert.Equal(t, []image.Config{{Resource: topic, Key: "min.compaction.lag.ms", Value: "2"}}, slices.Collect(c.img.Configs().Of(topic)))

	assert.Nil(t, replace(image.ClusterResource()))
	c.set(image.ClusterResource(), minISRKey, "2")
	wantCode(t, kerr.InvalidConfig, replace(image.ClusterResource()))
}

func TestABrokersOwnKeysAreBounded(t *testing.T) {
	c := withTopic(t)
	var changes []*nodepb.ConfigChange
	for i := range maxSettings {
		changes = append(changes, change(configSet, "own."+strconv.Itoa(i), "1"))
	}
	assert.Nil(t, c.alter(image.ClusterResource(), changes...))
	wantCode(t, kerr.PolicyViolation, c.alter(image.ClusterResource(), change(configSet, "one.more", "1")))
	assert.Nil(t, c.alter(image.ClusterResource(), change(configSet, "one.more", "1"), change(configDelete, "own.0", "")))
	wantCode(t, kerr.InvalidRequest, c.alter(brokerResource("1"), change(configSet, strings.Repeat("k", maxKeyBytes+1), "1")))
}

func TestResourcesAreAlteredApart(t *testing.T) {
	c := withTopic(t)
	set := change(configSet, "log.retention.ms", "5")
	out := c.apply(c.AlterConfigs(c.img, alteration(
		changing(brokerResource("1"), set), changing(brokerResource("1"), set), changing(brokerResource("2"), set),
		changing(image.TopicResource("t"), set), changing(image.ClusterResource(), set),
	)))
	for i, want := range []*kerr.Error{kerr.InvalidRequest, kerr.InvalidRequest, nil, kerr.InvalidConfig, nil} {
		wantCode(t, want, out.Reply.GetAlterConfigs().GetResults()[i].GetError())
	}
	assert.Equal(t, "changed log.retention.ms of broker 2, log.retention.ms of the cluster", out.Cause.GetSummary())
}

func TestConfigOperations(t *testing.T) {
	const key = "cleanup.policy"
	c, topic := withTopic(t), image.TopicResource("t")
	for _, step := range []struct {
		change *nodepb.ConfigChange
		want   string
		writes bool
	}{
		{change(configAppend, key, " compact"), "delete,compact", true}, // to the default
		{change(configAppend, key, "compact,delete"), "delete,compact", false},
		{change(configSubtract, key, "delete"), "compact", true},
		{change(configSet, key, " delete "), "delete", true},
		{change(configSet, key, "delete"), "delete", false},
		{change(configDelete, key, ""), "", true},
		{change(configDelete, key, ""), "", false},
	} {
		before := c.img
		wantCode(t, nil, c.alter(topic, step.change))
		assert.Equal(t, step.want, c.config(topic, key))
		assert.Equal(t, step.writes, c.img != before, step.change)
	}
}

func TestMinISRChangeClearsELR(t *testing.T) {
	for _, resource := range []image.ConfigResource{image.TopicResource("t"), image.ClusterResource()} {
		c := withTopic(t)
		c.create(automatic("own", 1, 3, minISRKey+"=2"))
		c.fence(3, 2)
		c.set(resource, minISRKey, "2")
		c.want("leader=1 isr=[1] elr=[2]") // it was 2 already
		c.set(resource, minISRKey, "3")
		c.want("leader=1 isr=[1] last=[2]")
		c.set(resource, minISRKey, "1")
		c.want("leader=1 isr=[1]")
		assert.Equal(t, image.BrokerListOf(2), c.partition("own", 0).ELR)
	}
}

func TestLeaderlessPartitionRecoversAfterMinISRChange(t *testing.T) {
	c := withTopic(t)
	c.set(image.TopicResource("t"), minISRKey, "1")
	c.fence(3, 2, 1)
	wantCode(t, nil, c.alter(image.TopicResource("t"), change(configDelete, minISRKey, "")))
	c.want("leader=-1 isr=[] last=[1]")
	c.unfence(1)
	c.report(1, logOf(c.partition("t", 0), 0, 5))
	c.want("leader=1 isr=[1] recovering")
}

func TestMinISRChangeIsWholeOrRefused(t *testing.T) {
	c := newCluster(t, 3)
	c.create(automatic("t", 1000, 3))
	c.fence(3, 2)
	before := c.img
	c.MaxBytes = 1000
	wantCode(t, kerr.PolicyViolation, c.alter(image.ClusterResource(), change(configSet, minISRKey, "1")))
	assert.Same(t, before, c.img)
}
