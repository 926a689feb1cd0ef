package coordinator

import (
	"errors"
	"time"

	"github.com/balsa/balsa/broker/internal/coordinator/session"
	"github.com/balsa/balsa/client"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/pb/sessionpb"
	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/internal/security/acl"
)

// beginWills gives each will that is due a goroutine, until it is written. Those that wait together share their batches.
func (c *SessionCoordinator) beginWills(s *shard[*session.Machine]) {
	for _, will := range s.machine.TakeWills() {
		committed := s.committed
		s.helpers.Go(func() {
			if committed(s.life) != nil { // the next load takes it up again
				return
			}
			if err := c.fire(s, will); err != nil && s.life.Err() == nil {
				c.logger.Log(s.life, c.warnings.Level(), "a will is dropped", "client_id", will.ID, "error", err)
			}
			_ = s.step(func(m *session.Machine) error { m.Fired(will.ID); return nil }) // as it does if this fails
		})
	}
}

// fire tries until the will is written or refused, or the shard ends.
func (c *SessionCoordinator) fire(s *shard[*session.Machine], will session.Will) error {
	err := c.config.Node.Security.Policy.For(c.config.Image(), will.Principal, will.Address).Check(acl.Write, acl.Topic(will.Record.GetTopic()))
	if err == nil && will.Retained != nil {
		err = c.write(s, will.Retained)
	}
	if err == nil {
		err = c.write(s, will.Record)
	}
	return err
}

func (c *SessionCoordinator) write(s *shard[*session.Machine], r *sessionpb.Record) error {
	for {
		topic := c.config.Image().Topics().ByName(r.Topic)
		if topic == nil {
			return errors.New("there is no topic " + r.Topic)
		}
		entries := []records.Entry{{
			Partition: records.Partition{Topic: topic.ID(), Index: client.PartitionOf(r.Key, topic.PartitionCount())},
			Key:       r.Key, Value: r.Value, Headers: r.Headers,
		}}
		c.config.Logs.Write(0, entries)
		err := entries[0].Err
		if _, refused := errors.AsType[*nodepb.Error](err); refused || err == nil || notify.Sleep(s.life, time.Second, nil) != nil {
			return err
		}
	}
}
