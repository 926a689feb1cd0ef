package kraft

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/loader"
	"github.com/balsa/balsa/raftlog"
)

// FuzzRecords puts two records of any content behind sound ones. Whatever is fed for them, a loader must accept.
func FuzzRecords(f *testing.F) {
	for _, segment := range filesOf(f, filepath.Join("testdata", releases[1], folderName)).segments {
		for s := scan(segment, segment.offset); ; {
			b, err := s.next(everyBatch)
			if errors.Is(err, io.EOF) {
				break
			}
			require.NoError(f, err)
			first, last := b.records[0], b.records[len(b.records)-1]
			f.Add(string(first.key), string(first.value), string(last.value))
		}
	}
	f.Add("", string(begin.value), string(abort.value))
	f.Add("", string(metadata(5, 0, 0, idOf("a"), tagged{1: 2}).value), string(metadata(17, 2, 1, int64(40), tagged{2: array(idOf("y"))}).value))
	f.Fuzz(func(t *testing.T, key, first, second string) {
		l := loader.New(loader.Config{})
		r := &replay{feed: l, report: func(error) {}}
		r.draft = newDraft(origin(""), &r.skipped)
		for _, records := range [][]record{
			{registration(4, 1), newTopic("a"), newPartition("a", 0, tagged{1: array(3)})},
			{{control: key != "", key: []byte(key), value: []byte(first)}, {value: []byte(second)}},
			{end},
		} {
			for i := range records {
				records[i].offset = r.next + int64(i)
			}
			require.NoError(t, r.take(batch{first: r.next, last: r.next + int64(len(records)) - 1, records: records}))
		}
		require.EqualValues(t, 5, l.Image().Provenance().Position.Offset)
		require.EqualValues(t, 1, l.Image().Features().Level(image.MetadataVersion))
	})
}

// FuzzFiles gives a snapshot and a segment any content. The reading may end only in damage, or in finding nothing.
func FuzzFiles(f *testing.F) {
	content, _ := threeBatches()
	f.Add(snapshotOf(1, []record{newTopic("a")}), content)
	f.Add([]byte{}, segment(0, []record{elected(1)}, []record{begin, newTopic("a")}, []record{end}))
	dir := folderOf(f, nil)
	f.Fuzz(func(t *testing.T, snapshot, log []byte) {
		require.NoError(t, os.WriteFile(filepath.Join(dir, snapshotAt(1)), snapshot, 0o600))
		require.NoError(t, os.WriteFile(filepath.Join(dir, segmentAt(0)), log, 0o600))
		for _, r := range []*reading{read(t, dir, oldest), read(t, dir, newest)} {
			if r.err != nil && !errors.Is(r.err, raftlog.ErrDamaged) {
				require.ErrorContains(t, r.err, "holds no metadata")
			}
			require.IsIncreasing(t, r.offsets)
		}
	})
}
