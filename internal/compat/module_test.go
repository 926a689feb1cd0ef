package compat_test

import (
	"encoding/binary"
	"slices"

	"github.com/balsa/balsa/internal/abi"
)

// tallyModule returns a Wasm module that, for each record, adds 1 to the counter "seen" and emits "counted". It is assembled
// here because one that Go compiles has megabytes. It tells records apart by their size, so all must be as large as sample.
func tallyModule(sample abi.Record) []byte {
	var ready, answer abi.Writer
	ready.Begin(abi.Ready).End()
	answer.Begin(abi.Add).Text("seen").Number(1).End()
	answer.Begin(abi.Emit).Record(&abi.Record{Value: []byte("counted")}).End()
	answer.Begin(abi.Done).Bytes(nil).End()
	recordBytes := len(new(abi.Writer).Record(&sample).Frames)

	const (
		loop, end, br, brIf, call, get, tee, load, greater, sub, i32, function = 0x03, 0x0b, 0x0c, 0x0d, 0x10, 0x20, 0x22, 0x28, 0x4a, 0x6b, 0x7f, 0x60
		noResult, read, write                                                  = 0x40, 0, 1
		headAt, bodyAt                                                         = 512, 1024 // after the constant frames
	)
	sized := func(parts ...[]byte) []byte {
		body := slices.Concat(parts...)
		return append(binary.AppendUvarint(nil, uint64(len(body))), body...)
	}
	name := func(text string) []byte { return sized([]byte(text)) }
	section := func(id, count byte, parts ...[]byte) []byte {
		return append([]byte{id}, sized([]byte{count}, slices.Concat(parts...))...)
	}
	number := func(n int) []byte { return []byte{0x41, byte(n) | 0x80, byte(n >> 7)} } // below 8,192
	send := func(at, size int) []byte { return slices.Concat(number(at), number(size), []byte{call, write}) }
	receive := slices.Concat( // leaves the frame's size in the only local
		number(headAt), number(abi.HeadBytes), []byte{call, read},
		number(bodyAt), number(headAt+1), []byte{load, 0, 0, tee, 0, call, read})
	return slices.Concat([]byte("\x00asm\x01\x00\x00\x00"),
		section(1, 2, []byte{function, 2, i32, i32, 0}, []byte{function, 0, 0}),
		section(2, 2, name(abi.Module), name("read"), []byte{0, 0}, name(abi.Module), name("write"), []byte{0, 0}),
		section(3, 1, []byte{1}),
		section(5, 1, []byte{0, 1}),
		section(7, 2, name("memory"), []byte{2, 0}, name("_start"), []byte{0, 2}),
		section(10, 1, sized([]byte{1, 1, i32},
			receive, send(0, len(ready.Frames)),
			[]byte{loop, noResult}, receive,
			[]byte{loop, noResult}, send(len(ready.Frames), len(answer.Frames)),
			[]byte{get, 0}, number(recordBytes), []byte{sub, tee, 0}, number(0), []byte{greater, brIf, 0, end},
			[]byte{br, 0, end, end})),
		section(11, 1, []byte{0}, number(0), []byte{end}, sized(ready.Frames, answer.Frames)))
}
