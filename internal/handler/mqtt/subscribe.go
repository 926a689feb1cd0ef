package mqtt

import (
	"context"
	"math"
	"slices"
	"strings"

	"github.com/balsa/balsa/internal/mqtt/hub"
	"github.com/balsa/balsa/internal/mqtt/packet"
	"github.com/balsa/balsa/internal/mqtt/topics"
	"github.com/balsa/balsa/internal/security/acl"
)

const (
	// maxFilterBytes bounds those of one session, in which each level counts as levelBytes more.
	maxFilterBytes = 256 << 10
	levelBytes     = 16
)

func sizeOfFilter(filter string) int { return len(filter) + levelBytes*topics.Levels(filter) }

func isShared(f packet.Filter) bool { return strings.HasPrefix(f.Text, "$share/") }

func (c *connection) subscribe(p *packet.Subscribe) error {
	s := c.server
	if c.reader.Version == packet.V5 && slices.ContainsFunc(p.Filters, isShared) {
		return packet.Errorf(packet.NoSharing, "there are no shared subscriptions")
	}
	ctx, cancel := context.WithTimeout(c.ctx, clusterWait)
	defer cancel()
	ends, err := s.hub.Ends(ctx)
	if err != nil {
		return c.unavailable(err)
	}
	suback, access := &packet.Suback{Type: packet.TypeSuback, ID: p.ID}, s.service.Access(c.caller)
	c.mu.Lock()
	c.outbound.open = false // until the SUBACK has gone
	for _, f := range p.Filters {
		suback.Reasons = append(suback.Reasons, c.addFilter(access, f, p.SubscriptionID, ends))
	}
	wantsRetained := len(c.state.backlogs) > 0
	if c.mu.Unlock(); wantsRetained {
		if err := c.boundBacklogs(ctx); err != nil {
			return err
		}
	}
	if err := c.save(); err != nil {
		return err
	}
	if err := c.reply(suback); err != nil {
		return err
	}
	c.letSend()
	return nil
}

// boundBacklogs keeps the retained messages that are yet to be published out of them, since those will come as any other does.
func (c *connection) boundBacklogs(ctx context.Context) error {
	end, err := c.server.retained.Sync(ctx)
	if err != nil {
		return c.unavailable(err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := range c.state.backlogs {
		c.state.backlogs[i].before = min(c.state.backlogs[i].before, end)
	}
	return nil
}

// addFilter needs mu.
func (c *connection) addFilter(access acl.Access, f packet.Filter, id uint32, ends hub.Places) packet.Reason {
	s := c.server
	_, had := c.member.Subscription(f.Text)
	refuse := func(reason packet.Reason, why string) packet.Reason {
		s.logger.Log(c.ctx, s.warnings.Level(), "a subscription is refused", "client", c.caller.Address, "client_id", c.caller.ClientID,
			"filter", f.Text[:min(len(f.Text), 200)], "because", why)
		return reason
	}
	switch {
	case isShared(f):
		return refuse(packet.NoSharing, "there are no shared subscriptions")
	case !slices.ContainsFunc(s.routes.LogsFor(f.Text), func(log string) bool { return access.May(acl.Read, acl.Topic(log)) }):
		return refuse(packet.NotAuthorized, c.caller.Principal+" may not read "+strings.Join(s.routes.LogsFor(f.Text), " or "))
	case had:
	case c.filterCount >= s.maxSubscriptions || c.filterBytes+sizeOfFilter(f.Text) > maxFilterBytes:
		return refuse(packet.OverQuota, "the session has reached "+SettingsPrefix+"max.subscriptions, or its filters 256 KiB")
	default:
		c.filterCount, c.filterBytes = c.filterCount+1, c.filterBytes+sizeOfFilter(f.Text)
	}
	c.member.Subscribe(hub.Subscription{Filter: f.Text, QoS: f.QoS, NoLocal: f.NoLocal, RetainAsPublished: f.RetainAsPublished, ID: id}, ends)
	if f.RetainHandling == packet.Always || f.RetainHandling == packet.IfNew && !had {
		c.dropBacklog(f.Text)
		c.state.backlogs = append(c.state.backlogs, backlog{filter: f.Text, before: math.MaxInt64})
	}
	c.state.filtersChanged = true
	return packet.Reason(f.QoS)
}

// dropBacklog needs mu.
func (c *connection) dropBacklog(filter string) {
	c.state.backlogs = slices.DeleteFunc(c.state.backlogs, func(b backlog) bool { return b.filter == filter })
}

func (c *connection) unsubscribe(p *packet.Unsubscribe) error {
	unsuback := &packet.Suback{Type: packet.TypeUnsuback, ID: p.ID, Reasons: make([]packet.Reason, len(p.Filters))}
	c.mu.Lock()
	for i, filter := range p.Filters {
		if !c.member.Unsubscribe(filter) {
			unsuback.Reasons[i] = packet.NoSubscription
			continue
		}
		c.dropBacklog(filter)
		c.filterCount, c.filterBytes, c.state.filtersChanged = c.filterCount-1, c.filterBytes-sizeOfFilter(filter), true
	}
	c.mu.Unlock()
	if err := c.save(); err != nil {
		return err
	}
	return c.reply(unsuback)
}
