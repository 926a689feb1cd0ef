package kraft

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/loader"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/raftlog"
)

// tagged is the tagged fields that end a structure, by tag.
type tagged map[int]any

// structure is the fields of an element of an array.
type structure []any

// encode writes values as Kafka does, each by its Go type. An int is an int32, and nil a null.
func encode(values ...any) (out []byte) {
	for _, value := range values {
		switch v := value.(type) {
		case nil:
			out = append(out, 0)
		case bool:
			out = kbin.AppendBool(out, v)
		case int8:
			out = kbin.AppendInt8(out, v)
		case int16:
			out = kbin.AppendInt16(out, v)
		case int:
			out = kbin.AppendInt32(out, int32(v))
		case int64:
			out = kbin.AppendInt64(out, v)
		case float64:
			out = kbin.AppendFloat64(out, v)
		case string:
			out = kbin.AppendCompactString(out, v)
		case metadatapb.UUID:
			out = append(out, v[:]...)
		case structure:
			out = append(out, encode(v...)...)
		case []any:
			out = append(kbin.AppendCompactArrayLen(out, len(v)), encode(v...)...)
		case tagged:
			out = kbin.AppendUvarint(out, uint32(len(v)))
			for tag := range 100 {
				if field, present := v[tag]; present {
					content := encode(field)
					out = append(kbin.AppendUvarint(kbin.AppendUvarint(out, uint32(tag)), uint32(len(content))), content...)
				}
			}
		default:
			panic(fmt.Sprintf("%T cannot be encoded", value))
		}
	}
	return out
}

func array(elements ...any) []any { return append([]any{}, elements...) }

// metadata makes a record. It ends in no tagged fields unless the last value is some.
func metadata(kind, version byte, values ...any) record {
	if _, hasTags := append([]any{nil}, values...)[len(values)].(tagged); !hasTags {
		values = append(values, tagged{})
	}
	return record{value: append([]byte{1, kind, version}, encode(values...)...)}
}

func control(kind int16, values ...any) record {
	return record{control: true, key: encode(int16(0), kind), value: encode(append([]any{int16(0)}, values...)...)}
}

func idOf(name string) (id metadatapb.UUID) {
	copy(id[:], name)
	return id
}

var (
	noOp  = metadata(20, 0)
	begin = metadata(beginTransaction, 0, tagged{0: "move"})
	end   = metadata(endTransaction, 0)
	abort = metadata(abortTransaction, 0, tagged{0: "failover"})
)

func elected(id int) record { return control(leaderChange, id, array(), array(), tagged{}) }

func newTopic(name string) record { return metadata(2, 0, name, idOf(name)) }

// newPartition has replicas 1 and 2, leader 1, leader epoch 7 and partition epoch 9.
func newPartition(topic string, index int, tags tagged) record {
	return metadata(partitionRecord, 0, index, idOf(topic), array(1, 2), array(1, 2), array(), array(), 1, 7, 9, tags)
}

// timeAt is the time of the batch that ends at an offset.
func timeAt(offset int64) int64 { return 1_800_000_000_000 + offset }

func encodeBatch(first int64, epoch int32, records []record) []byte {
	last := first + int64(len(records)) - 1
	b := kmsg.RecordBatch{
		FirstOffset: first, PartitionLeaderEpoch: epoch, Magic: 2, LastOffsetDelta: int32(last - first),
		MaxTimestamp: timeAt(last), NumRecords: int32(len(records)),
	}
	for i, r := range records {
		if r.control {
			b.Attributes = controlBit
		}
		encoded := (&kmsg.Record{OffsetDelta: int32(i), Key: r.key, Value: r.value}).AppendTo(nil)[1:] // less its length of 0
		b.Records = append(binary.AppendVarint(b.Records, int64(len(encoded))), encoded...)
	}
	b.Length = int32(headerBytes - lengthEnd + len(b.Records))
	return sealed(b.AppendTo(nil))
}

// sealed gives a batch its right checksum.
func sealed(encoded []byte) []byte {
	binary.BigEndian.PutUint32(encoded[checksumEnd-4:], crc32.Checksum(encoded[checksumEnd:], castagnoli))
	return encoded
}

// segment returns batches of epoch 1, from an offset on.
func segment(first int64, batches ...[]record) (out []byte) {
	for _, records := range batches {
		out, first = append(out, encodeBatch(first, 1, records)...), first+int64(len(records))
	}
	return out
}

// snapshotOf returns a snapshot that reaches an offset.
func snapshotOf(last int64, batches ...[]record) []byte {
	return segment(0, slices.Concat(
		[][]record{{control(snapshotHeader, timeAt(last), tagged{})}}, batches, [][]record{{control(snapshotFooter, tagged{})}},
	)...)
}

func segmentAt(first int64) string { return fmt.Sprintf("%020d.log", first) }
func snapshotAt(last int64) string { return fmt.Sprintf("%020d-0000000001.checkpoint", last+1) }

func folderOf(tb testing.TB, files map[string][]byte) string {
	dir := filepath.Join(tb.TempDir(), folderName)
	require.NoError(tb, os.Mkdir(dir, 0o700))
	for name, content := range files {
		require.NoError(tb, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	return dir
}

// reading is a feed that passes all to a real loader, and keeps each image and summary by its offset.
type reading struct {
	*loader.MetadataLoader
	offsets, restored []int64
	images            map[int64]*image.MetadataImage
	summaries         map[int64]string
	// notices and faults are what was reported.
	notices, faults []string
	err             error
	onStep          func()
}

func (r *reading) Restore(snapshot raftlog.Snapshot) error {
	r.restored = append(r.restored, snapshot.Header.GetPosition().GetOffset())
	return r.keep(r.MetadataLoader.Restore(snapshot), "")
}

func (r *reading) Commit(at raftlog.Position, batch *metadatapb.Batch) error {
	return r.keep(r.MetadataLoader.Commit(at, batch), batch.GetOperations()[0].GetCause().GetSummary())
}

func (r *reading) keep(err error, summary string) error {
	offset := r.Image().Provenance().Position.Offset
	r.offsets, r.images[offset], r.summaries[offset] = append(r.offsets, offset), r.Image(), summary
	if r.onStep != nil {
		r.onStep()
	}
	return err
}

func (r *reading) report(err error) {
	if notice, is := err.(Notice); is { //nolint:errorlint // it is never wrapped
		r.notices = append(r.notices, string(notice))
	} else {
		r.faults = append(r.faults, err.Error())
	}
}

func (r *reading) run(tb testing.TB, dir string, earlyEnough func(*metadatapb.SnapshotHeader) bool) *reading {
	folder, err := Open(dir)
	require.NoError(tb, err)
	r.MetadataLoader, r.images, r.summaries = loader.New(loader.Config{}), map[int64]*image.MetadataImage{}, map[int64]string{}
	r.err = folder.Replay(earlyEnough, r, r.report)
	return r
}

func oldest(*metadatapb.SnapshotHeader) bool { return false }
func newest(*metadatapb.SnapshotHeader) bool { return true }

func read(tb testing.TB, dir string, earlyEnough func(*metadatapb.SnapshotHeader) bool) *reading {
	return new(reading).run(tb, dir, earlyEnough)
}

// readLog reads a log in which controller 1 is elected at offset 0, and these batches follow.
func readLog(t *testing.T, batches ...[]record) *reading {
	content := segment(0, append([][]record{{elected(1)}}, batches...)...)
	r := read(t, folderOf(t, map[string][]byte{segmentAt(0): content}), oldest)
	require.NoError(t, r.err)
	return r
}

func (r *reading) requireClean(tb testing.TB) *reading {
	tb.Helper()
	require.NoError(tb, r.err)
	require.Empty(tb, r.faults)
	require.Empty(tb, r.notices)
	return r
}

func topicsOf(img *image.MetadataImage) (names []string) {
	for topic := range img.Topics().All() {
		names = append(names, topic.Name())
	}
	return names
}

func partitionOf(t *testing.T, img *image.MetadataImage, topic string, index int32) image.Partition {
	p, found := img.Topics().ByName(topic).Partition(index)
	require.True(t, found)
	return p
}
