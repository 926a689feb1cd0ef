//go:build !wasm

package abi

import "encoding/binary"

func get32(b []byte) uint32    { return binary.LittleEndian.Uint32(b) }
func get64(b []byte) int64     { return int64(binary.LittleEndian.Uint64(b)) }
func put32(b []byte, n uint32) { binary.LittleEndian.PutUint32(b, n) }
func put64(b []byte, n int64)  { binary.LittleEndian.PutUint64(b, uint64(n)) }
