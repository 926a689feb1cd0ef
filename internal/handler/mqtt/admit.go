package mqtt

import (
	"strconv"
	"strings"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/configdef"
	"github.com/balsa/balsa/internal/mqtt/message"
	"github.com/balsa/balsa/internal/mqtt/packet"
	"github.com/balsa/balsa/internal/security/acl"
	"github.com/balsa/balsa/internal/topicname"
)

const (
	maxBytesKey = "max.message.bytes"
	// batchOverhead is the most that a batch of one record has beside its key, value and headers.
	batchOverhead = batch.HeaderSize + 16
)

// sizeLimits has the max.message.bytes of each needed topic, as of some settings.
type sizeLimits struct {
	image  *image.MetadataImage
	byName map[string]int
}

func (s *server) sizeLimit(img *image.MetadataImage, topic string) int {
	limits := s.sizeLimits.Load()
	if limits == nil || limits.image != img {
		limits = &sizeLimits{img, map[string]int{}}
		resolver := configdef.Resolver{Configs: img.Configs(), NodeID: s.node.ID, Static: s.node.Settings}
		for _, name := range s.needed {
			own := map[string]string{}
			for config := range img.Configs().Of(image.TopicResource(name)) {
				own[config.Key] = config.Value
			}
			for _, entry := range resolver.Topic(own, 0) {
				if entry.Key == maxBytesKey && entry.Value != nil {
					limits.byName[name], _ = strconv.Atoi(*entry.Value) // it was checked when it was set
				}
			}
		}
		s.sizeLimits.Store(limits)
	}
	return limits.byName[topic]
}

// mayPublish returns nil if nothing speaks against a message. It does not leave the size to the leader, since that would come too late
// for a will, and for a retained message, which is written twice.
func (s *server) mayPublish(img *image.MetadataImage, access acl.Access, m *packet.Message, headers batch.Headers) *packet.Error {
	log, size := s.routes.LogOf(m.Topic), len(m.Topic)+len(m.Payload)+len(headers)
	if first, _, _ := strings.Cut(m.Topic, "/"); first == "$SYS" || first == "$share" {
		return packet.Errorf(packet.NotAuthorized, "topics under %s are not for clients", first)
	} else if refusal := access.Refusal(acl.Write, acl.Topic(log)); refusal != nil {
		return packet.Errorf(packet.NotAuthorized, "%v", refusal)
	}
	most := s.sizeLimit(img, log)
	if m.Retain && s.sizeLimit(img, topicname.Retained) < most {
		log, most = topicname.Retained, s.sizeLimit(img, topicname.Retained)
	}
	if size+batchOverhead > most {
		return packet.Errorf(packet.NotTaken, "its record takes %d bytes, and the %s of %s is %d", size+batchOverhead, maxBytesKey, log, most)
	} else if m.Retain && len(m.Payload) > 0 && !s.retained.HasRoom(m.Topic, message.Overhead+size) {
		return packet.Errorf(packet.OverQuota, "the retained messages have reached %smax.retained.bytes", SettingsPrefix)
	}
	return nil
}
