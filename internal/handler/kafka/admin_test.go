package kafka

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
)

func TestPagesCoverEveryPartitionOnce(t *testing.T) {
	for _, limit := range []int32{0, 1, 2, 3, 2000} {
		f := start(t, map[string]string{"max.request.partition.size.limit": "3"})
		request := &kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: limit}
		var seen []string
		for range 5 {
			page, before := ask[*kmsg.DescribeTopicPartitionsResponse](f, request), len(seen)
			for _, topic := range page.Topics {
				for _, p := range topic.Partitions {
					seen = append(seen, fmt.Sprintf("%s/%d led by %d", *topic.Topic, p.Partition, p.LeaderID))
				}
			}
			assert.LessOrEqual(t, len(seen)-before, int(min(max(limit, 1), 3)))
			if page.NextCursor == nil {
				break
			}
			request.Cursor = &kmsg.DescribeTopicPartitionsRequestCursor{Topic: page.NextCursor.Topic, Partition: page.NextCursor.Partition}
		}
		// Broker 3 leads orders/1, but lacks the caller's listener.
		assert.Equal(t, []string{"__consumer_offsets/0 led by 2", "orders/0 led by 1", "orders/1 led by -1", "orders/2 led by -1"}, seen)
	}
}

func (f *fixture) set(kind kmsg.ConfigResourceType, name, key, value string) (code int16, message string) {
	result := ask[*kmsg.IncrementalAlterConfigsResponse](f, &kmsg.IncrementalAlterConfigsRequest{
		Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
			ResourceType: kind, ResourceName: name, Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: key, Value: &value}},
		}},
	}).Resources[0]
	return result.ErrorCode, orNull(result.ErrorMessage)
}

func TestTheLogLevelNeedsNoController(t *testing.T) {
	f := start(t, nil)
	code, _ := f.set(kmsg.ConfigResourceTypeBrokerLogger, "2", "root", "DEBUG")
	assert.Zero(t, code)
	assert.Equal(t, slog.LevelDebug, f.fake.level.Level())
	assert.Equal(t, "DEBUG", *f.describe(kmsg.ConfigResourceTypeBrokerLogger, "2").Configs[0].Value)

	code, message := f.set(kmsg.ConfigResourceTypeBrokerLogger, "2", "kafka.server", "WARN")
	assert.EqualValues(t, 40, code)
	assert.Contains(t, message, "the only one is root")
	assert.Nil(t, f.fake.request)
}

func TestABrokerHoldsAChangeToItsOtherSettings(t *testing.T) {
	f := start(t, map[string]string{"group.consumer.max.assignment.interval.ms": "5000"})
	code, message := f.set(kmsg.ConfigResourceTypeBroker, "", "group.consumer.assignment.interval.ms", "5001")
	assert.EqualValues(t, 42, code)
	assert.Contains(t, message, "at most group.consumer.max.assignment.interval.ms, which is 5000")
	assert.Nil(t, f.fake.request)

	_, message = f.set(kmsg.ConfigResourceTypeBroker, "2", "group.consumer.assignment.interval.ms", "5000")
	assert.Equal(t, "no quorum", message, "it was passed on")

	// Another broker, with other settings, may have let this through.
	f.replay(image.Config{Resource: image.ClusterResource(), Key: "group.consumer.assignment.interval.ms", Value: "6000"}.Record())
	_, message = f.set(kmsg.ConfigResourceTypeBroker, "2", "log.cleaner.threads", "0")
	assert.Contains(t, message, "at least 1 of log.cleaner.threads")
	_, message = f.set(kmsg.ConfigResourceTypeBroker, "2", "log.cleaner.threads", "2")
	assert.Equal(t, "no quorum", message)
	_, message = f.set(kmsg.ConfigResourceTypeBroker, "02", "log.cleaner.threads", "2")
	assert.Contains(t, message, "this is node 2")
}

func TestDocumentationSaysWhetherABrokerKeyHasAnEffect(t *testing.T) {
	f := start(t, nil)
	f.replay(image.Config{Resource: image.ClusterResource(), Key: "config.providers", Value: "env"}.Record(),
		image.Config{Resource: image.ClusterResource(), Key: "listener.name.external.max.connections", Value: "9"}.Record())
	described := ask[*kmsg.DescribeConfigsResponse](f, &kmsg.DescribeConfigsRequest{
		Version: 4, IncludeDocumentation: true, Resources: []kmsg.DescribeConfigsRequestResource{{
			ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: "2",
			ConfigNames: []string{"num.io.threads", "max.connections", "listener.name.external.max.connections", "config.providers"},
		}},
	}).Resources[0]
	assert.Equal(t, []string{
		"On this node it has an effect only among the settings that it starts with.", "It has an effect in balsa.",
		"It has an effect in balsa.", "It has no effect in balsa (only for a JVM).",
	},
		each(described.Configs, func(c kmsg.DescribeConfigsResponseResourceConfig) string { return *c.Documentation }))
}

func TestOnlyBalsasFeaturesReachTheController(t *testing.T) {
	f := start(t, nil)
	f.fake.answers(&nodepb.SubmitResponse{}, nil)
	update := func(kafkaLevel int16) int16 {
		return ask[*kmsg.UpdateFeaturesResponse](f, &kmsg.UpdateFeaturesRequest{Version: 2, FeatureUpdates: []kmsg.UpdateFeaturesRequestFeatureUpdate{
			{Feature: image.MetadataVersion, MaxVersionLevel: 2, UpgradeType: 2},
			{Feature: "metadata.version", MaxVersionLevel: kafkaLevel, UpgradeType: 1},
		}}).ErrorCode
	}
	assert.EqualValues(t, 95, update(32))
	assert.Nil(t, f.fake.request)
	assert.Zero(t, update(33))
	assert.Equal(t, []string{"balsa.metadata.version 2 true"}, each(f.fake.request.GetUpdateFeatures().GetUpdates(),
		func(u *nodepb.FeatureUpdate) string {
			return fmt.Sprintf("%s %d %t", u.Name, u.Level, u.AllowDowngrade)
		}))
}

func TestMetadataCreatesTopicsWithoutWaitingForTheController(t *testing.T) {
	f := start(t, map[string]string{"num.partitions": "7"})
	submitted := make(chan *nodepb.SubmitRequest, 2)
	f.fake.decide = func(ctx context.Context, request *nodepb.SubmitRequest) (*nodepb.SubmitResponse, error) {
		submitted <- request
		<-ctx.Done() // the controller never answers
		return nil, ctx.Err()
	}
	wish := func(names ...string) {
		request := &kmsg.MetadataRequest{Version: 12, AllowAutoTopicCreation: true}
		for _, name := range names {
			request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
		}
		require.Len(t, ask[*kmsg.MetadataResponse](f, request).Topics, len(names))
	}
	wish("orders", "new", "bad name", "__transaction_state")
	assert.Equal(t, []string{"__transaction_state 50", "new 7"}, each((<-submitted).GetCreateTopics().GetTopics(),
		func(topic *nodepb.NewTopic) string { return fmt.Sprint(topic.Name, " ", topic.Partitions) }))

	var many []string
	for i := range 2 * maxWishes {
		many = append(many, fmt.Sprint("t", i))
	}
	wish(many...)
	f.wishes.mu.Lock()
	defer f.wishes.mu.Unlock()
	assert.Len(t, f.wishes.wishes, maxWishes)
}

func TestAnEchoOfBadTextFitsItsField(t *testing.T) {
	response := ask[*kmsg.MetadataResponse](start(t, nil),
		&kmsg.MetadataRequest{Version: 4, Topics: []kmsg.MetadataRequestTopic{{Topic: new(strings.Repeat("\xff", 20_000))}}})
	assert.Equal(t, strings.Repeat("\uFFFD", 32767/3), *response.Topics[0].Topic)
}

func TestAVoterIsAddedAtTheListenerThatControllersUse(t *testing.T) {
	f := start(t, nil)
	f.fake.answers(&nodepb.SubmitResponse{}, nil)
	add := func(names ...string) int16 {
		request := &kmsg.AddRaftVoterRequest{Version: 1, VoterID: 8, VoterDirectoryID: [16]byte{1}}
		for i, name := range names {
			request.Listeners = append(request.Listeners, kmsg.AddRaftVoterRequestListener{Name: name, Host: "::1", Port: uint16(i + 1)})
		}
		return ask[*kmsg.AddRaftVoterResponse](f, request).ErrorCode
	}
	assert.Equal(t, kerr.InvalidRequest.Code, add("", "OTHER"))
	assert.Zero(t, add("OTHER", "quorum"))
	assert.Equal(t, "[::1]:2", f.fake.request.GetChangeQuorum().GetAdd().GetAddress())
}
