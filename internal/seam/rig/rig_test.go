//go:build linux

package rig

import (
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// bench is a rig with both of its sides.
type bench struct {
	*Rig
	t   *testing.T
	dir string
	m   *Machine
}

func newBench(t *testing.T) *bench {
	b := &bench{t: t, dir: t.TempDir()}
	var err error
	b.Rig, err = New(b.dir, t.TempDir())
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, b.Close()) })
	b.restart()
	return b
}

func (b *bench) restart() {
	var err error
	b.m, err = Attach(b.dir)
	require.NoError(b.t, err)
}

func (b *bench) path(name string) string { return filepath.Join(b.root, name) }

func (b *bench) open(name string, flags int) *os.File {
	file, err := os.OpenFile(b.path(name), flags, 0o600)
	require.NoError(b.t, err)
	b.t.Cleanup(func() { _ = file.Close() })
	return file
}

// run carries out steps such as "append f text; sync f".
func (b *bench) run(script string) {
	for step := range strings.SplitSeq(script, ";") {
		words := append(strings.Fields(step), "", "")
		var err error
		switch name, more := words[1], words[2]; words[0] {
		case "append":
			_, err = b.open(name, os.O_CREATE|os.O_WRONLY|os.O_APPEND).WriteString(more)
		case "write":
			err = os.WriteFile(b.path(name), []byte(more), 0o600)
		case "sync":
			err = b.m.Sync(b.open(name, os.O_RDONLY))
		case "mkdir":
			err = os.Mkdir(b.path(name), 0o700)
		case "move":
			err = os.Rename(b.path(name), b.path(more))
		case "remove":
			err = os.RemoveAll(b.path(name))
		case "restart":
			b.restart()
		case "writeback":
			err = b.WriteBack()
		case "failsync":
			b.SetDisk(Failing)
			require.ErrorIs(b.t, b.m.Sync(b.open(name, os.O_RDONLY)), syscall.EIO)
			b.SetDisk(Sound)
		default:
			b.t.Fatalf("unknown step %q", step)
		}
		require.NoError(b.t, err, step)
	}
}

// tree describes what is below the root, with 0 for a zero byte.
func (b *bench) tree() string {
	var parts []string
	require.NoError(b.t, fs.WalkDir(os.DirFS(b.root), ".", func(name string, e fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		if e.IsDir() {
			parts = append(parts, name+"/")
			return nil
		}
		content, err := os.ReadFile(b.path(name))
		parts = append(parts, name+"="+strings.ReplaceAll(string(content), "\x00", "0"))
		return err
	}))
	return strings.Join(parts, " ")
}

func (b *bench) cut(seed uint64) string {
	require.NoError(b.t, b.CutPower(rand.New(rand.NewPCG(seed, 0))))
	return b.tree()
}

func TestAPowerCutLeavesExactlyTheLegalOutcomes(t *testing.T) {
	for name, c := range map[string]struct {
		script string
		want   []string
	}{
		"all synced":          {"mkdir d; append d/f a; sync d/f; sync d; sync .", []string{"d/ d/f=a"}},
		"name not synced":     {"append f a; sync f", []string{"", "f=a"}},
		"content not synced":  {"append f a; sync .", []string{"f=", "f=0", "f=a"}},
		"parent not synced":   {"mkdir d; append d/f a; sync d/f; sync d", []string{"", "d/ d/f=a"}},
		"folder not synced":   {"mkdir d; append d/f a; sync d/f; sync .", []string{"d/", "d/ d/f=a"}},
		"appended":            {"append f a; writeback; append f bc", []string{"f=a", "f=a0", "f=a00", "f=ab", "f=ab0", "f=abc"}},
		"by an earlier run":   {"append f a; sync f; sync .; append f b; restart; sync .", []string{"f=a", "f=a0", "f=ab"}},
		"synced by a later":   {"append f a; restart; sync f; sync .", []string{"f=a"}},
		"overwritten":         {"write f ab; writeback; write f xy", []string{"f=ab", "f=xy"}},
		"truncated":           {"write f ab; writeback; write f a", []string{"f=a", "f=ab"}},
		"truncation synced":   {"write f ab; writeback; write f; sync f", []string{"f="}},
		"removed":             {"mkdir d; write d/f a; writeback; remove d", []string{"", "d/ d/f=a"}},
		"removal synced":      {"write f a; writeback; remove f; sync .", []string{""}},
		"removed and created": {"write f a; writeback; remove f; write f b; sync f", []string{"f=a", "f=b"}},
		"replaced":            {"write f a; writeback; write t b; sync t; move t f", []string{"f=a", "f=b"}},
		"replaced, unsynced":  {"write f a; writeback; write t b; move t f; sync .", []string{"f=", "f=0", "f=b"}},
		"synced as another":   {"write f a; writeback; move f g; append g b; sync g", []string{"f=ab", "g=ab"}},
		"folder renamed":      {"mkdir t; write t/f a; sync t/f; sync t; move t d; sync .", []string{"d/ d/f=a"}},
		"moved, target known": {"mkdir d; write f a; writeback; move f d/f; sync d", []string{"d/ d/f=a", "d/ d/f=a f=a"}},
		"circle":              {"mkdir a; mkdir a/b; writeback; move a/b b; move a b/a; sync b", []string{"a/ a/b/", "b/ b/a/"}},
		"failed sync":         {"write f a; writeback; write f b; failsync f", []string{"f=a", "f=b"}},
		"failed folder sync":  {"write f a; sync f; failsync .", []string{"", "f=a"}},
		"wiped":               {"write f a; sync f; sync .; remove f; writeback", []string{""}},
		"bbolt":               {"mkdir t; write t/raft.db a; sync t; sync .; move t d; append d/raft.db b", []string{"d/ d/raft.db=ab", "t/ t/raft.db=ab"}},
		"bbolt's name":        {"write raft.db a", []string{"", "raft.db=a"}},
	} {
		t.Run(name, func(t *testing.T) {
			b, seen := newBench(t), map[string]bool{}
			for seed := range uint64(5 * len(c.want) * len(c.want)) {
				b.run(c.script)
				left := b.cut(seed)
				seen[left] = true
				require.Equal(t, left, b.cut(seed+1), "what a cut leaves is durable")
				b.run("remove a; remove b; remove d; remove f; remove g; remove t; remove raft.db; writeback")
			}
			assert.ElementsMatch(t, c.want, slices.Collect(maps.Keys(seen)))
		})
	}
}

func TestTheSeedDecidesTheOutcome(t *testing.T) {
	for seed := range uint64(8) {
		one, other := newBench(t), newBench(t)
		for _, b := range []*bench{one, other} {
			b.run("append f abcdefgh; append g ijklmnop; sync .; append h q")
		}
		assert.Equal(t, one.cut(seed), other.cut(seed))
	}
}

func (b *bench) durableContent(name string) string {
	id, err := identify(b.path(name))
	require.NoError(b.t, err)
	content, err := b.durable.content(id)
	require.NoError(b.t, err)
	return string(content)
}

func TestWhatHappensDuringASync(t *testing.T) {
	b := newBench(t)
	b.run("append f a")
	file := b.open("f", os.O_WRONLY)
	require.NoError(t, b.m.sync(file, func() {
		assert.Empty(t, b.durableContent("f"), "nothing is durable before the end")
		b.run("append f b")
	}))
	assert.Equal(t, "a", b.durableContent("f"), "a later write is not covered")

	require.NoError(t, b.m.sync(file, func() { b.run("append f c; sync f") }))
	assert.Equal(t, "abc", b.durableContent("f"), "a slow sync does not undo a later one")

	b.run("append f d")
	require.ErrorIs(t, b.m.sync(file, func() { b.SetDisk(Failing) }), syscall.EIO)
	assert.Equal(t, "abc", b.durableContent("f"))
	assert.Empty(t, b.m.syncing)
}

func TestSyncOfWhatIsGone(t *testing.T) {
	b := newBench(t)
	b.run("mkdir d; append d/f a")
	dir, file := b.open("d", os.O_RDONLY), b.open("d/f", os.O_WRONLY)
	b.run("remove d")
	assert.NoError(t, b.m.Sync(dir))
	assert.NoError(t, b.m.Sync(file))
	require.NoError(t, file.Close())
	assert.ErrorIs(t, b.m.Sync(file), os.ErrClosed)
}

func TestAListingHasAFileThatIsBeingRenamedOnce(t *testing.T) {
	const others = 400 // more than the first buffer holds
	b := newBench(t)
	for i := range others {
		b.run(fmt.Sprintf("write %040d", i))
	}
	b.run("write moving0")
	var renamer sync.WaitGroup
	var done atomic.Bool
	renamer.Go(func() {
		defer done.Store(true)
		for i := range 300 {
			assert.NoError(t, os.Rename(b.path(fmt.Sprint("moving", i)), b.path(fmt.Sprint("moving", i+1))))
			time.Sleep(rand.N(3 * time.Millisecond))
		}
	})
	defer renamer.Wait()
	for !done.Load() {
		entries, err := list(b.root)
		require.NoError(t, err)
		require.Len(t, entries, others+1)
	}
}

func TestWriteBackTellsACopyFromItsOriginal(t *testing.T) {
	b := newBench(t)
	b.run("write f a; write g b; writeback")
	id, err := identify(b.path("f"))
	require.NoError(t, err)
	require.NoError(t, syscall.Setxattr(b.path("g"), identityAttribute, []byte(id), 0))
	b.run("writeback")
	assert.Equal(t, "f=a g=b", b.cut(1))

	b.run("remove f; remove g; writeback")
	kept, err := os.ReadDir(string(b.durable))
	require.NoError(t, err)
	assert.Len(t, kept, 1, "only the root is left")
}

func TestDiskStates(t *testing.T) {
	b := newBench(t)
	b.run("write f ab")
	file := b.open("f", os.O_WRONLY)
	for state, want := range map[Disk]struct{ room, other error }{Sound: {}, Full: {room: syscall.ENOSPC}, Failing: {syscall.EIO, syscall.EIO}} {
		b.SetDisk(state)
		assert.ErrorIs(t, b.m.Create(b.path("new")), want.room)
		assert.ErrorIs(t, b.m.Grow(file.Name()), want.room)
		assert.ErrorIs(t, b.m.Write(file, 3), want.room)
		b.restart()
		assert.ErrorIs(t, b.m.Write(file, 2), want.other)
		assert.ErrorIs(t, b.m.Sync(file), want.other)
		assert.NoError(t, b.m.Create(file.Name()))
	}
}

func TestSyncsAreDelayed(t *testing.T) {
	b := newBench(t)
	b.SetSyncDelay(10 * time.Millisecond)
	began := time.Now()
	for range 30 {
		b.run("sync .")
	}
	assert.Greater(t, time.Since(began), 40*time.Millisecond)
}

func TestOnlyTheWallClockMoves(t *testing.T) {
	const year = 365 * 24 * 3600
	now := time.Now()
	for _, seconds := range []int64{0, 1, -1, 3600, -80 * year, 50 * year, -200 * year, 200 * year} {
		moved := shift(now, seconds)
		assert.Equal(t, now.Unix()+seconds, moved.Unix())
		assert.Equal(t, now.Nanosecond(), moved.Nanosecond())
		if max(seconds, -seconds) < 100*year {
			assert.Zero(t, moved.Sub(now))
		}
	}
	b := newBench(t)
	b.SetClock(-time.Hour)
	before, read, after := time.Now(), b.m.Now(), time.Now()
	assert.WithinRange(t, read, before, after)
	assert.WithinRange(t, read.Round(0).Add(time.Hour), before, after)
}

func TestMisuseIsRefused(t *testing.T) {
	dir := t.TempDir()
	_, err := New(filepath.Join(dir, "rig"), dir)
	assert.ErrorContains(t, err, "must lie apart")
	_, err = New(dir, filepath.Join(t.TempDir(), "missing"))
	assert.ErrorIs(t, err, fs.ErrNotExist)
	_, err = Attach(t.TempDir())
	assert.ErrorIs(t, err, fs.ErrNotExist)
	_, err = identify("/proc/self/status")
	assert.ErrorContains(t, err, "has no user xattrs")
}
