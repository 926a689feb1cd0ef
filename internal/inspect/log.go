package inspect

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/table"
	"github.com/balsa/balsa/proto/metadatapb"
)

// RecordFilter picks records. Each field that is set must match.
type RecordFilter struct {
	Topic  string
	Broker *int32
	// Types are among [RecordTypes].
	Types []string
}

func recordKinds() protoreflect.OneofDescriptor {
	return (*metadatapb.Record)(nil).ProtoReflect().Descriptor().Oneofs().Get(0)
}

// RecordTypes returns the name of each kind of record.
func RecordTypes() (names []string) {
	for i := range recordKinds().Fields().Len() {
		names = append(names, string(recordKinds().Fields().Get(i).Name()))
	}
	return names
}

// maxLineBytes bounds a record's line, since one record may hold a million partitions.
const maxLineBytes = 400

// Log writes the operations of a span, oldest first, each with its cause and those of its records that
// pass a filter.
func (j *Journal) Log(ctx context.Context, w io.Writer, span Span, filter RecordFilter, asJSON bool) error {
	for _, name := range filter.Types {
		if !slices.Contains(RecordTypes(), name) {
			return fmt.Errorf("%q is no type of record: want one of %s", name, strings.Join(RecordTypes(), ", "))
		}
	}
	unfiltered, out := filter.Topic == "" && filter.Broker == nil && filter.Types == nil, newListing(w, asJSON)
	return out.finish(j.within(ctx, span, func(s step) error {
		if s.idle() {
			return nil
		}
		lines, shown := []string{s.heading() + "  " + table.Text(s.cause())}, []map[string]any{}
		for record := range byTopic(s.operation.GetRecords()) {
			kind := record.ProtoReflect().WhichOneof(recordKinds())
			topic := s.topicOf(record)
			if filter.Topic != "" && topic != filter.Topic || filter.Broker != nil && !s.concerns(record, *filter.Broker) ||
				filter.Types != nil && !slices.Contains(filter.Types, string(kind.Name())) {
				continue
			}
			redact(record)
			fields := plainMessage(record.ProtoReflect().Get(kind).Message())
			if config := record.GetConfig(); len(config.GetSecretId()) > 0 && config.Value != nil {
				fields["value"] = redacted
			}
			if s.fromKafka() { // where it is made up for this reading
				delete(fields, "secret_id")
			}
			if topic != "" {
				fields["topic"] = topic
			}
			lines = append(lines, "    "+recordLine(string(kind.Name()), fields))
			shown = append(shown, map[string]any{"type": kind.Name(), "fields": fields})
		}
		if len(shown) > 0 || unfiltered || s.operation == nil {
			out.add(strings.Join(lines, "\n"), func(j *jsonWriter) {
				s.writeOrigin(j)
				j.members(field{"records", shown})
			})
		}
		return out.err()
	}))
}

func recordLine(kind string, fields map[string]any) string {
	encoded, _ := json.Marshal(fields) // of plain values, which cannot fail
	line := kind + " " + string(encoded)
	if len(line) > maxLineBytes {
		line = strings.ToValidUTF8(line[:maxLineBytes], "") + "…"
	}
	return table.Text(line)
}

// plainMessage turns a message into what JSON can hold, with ids as Kafka writes them.
func plainMessage(message protoreflect.Message) map[string]any {
	fields := map[string]any{}
	for i := range message.Descriptor().Fields().Len() {
		f := message.Descriptor().Fields().Get(i)
		// A number that is 0 is shown, as it may well be an id. Anything else that is empty is not.
		if isNumber := !f.HasPresence() && !f.IsList() && strings.Contains(f.Kind().String(), "int"); !isNumber && !message.Has(f) {
			continue
		}
		if value := message.Get(f); f.IsList() {
			list := make([]any, value.List().Len())
			for j := range list {
				list[j] = plainValue(f, value.List().Get(j))
			}
			fields[string(f.Name())] = list
		} else {
			fields[string(f.Name())] = plainValue(f, value)
		}
	}
	return fields
}

func plainValue(f protoreflect.FieldDescriptor, value protoreflect.Value) any {
	switch f.Kind() {
	case protoreflect.MessageKind:
		return plainMessage(value.Message())
	case protoreflect.BytesKind: // once the secrets are gone, all are ids
		return metadatapb.UUIDFrom(value.Bytes()).String()
	case protoreflect.EnumKind:
		if known := f.Enum().Values().ByNumber(value.Enum()); known != nil {
			return string(known.Name())
		}
	case protoreflect.DoubleKind:
		return table.Text(value.Float())
	}
	return value.Interface()
}

// topicImage finds the topic that one of a step's records names by its id.
func (s step) topicImage(record *metadatapb.Record) *image.TopicImage {
	id := metadatapb.UUIDFrom(slices.Concat(record.GetTopic().GetId(), record.GetRemoveTopic().GetId(),
		record.GetPartitions().GetTopicId(), patchedTopic(record).GetId()))
	return cmp.Or(s.after.Topics().ByID(id), s.before().Topics().ByID(id))
}

// topicOf returns the name of the topic that a record is about, or "".
func (s step) topicOf(record *metadatapb.Record) string {
	if topic := s.topicImage(record); topic != nil {
		return topic.Name()
	}
	if config := record.GetConfig(); image.ResourceType(config.GetResourceType()) == image.ResourceTopic {
		return config.GetResourceName()
	}
	return ""
}

// concerns reports whether a record is about a broker or a worker, its settings, an instance that it gets or loses, or a
// partition of which it is a replica.
func (s step) concerns(record *metadatapb.Record, id int32) bool {
	switch r := record.GetKind().(type) {
	case *metadatapb.Record_RegisterBroker:
		return r.RegisterBroker.GetId() == id
	case *metadatapb.Record_ChangeBroker:
		return r.ChangeBroker.GetId() == id
	case *metadatapb.Record_UnregisterBroker:
		return r.UnregisterBroker.GetId() == id
	case *metadatapb.Record_RegisterWorker:
		return r.RegisterWorker.GetId() == id
	case *metadatapb.Record_UnregisterWorker:
		return r.UnregisterWorker.GetId() == id
	case *metadatapb.Record_Assignment:
		return r.Assignment.GetWorker() == id || s.ran(id, r.Assignment.GetFunction(), r.Assignment.GetInstance())
	case *metadatapb.Record_RemoveAssignment:
		return s.ran(id, r.RemoveAssignment.GetFunction(), r.RemoveAssignment.GetInstance())
	case *metadatapb.Record_Config:
		return image.ResourceType(r.Config.GetResourceType()) == image.ResourceBroker && r.Config.GetResourceName() == strconv.Itoa(int(id))
	case *metadatapb.Record_Partitions:
		return slices.ContainsFunc(r.Partitions.GetSets(), func(set *metadatapb.ReplicaSets) bool { return slices.Contains(set.GetReplicas(), id) })
	case *metadatapb.Record_PartitionChanges:
		topic := s.topicImage(record)
		if topic == nil { // it came and went within the operation
			return false
		}
		for _, index := range patchedTopic(record).GetPartitions() {
			if p, _ := topic.Partition(index); p.Replicas.Contains(id) {
				return true
			}
		}
	}
	return false
}
