package image_test

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/balsa/balsa/delta"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/metatest"
	"github.com/balsa/balsa/proto/metadatapb"
)

func fixedHistory(t *testing.T) []*metadatapb.Record {
	t.Helper()
	text, err := os.ReadFile("testdata/level1.txtpb")
	require.NoError(t, err)
	var operation metadatapb.Operation
	require.NoError(t, prototext.Unmarshal(text, &operation))
	return operation.GetRecords()
}

func TestFixedHistoryUsesEveryField(t *testing.T) {
	assert.Empty(t, metatest.UnusedFields(fixedHistory(t)))
}

// Batches and snapshots store fingerprints. If this fails, so does every existing log.
func TestFingerprintOfLevel1NeverChanges(t *testing.T) {
	fingerprint := metatest.Image(t, fixedHistory(t)...).Fingerprint()
	assert.Equal(t, []uint64{
		0xc738a58a2d9ccae6, 0x46b0d053d306aa68, 0xda727b5e3ec603de, 0x5f7c92cba42589df, 0xe95de919d93ea86c,
		0xef104b23fc4907d1, 0xf83b5e13617e8a29, 0xfe3f5bae1cdede48, 0xc88aaadc2f7203b4, 0xaf3c6c38e19692a5,
	}, fingerprint.Sums())
	assert.Equal(t, "8e88891c487cb212", fingerprint.String())
	assert.Equal(t, "0000000000000000", image.Empty().Fingerprint().String())
}

// mutations calls try once for each way of changing one field of a message, at any depth, with the
// change in place. It adds an element to each list, and changes each element.
func mutations(message protoreflect.Message, try func(field protoreflect.FieldDescriptor)) {
	fields := message.Descriptor().Fields()
	for i := range fields.Len() {
		switch field := fields.Get(i); {
		case field.IsList():
			mutateList(message.Mutable(field).List(), field, try)
		case field.Message() != nil:
			if message.Has(field) {
				mutations(message.Get(field).Message(), try)
			}
		case message.Has(field):
			old := message.Get(field)
			message.Set(field, another(old))
			try(field)
			message.Set(field, old)
		default:
			message.Set(field, another(message.Get(field)))
			try(field)
			message.Clear(field)
		}
	}
}

func mutateList(list protoreflect.List, field protoreflect.FieldDescriptor, try func(protoreflect.FieldDescriptor)) {
	for i := range list.Len() {
		if old := list.Get(i); field.Message() != nil {
			mutations(old.Message(), try)
		} else {
			list.Set(i, another(old))
			try(field)
			list.Set(i, old)
		}
	}
	if field.Name() != "sets" { // a set that no partition refers to means nothing
		list.Append(list.NewElement())
		try(field)
		list.Truncate(list.Len() - 1)
	}
}

func another(value protoreflect.Value) protoreflect.Value {
	switch v := value.Interface().(type) {
	case bool:
		return protoreflect.ValueOf(!v)
	case int32:
		return protoreflect.ValueOf(v + 1)
	case uint32:
		return protoreflect.ValueOf(v + 1)
	case int64:
		return protoreflect.ValueOf(v + 1)
	case protoreflect.EnumNumber:
		return protoreflect.ValueOf(v + 1)
	case float64:
		return protoreflect.ValueOf(v + 1)
	case string:
		return protoreflect.ValueOf(v + "x")
	case []byte:
		return protoreflect.ValueOf(metatest.ID(len(v)).Bytes())
	}
	panic(fmt.Sprintf("no way to change a %T", value.Interface()))
}

func TestEveryFieldButTheSecretsIsInTheFingerprint(t *testing.T) {
	original := metatest.Image(t, fixedHistory(t)...)
	snapshot := slices.Collect(original.Records())
	tried, replayed := map[protoreflect.FullName]bool{}, map[protoreflect.FullName]bool{}
	for _, record := range snapshot {
		before := proto.CloneOf(record)
		mutations(record.ProtoReflect(), func(field protoreflect.FieldDescriptor) {
			tried[field.FullName()] = true
			d := delta.New(image.Empty())
			if slices.ContainsFunc(snapshot, func(r *metadatapb.Record) bool { return d.Replay(r) != nil }) {
				return
			}
			replayed[field.FullName()] = true
			secret := slices.Contains([]protoreflect.Name{"salt", "stored_key", "server_key"}, field.Name()) ||
				field.Name() == "value" && len(record.GetConfig().GetSecretId()) > 0
			wrong := d.Apply(image.MetadataProvenance{}).Fingerprint().Mismatches(original.Fingerprint().Sums())
			if secret {
				assert.Empty(t, wrong, "the secret %s shows in the fingerprint", field.FullName())
			} else {
				assert.NotEmpty(t, wrong, "the fingerprint misses a change of %s in %v", field.FullName(), record)
			}
		})
		require.True(t, proto.Equal(before, record))
	}

	// No change of these two alone can be replayed. The next test covers them.
	delete(tried, "balsa.metadata.v1.Partitions.topic_id")
	delete(tried, "balsa.metadata.v1.Partitions.first")
	assert.Greater(t, len(tried), 60)
	for field := range tried {
		assert.True(t, replayed[field], "no change of %s could be replayed", field)
	}
}

func TestFingerprintKnowsWhereAPartitionBelongs(t *testing.T) {
	a, b := metatest.Partition(1), metatest.Partition(2)
	of := func(first, second []image.Partition) image.Fingerprint {
		return metatest.Image(t, slices.Concat(
			metatest.CreateTopic(metatest.ID(1), "first", first...),
			metatest.CreateTopic(metatest.ID(2), "second", second...))...).Fingerprint()
	}
	assert.NotEqual(t, of([]image.Partition{a, b}, nil), of([]image.Partition{b, a}, nil))
	assert.NotEqual(t, of([]image.Partition{a}, []image.Partition{b}), of([]image.Partition{b}, []image.Partition{a}))
}

func TestFingerprintKeepsNeighbouringFieldsApart(t *testing.T) {
	of := func(key, value string) image.Fingerprint {
		return metatest.Image(t, image.Config{Key: key, Value: value}.Record()).Fingerprint()
	}
	assert.NotEqual(t, of("ab", "c"), of("a", "bc"))
}

func TestMismatchesNameTheSubImage(t *testing.T) {
	base := metatest.Image(t)
	for name, record := range map[string]*metadatapb.Record{
		"features":     image.Feature{Name: "x", Level: 1}.Record(),
		"cluster":      image.Controller{ID: 1}.Record(),
		"topics":       metatest.CreateTopic(metatest.ID(1), "orders")[0],
		"configs":      image.Config{Key: "x"}.Record(),
		"quotas":       image.ClientQuota{Key: "x"}.Record(),
		"producer-ids": image.ProducerIDs{Next: 1}.Record(),
		"acls":         image.ACL{ID: metatest.ID(1)}.Record(),
		"scram":        image.SCRAMCredential{User: "x"}.Record(),
		"tokens":       image.DelegationToken{ID: "x"}.Record(),
		"functions":    image.Function{ID: metatest.ID(1)}.Record(),
	} {
		assert.Equal(t, []string{name}, metatest.Image(t, record).Fingerprint().Mismatches(base.Fingerprint().Sums()))
	}
	assert.Empty(t, base.Fingerprint().Mismatches(base.Fingerprint().Sums()[:1]), "a missing sum is an empty sub-image's")
}
