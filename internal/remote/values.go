// Package remote carries the contract of package protocol between two processes: a broker's service, and its clients' connections.
package remote

import (
	"errors"
	"time"

	"github.com/balsa/balsa/broker/protocol"
	"github.com/balsa/balsa/internal/executable"
	"github.com/balsa/balsa/internal/failure"
	"github.com/balsa/balsa/proto/handlerpb"
)

// Kind is that of a handler's executable.
const Kind executable.Kind = "protocol handler"

var failureKinds = map[handlerpb.Failure_Kind]error{
	handlerpb.Failure_KIND_DENIED:          protocol.ErrDenied,
	handlerpb.Failure_KIND_UNKNOWN_TOPIC:   protocol.ErrUnknownTopic,
	handlerpb.Failure_KIND_INVALID:         protocol.ErrInvalid,
	handlerpb.Failure_KIND_UNAVAILABLE:     protocol.ErrUnavailable,
	handlerpb.Failure_KIND_UNKNOWN_OUTCOME: protocol.ErrUnknownOutcome,
	handlerpb.Failure_KIND_RECORDS_LOST:    protocol.ErrRecordsLost,
}

// failureTo and failureFrom return nil for nil. An error of no kind is that of a context, which may end a moment sooner in the broker.
func failureTo(err error) *handlerpb.Failure {
	if err == nil {
		return nil
	}
	f := &handlerpb.Failure{Kind: handlerpb.Failure_KIND_UNAVAILABLE, Message: []byte(err.Error())}
	for number, kind := range failureKinds {
		if errors.Is(err, kind) {
			f.Kind = number
		}
	}
	return f
}

func failureFrom(f *handlerpb.Failure) error {
	if f == nil {
		return nil
	}
	return failure.Of(failureKinds[f.Kind], string(f.Message))
}

func convert[From, To any](all []From, one func(From) To) (converted []To) {
	for _, from := range all {
		converted = append(converted, one(from))
	}
	return converted
}

func callerTo(c protocol.Caller) *handlerpb.Caller {
	return &handlerpb.Caller{
		Principal: []byte(c.Principal), Delegated: c.Delegated, Address: []byte(c.Address), ClientId: []byte(c.ClientID), Listener: []byte(c.Listener),
	}
}

func callerFrom(c *handlerpb.Caller) protocol.Caller {
	return protocol.Caller{
		Principal: string(c.GetPrincipal()), Delegated: c.GetDelegated(), Address: string(c.GetAddress()),
		ClientID: string(c.GetClientId()), Listener: string(c.GetListener()),
	}
}

func recordTo(r protocol.Record) *handlerpb.Record {
	record := &handlerpb.Record{Key: r.Key, Value: r.Value, Partition: r.Partition}
	record.Headers = convert(r.Headers, func(h protocol.Header) *handlerpb.Header {
		return &handlerpb.Header{Key: []byte(h.Key), Value: h.Value}
	})
	if !r.Time.IsZero() {
		record.Timestamp = new(r.Time.UnixMilli())
	}
	return record
}

func recordFrom(r *handlerpb.Record) protocol.Record {
	record := protocol.Record{Key: r.Key, Value: r.Value, Partition: r.Partition}
	record.Headers = convert(r.Headers, func(h *handlerpb.Header) protocol.Header { return protocol.Header{Key: string(h.Key), Value: h.Value} })
	if r.Timestamp != nil {
		record.Time = time.UnixMilli(*r.Timestamp)
	}
	return record
}

func messageTo(m protocol.Message, err error) *handlerpb.FetchResponse {
	if err != nil {
		return &handlerpb.FetchResponse{Failure: failureTo(err)}
	}
	return &handlerpb.FetchResponse{
		Offset: m.Offset, Record: recordTo(protocol.Record{Key: m.Key, Value: m.Value, Headers: m.Headers, Time: m.Time, Partition: &m.Partition}),
	}
}

func messageFrom(response *handlerpb.FetchResponse) protocol.Message {
	r := recordFrom(response.Record)
	return protocol.Message{Partition: response.Record.GetPartition(), Offset: response.Offset, Key: r.Key, Value: r.Value, Headers: r.Headers, Time: r.Time}
}

func metadataTo(m protocol.Metadata) *handlerpb.MetadataResponse {
	return &handlerpb.MetadataResponse{
		ClusterId: m.ClusterID,
		Brokers: convert(m.Brokers, func(b protocol.Broker) *handlerpb.Broker {
			return &handlerpb.Broker{Id: b.ID, Rack: b.Rack, Address: b.Address, Protocols: b.Protocols}
		}),
		Topics: convert(m.Topics, func(t protocol.Topic) *handlerpb.Topic {
			return &handlerpb.Topic{Name: t.Name, Id: t.ID[:], Partitions: convert(t.Partitions, func(p protocol.Partition) *handlerpb.Partition {
				return &handlerpb.Partition{Leader: p.Leader, LeaderEpoch: p.LeaderEpoch, Replicas: p.Replicas, Isr: p.ISR}
			})}
		}),
	}
}

func metadataFrom(m *handlerpb.MetadataResponse) protocol.Metadata {
	return protocol.Metadata{
		ClusterID: m.ClusterId,
		Brokers: convert(m.Brokers, func(b *handlerpb.Broker) protocol.Broker {
			return protocol.Broker{ID: b.Id, Rack: b.Rack, Address: b.Address, Protocols: b.Protocols}
		}),
		Topics: convert(m.Topics, func(t *handlerpb.Topic) protocol.Topic {
			return protocol.Topic{Name: t.Name, ID: idFrom(t.Id), Partitions: convert(t.Partitions, func(p *handlerpb.Partition) protocol.Partition {
				return protocol.Partition{Leader: p.Leader, LeaderEpoch: p.LeaderEpoch, Replicas: p.Replicas, ISR: p.Isr}
			})}
		}),
	}
}

func idFrom(bytes []byte) (id [16]byte) {
	copy(id[:], bytes)
	return id
}
