package storage

import (
	"cmp"
	"errors"
	"io/fs"
	"slices"
	"time"
)

// A log is written back when this much has been appended since its checkpoint, or this long after a change.
// That bounds what a start must read, and keeps each sync short.
const (
	writeBackBytes = 16 << 20
	writeBackAfter = 30 * time.Second
)

// durability is how much of a log is on its disk. It needs mu.
type durability struct {
	synced, settled int64
	// dirty is set if the checkpoint is out of date, and undurable if its name is yet to be synced.
	dirty, undurable bool
	unsavedBytes     int
	// Each timer runs only while there is something for it to do.
	writeBackTimer, syncTimer *time.Timer
}

func stop(timer **time.Timer) {
	if *timer != nil {
		(*timer).Stop()
		*timer = nil
	}
}

func (d *durability) stopTimers() {
	stop(&d.writeBackTimer)
	stop(&d.syncTimer)
}

// soil notes a change that the checkpoint lacks. It needs mu.
func (l *Log) soil(bytes int) {
	l.offerToCleaner()
	if l.dirty = true; l.writeBackTimer == nil && !l.closed {
		l.writeBackTimer = time.AfterFunc(writeBackAfter, func() { l.store.writeBacks.add(l) })
	}
	if l.unsavedBytes += bytes; l.unsavedBytes >= writeBackBytes {
		l.unsavedBytes = 0
		l.store.writeBacks.add(l)
	}
}

// settle moves the settled offset as far as the settings allow, and asks for the sync that they want. Whatever
// is appended while one sync runs shares the next. It needs mu.
func (l *Log) settle() {
	settings, unsynced := l.settings.Load(), l.end()-l.synced
	if unsynced > 0 && (unsynced >= settings.FlushMessages || settings.FlushMs == 0) {
		l.settled = max(l.settled, l.synced)
		l.store.syncs.add(l)
		return
	}
	l.settled = l.end()
	if unsynced > 0 && settings.FlushMs < writeBackAfter.Milliseconds() && l.syncTimer == nil && !l.closed {
		l.syncTimer = time.AfterFunc(time.Duration(settings.FlushMs)*time.Millisecond, func() { l.store.syncs.add(l) })
	}
}

// debt is what has been written and not synced.
type debt struct {
	data []*file
	// others are the files that the batches can do without.
	others []*file
	// names is set if the folder has new files, and folder if it is new itself.
	names, folder bool
}

func (d *debt) addData(f *file) {
	if len(d.data) == 0 || d.data[len(d.data)-1] != f {
		d.data = append(d.data, f)
	}
}

// forget leaves out the files of a segment that is being dropped.
func (d *debt) forget(s *segment) {
	d.data = slices.DeleteFunc(d.data, func(f *file) bool { return f == s.data })
}

// pay syncs a debt, which reaches up to an offset. It needs flushing. A sync that fails may have dropped the
// bytes, and a second would not say so, so that fails the log.
func (l *Log) pay(owed debt, end int64) (err error) {
	for _, f := range owed.data {
		err = cmp.Or(err, f.sync())
	}
	for _, f := range owed.others {
		if failure := f.sync(); !errors.Is(failure, fs.ErrNotExist) {
			err = cmp.Or(err, failure)
		}
		f.close() // they are seldom read
	}
	if owed.names {
		err = cmp.Or(err, l.store.fs.SyncDir(l.folder))
	}
	if owed.folder {
		err = cmp.Or(err, l.store.fs.SyncDir(l.dir.partitions()), l.store.fs.SyncDir(l.dir.path))
	}
	if err != nil {
		return l.fail(err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.synced = end
	l.settle()
	return nil
}

// syncNow syncs the batches, and no more.
func (l *Log) syncNow() {
	defer l.store.config.Moved(l.id)
	defer l.lockFlushing()()
	l.writing.Lock()
	l.mu.Lock()
	stop(&l.syncTimer)
	owed, end, err := l.owed, l.end(), l.usable()
	l.mu.Unlock()
	l.owed, owed.others = debt{others: owed.others}, nil
	l.writing.Unlock()
	if err == nil {
		_ = l.pay(owed, end) // the health shows a failure
	}
}

func (l *Log) lockFlushing() (unlock func()) {
	l.flushing.Lock()
	return l.flushing.Unlock
}

func (l *Log) writeBack() {
	defer l.saveSalvage()
	_ = l.flush() // the health shows a failure
	l.releasePages()
	l.purge()
	l.store.config.Moved(l.id)
}

// flush brings the checkpoint up to date while appends go on. After a power cut the one before may be back,
// which only makes for more to read.
func (l *Log) flush() error {
	defer l.lockFlushing()()
	l.writing.Lock()
	return l.flushAndUnlock()
}

// flushAndUnlock needs flushing and writing, and lets go of the latter before it syncs.
func (l *Log) flushAndUnlock() error {
	l.mu.Lock()
	stop(&l.writeBackTimer) // even if there is nothing to do, or the next change would not set it
	dirty, err := l.dirty, l.usable()
	l.mu.Unlock()
	if err != nil || !dirty || !l.onDisk.Load() {
		l.writing.Unlock()
		return err
	}
	draft, err := l.draft()
	l.writing.Unlock()
	if err == nil {
		err = l.save(draft)
	}
	if err != nil {
		l.mu.Lock()
		l.soil(0)
		l.mu.Unlock()
		return l.stumble(err)
	}
	return nil
}

// checkpoint makes the contents durable as they are. It needs flushing and writing.
func (l *Log) checkpoint() error {
	if err := l.makeFolder(); err != nil {
		return err
	}
	draft, err := l.draft()
	if err == nil {
		err = l.save(draft)
	}
	if err == nil {
		err = l.store.fs.SyncDir(l.folder)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.undurable = err != nil; err != nil {
		l.soil(0)
	}
	return err
}

// draft is a checkpoint, and what must be synced before it is true.
type draft struct {
	content []byte
	owed    debt
	end     int64
}

// draft needs flushing and writing.
func (l *Log) draft() (draft, error) {
	for _, s := range l.segments {
		if err := l.saveIndex(s); err != nil {
			return draft{}, err
		}
	}
	l.mu.Lock()
	l.stopTimers()
	stored := l.contents
	l.dirty, l.undurable, l.unsavedBytes = false, true, 0
	l.mu.Unlock()
	d := draft{l.encodeCheckpoint(&stored), l.owed, l.end()}
	l.owed = debt{}
	return d, nil
}

// saveIndex needs writing.
func (l *Log) saveIndex(s *segment) error {
	if len(s.pending) == 0 {
		return nil
	}
	if err := s.writeIndex(); err != nil {
		return err
	}
	l.owed.others, l.owed.names = append(l.owed.others, s.index), l.owed.names || s.Entries == 0
	l.mu.Lock()
	defer l.mu.Unlock()
	s.Entries, s.pending = s.Entries+int64(len(s.pending)), nil
	return nil
}

// save needs flushing.
func (l *Log) save(d draft) error {
	if err := l.pay(d.owed, d.end); err != nil {
		return err
	}
	return replaceFile(l.store.fs, l.path(checkpointName), d.content)
}
