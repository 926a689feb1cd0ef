package kafka

import (
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/config"
	"github.com/balsa/balsa/internal/configdef"
	"github.com/balsa/balsa/internal/pb/nodepb"
)

// checkGroupBounds refuses a change to a group's settings that goes beyond this node's bounds. The controller, which
// checks the rest, does not know those.
func (c *call) checkGroupBounds(change *nodepb.ResourceChange, replace bool) *nodepb.Error {
	bounds := map[string]config.Allowed{
		configdef.GroupSessionKey: c.node.Groups.ConsumerSession, configdef.GroupHeartbeatKey: c.node.Groups.ConsumerHeartbeat,
	}
	proposed := map[string]time.Duration{}
	for key, allowed := range bounds {
		proposed[key] = allowed.Usual
		own, _ := c.service.Image().Configs().Get(resourceOf(change), key)
		if d, isNumber := millisOf(own.Value); isNumber && !replace {
			proposed[key] = max(allowed.Min, min(d, allowed.Max))
		}
	}
	for _, setting := range change.Changes {
		allowed, known := bounds[setting.Key]
		d, isNumber := millisOf(setting.GetValue())
		switch operation := kmsg.IncrementalAlterConfigOp(setting.Operation); {
		case known && operation == kmsg.IncrementalAlterConfigOpDelete:
			proposed[setting.Key] = allowed.Usual
		case !known || !isNumber || operation != kmsg.IncrementalAlterConfigOpSet:
		case allowed.Contains(d):
			proposed[setting.Key] = d
		default:
			name := strings.TrimPrefix(setting.Key, "consumer.")
			return refusal(kerr.InvalidConfig, "%s must be from %d to %d, which are group.consumer.min.%s and group.consumer.max.%[4]s",
				setting.Key, allowed.Min.Milliseconds(), allowed.Max.Milliseconds(), name)
		}
	}
	if session, heartbeat := proposed[configdef.GroupSessionKey], proposed[configdef.GroupHeartbeatKey]; session <= heartbeat {
		return refusal(kerr.InvalidConfig, "%s would be %d, and must be above %s, which would be %d",
			configdef.GroupSessionKey, session.Milliseconds(), configdef.GroupHeartbeatKey, heartbeat.Milliseconds())
	}
	return nil
}

func millisOf(value string) (time.Duration, bool) {
	ms, err := strconv.ParseInt(strings.TrimSpace(value), 10, 32)
	return time.Duration(ms) * time.Millisecond, err == nil
}

// configuredGroups lists the groups that have settings of their own.
func configuredGroups(img *image.MetadataImage) (names []string) {
	for setting := range img.Configs().All() {
		if of := setting.Resource; of.Type == image.ResourceGroup && (len(names) == 0 || names[len(names)-1] != of.Name) {
			names = append(names, of.Name)
		}
	}
	return names
}
