package storage

import (
	"context"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/internal/vfs"
	"github.com/balsa/balsa/internal/vfs/vfstest"
	"github.com/balsa/balsa/proto/metadatapb"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const dataDir = "/data"

// sweepStep thins out the exhaustive tests in a short run, which is for the race detector. They have one goroutine.
func sweepStep() int {
	if testing.Short() {
		return 5
	}
	return 1
}

func partition(index int) records.Partition {
	return records.Partition{Topic: metadatapb.UUID{1, 2, 3}, Index: int32(index)}
}

// rig is a store on a disk in memory, with one log.
type rig struct {
	*Log
	t        require.TestingT
	disk     *vfstest.Disk
	config   Config
	settings Settings
	epoch    int32
	// intact is what the last opening said.
	intact bool
}

func newRig(t require.TestingT, adjust ...func(*Settings)) *rig {
	r := &rig{t: t, disk: vfstest.New(dataDir), settings: *unconfigured}
	for _, change := range adjust {
		change(&r.settings)
	}
	r.open(false)
	return r
}

// small gives a segment five of the batches that fill writes, and an index entry to every other.
func small(s *Settings) { s.SegmentBytes, s.IndexInterval = 400, 100 }

func (r *rig) newStore() *Store {
	config := r.config
	config.Dirs, config.FS = []string{dataDir}, r.disk
	return New(config)
}

func (r *rig) open(clean bool) {
	store := r.newStore()
	var err error
	r.intact, err = store.Open(clean)
	require.NoError(r.t, err)
	if r.Log = store.Find(partition(0)); r.Log == nil {
		r.Log, err = store.Create(partition(0), "orders")
		require.NoError(r.t, err)
	}
	r.Fence(r.epoch)
	r.configure(func(*Settings) {})
}

func (r *rig) configure(change func(*Settings)) {
	change(&r.settings)
	r.Configure(new(r.settings))
}

func (r *rig) stop() {
	require.NoError(r.t, r.store.Close(true))
	require.Zero(r.t, r.disk.OpenFiles())
}

// reopen stops cleanly, and loses power while it is down.
func (r *rig) reopen() {
	r.stop()
	r.disk = r.disk.AfterCrash(nil)
	r.open(true)
}

func (r *rig) cutPower(survives func() bool) {
	after := r.disk.AfterCrash(survives)
	require.NoError(r.t, r.store.Close(false))
	r.disk = after
	r.open(false)
}

// run does the store's background work until the test ends, or the result is called.
func (r *rig) run(t *testing.T) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done, store := make(chan struct{}), r.store
	go func() {
		defer close(done)
		store.Run(ctx)
	}()
	stop = func() {
		cancel()
		<-done
	}
	t.Cleanup(stop)
	return stop
}

func (r *rig) checkpointNow() error {
	defer r.lockFiles()()
	return r.checkpoint()
}

func (r *rig) lead(epoch int32) {
	r.epoch = epoch
	r.Fence(epoch)
}

func (r *rig) add(b batch.Batch) Appended {
	appended, err := r.Append(r.epoch, b)
	require.NoError(r.t, err)
	return appended
}

// fill appends and commits batches of one record, whose timestamp is its offset.
func (r *rig) fill(count int) {
	for range count {
		end := r.Position().End.Offset
		r.Commit(r.add(plain(end, fmt.Sprintf("%04d=v", end))).End)
	}
}

// build makes a batch of records that are written "key=value", "key" for a tombstone, or "=value" for no key.
func build(h batch.Header, codec batch.Codec, timestamp int64, pairs ...string) batch.Batch {
	h.FirstTimestamp, h.MaxTimestamp = timestamp, timestamp
	b := batch.NewBuilder(h)
	for i, pair := range pairs {
		record := batch.Record{Offset: h.BaseOffset + int64(i), Timestamp: timestamp}
		key, value, hasValue := strings.Cut(pair, "=")
		if key != "" {
			record.Key = []byte(key)
		}
		if hasValue {
			record.Value = []byte(value)
		}
		b.Add(record)
	}
	return must(b.Finish(batch.Compression{Codec: codec}))
}

func plain(timestamp int64, pairs ...string) batch.Batch {
	return build(batch.Header{ProducerID: batch.NoProducer}, batch.Uncompressed, timestamp, pairs...)
}

func placed(offset int64, epoch int32, pairs ...string) batch.Batch {
	b := plain(offset, pairs...)
	b.Place(offset, epoch)
	return b
}

func sequenced(id int64, epoch int16, sequence int32, pairs ...string) batch.Batch {
	return build(batch.Header{ProducerID: id, ProducerEpoch: epoch, BaseSequence: sequence}, batch.Uncompressed, 1, pairs...)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// readFrom returns all that a log serves from an offset on, so many bytes at a time, and why it stopped early.
func readFrom(l *Log, offset int64, maxBytes int) (all []byte, err error) {
	for end := l.Position().End.Offset; offset < end; {
		span, err := l.Read(offset, end, maxBytes, true)
		if err != nil {
			return all, err
		} else if span == nil {
			return all, fmt.Errorf("nothing is served at offset %d of %d, and no error says why", offset, end)
		}
		if all, err = span.AppendTo(all); err != nil {
			return all, err
		}
		offset = span.End()
	}
	return all, nil
}

func (r *rig) all() []byte {
	all, err := readFrom(r.Log, r.Position().Start, math.MaxInt)
	require.NoError(r.t, err)
	return all
}

func split(all []byte) (batches []batch.Batch) {
	for len(all) > 0 {
		b, rest, err := batch.Cut(all)
		batches, all = append(batches, must(b, err)), rest
	}
	return batches
}

// follow copies what a leader has, as the replica manager does.
func (r *rig) follow(leader *rig, maxBytes int) {
	at := leader.Position()
	r.lead(leader.epoch)
	if r.Position().End.Offset < at.Start {
		require.NoError(r.t, r.Restart(r.epoch, at.Start))
	}
	for next := r.Position().End.Offset; next < at.End.Offset; {
		span := must(leader.Read(next, at.End.Offset, maxBytes, true))
		require.NoError(r.t, r.Copy(r.epoch, next, must(span.AppendTo(nil))))
		next = span.End()
	}
	r.Commit(at.HighWatermark)
	require.NoError(r.t, r.MoveStart(r.epoch, at.Start))
}

// names lists the files in a folder that have a suffix.
func (r *rig) names(folder, suffix string) (names []string) {
	entries, _ := r.disk.List(folder)
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name, suffix) {
			names = append(names, entry.Name)
		}
	}
	return names
}

func (r *rig) segmentPath(i int, suffix string) string {
	return filepath.Join(r.folder, r.names(r.folder, suffix)[i])
}

func (r *rig) content(path string) []byte {
	file := must(r.disk.Open(path, 0))
	defer file.Close()
	return must(io.ReadAll(io.NewSectionReader(file, 0, math.MaxInt64)))
}

func (r *rig) put(path string, content []byte) {
	file := must(r.disk.Open(path, os.O_CREATE|os.O_TRUNC))
	defer file.Close()
	must(file.WriteAt(content, 0))
	must(0, file.Sync())
}

func (r *rig) flip(path string, at int, bits byte) {
	content := r.content(path)
	content[at] ^= bits
	r.put(path, content)
}

// gated is a disk on which each sync of the files with some suffix waits for its turn.
type gated struct {
	vfs.FS
	suffix string
	turns  chan struct{}
}

type gatedFile struct {
	vfs.File
	gated
}

// gate holds for the files that are opened from now on. Closing the result lets all through.
func (r *rig) gate(suffix string) chan<- struct{} {
	g := gated{r.disk, suffix, make(chan struct{})}
	r.store.fs, r.store.files.fs = g, g
	return g.turns
}

func (g gated) Open(path string, flags int) (vfs.File, error) {
	file, err := g.FS.Open(path, flags)
	if err != nil || !strings.HasSuffix(path, g.suffix) {
		return file, err
	}
	return gatedFile{file, g}, nil
}

func (f gatedFile) Sync() error {
	<-f.turns
	return f.File.Sync()
}
