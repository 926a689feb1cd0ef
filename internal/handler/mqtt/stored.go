package mqtt

import (
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/balsa/balsa/internal/mqtt/hub"
	"github.com/balsa/balsa/internal/pb/sessionpb"
	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/proto/metadatapb"
)

// This file turns a session into its stored form, and back. Equal states give equal bytes, which the coordinator does not write again.

func marshal(m proto.Message) []byte {
	bytes, err := proto.MarshalOptions{}.MarshalAppend([]byte{}, m)
	if err != nil { // its texts have been checked for UTF-8
		panic(err)
	}
	return bytes
}

func encodePlace(p records.Partition, offset int64) *sessionpb.Place {
	return &sessionpb.Place{TopicId: p.Topic[:], Partition: p.Index, Offset: offset}
}

func partitionOf(p *sessionpb.Place) records.Partition {
	return records.Partition{Topic: metadatapb.UUIDFrom(p.GetTopicId()), Index: p.GetPartition()}
}

// encodePlaces leaves out those that are not past others, which may be nil.
func encodePlaces(places, past hub.Places) (encoded []*sessionpb.Place) {
	for _, p := range slices.SortedFunc(maps.Keys(places), records.Partition.Compare) {
		if places[p] > past[p] {
			encoded = append(encoded, encodePlace(p, places[p]))
		}
	}
	return encoded
}

func decodePlaces(encoded []*sessionpb.Place) (places hub.Places) {
	for _, p := range encoded {
		if places == nil {
			places = hub.Places{}
		}
		places[partitionOf(p)] = p.Offset
	}
	return places
}

func encodeSubscriptions(all []hub.Subscription, cursors hub.Places) []byte {
	encoded := new(sessionpb.Subscriptions)
	slices.SortFunc(all, func(a, b hub.Subscription) int { return strings.Compare(a.Filter, b.Filter) })
	for _, s := range all {
		encoded.All = append(encoded.All, &sessionpb.Subscription{
			Filter: s.Filter, Qos: uint32(s.QoS), NoLocal: s.NoLocal, RetainAsPublished: s.RetainAsPublished, Id: s.ID, Starts: encodePlaces(s.Starts, cursors),
		})
	}
	return marshal(encoded)
}

func decodeSubscriptions(encoded *sessionpb.Subscriptions) (all []hub.Subscription) {
	for _, s := range encoded.All {
		all = append(all, hub.Subscription{
			Filter: s.Filter, QoS: byte(s.Qos), NoLocal: s.NoLocal, RetainAsPublished: s.RetainAsPublished, ID: s.Id, Starts: decodePlaces(s.Starts),
		})
	}
	return all
}

func (s *state) encode(cursors hub.Places) []byte {
	p := &sessionpb.Progress{Cursors: encodePlaces(cursors, nil), ProducerId: s.nextStamp.Producer, ProducerEpoch: int32(s.nextStamp.Epoch)}
	for _, id := range s.sentInOrder() {
		entry := s.sent[id]
		encoded := &sessionpb.Sent{PacketId: uint32(id), Qos: uint32(entry.qos), Retain: entry.retain, SubscriptionIds: entry.subscriptionIDs}
		if !entry.released {
			encoded.Place = encodePlace(entry.partition, entry.offset)
		}
		p.Sent = append(p.Sent, encoded)
	}
	for _, b := range s.backlogs {
		p.Backlogs = append(p.Backlogs, &sessionpb.Backlog{Filter: b.filter, After: b.after, Before: b.before})
	}
	for _, id := range slices.Sorted(maps.Keys(s.received)) {
		r := s.received[id]
		p.Received = append(p.Received, &sessionpb.Received{
			PacketId: uint32(id), ProducerId: r.stamp.Producer, ProducerEpoch: int32(r.stamp.Epoch), TopicId: r.partition.Topic[:], Partition: r.partition.Index,
		})
	}
	return marshal(p)
}

func (s *state) decode(p *sessionpb.Progress) {
	if len(p.Received) == 0 { // or else a new message would make those pass for stored that never were
		s.nextStamp = records.Stamp{Producer: p.ProducerId, Epoch: int16(p.ProducerEpoch)}
	}
	for _, e := range p.Sent {
		s.putSent(uint16(e.PacketId), sent{
			partition: partitionOf(e.GetPlace()), offset: e.GetPlace().GetOffset(),
			subscriptionIDs: e.SubscriptionIds, qos: byte(e.Qos), retain: e.Retain, released: e.Place == nil, stale: true,
		})
	}
	for _, b := range p.Backlogs {
		s.backlogs = append(s.backlogs, backlog{filter: b.Filter, after: b.After, before: b.Before})
	}
	for _, r := range p.Received {
		if s.received == nil {
			s.received = map[uint16]received{}
		}
		s.received[uint16(r.PacketId)] = received{
			stamp:     records.Stamp{Producer: r.ProducerId, Epoch: int16(r.ProducerEpoch)},
			partition: records.Partition{Topic: metadatapb.UUIDFrom(r.TopicId), Index: r.Partition},
		}
	}
}
