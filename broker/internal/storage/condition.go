package storage

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync/atomic"
	"syscall"

	"github.com/balsa/balsa/internal/disk"
	"github.com/balsa/balsa/internal/notify"
)

const (
	// maxReserveBytes, or a twentieth of a disk if that is less, is kept from records. The metadata needs it,
	// and so does deleting records, which begins with a checkpoint.
	maxReserveBytes = 128 << 20
	// spaceCheckBytes is how much is written between two looks at the free space.
	spaceCheckBytes = 1 << 20
	probeName       = "probe.tmp"
	probeBytes      = 64 << 10
)

// condition is how a directory's disk is doing. An error fails only the log that met it, and has the disk
// probed. So one bad sector does not take a whole disk out, and a dead disk is soon known to all its logs.
type condition struct {
	failure atomic.Pointer[error]
	full    atomic.Bool
	suspect atomic.Bool
	// allowance is what may be written before the next look at the free space.
	allowance atomic.Int64
}

// outOfFiles reports whether an error says nothing about the disk.
func outOfFiles(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)
}

// check returns why the directory takes no records, or nil.
func (d *directory) check() error {
	if failure := d.failure.Load(); failure != nil {
		return *failure
	}
	if d.full.Load() {
		return fmt.Errorf("the disk of %s is full", d.path)
	}
	return nil
}

// spend is check before a write.
func (d *directory) spend(bytes int) error {
	if d.allowance.Add(-int64(bytes)) < 0 {
		if d.allowance.Store(spaceCheckBytes); !d.hasSpace(1, 0) {
			d.markFull()
		}
	}
	return d.check()
}

// hasSpace reports whether the disk has so many reserves free and some bytes more, or does not say.
func (d *directory) hasSpace(reserves, more int64) bool {
	total, usable, err := d.store.fs.Space(d.path)
	return err != nil || usable >= reserves*min(total/20, maxReserveBytes)+more
}

func (d *directory) markFull() {
	if !d.full.Swap(true) {
		d.store.logger.Error("a disk is full, and takes no records until space is freed", "directory", d.path)
		d.store.HealthChanged.Ring()
		d.store.dirsDue.Ring()
		d.store.retentionDue.Ring()
	}
}

// met takes note of an error from the disk.
func (d *directory) met(err error) {
	if disk.IsFull(err) {
		d.markFull()
	} else {
		d.suspect.Store(true)
		d.store.dirsDue.Ring()
	}
}

// tendDirectories probes the disks that are in doubt or in trouble, and keeps the manifests current.
func (s *Store) tendDirectories(ctx context.Context) {
	for {
		select {
		case <-s.dirsDue:
		case <-ctx.Done():
			return
		}
		for _, d := range s.dirs {
			if d.suspect.Swap(false) || d.check() != nil {
				d.probe()
			}
			if d.check() != nil {
				s.dirsDue.Ring()
			} else if d.unlisted.Load() {
				if err := d.writeManifest(); err != nil {
					d.met(err)
				}
			}
		}
		_ = notify.Sleep(ctx, tendPause, nil) // the select looks at ctx
	}
}

// probe writes a file to see how the disk is.
func (d *directory) probe() {
	s, path, before := d.store, filepath.Join(d.path, probeName), d.check()
	err := writeFile(s.fs, path, make([]byte, probeBytes), true)
	_ = s.fs.Remove(path) // the next probe takes its place
	switch {
	case outOfFiles(err):
	case disk.IsFull(err):
		d.markFull()
	case err != nil:
		d.fail(fmt.Errorf("the disk of %s has failed: %w", d.path, err))
	default:
		// Twice the reserve, so that leaders do not move back and forth at the brink.
		d.full.Store(d.full.Load() && !d.hasSpace(2, 0))
		if d.failure.Store(nil); before != nil && d.check() == nil {
			s.logger.Info("a disk takes records again", "directory", d.path)
			s.HealthChanged.Ring()
		}
	}
}

func (d *directory) fail(err error) {
	if d.failure.Swap(&err) != nil {
		return
	}
	d.store.logger.Error("a disk has failed; its replicas are offline until it works again", "error", err)
	for _, l := range d.store.all() {
		if l.dir == d {
			l.setFailure(err)
		}
	}
	d.store.HealthChanged.Ring()
}
