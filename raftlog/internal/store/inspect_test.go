package store

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/raftlog/internal/frame"
)

// sample returns a closed store, with a snapshot at 5, entries from 3 on, and many stale pages.
func sample(t *testing.T, last uint64) (dir string) {
	s := create(t)
	for index := uint64(1); index <= last; index++ {
		fill(t, s, index, index, 2, 150)
		if index == 5 {
			addSnapshot(t, s, 5, 2)
			require.NoError(t, s.DeleteRange(1, 2))
			require.NoError(t, s.SetUint64([]byte(termKey), 2))
			require.NoError(t, s.SetUint64([]byte(voteTermKey), 2))
			require.NoError(t, s.Set([]byte(candidateKey), []byte("a")))
		}
	}
	require.NoError(t, s.Close())
	return s.dir
}

// promises describes all that a store must not forget: its identity, its vote, and the log from
// the snapshot on. It is empty if the store is found damaged.
func promises(t *testing.T, dir string) string {
	summary, err := Inspect(dir)
	if err != nil {
		require.ErrorIs(t, err, frame.ErrDamaged)
		return ""
	}
	s, err := Open(dir) // for writing, which has bbolt walk the whole file
	require.NoError(t, err)
	defer s.Close()
	var text strings.Builder
	fmt.Fprintln(&text, *summary)
	for _, key := range []string{termKey, voteTermKey, candidateKey} {
		value, err := s.Get([]byte(key))
		fmt.Fprintf(&text, "%x %v\n", value, err)
	}
	for index := uint64(6); index <= summary.LastIndex; index++ {
		var entry raft.Log
		require.NoError(t, s.GetLog(index, &entry))
		fmt.Fprintln(&text, entry.Index, entry.Term, entry.Type, frame.Checksum(entry.Data))
	}
	return text.String()
}

func TestDamageToTheDatabaseIsNoticedOrHarmless(t *testing.T) {
	for _, last := range []uint64{5, 40} { // a bucket inside its parent's page, and a tree
		t.Run(fmt.Sprint(last), func(t *testing.T) {
			t.Parallel()
			dir := sample(t, last)
			path, want, pageSize := filepath.Join(dir, dbName), promises(t, dir), os.Getpagesize()
			require.NotEmpty(t, want)
			sound := load(t, path)
			file, err := os.OpenFile(path, os.O_RDWR, 0)
			require.NoError(t, err)
			defer file.Close()
			noticed := func(at int, data ...byte) bool {
				_, err := file.WriteAt(data, int64(at))
				require.NoError(t, err)
				got := promises(t, dir)
				require.Contains(t, []string{"", want}, got, "%x at %d", data[0], at)
				_, err = file.WriteAt(sound[at:at+len(data)], int64(at))
				require.NoError(t, err)
				return got == ""
			}
			flip := func(bit int) bool { return noticed(bit/8, sound[bit/8]^1<<(bit%8)) }

			pages, err := readMeta(file)
			require.NoError(t, err)
			require.NoError(t, pages.check())
			for id := range 2 {
				for bit := range 64 {
					assert.True(t, flip(8*(id*pageSize+pageHeaderSize+bit)+bit%8), "meta page %d", id)
				}
			}
			samples := 200
			if testing.Short() {
				samples = 30
			}
			random := rand.New(rand.NewPCG(last, 0))
			for id := range uint64(len(sound) / pageSize) {
				if !pages.used[id] {
					continue
				}
				start := int(id) * pageSize
				assert.True(t, noticed(start, make([]byte, pageSize)...), "page %d zeroed", id)
				for bit := range 8 * (pageHeaderSize + 4*elementSize) {
					if !testing.Short() || bit%32 < 4 || bit/8 == 10 {
						flip(8*start + bit)
					}
				}
				for range samples {
					flip(8*start + random.IntN(8*pageSize/2))
				}
			}
			for size := int64(pages.count*pages.size) - 1; size >= 0; size -= 1365 {
				require.NoError(t, file.Truncate(size))
				assert.Empty(t, promises(t, dir), "cut to %d", size)
			}
		})
	}
}

// A pointer that leads to an earlier copy of a page shows the store as it once was.
func TestLostTailIsNoticed(t *testing.T) {
	dir := sample(t, 20)
	path := filepath.Join(dir, dbName)
	earlier := load(t, path)
	s, err := Open(dir)
	require.NoError(t, err)
	fill(t, s, 21, 21, 2, 1)
	require.NoError(t, s.Close())
	require.NoError(t, os.WriteFile(path, earlier, 0o600))
	_, err = Inspect(dir)
	assert.ErrorIs(t, err, frame.ErrDamaged)
	assert.ErrorContains(t, err, "it ends at 20, and has reached 21")
}

// A false alarm would be raised on every controller alike.
func TestSoundStoresPass(t *testing.T) {
	t.Parallel()
	s := create(t)
	random := rand.New(rand.NewPCG(1, 2))
	first, last := uint64(1), uint64(0)
	for range 150 {
		switch n := 1 + random.Uint64N(200); {
		case n%4 == 0 && first+n <= last:
			addSnapshot(t, s, first+n, 1)
			require.NoError(t, s.DeleteRange(first, first+n))
			first += n + 1
		case n%4 == 1 && last >= first:
			kept := last - min(n, last-first+1)
			require.NoError(t, s.DeleteRange(kept+1, last))
			last = kept
		default:
			fill(t, s, last+1, last+n/4+1, 1, []int{0, 100, 9000}[n%3])
			last += n/4 + 1
		}
		require.NoError(t, s.Close())
		summary, err := Inspect(s.dir)
		require.NoError(t, err)
		require.Equal(t, &Summary{identity, last}, summary)
		s, err = Open(s.dir)
		require.NoError(t, err)
	}
	require.NoError(t, s.Close())
}

func TestDamageToTheSnapshotIsNoticed(t *testing.T) {
	t.Parallel()
	dir := sample(t, 8)
	path := filepath.Join(dir, snapshotName)
	sound := load(t, path)
	for at := range sound {
		flipped := slices.Clone(sound)
		flipped[at] ^= 1 << (at % 8)
		for _, data := range [][]byte{flipped, sound[:at]} {
			require.NoError(t, os.WriteFile(path, data, 0o600))
			require.Empty(t, promises(t, dir))
		}
	}
}

func TestMissingFiles(t *testing.T) {
	for name, damaged := range map[string]bool{dbName: true, snapshotName: true, reachName: false} {
		dir := sample(t, 8)
		require.NoError(t, os.Remove(filepath.Join(dir, name)))
		assert.Equal(t, damaged, promises(t, dir) == "", name)
	}

	s := create(t) // as after an install: the snapshot is all there is
	require.NoError(t, s.DropSuperseded(addSnapshot(t, s, 10, 3).Latest()))
	require.NoError(t, s.Close())
	require.NoError(t, os.Remove(filepath.Join(s.dir, snapshotName)))
	assert.Empty(t, promises(t, s.dir))

	summary, err := Inspect(filepath.Join(s.dir, "none"))
	assert.NoError(t, err)
	assert.Nil(t, summary)
}

func TestWhatIsNotDamage(t *testing.T) {
	t.Parallel()
	s := create(t)
	_, err := Inspect(s.dir)
	assert.Error(t, err, "it is in use")
	assert.NotErrorIs(t, err, frame.ErrDamaged)

	require.NoError(t, s.Set([]byte(identityKey), []byte(`{"version":2}`)))
	require.NoError(t, s.BoltStore.Set([]byte(termKey), []byte("in a later format")))
	require.NoError(t, s.Close())
	_, err = Inspect(s.dir)
	assert.ErrorContains(t, err, "format version 2")
	assert.NotErrorIs(t, err, frame.ErrDamaged)
}

func FuzzPage(f *testing.F) {
	f.Add(native.AppendUint32(native.AppendUint16(native.AppendUint16(make([]byte, 8), leafPage), 1), 0), []byte("an element, a key"))
	f.Fuzz(func(t *testing.T, header, body []byte) {
		page := slices.Concat(header, body, make([]byte, pageHeaderSize))
		elements, err := splitPage(page)
		size := pageHeaderSize
		for _, e := range elements {
			size += elementSize + len(e.key) + len(e.value)
		}
		assert.LessOrEqual(t, size, len(page))
		if err != nil {
			assert.Error(t, new(pages).checkBucket(slices.Concat(make([]byte, bucketHeaderSize), page)))
		}
	})
}
