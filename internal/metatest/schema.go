package metatest

import (
	"slices"

	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/balsa/balsa/proto/metadatapb"
)

// UnusedFields names the kinds of record, and the fields within them, that none of the records sets.
// With it a test that means to cover the schema fails when the schema grows.
func UnusedFields(records []*metadatapb.Record) []protoreflect.FullName {
	used := map[protoreflect.FullName]bool{}
	for _, record := range records {
		_ = protorange.Range(record.ProtoReflect(), func(path protopath.Values) error { // fails only if this does
			if field := path.Index(-1).Step.FieldDescriptor(); field != nil {
				used[field.FullName()] = true
			}
			return nil
		})
	}

	var unused []protoreflect.FullName
	var visit func(protoreflect.MessageDescriptor)
	visit = func(message protoreflect.MessageDescriptor) {
		for i := range message.Fields().Len() {
			switch field := message.Fields().Get(i); {
			case !used[field.FullName()]:
				unused = append(unused, field.FullName())
			case field.Message() != nil:
				visit(field.Message())
			}
		}
	}
	visit((&metadatapb.Record{}).ProtoReflect().Descriptor())
	slices.Sort(unused)
	return slices.Compact(unused)
}
