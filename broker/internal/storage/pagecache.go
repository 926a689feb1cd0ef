package storage

import "github.com/balsa/balsa/internal/vfs"

// keptBytes is how much of a log's end stays in the page cache in any case, for the readers that a failover brings.
const keptBytes = 4 << 20

// releasePages follows a write-back. If nobody has read the log since the last, as is usual for a follower, its pages are better
// used for the logs that are read, and for the next appends.
func (l *Log) releasePages() {
	l.mu.Lock()
	s := l.active()
	data, size := s.data, s.Size-keptBytes
	release := size > 0 && !l.wasRead && l.usable() == nil
	if l.wasRead = false; release {
		l.freshness = freshness{} // what comes back from the disk must be verified
	}
	l.mu.Unlock()
	if release {
		_ = data.use(0, func(file vfs.File) error { // a failure only leaves the pages where they are
			vfs.Release(file, size)
			return nil
		})
	}
}
