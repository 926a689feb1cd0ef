package journal

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/raftlog/internal/frame"
)

// sample returns a closed journal: entries 2 and 4, a snapshot, and entries 6 and 8.
func sample(t *testing.T) (dir string, files []file) {
	j := create(t)
	grow(t, j, 2)
	snapshot(t, j, 0)
	grow(t, j, 2)
	require.NoError(t, j.Close())
	return j.dir, j.files
}

func load(t *testing.T, path string) []byte {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

func inspectWith(t *testing.T, path string, data []byte) *Survey {
	require.NoError(t, os.WriteFile(path, data, 0o600))
	survey, err := Inspect(filepath.Dir(path), history)
	require.NoError(t, err)
	require.NoError(t, replayed(t, survey))
	return survey
}

func TestStoredForm(t *testing.T) {
	dir, _ := sample(t)
	assert.FileExists(t, filepath.Join(dir, "0000000000-00000000000000000000.log"))
	assert.FileExists(t, filepath.Join(dir, "0000000001-00000000000000000004.snapshot"))
	const golden = "" +
		"62616c73614c4f4700000001010203000000000000000000000000000e0dd339" +
		"000000191f2625c02987ec1b00000001000000000000000600000001000000000000000406" +
		"00000019c20664beb9d77d1e00000001000000000000000800000001000000000000000608"
	assert.Equal(t, golden, hex.EncodeToString(load(t, filepath.Join(dir, "0000000001-00000000000000000004.log"))))
}

func TestEveryFlipAndCutIsNoticed(t *testing.T) {
	t.Parallel()
	dir, files := sample(t)
	for i, f := range files {
		sound := load(t, f.path(dir))
		for bit := range 8 * len(sound) {
			flipped := slices.Clone(sound)
			flipped[bit/8] ^= 1 << (bit % 8)
			require.ErrorIs(t, inspectWith(t, f.path(dir), flipped).Damage, frame.ErrDamaged)
		}
		for size := range f.size {
			survey, body := inspectWith(t, f.path(dir), sound[:size]), size-frame.HeaderSize
			switch {
			case i == 2 && body >= 0: // a torn tail
				require.NoError(t, survey.Damage)
				require.Equal(t, at(4+2*(body/entryAt(2).size())), survey.End())
			case i == 0 && body >= 0 && body%entryAt(2).size() == 0: // a gap, which the snapshot covers
				require.NoError(t, survey.Damage)
				require.Equal(t, at(8), survey.End())
			default:
				require.ErrorIs(t, survey.Damage, frame.ErrDamaged)
			}
		}
		inspectWith(t, f.path(dir), sound)
	}
}

func TestTornTailIsCutOff(t *testing.T) {
	dir, files := sample(t)
	require.NoError(t, os.Truncate(files[2].path(dir), files[2].size-1))
	j := open(t, dir)
	grow(t, j, 1)
	require.NoError(t, j.Close())
	survey := inspectWith(t, filepath.Join(dir, "unrelated"), nil)
	assert.NoError(t, survey.Damage)
	assert.Equal(t, at(8), survey.End())
}

func TestMissingFilesAreDamage(t *testing.T) {
	dir, files := sample(t)
	require.NoError(t, os.Remove(files[0].path(dir)))
	require.NoError(t, os.Remove(files[1].path(dir)))
	assert.ErrorIs(t, inspectWith(t, filepath.Join(dir, "unrelated"), nil).Damage, frame.ErrDamaged)
}

func TestSetAsideKeepsTheBytes(t *testing.T) {
	for damaged, soundTo := range []int64{2, 4, 6} {
		dir, files := sample(t)
		data := load(t, files[damaged].path(dir))
		data[len(data)-1] ^= 1
		survey := inspectWith(t, files[damaged].path(dir), data)
		_, err := Open(survey, history)
		require.ErrorIs(t, err, frame.ErrDamaged)
		before := map[file][]byte{}
		for _, f := range files[damaged:] {
			before[f] = load(t, f.path(dir))
		}

		aside, err := survey.SetAside()
		require.NoError(t, err)
		j, err := Open(survey, history)
		require.NoError(t, err)
		grow(t, j, 5)
		require.NoError(t, j.Close())
		for f, data := range before {
			assert.Equal(t, data, load(t, f.path(aside)))
		}
		survey = inspectWith(t, filepath.Join(dir, "unrelated"), nil)
		assert.NoError(t, survey.Damage)
		assert.Equal(t, at(soundTo+10), survey.End())
	}
}

func TestForeignFilesAreErrorsEvenBehindDamage(t *testing.T) {
	later := frame.Header(frame.Segment, history)
	later[11]++
	binary.BigEndian.PutUint32(later[28:], frame.Checksum(later[:28]))
	foreign := frame.Header(frame.Segment, metadatapb.UUID{9})
	for text, header := range map[string][]byte{"format version 2": later, "another cluster": foreign} {
		dir, files := sample(t)
		require.NoError(t, os.WriteFile(files[2].path(dir), header, 0o600))
		for _, size := range []int64{files[0].size, 1} {
			require.NoError(t, os.Truncate(files[0].path(dir), size))
			_, err := Inspect(dir, history)
			assert.ErrorContains(t, err, text)
			assert.NotErrorIs(t, err, frame.ErrDamaged)
			assert.Equal(t, header, load(t, files[2].path(dir)))
		}
	}
}

func FuzzEntry(f *testing.F) {
	f.Add(entryAt(4).encode()[frame.Overhead:])
	f.Add([]byte("short"))
	f.Fuzz(func(t *testing.T, payload []byte) {
		encoded := frame.Append(nil, payload)
		entry, err := readEntry(bytes.NewReader(encoded), at(2))
		if err != nil {
			assert.ErrorIs(t, err, frame.ErrDamaged)
			return
		}
		assert.Equal(t, encoded, entry.encode())
		assert.Positive(t, entry.Position.compare(at(2)))
	})
}
