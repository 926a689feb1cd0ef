package mqtt

import (
	"context"
	"crypto/rand"
	"errors"
	"math"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/broker/protocol"
	"github.com/balsa/balsa/internal/mqtt/message"
	"github.com/balsa/balsa/internal/mqtt/packet"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/pb/sessionpb"
	"github.com/balsa/balsa/internal/quota"
	"github.com/balsa/balsa/internal/security/acl"
	"github.com/balsa/balsa/internal/topicname"
)

const maxClientIDBytes = 1024

// open takes a connection up to its CONNACK.
func (c *connection) open() error {
	_ = c.conn.SetDeadline(time.Now().Add(connectWait))
	first, err := c.in.peek()
	if err == nil && first == 'G' { // of GET, and the first byte of no packet
		err = c.upgrade()
	}
	if err != nil {
		return err
	}
	p, err := c.reader.Read()
	if err != nil {
		return err
	}
	c.heard = true
	return aside(func() error { return c.connect(p.(*packet.Connect)) })
}

func (c *connection) connect(p *packet.Connect) error {
	s := c.server
	c.mostBytes, c.window = int(min(p.MaximumPacketBytes, math.MaxInt32)), min(int(p.ReceiveMaximum), s.maxInFlight)
	c.keepAlive = time.Duration(p.KeepAliveSeconds) * time.Second
	connack := &packet.Connack{
		ReceiveMaximum: uint16(s.maxInFlight), AliasMaximum: maxAliases, MaximumPacketBytes: uint32(s.maxPacketBytes), NoSharedSubscriptions: true,
	}
	switch {
	case p.AuthMethod != nil:
		return packet.Errorf(packet.BadAuthMethod, "there is no enhanced authentication; give a user name and a password")
	case len(p.ClientID) > maxClientIDBytes:
		return packet.Errorf(packet.BadClientID, "the client id has %d bytes, and the most is %d", len(p.ClientID), maxClientIDBytes)
	case p.ClientID == "":
		p.ClientID = "auto" + rand.Text()[:19]
		connack.AssignedClientID = p.ClientID
	}
	if p.SessionExpirySeconds > s.maxSessionExpiry {
		p.SessionExpirySeconds, connack.SessionExpirySeconds = s.maxSessionExpiry, &s.maxSessionExpiry
	}
	c.caller.ClientID = p.ClientID
	if err := c.logIn(p); err != nil {
		return err
	}
	claimed, err := c.claim(p)
	if err == nil {
		err = c.restore(claimed)
	}
	if err != nil {
		return err
	}
	connack.SessionPresent = claimed.Resumed
	if err := c.reply(connack); err != nil {
		return err
	}
	c.accepted = true
	c.letSend()
	return nil
}

func (c *connection) logIn(p *packet.Connect) error {
	s := c.server
	switch {
	case p.User != nil && s.hasUsers():
		caller, err := s.service.Authenticate(c.ctx, c.caller, *p.User, string(p.Password))
		if err != nil {
			return packet.Errorf(packet.BadLogin, "%v", err)
		}
		c.caller = caller
	case c.caller.Principal == protocol.Anonymous && !s.allowAnonymous:
		return packet.Errorf(packet.NotAuthorized, "a client must log in as one of the cluster's users, since %sallow.anonymous is false", SettingsPrefix)
	}
	return nil
}

func (s *server) hasUsers() bool {
	for range s.service.Image().SCRAM().All() {
		return true
	}
	return false
}

func (c *connection) claim(p *packet.Connect) (*nodepb.ClaimSessionResponse, error) {
	s := c.server
	access := s.service.Access(c.caller)
	head := &sessionpb.Head{Lease: c.lease, Principal: strings.ToValidUTF8(c.caller.Principal, "?"), ExpirySeconds: p.SessionExpirySeconds}
	topics, err := s.haveTopics(c.ctx, c.caller)
	if err != nil {
		return nil, c.unavailable(err)
	}
	if p.Will != nil {
		head.Will = c.willOf(p)
		record := head.Will.Record
		if refusal := s.mayPublish(topics, access, s.routes.LogOf(p.Will.Topic), p.Will, record.Headers); refusal != nil {
			return nil, packet.Errorf(refusal.Reason, "the will is refused: %s", refusal.Text)
		} else if err := c.throttle(quota.ProducedBytes, len(record.Key)+len(record.Value)+len(record.Headers)); err != nil {
			return nil, err
		}
	}
	// A claim that was cut short could arrive after the release.
	ctx, cancel := context.WithTimeout(s.storing, clusterWait)
	defer cancel()
	defer context.AfterFunc(c.node, cancel)()
	claimed, err := s.service.Sessions().Claim(ctx, &nodepb.ClaimSessionRequest{
		Id: p.ClientID, Head: head, Clean: p.CleanStart, Overrule: access.May(acl.Alter, acl.Cluster),
	})
	_, refused := errors.AsType[*nodepb.Error](err)
	c.farewell = farewell{claimed: !refused, expirySeconds: p.SessionExpirySeconds}
	c.durable = p.SessionExpirySeconds > 0
	return claimed, c.sessionError(err)
}

// sessionError returns nil for nil.
func (c *connection) sessionError(err error) error {
	switch refusal, _ := errors.AsType[*nodepb.Error](err); int16(refusal.GetCode()) {
	case kerr.GroupAuthorizationFailed.Code:
		return packet.Errorf(packet.NotAuthorized, "%v", err)
	case kerr.PolicyViolation.Code:
		return packet.Errorf(packet.OverQuota, "%v", err)
	case kerr.FencedInstanceID.Code:
		return packet.Errorf(packet.TakenOver, "%v", err)
	}
	return c.unavailable(err)
}

func (c *connection) willOf(p *packet.Connect) *sessionpb.Will {
	m := p.Will
	key, headers := []byte(m.Topic), message.Headers(m, p.ClientID)
	will := &sessionpb.Will{
		DelaySeconds: p.WillDelaySeconds, Address: c.caller.Address,
		Record: &sessionpb.Record{Topic: c.server.routes.LogOf(m.Topic), Key: key, Value: append([]byte{}, m.Payload...), Headers: headers},
	}
	if m.Retain {
		will.Retained = &sessionpb.Record{Topic: topicname.Retained, Key: key, Value: retainedValue(m), Headers: headers}
	}
	return will
}
