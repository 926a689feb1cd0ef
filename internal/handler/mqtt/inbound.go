package mqtt

import (
	"cmp"
	"errors"
	"sync"

	"github.com/balsa/balsa/client"
	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/mqtt/message"
	"github.com/balsa/balsa/internal/mqtt/packet"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/quota"
	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/internal/security/acl"
	"github.com/balsa/balsa/internal/topicname"
)

const (
	maxAliases = 16
	// maxRunBytes bounds a run, in which aliases could make much of few bytes.
	maxRunBytes = 256 << 10
)

// inbound is the reader's state.
type inbound struct {
	aliases *[maxAliases]string
	// plainHeaders has, by QoS, those of a message without properties.
	plainHeaders [3]batch.Headers
	// run is nil while nothing is to be done.
	run *run
}

// run is what has been read and not yet answered.
type run struct {
	// topics and access are those that its messages are routed and judged by.
	topics *ownTopics
	access acl.Access

	entries []records.Entry
	// retained has the entries for the retained messages, and twins the index of each one's in entries.
	retained []records.Entry
	twins    []int
	bytes    int
	answers  []answer
	// mustSave says that the session must be stored before anything is written or answered, and wake that the sender may have room.
	mustSave, wake bool
	out            []byte
}

// answer is owed for a packet, though it has no Type for a message of QoS 0.
type answer struct {
	packet.Ack
	// entry is the index of the record that it depends on, or -1.
	entry   int
	refusal *packet.Error
}

var runs = sync.Pool{New: func() any { return new(run) }}

func (c *connection) currentRun() *run {
	if c.inbound.run == nil {
		c.inbound.run = runs.Get().(*run)
	}
	return c.inbound.run
}

func (r *run) recycle() {
	clear(r.entries)
	clear(r.retained)
	*r = run{entries: r.entries[:0], retained: r.retained[:0], twins: r.twins[:0], answers: r.answers[:0], out: r.out[:0]}
	runs.Put(r)
}

func (in *inbound) resolveAlias(p *packet.Publish) error {
	switch {
	case p.Alias == 0:
		return nil
	case p.Alias > maxAliases:
		return packet.Errorf(packet.BadTopicAlias, "a topic alias is %d, and the most is %d", p.Alias, maxAliases)
	case in.aliases == nil:
		in.aliases = new([maxAliases]string)
	}
	known := &in.aliases[p.Alias-1]
	if p.Topic = cmp.Or(p.Topic, *known); p.Topic == "" {
		return packet.Errorf(packet.ProtocolError, "the topic alias %d has not been given a topic", p.Alias)
	}
	*known = p.Topic
	return nil
}

func (c *connection) headersOf(m *packet.Message) batch.Headers {
	if !message.IsPlain(m) {
		return message.Headers(m, c.caller.ClientID)
	}
	plain := &c.inbound.plainHeaders[m.QoS]
	if *plain == nil {
		*plain = message.Headers(m, c.caller.ClientID)
	}
	return *plain
}

// retainedValue is a tombstone for an empty message.
func retainedValue(m *packet.Message) []byte {
	if len(m.Payload) == 0 {
		return nil
	}
	return m.Payload
}

// receive adds a message to the run.
func (c *connection) receive(p *packet.Publish) (err error) {
	if err := c.inbound.resolveAlias(p); err != nil {
		return err
	}
	a := answer{Ack: packet.Ack{Type: [...]packet.Type{1: packet.TypePuback, 2: packet.TypePubrec}[p.QoS], ID: p.ID}, entry: -1}
	had, again := c.state.received[p.ID] // which only the reader changes
	again = again && p.QoS == 2
	stamped := p.QoS == 2 && (c.durable && !again || had.stamp.Epoch > 0)
	if r := c.inbound.run; r != nil && len(r.entries) > 0 && (r.bytes > maxRunBytes || stamped != (r.entries[0].Stamp.Epoch > 0)) {
		if err := c.flush(); err != nil {
			return err
		}
	}
	r := c.currentRun()
	if r.topics == nil {
		if r.topics, err = c.server.haveTopics(c.ctx, c.caller); err != nil {
			return c.unavailable(err)
		}
		r.access = c.server.service.Access(c.caller)
	}
	name, headers := c.server.routes.LogOf(p.Topic), c.headersOf(&p.Message)
	if again && had.taken {
		r.answers = append(r.answers, a)
		return nil
	} else if a.refusal = c.server.mayPublish(r.topics, r.access, name, &p.Message, headers); a.refusal != nil {
		r.answers = append(r.answers, a)
		return c.flush() // which may end the connection, and what follows would then be stored and never acknowledged
	}
	log, key := r.topics.byName[name], []byte(p.Topic)
	entry := records.Entry{
		Partition: records.Partition{Topic: log.ID(), Index: client.PartitionOf(key, log.PartitionCount())},
		Key:       key, Value: p.Payload, Headers: headers,
	}
	if entry.Value == nil { // which would be a tombstone
		entry.Value = []byte{}
	}
	if p.QoS == 2 {
		if err := c.remember(p.ID, &entry); err != nil {
			return err
		}
	}
	if a.entry = len(r.entries); p.Retain {
		r.retained, r.twins = append(r.retained, records.Entry{
			Partition: records.Partition{Topic: r.topics.byName[topicname.Retained].ID()},
			Key:       key, Value: retainedValue(&p.Message), Headers: headers, Stamp: entry.Stamp,
		}), append(r.twins, a.entry)
	}
	r.entries, r.answers, r.bytes = append(r.entries, entry), append(r.answers, a), r.bytes+len(key)+len(entry.Value)+len(entry.Headers)
	return nil
}

// flush does all that the run calls for, and answers it.
func (c *connection) flush() error {
	r := c.inbound.run
	if r == nil {
		return nil
	}
	c.inbound.run = nil
	defer r.recycle()
	if r.wake {
		c.wakeSender()
	}
	if r.mustSave {
		if err := c.save(); err != nil {
			return err
		}
	}
	if len(r.entries) > 0 {
		if err := c.throttle(quota.ProducedBytes, r.bytes); err != nil {
			return err
		}
		c.store(r)
	}
	failure := c.answer(r)
	return cmp.Or(failure, c.write(r.out))
}

// store writes a retained message before its record. A subscription, which looks at them in the other order, so gets at least one of the two.
func (c *connection) store(r *run) {
	logs := c.server.service.Logs()
	if len(r.retained) > 0 {
		logs.Write(c.lease, r.retained)
	}
	// If one of those has failed, nothing is written that could overtake it.
	for i, kept := range r.retained {
		if kept.Err != nil {
			logs.Write(c.lease, r.entries[:r.twins[i]])
			for j := r.twins[i] + 1; j < len(r.entries); j++ {
				r.entries[j].Err = errors.New("a retained message before this one was not stored")
			}
			r.entries[r.twins[i]].Err = kept.Err
			return
		}
	}
	logs.Write(c.lease, r.entries)
}

// verdict is Busy for a record that may have been stored, or may be if it is sent again.
func verdict(err error) *packet.Error {
	if _, refused := errors.AsType[*nodepb.Error](err); refused {
		return packet.Errorf(packet.NotTaken, "%v", err)
	}
	return packet.Errorf(packet.Busy, "%v", err)
}

// answer fills the run's output, up to a failure that only the end of the connection can tell.
func (c *connection) answer(r *run) (failure error) {
	s, stored, forgotten := c.server, 0, false
	for _, a := range r.answers {
		if a.entry >= 0 && r.entries[a.entry].Err != nil {
			a.refusal = verdict(r.entries[a.entry].Err)
		} else if a.entry >= 0 {
			stored++
		}
		if a.refusal != nil && a.refusal.Reason != packet.Busy { // even after a failure, or its stamp would pass for stored
			s.metrics.dropped.WithLabelValues("refused").Inc()
			s.logger.Log(c.ctx, s.warnings.Level(), "a message is refused", "client", c.caller.Address, "client_id", c.caller.ClientID, "because", a.refusal.Text)
			a.Reason, forgotten = a.refusal.Reason, a.Type == packet.TypePubrec && c.forget(a.ID) || forgotten
		}
		switch {
		case failure != nil:
		case a.refusal != nil && (a.refusal.Reason == packet.Busy || c.reader.Version == packet.V3 && a.Type != 0):
			failure = a.refusal
		case a.Type != 0:
			r.out = a.Append(r.out, c.reader.Version)
		}
	}
	if s.metrics.received.Add(float64(stored)); forgotten {
		if err := c.save(); err != nil {
			r.out = nil
			return err
		}
	}
	return failure
}
