package abi

import "unsafe"

// WebAssembly is little-endian and needs no alignment, but Go's compiler would go byte by byte.

func get32(b []byte) uint32    { return *(*uint32)(unsafe.Pointer((*[4]byte)(b))) }
func get64(b []byte) int64     { return *(*int64)(unsafe.Pointer((*[8]byte)(b))) }
func put32(b []byte, n uint32) { *(*uint32)(unsafe.Pointer((*[4]byte)(b))) = n }
func put64(b []byte, n int64)  { *(*int64)(unsafe.Pointer((*[8]byte)(b))) = n }
