package kafka

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/image"
)

func (f *fixture) describe(kind kmsg.ConfigResourceType, name string, keys ...string) kmsg.DescribeConfigsResponseResource {
	return ask[*kmsg.DescribeConfigsResponse](f, &kmsg.DescribeConfigsRequest{
		Version: 4, IncludeSynonyms: true, IncludeDocumentation: true,
		Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: name, ConfigNames: keys}},
	}).Resources[0]
}

func lines(resource kmsg.DescribeConfigsResponseResource) []string {
	return each(resource.Configs, func(c kmsg.DescribeConfigsResponseResourceConfig) string {
		return fmt.Sprintf("%s=%s %s", c.Name, orNull(c.Value), c.Source)
	})
}

func TestDescribeTopicConfigs(t *testing.T) {
	f := start(t, map[string]string{"log.segment.bytes": "2000000"})
	f.replay(image.Config{Resource: image.TopicResource("orders"), Key: "segment.bytes", Value: "3000000"}.Record())
	described := f.describe(kmsg.ConfigResourceTypeTopic, "orders", "segment.bytes", "min.insync.replicas", "unknown")
	assert.Equal(t, []string{"min.insync.replicas=2 DEFAULT_CONFIG", "segment.bytes=3000000 DYNAMIC_TOPIC_CONFIG"},
		lines(described))
	segment := described.Configs[1]
	assert.Equal(t, []kmsg.DescribeConfigsResponseResourceConfigConfigSynonym{
		{Name: "segment.bytes", Value: new("3000000"), Source: kmsg.ConfigSourceDynamicTopicConfig},
		{Name: "log.segment.bytes", Value: new("2000000"), Source: kmsg.ConfigSourceStaticBrokerConfig},
		{Name: "log.segment.bytes", Value: new("1073741824"), Source: kmsg.ConfigSourceDefaultConfig},
	}, segment.ConfigSynonyms)
	assert.Equal(t, kmsg.ConfigTypeInt, segment.ConfigType)
	assert.False(t, segment.ReadOnly)
	assert.NotEmpty(t, *segment.Documentation)

	assert.Contains(t, lines(f.describe(kmsg.ConfigResourceTypeTopic, "__consumer_offsets")),
		"min.insync.replicas=1 DEFAULT_CONFIG")
}

func TestDescribeBrokerConfigs(t *testing.T) {
	f := start(t, map[string]string{"ssl.key.password": "hunter2", "acme.token": "hunter2", "log.retention.hours": "1"})
	f.replay(image.Config{Resource: image.ClusterResource(), Key: "message.max.bytes", Value: "5"}.Record())
	assert.Equal(t, []string{"message.max.bytes=5 DYNAMIC_DEFAULT_BROKER_CONFIG"},
		lines(f.describe(kmsg.ConfigResourceTypeBroker, "")))

	described := f.describe(kmsg.ConfigResourceTypeBroker, "2")
	assert.Subset(t, lines(described), []string{
		"node.id=2 STATIC_BROKER_CONFIG", "delete.topic.enable=true DEFAULT_CONFIG", "broker.rack=null DEFAULT_CONFIG",
		"default.replication.factor=3 DEFAULT_CONFIG", "min.insync.replicas=2 DEFAULT_CONFIG",
		"log.retention.hours=1 STATIC_BROKER_CONFIG", "message.max.bytes=5 DYNAMIC_DEFAULT_BROKER_CONFIG",
		"ssl.key.password=null STATIC_BROKER_CONFIG", "acme.token=null STATIC_BROKER_CONFIG",
	})
	whole := kmsg.DescribeConfigsResponse{Version: 4, Resources: []kmsg.DescribeConfigsResponseResource{described}}
	assert.NotContains(t, string(whole.AppendTo(nil)), "hunter2")
	assert.Equal(t, []string{"acme.token true true", "message.max.bytes false false", "node.id true false"},
		each(f.describe(kmsg.ConfigResourceTypeBroker, "2", "node.id", "acme.token", "message.max.bytes").Configs,
			func(c kmsg.DescribeConfigsResponseResourceConfig) string {
				return fmt.Sprintf("%s %t %t", c.Name, c.ReadOnly, c.IsSensitive)
			}))
}

func TestDescribeConfigsRefusals(t *testing.T) {
	f := start(t, nil)
	assert.EqualValues(t, 3, f.describe(kmsg.ConfigResourceTypeTopic, "absent").ErrorCode)
	assert.EqualValues(t, 17, f.describe(kmsg.ConfigResourceTypeTopic, "..").ErrorCode)
	assert.EqualValues(t, 42, f.describe(kmsg.ConfigResourceTypeBroker, "1").ErrorCode)
	assert.EqualValues(t, 42, f.describe(kmsg.ConfigResourceTypeBroker, "two").ErrorCode)
	assert.EqualValues(t, 42, f.describe(kmsg.ConfigResourceTypeBrokerLogger, "1").ErrorCode)
}
