package store

import (
	"reflect"
	"syscall"

	"go.etcd.io/bbolt"
)

// unmapPages takes the database's pages out of the process, which leaves them in the page cache. Appends wander
// through the whole file, so it would otherwise all count as resident, and be torn down page by page when the
// process is killed, before its sockets close and the others can tell.
func (s *Store) unmapPages() {
	db := s.database()
	_ = db.View(func(tx *bbolt.Tx) error { // which keeps the mapping where it is
		_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, db.Info().Data, uintptr(tx.Size()), syscall.MADV_DONTNEED)
		return nil
	})
}

// database reaches into raft-boltdb, which does not show it. The release is pinned, and a test would notice another.
func (s *Store) database() *bbolt.DB {
	field := reflect.ValueOf(s.BoltStore).Elem().FieldByName("conn")
	return reflect.NewAt(field.Type().Elem(), field.UnsafePointer()).Interface().(*bbolt.DB)
}
