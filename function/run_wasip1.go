package function

import (
	"fmt"
	"log/slog"
	"math"
	"os"
	"runtime/debug"
	"slices"
	"unsafe"

	"github.com/balsa/balsa/internal/abi"
	"github.com/balsa/balsa/internal/logline"
)

//go:wasmimport balsa_v1 read
//go:noescape
func read(to *byte, size uint32)

//go:wasmimport balsa_v1 write
//go:noescape
func write(from *byte, size uint32)

// Run is a function's main, and never returns.
func Run(f Func) {
	w := new(worker)
	setup := receive(nil)
	ctx := &Context{
		host: w, name: setup.Text(), instance: int(setup.Number()), instances: int(setup.Number()), config: setup.Map(), secrets: setup.Map(),
		logger: logline.New(w.log),
	}
	slog.SetDefault(ctx.logger)
	w.out.Begin(abi.Ready)
	w.send()
	for room := []byte(nil); ; {
		records := receive(room)
		for room = records.Rest; len(records.Rest) > 0; {
			records.Record((*abi.Record)(&ctx.record))
			var failure []byte
			if err := call(f, ctx); err != nil {
				failure, records.Rest = append([]byte{}, err.Error()...), nil
			}
			w.out.Begin(abi.Done).Bytes(failure)
			w.send()
		}
	}
}

func call(f Func, ctx *Context) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			_, _ = os.Stderr.Write(debug.Stack())
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	return f(ctx)
}

// receive needs no look at the frame's kind, since the module always knows which is next.
func receive(room []byte) abi.Reader {
	var head [abi.HeadBytes]byte
	read(&head[0], abi.HeadBytes)
	_, size := abi.Head(head[:])
	room = slices.Grow(room[:0], int(size))[:size]
	read(unsafe.SliceData(room), size)
	return abi.Reader{Rest: room}
}

// worker is the host of a module. What needs no answer waits for the next frame that does.
type worker struct{ out abi.Writer }

// send ends the frame, and sends all.
func (w *worker) send() {
	w.out.End()
	write(unsafe.SliceData(w.out.Frames), uint32(len(w.out.Frames)))
	w.out.Frames = w.out.Frames[:0]
}

func (w *worker) ask(kind abi.Kind, key string) *abi.Reader {
	w.out.Begin(kind).Text(key)
	w.send()
	return new(receive(nil))
}

func (w *worker) emit(topic string, record *Record) {
	record.Topic = topic
	w.out.Begin(abi.Emit).Record((*abi.Record)(record)).End()
}

func (w *worker) get(key string) []byte        { return w.ask(abi.Get, key).Bytes() }
func (w *worker) counter(key string) int64     { return w.ask(abi.Counter, key).Number() }
func (w *worker) put(key string, value []byte) { w.out.Begin(abi.Put).Text(key).Bytes(value).End() }
func (w *worker) add(key string, amount int64) { w.out.Begin(abi.Add).Text(key).Number(amount).End() }

func (w *worker) observe(name string, value float64) {
	w.out.Begin(abi.Observe).Text(name).Number(int64(math.Float64bits(value))).End()
}

// log does not wait, since the line may be the last before a hang.
func (w *worker) log(level slog.Level, line string) {
	w.out.Begin(abi.Log).Number(int64(level)).Text(line)
	w.send()
}
