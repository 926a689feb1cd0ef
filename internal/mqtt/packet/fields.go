package packet

import (
	"encoding/binary"
	"strings"
	"unicode/utf8"
)

// maxVarintBytes is the size of the greatest variable byte integer.
const maxVarintBytes = 4

// fields takes a packet's body apart. It keeps the first fault, and gives zero values after that.
type fields struct {
	rest    []byte
	version Version
	fault   *Error
}

// refuse notes a fault if there is one.
func (f *fields) refuse(broken bool, reason Reason, text string) {
	if broken && f.fault == nil {
		f.fault, f.rest = &Error{reason, text}, nil
	}
}

// take returns nil if there are too few.
func (f *fields) take(size int) []byte {
	if f.refuse(size > len(f.rest), Malformed, "it ends in the middle of a field"); f.fault != nil {
		return nil
	}
	taken := f.rest[:size:size]
	f.rest = f.rest[size:]
	return taken
}

func (f *fields) number(size int) (n uint32) {
	for _, b := range f.take(size) {
		n = n<<8 | uint32(b)
	}
	return n
}

func (f *fields) u8() byte      { return byte(f.number(1)) }
func (f *fields) u16() uint16   { return uint16(f.number(2)) }
func (f *fields) u32() uint32   { return f.number(4) }
func (f *fields) bytes() []byte { return f.take(int(f.u16())) }

func (f *fields) varint() uint32 {
	n, size := binary.Uvarint(f.rest[:min(len(f.rest), maxVarintBytes)])
	f.refuse(size <= 0 || size > 1 && f.rest[size-1] == 0, Malformed, "a variable byte integer is unfinished, or longer than it need be")
	f.take(max(size, 0))
	return uint32(n)
}

func (f *fields) text() string {
	text := string(f.bytes())
	f.refuse(!utf8.ValidString(text) || strings.Contains(text, "\x00"), Malformed, "a string is not UTF-8, or has U+0000")
	return text
}

func (f *fields) truth() bool {
	b := f.u8()
	f.refuse(b > 1, ProtocolError, "a property is neither 0 nor 1")
	return b == 1
}

func (f *fields) id() uint16 {
	id := f.u16()
	f.refuse(id == 0, ProtocolError, "its packet identifier is 0")
	return id
}

// property is the identifier of one.
type property byte

const (
	payloadFormat       property = 0x01
	messageExpiry       property = 0x02
	contentType         property = 0x03
	responseTopic       property = 0x08
	correlationData     property = 0x09
	subscriptionID      property = 0x0B
	sessionExpiry       property = 0x11
	assignedClientID    property = 0x12
	serverKeepAlive     property = 0x13
	authMethod          property = 0x15
	authData            property = 0x16
	requestProblems     property = 0x17
	willDelay           property = 0x18
	requestResponseInfo property = 0x19
	reasonString        property = 0x1F
	receiveMaximum      property = 0x21
	aliasMaximum        property = 0x22
	topicAlias          property = 0x23
	userProperty        property = 0x26
	maximumPacketSize   property = 0x27
	sharedAvailable     property = 0x2A
)

// maxPairs bounds the user properties of a packet, each of which takes far more memory than the five bytes that it may have.
const maxPairs = 1000

// properties returns the user's, and has each other one read by a function that reports whether it belongs here.
func (f *fields) properties(read func(property) bool) (user []Pair) {
	if f.version < V5 {
		return nil
	}
	section := f.take(int(f.varint()))
	after, seen := f.rest, uint64(0)
	for f.rest = section; len(f.rest) > 0; {
		id := property(f.u8())
		if id == userProperty {
			user = append(user, Pair{f.text(), f.text()})
			f.refuse(len(user) > maxPairs, TooLarge, "it has too many user properties")
			continue
		}
		f.refuse(!read(id), Malformed, "it has a property that is unknown, or not for this packet")
		f.refuse(seen&(1<<id) != 0, ProtocolError, "it has a property twice")
		seen |= 1 << id
	}
	if f.fault == nil {
		f.rest = after
	}
	return user
}
