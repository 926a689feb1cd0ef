// Package packet is a server's side of MQTT 3.1.1 and 5 on the wire. It reads what clients send, holding it to every rule that needs no
// session, and writes what servers send.
package packet

import "fmt"

// Version is a protocol level.
type Version byte

// The levels of MQTT 3.1.1 and MQTT 5.
const (
	V3 Version = 4
	V5 Version = 5
)

// Type is that of a packet.
type Type byte

// The types, in the order of their numbers.
const (
	TypeConnect Type = 1 + iota
	TypeConnack
	TypePublish
	TypePuback
	TypePubrec
	TypePubrel
	TypePubcomp
	TypeSubscribe
	TypeSuback
	TypeUnsubscribe
	TypeUnsuback
	TypePingreq
	TypePingresp
	TypeDisconnect
	TypeAuth
)

func (t Type) String() string {
	return [...]string{
		"type 0", "CONNECT", "CONNACK", "PUBLISH", "PUBACK", "PUBREC", "PUBREL", "PUBCOMP", "SUBSCRIBE", "SUBACK", "UNSUBSCRIBE", "UNSUBACK",
		"PINGREQ", "PINGRESP", "DISCONNECT", "AUTH",
	}[t&15]
}

// flags are those that a type other than PUBLISH must have.
func (t Type) flags() byte {
	if t == TypePubrel || t == TypeSubscribe || t == TypeUnsubscribe {
		return 2
	}
	return 0
}

// Reason is a reason code of MQTT 5. From [Unspecified] on it is a failure.
type Reason byte

// The reasons that a server gives.
const (
	Success            Reason = 0x00
	NoSubscription     Reason = 0x11
	Unspecified        Reason = 0x80
	Malformed          Reason = 0x81
	ProtocolError      Reason = 0x82
	NotTaken           Reason = 0x83
	UnsupportedVersion Reason = 0x84
	BadClientID        Reason = 0x85
	BadLogin           Reason = 0x86
	NotAuthorized      Reason = 0x87
	Unavailable        Reason = 0x88
	Busy               Reason = 0x89
	ShuttingDown       Reason = 0x8b
	BadAuthMethod      Reason = 0x8c
	KeepAliveOver      Reason = 0x8d
	TakenOver          Reason = 0x8e
	BadTopicName       Reason = 0x90
	UnknownID          Reason = 0x92
	TooManyInFlight    Reason = 0x93
	BadTopicAlias      Reason = 0x94
	TooLarge           Reason = 0x95
	OverQuota          Reason = 0x97
	NoSharing          Reason = 0x9e
)

// Error is why a connection must be closed, such as a breach of the protocol.
type Error struct {
	Reason Reason
	Text   string
}

func (e *Error) Error() string { return e.Text }

// Errorf makes one.
func Errorf(reason Reason, format string, args ...any) *Error {
	return &Error{reason, fmt.Sprintf(format, args...)}
}

// Packet is one that a client sends: a *Connect, *Publish, *Subscribe, *Unsubscribe, Ack, Ping or *Disconnect.
type Packet interface{ fromClient() }

// Pair is a user property. Their order counts, and names may repeat.
type Pair struct{ Name, Value string }

// Message is what goes unchanged from a publisher to the subscribers. Under 3.1.1 it ends with Retain.
type Message struct {
	Topic   string
	Payload []byte
	QoS     byte
	Retain  bool

	// IsText is the payload format indicator.
	IsText bool
	// These have their zero values if they are absent.
	ExpirySeconds *uint32
	ContentType   *string
	ResponseTopic string
	Correlation   []byte
	User          []Pair
}

// Never is the session expiry interval that stands for no end.
const Never = 1<<32 - 1

// Connect has the defaults in place of what is absent. A session of 3.1.1 that is not clean expires [Never].
type Connect struct {
	ClientID         string
	CleanStart       bool
	KeepAliveSeconds uint16
	// User and Password are nil if they are absent.
	User     *string
	Password []byte

	Will             *Message
	WillDelaySeconds uint32

	SessionExpirySeconds uint32
	// These three bound what the server sends.
	ReceiveMaximum, AliasMaximum uint16
	MaximumPacketBytes           uint32
	// AuthMethod is nil unless the client asks for enhanced authentication.
	AuthMethod *string
}

// Publish is sent by both sides. Its Topic may be empty if it has an Alias.
type Publish struct {
	Message
	// ID is 0 under QoS 0.
	ID        uint16
	Duplicate bool
	Alias     uint16
	// SubscriptionIDs are only in a server's.
	SubscriptionIDs []uint32
}

// Ack is a PUBACK, PUBREC, PUBREL or PUBCOMP, from either side.
type Ack struct {
	Type   Type
	ID     uint16
	Reason Reason
}

// Subscribe has at least one filter.
type Subscribe struct {
	ID uint16
	// SubscriptionID is 0 if there is none.
	SubscriptionID uint32
	Filters        []Filter
}

// RetainHandling says when a subscription is sent the retained messages.
type RetainHandling byte

// Under 3.1.1 that is always.
const (
	Always RetainHandling = iota
	IfNew
	NotAtAll
)

// Filter is one subscription that a client asks for.
type Filter struct {
	Text                       string
	QoS                        byte
	NoLocal, RetainAsPublished bool
	RetainHandling             RetainHandling
}

// Unsubscribe has at least one filter.
type Unsubscribe struct {
	ID      uint16
	Filters []string
}

// Ping is read as a PINGREQ, and written as a PINGRESP.
type Ping struct{}

// Disconnect is sent by both sides. Any reason but [Success] from a client leaves its will in force.
type Disconnect struct {
	Reason Reason
	// Text is only in a server's, and SessionExpirySeconds only in a client's.
	Text                 string
	SessionExpirySeconds *uint32
}

// Connack answers a Connect. Under 3.1.1 it ends with Reason. A field that is zero is left out.
type Connack struct {
	SessionPresent bool
	Reason         Reason

	Text, AssignedClientID       string
	SessionExpirySeconds         *uint32
	KeepAliveSeconds             *uint16
	ReceiveMaximum, AliasMaximum uint16
	MaximumPacketBytes           uint32
	NoSharedSubscriptions        bool
}

// Suback is a SUBACK or an UNSUBACK, with a reason for each filter. That of a subscription which is made is its QoS.
type Suback struct {
	Type    Type
	ID      uint16
	Reasons []Reason
}

func (*Connect) fromClient()     {}
func (*Publish) fromClient()     {}
func (Ack) fromClient()          {}
func (*Subscribe) fromClient()   {}
func (*Unsubscribe) fromClient() {}
func (Ping) fromClient()         {}
func (*Disconnect) fromClient()  {}
