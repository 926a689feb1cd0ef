// Package message turns MQTT's messages into records, and records back. The topic is the key, the payload the value, and the rest is headers.
package message

import (
	"bytes"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/mqtt/packet"
	"github.com/balsa/balsa/internal/mqtt/topics"
	"github.com/balsa/balsa/internal/records"
)

const (
	prefix = "mqtt."

	qosHeader         = prefix + "qos"
	clientHeader      = prefix + "client"
	retainHeader      = prefix + "retain"
	textHeader        = prefix + "utf8"
	expiryHeader      = prefix + "expiry"
	contentTypeHeader = prefix + "content-type"
	responseHeader    = prefix + "response-topic"
	correlationHeader = prefix + "correlation"

	// Overhead is about what a message takes in memory beside its bytes, and pairOverhead a user property.
	Overhead     = 256
	pairOverhead = 32
)

// Message is one that has been stored. Its readers share it, and do not change it.
type Message struct {
	packet.Message
	// ClientID is the publisher's, or "".
	ClientID string
	// Log is the topic that it is routed to.
	Log string
	// Partition and Offset are where it has been read, which for a retained one is not that topic.
	Partition records.Partition
	Offset    int64
	// Timestamp is in milliseconds since 1970.
	Timestamp int64
	// Size is about what it takes in memory.
	Size int
}

// IsPlain reports whether a message's headers depend on nothing but its QoS and its publisher.
func IsPlain(m *packet.Message) bool {
	return !m.Retain && !m.IsText && m.ExpirySeconds == nil && m.ContentType == nil && m.ResponseTopic == "" && m.Correlation == nil && m.User == nil
}

// Headers returns those of a message's record.
func Headers(m *packet.Message, clientID string) batch.Headers {
	var all []batch.RecordHeader
	add := func(present bool, key, value string) {
		if present {
			all = append(all, batch.RecordHeader{Key: key, Value: []byte(value)})
		}
	}
	add(true, qosHeader, strconv.Itoa(int(m.QoS)))
	add(true, clientHeader, clientID)
	add(m.Retain, retainHeader, "1")
	add(m.IsText, textHeader, "1")
	if m.ExpirySeconds != nil {
		add(true, expiryHeader, strconv.FormatUint(uint64(*m.ExpirySeconds), 10))
	}
	if m.ContentType != nil {
		add(true, contentTypeHeader, *m.ContentType)
	}
	add(m.ResponseTopic != "", responseHeader, m.ResponseTopic)
	add(m.Correlation != nil, correlationHeader, string(m.Correlation))
	for _, pair := range m.User {
		if strings.HasPrefix(pair.Name, prefix) {
			pair.Name = prefix + pair.Name
		}
		add(true, pair.Name, pair.Value)
	}
	return batch.EncodeHeaders(all)
}

// isText reports whether MQTT can carry some bytes as a string.
func isText(b []byte) bool {
	return len(b) <= math.MaxUint16 && utf8.Valid(b) && bytes.IndexByte(b, 0) < 0
}

// TopicOf returns false for a key that is no MQTT topic.
func TopicOf(key []byte) (string, bool) {
	topic := string(key)
	return topic, isText(key) && topics.CheckName(topic) == nil
}

// FromRecord copies a record, whose key has given the topic. Anyone may have written it, so a header that MQTT cannot carry is left out.
func FromRecord(from records.Partition, r batch.Record, topic, log string) *Message {
	m := &Message{Log: log, Partition: from, Offset: r.Offset, Timestamp: r.Timestamp, Size: Overhead + len(r.Key) + len(r.Value) + len(r.Headers)}
	m.Topic, m.Payload, m.QoS = topic, bytes.Clone(r.Value), 1
	for key, value := range r.Headers.All() {
		if string(key) == correlationHeader && len(value) <= math.MaxUint16 {
			m.Correlation = append([]byte{}, value...)
		} else if isText(key) && isText(value) {
			m.takeHeader(key, value)
		}
	}
	return m
}

func (m *Message) takeHeader(key, value []byte) {
	switch string(key) {
	case qosHeader:
		if len(value) == 1 && value[0] >= '0' && value[0] <= '2' {
			m.QoS = value[0] - '0'
		}
	case clientHeader:
		m.ClientID = string(value)
	case retainHeader:
		m.Retain = string(value) == "1"
	case textHeader:
		m.IsText = string(value) == "1"
	case expiryHeader:
		if seconds, err := strconv.ParseUint(string(value), 10, 32); err == nil {
			m.ExpirySeconds = new(uint32(seconds))
		}
	case contentTypeHeader:
		m.ContentType = new(string(value))
	case responseHeader:
		if topic, valid := TopicOf(value); valid {
			m.ResponseTopic = topic
		}
	default:
		name := string(key)
		if strings.HasPrefix(name, prefix+prefix) {
			name = name[len(prefix):]
		}
		m.User, m.Size = append(m.User, packet.Pair{Name: name, Value: string(value)}), m.Size+pairOverhead
	}
}

// At returns a message as it is to be sent at some time, and whether it has expired by then. Its age counts in whole seconds, so one that
// may wait for 0 still reaches those who are there.
func (m *Message) At(now time.Time) (_ packet.Message, expired bool) {
	aged := m.Message
	if m.ExpirySeconds != nil && m.Timestamp >= 0 {
		age := max(now.UnixMilli()-m.Timestamp, 0) / 1000
		left := int64(*m.ExpirySeconds) - age
		aged.ExpirySeconds, expired = new(uint32(max(left, 0))), left <= 0 && age > 0
	}
	return aged, expired
}
