package journal

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/raftlog/internal/frame"
)

var history = metadatapb.UUID{1, 2, 3}

// The tests' log has an entry at every even offset.
func at(offset int64) Position { return Position{uint32(min(offset, 1)), offset} }

func entryAt(offset int64) Entry {
	return Entry{Position: at(offset), Previous: at(offset - 2), Batch: []byte{byte(offset)}}
}

func open(t require.TestingT, dir string) *Journal {
	survey, err := Inspect(dir, history)
	require.NoError(t, err)
	j, err := Open(survey, history)
	require.NoError(t, err)
	return j
}

func create(t *testing.T) *Journal {
	j := open(t, filepath.Join(t.TempDir(), "journal"))
	t.Cleanup(func() { _ = j.Close() })
	return j
}

func grow(t require.TestingT, j *Journal, entries int) {
	for range entries {
		assert.NoError(t, j.Append(entryAt(j.Stats().End.Offset+2)))
	}
}

// snapshot adds one at the end, or that far past it.
func snapshot(t require.TestingT, j *Journal, past int64) {
	position := at(j.Stats().End.Offset + past)
	if past == 0 {
		assert.NoError(t, j.Roll())
	}
	header := &metadatapb.SnapshotHeader{Position: &metadatapb.Position{Generation: position.Generation, Offset: position.Offset}}
	assert.NoError(t, j.AddSnapshot(position, func(w io.Writer) error {
		return frame.WriteSnapshot(w, history, header, func(func(*metadatapb.Record, error) bool) {})
	}))
}

// replayed checks that a survey yields the tests' log, up to its end.
func replayed(t require.TestingT, s *Survey) error {
	var end int64
	err := s.Replay(func(r io.Reader) error {
		header, err := frame.CheckSnapshot(r, history)
		end = header.GetPosition().GetOffset()
		return err
	}, func(entry Entry) error {
		end += 2
		require.Equal(t, entryAt(end), entry)
		return nil
	})
	if err == nil {
		require.Equal(t, s.End(), at(end))
	}
	return err
}

func TestAppendKeepsTheChain(t *testing.T) {
	j := create(t)
	grow(t, j, 2)
	before := j.Stats()
	assert.NoError(t, j.Append(entryAt(2)), "delivered again")
	assert.ErrorContains(t, j.Append(entryAt(8)), "ends at 1:4")
	assert.ErrorContains(t, j.Append(Entry{at(6), at(4), make([]byte, 16<<20)}), "limit")
	assert.Equal(t, before, j.Stats())
	assert.Equal(t, 2*entryAt(2).size(), before.TailBytes)
}

func TestPrune(t *testing.T) {
	j := create(t)
	for range 4 {
		grow(t, j, 2)
		snapshot(t, j, 0)
	}
	grow(t, j, 1)
	begins := func(maxBytes int64, maxAge time.Duration) int64 {
		require.NoError(t, j.Prune(maxBytes, maxAge))
		files, err := list(j.dir)
		require.NoError(t, err)
		require.Equal(t, sizeOf(files), j.Stats().Bytes)
		return files[0].start.Offset
	}
	assert.Zero(t, begins(-1, -1))
	assert.Zero(t, begins(j.Stats().Bytes, time.Hour))
	assert.EqualValues(t, 4, begins(j.Stats().Bytes-1, -1))

	old := time.Now().Add(-2 * time.Hour)
	require.NoError(t, os.Chtimes(file{start: at(8), snapshot: true}.path(j.dir), old, old))
	require.NoError(t, j.Close())
	j = open(t, j.dir)
	defer j.Close()
	assert.EqualValues(t, 8, begins(-1, time.Hour))
	assert.EqualValues(t, 16, begins(0, 0), "the newest snapshot stays")
	assert.Equal(t, at(18), j.Stats().End)
}

// A cursor yields the very next entries, or says that they are not kept, whatever is done to the
// journal meanwhile. It says so only in a gap or in what was pruned.
func TestCursorAgainstAModel(t *testing.T) {
	t.Parallel()
	newDir := t.TempDir
	rapid.Check(t, func(t *rapid.T) {
		dir := newDir()
		j, kept := open(t, dir), map[int64]bool{}
		cursor, position, newest := j.Cursor(at(0)), int64(0), int64(0)
		defer func() { cursor.Close(); _ = j.Close() }()
		for _, step := range rapid.SliceOfN(rapid.IntRange(0, 11), 5, 15).Draw(t, "steps") {
			end := j.Stats().End.Offset
			switch step {
			case 0, 1:
				if end > 0 {
					snapshot(t, j, int64(4*step))
					newest = j.Stats().End.Offset
				}
			case 2:
				require.NoError(t, j.Prune(0, -1))
				for offset := range newest + 1 {
					delete(kept, offset)
				}
			case 3:
				cursor.Close()
				require.NoError(t, j.Close())
				j, position = open(t, dir), 2*rapid.Int64Range(0, end/2).Draw(t, "from")
				cursor = j.Cursor(at(position))
				require.Equal(t, at(end), j.Stats().End)
			case 4, 5, 6, 7:
				grow(t, j, 2)
				kept[end+2], kept[end+4] = true, true
			default:
				entries, err := cursor.Next(rapid.Int64Range(1, 200).Draw(t, "bytes"))
				require.Equal(t, kept[position+2], len(entries) > 0)
				require.Equal(t, position < end && !kept[position+2], errors.Is(err, ErrNotKept))
				for _, entry := range entries {
					position += 2
					require.Equal(t, entryAt(position), entry)
				}
			}
		}
		survey, err := Inspect(dir, history)
		require.NoError(t, err)
		require.NoError(t, errors.Join(survey.Damage, replayed(t, survey)))
	})
}

func TestCursorLimits(t *testing.T) {
	j := create(t)
	grow(t, j, 5)
	cursor := j.Cursor(at(3))
	defer cursor.Close()
	_, err := cursor.Next(1000)
	assert.ErrorIs(t, err, ErrNotKept, "a position that the log never had")

	cursor = j.Cursor(at(2))
	defer cursor.Close()
	entries, err := cursor.Next(entryAt(2).size() + 1)
	require.NoError(t, err)
	assert.Equal(t, []Entry{entryAt(4), entryAt(6)}, entries)
}

func TestReadingUnderARunningWriter(t *testing.T) {
	j := create(t)
	var writer sync.WaitGroup
	defer writer.Wait()
	writer.Go(func() {
		for range 50 {
			grow(t, j, 20)
			snapshot(t, j, 0)
			assert.NoError(t, j.Prune(4000, -1))
		}
	})
	for end := at(0); end != at(2000) && !t.Failed(); {
		survey, err := Inspect(j.dir, history)
		if err == nil {
			require.NoError(t, survey.Damage)
			err = replayed(t, survey)
		}
		if !errors.Is(err, fs.ErrNotExist) { // pruned meanwhile, which the caller tries again
			require.NoError(t, err)
			require.GreaterOrEqual(t, survey.End().Offset, end.Offset)
			end = survey.End()
		}
	}
}
