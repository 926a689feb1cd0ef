package kafka

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/configdef"
)

func TestGroupConfigsKeepToTheBrokersBounds(t *testing.T) {
	f := start(t, map[string]string{"group.consumer.min.session.timeout.ms": "6000", "group.consumer.session.timeout.ms": "20000"})
	f.replay(image.Config{Resource: image.ConfigResource{Type: image.ResourceGroup, Name: "g"}, Key: configdef.GroupHeartbeatKey, Value: "9000"}.Record())
	assert.Equal(t, []string{"consumer.heartbeat.interval.ms=9000 GROUP_CONFIG", "consumer.session.timeout.ms=20000 STATIC_BROKER_CONFIG"},
		lines(f.describe(kmsg.ConfigResourceTypeGroupConfig, "g")))

	setSession := func(value string) kmsg.IncrementalAlterConfigsResponseResource {
		return ask[*kmsg.IncrementalAlterConfigsResponse](f, &kmsg.IncrementalAlterConfigsRequest{
			Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
				ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: "g",
				Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: configdef.GroupSessionKey, Value: &value}},
			}},
		}).Resources[0]
	}
	for value, why := range map[string]string{
		"5999":  "must be from 6000 to 60000, which are group.consumer.min.session.timeout.ms and group.consumer.max.session.timeout.ms",
		"60001": "must be from 6000 to 60000",
		"9000":  "must be above consumer.heartbeat.interval.ms, which would be 9000",
	} {
		refused := setSession(value)
		assert.Equal(t, kerr.InvalidConfig.Code, refused.ErrorCode)
		assert.Contains(t, orNull(refused.ErrorMessage), why)
	}
	assert.Nil(t, f.fake.request)
	setSession("9001")
	assert.Len(t, f.fake.request.GetAlterConfigs().GetResources(), 1)
}
