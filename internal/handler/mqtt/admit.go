package mqtt

import (
	"strings"

	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/mqtt/message"
	"github.com/balsa/balsa/internal/mqtt/packet"
	"github.com/balsa/balsa/internal/security/acl"
	"github.com/balsa/balsa/internal/topicname"
)

// batchOverhead is the most that a batch of one record has beside its key, value and headers.
const batchOverhead = batch.HeaderSize + 16

// mayPublish returns nil if nothing speaks against a message for a log. It does not leave the size to the leader, since that would come too late
// for a will, and for a retained message, which is written twice.
func (s *server) mayPublish(topics *ownTopics, access acl.Access, log string, m *packet.Message, headers batch.Headers) *packet.Error {
	size := len(m.Topic) + len(m.Payload) + len(headers)
	if first, _, _ := strings.Cut(m.Topic, "/"); first == "$SYS" || first == "$share" {
		return packet.Errorf(packet.NotAuthorized, "topics under %s are not for clients", first)
	} else if refusal := access.Refusal(acl.Write, acl.Topic(log)); refusal != nil {
		return packet.Errorf(packet.NotAuthorized, "%v", refusal)
	}
	most := topics.byName[log].maxBytes
	if m.Retain && topics.byName[topicname.Retained].maxBytes < most {
		log, most = topicname.Retained, topics.byName[topicname.Retained].maxBytes
	}
	if size+batchOverhead > most {
		return packet.Errorf(packet.NotTaken, "its record takes %d bytes, and the max.message.bytes of %s is %d", size+batchOverhead, log, most)
	} else if m.Retain && len(m.Payload) > 0 && !s.retained.HasRoom(m.Topic, message.Overhead+size) {
		return packet.Errorf(packet.OverQuota, "the retained messages have reached %smax.retained.bytes", SettingsPrefix)
	}
	return nil
}
