//go:build !linux

package store

func (*Store) unmapPages() {}
