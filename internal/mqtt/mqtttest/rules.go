package mqtttest

import (
	"errors"
	"math"
)

// conversation holds a server to the rules that span the packets of one connection.
type conversation struct {
	// asked has the properties of the CONNECT.
	asked           Props
	accepted, ended bool
	// inflight has the ids of the server's messages that the client has not finished with.
	inflight map[uint16]bool
}

func (c *conversation) sent(p Packet) {
	if p.Type == PUBACK || p.Type == PUBCOMP || p.Type == PUBREC && p.Code >= 0x80 {
		delete(c.inflight, p.ID)
	}
}

func (c *conversation) received(p Packet) error {
	has := func(id PropID) bool { return len(p.Props.All(id)) > 0 }
	acknowledged := p.Type == PUBLISH && p.QoS > 0
	_, authenticates := c.asked.Get(AuthMethod)
	switch {
	case c.ended:
		return errors.New("it follows a DISCONNECT or a refusal")
	case c.accepted == (p.Type == CONNACK):
		return errors.New("a CONNACK must come first, and once")
	case uint32(len(p.Bytes)) > c.asked.NumberOr(MaximumPacketSize, math.MaxUint32):
		return errors.New("it is over the client's Maximum Packet Size")
	case p.Props.NumberOr(TopicAlias, 0) > c.asked.NumberOr(TopicAliasMaximum, 0):
		return errors.New("its alias is over the client's Topic Alias Maximum")
	case has(ResponseInfo) && c.asked.NumberOr(RequestResponseInfo, 0) == 0:
		return errors.New("the client did not ask for Response Information")
	case has(AuthMethod) && !authenticates:
		return errors.New("the client named no Authentication Method")
	case (has(ReasonString) || has(UserProperty)) && c.asked.NumberOr(RequestProblemInfo, 1) == 0 &&
		p.Type != PUBLISH && p.Type != CONNACK && p.Type != DISCONNECT:
		return errors.New("the client declined problem information")
	case acknowledged && c.inflight[p.ID]:
		return errors.New("its packet id is in use")
	case acknowledged && uint32(len(c.inflight)) >= c.asked.NumberOr(ReceiveMaximum, math.MaxUint16):
		return errors.New("it is over the client's Receive Maximum")
	}
	c.accepted = true
	c.ended = p.Type == DISCONNECT || p.Type == CONNACK && p.Code != 0
	if acknowledged {
		c.inflight[p.ID] = true
	}
	return nil
}
