package mqtttest

// PropID names a property of MQTT 5.
type PropID byte

// The properties.
const (
	PayloadFormat       PropID = 0x01
	MessageExpiry       PropID = 0x02
	ContentType         PropID = 0x03
	ResponseTopic       PropID = 0x08
	CorrelationData     PropID = 0x09
	SubscriptionID      PropID = 0x0B
	SessionExpiry       PropID = 0x11
	AssignedClientID    PropID = 0x12
	ServerKeepAlive     PropID = 0x13
	AuthMethod          PropID = 0x15
	AuthData            PropID = 0x16
	RequestProblemInfo  PropID = 0x17
	WillDelay           PropID = 0x18
	RequestResponseInfo PropID = 0x19
	ResponseInfo        PropID = 0x1A
	ServerReference     PropID = 0x1C
	ReasonString        PropID = 0x1F
	ReceiveMaximum      PropID = 0x21
	TopicAliasMaximum   PropID = 0x22
	TopicAlias          PropID = 0x23
	MaximumQoS          PropID = 0x24
	RetainAvailable     PropID = 0x25
	UserProperty        PropID = 0x26
	MaximumPacketSize   PropID = 0x27
	WildcardsAvailable  PropID = 0x28
	IDsAvailable        PropID = 0x29
	SharedAvailable     PropID = 0x2A
)

// Prop is a property. It has a Number or a Text, and a user property has a Name too.
type Prop struct {
	ID         PropID
	Number     uint32
	Name, Text string
}

// Number returns a property whose value is an integer of any width.
func Number(id PropID, n uint32) Prop { return Prop{ID: id, Number: n} }

// Text returns a property whose value is a string, or binary data.
func Text(id PropID, text string) Prop { return Prop{ID: id, Text: text} }

// User returns a user property.
func User(name, text string) Prop { return Prop{ID: UserProperty, Name: name, Text: text} }

// Props are properties in the order of the wire.
type Props []Prop

// All returns the properties that have this id.
func (ps Props) All(id PropID) (found Props) {
	for _, p := range ps {
		if p.ID == id {
			found = append(found, p)
		}
	}
	return found
}

// Get returns the first property that has this id.
func (ps Props) Get(id PropID) (Prop, bool) {
	if found := ps.All(id); len(found) > 0 {
		return found[0], true
	}
	return Prop{}, false
}

// NumberOr returns a property's number, or absent if there is no such property.
func (ps Props) NumberOr(id PropID, absent uint32) uint32 {
	if p, ok := ps.Get(id); ok {
		return p.Number
	}
	return absent
}

// form is how a property's value is written.
type form int

const (
	// oneBit is a byte that is 0 or 1, as all properties of one byte are.
	oneBit form = iota + 1
	twoBytes
	fourBytes
	variable
	utf8Text
	binaryData
	textPair
)

var forms = map[PropID]form{
	PayloadFormat: oneBit, RequestProblemInfo: oneBit, RequestResponseInfo: oneBit, MaximumQoS: oneBit,
	RetainAvailable: oneBit, WildcardsAvailable: oneBit, IDsAvailable: oneBit, SharedAvailable: oneBit,
	ServerKeepAlive: twoBytes, ReceiveMaximum: twoBytes, TopicAliasMaximum: twoBytes, TopicAlias: twoBytes,
	MessageExpiry: fourBytes, SessionExpiry: fourBytes, WillDelay: fourBytes, MaximumPacketSize: fourBytes,
	ContentType: utf8Text, ResponseTopic: utf8Text, AssignedClientID: utf8Text, AuthMethod: utf8Text,
	ResponseInfo: utf8Text, ServerReference: utf8Text, ReasonString: utf8Text,
	CorrelationData: binaryData, AuthData: binaryData,
	SubscriptionID: variable,
	UserProperty:   textPair,
}
