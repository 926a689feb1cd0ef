package sandbox

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/imports/wasi_snapshot_preview1"
	"github.com/tetratelabs/wazero/sys"

	"github.com/balsa/balsa/internal/abi"
)

const (
	// childName is the first argument of a process that is to be a sandbox. The others are the module's file and its memory.
	childName = "balsa-function"
	// flushDelay is the longest that what a module has written is kept from the worker.
	flushDelay  = 10 * time.Millisecond
	bufferBytes = 256 << 10
	pageBytes   = 64 << 10
	// garbageBytes is what a sandbox may allocate beside its module's memory, before it collects.
	garbageBytes = 32 << 20
)

// This makes any program that has a worker its own sandbox, a test with a cluster in it too.
func init() {
	if len(os.Args) == 3 && os.Args[0] == childName {
		memory, _ := strconv.ParseInt(os.Args[2], 10, 64)
		p := &pipes{in: bufio.NewReader(os.NewFile(3, "in")), out: bufio.NewWriterSize(os.NewFile(4, "out"), bufferBytes)}
		err := p.serve(os.Args[1], memory)
		p.flush()
		fmt.Fprintln(os.Stderr, endMark+err.Error())
		os.Exit(1)
	}
}

// pipes is the child's end. It only moves bytes.
type pipes struct {
	in *bufio.Reader

	mu    sync.Mutex
	out   *bufio.Writer
	later *time.Timer
}

// serve returns why the module has ended.
func (p *pipes) serve(file string, memory int64) error {
	// A module that loops holds its thread for good. So another must be free, and no collection may wait for the first.
	runtime.GOMAXPROCS(2)
	go func() { // for as long as the process lives
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	p.later = time.AfterFunc(flushDelay, p.flush)
	ctx := context.Background()
	engine, module, err := p.compile(ctx, file, memory)
	if err != nil {
		return err
	}
	debug.FreeOSMemory()
	debug.SetGCPercent(-1)
	debug.SetMemoryLimit(memory + 4*garbageBytes)
	_, err = engine.InstantiateModule(ctx, module, wazero.NewModuleConfig().WithArgs("function").WithStdout(os.Stdout).WithStderr(os.Stderr).
		WithSysWalltime().WithSysNanotime().WithSysNanosleep().WithRandSource(rand.Reader))
	if exit, exited := errors.AsType[*sys.ExitError](err); exited {
		return fmt.Errorf("it has exited with status %d", exit.ExitCode())
	} else if err != nil {
		cause, _, _ := strings.Cut(err.Error(), "\n")
		return errors.New(cause)
	}
	return errors.New("it has exited with status 0, or its main does not call function.Run")
}

func (p *pipes) compile(ctx context.Context, file string, memory int64) (wazero.Runtime, wazero.CompiledModule, error) {
	code, err := os.ReadFile(file)
	if err != nil {
		return nil, nil, err
	}
	cache, err := wazero.NewCompilationCacheWithDir(filepath.Dir(file))
	if err != nil {
		return nil, nil, err
	}
	engine := wazero.NewRuntimeWithConfig(ctx, wazero.NewRuntimeConfig().WithCompilationCache(cache).WithDebugInfoEnabled(false).
		WithMemoryLimitPages(uint32(memory/pageBytes)).WithMemoryCapacityFromMax(true))
	imports, span := engine.NewHostModuleBuilder(abi.Module), []api.ValueType{api.ValueTypeI32, api.ValueTypeI32}
	for name, move := range map[string]func([]byte){"read": p.read, "write": p.write} {
		imports.NewFunctionBuilder().WithGoModuleFunction(api.GoModuleFunc(func(_ context.Context, m api.Module, stack []uint64) {
			bytes, inside := m.Memory().Read(api.DecodeU32(stack[0]), api.DecodeU32(stack[1]))
			if !inside {
				panic("it has named bytes outside its memory") // which wazero makes the module's failure
			}
			move(bytes)
		}), span, nil).Export(name)
	}
	if _, err := imports.Instantiate(ctx); err != nil {
		return nil, nil, err
	}
	if _, err := wasi_snapshot_preview1.Instantiate(ctx, engine); err != nil {
		return nil, nil, err
	}
	module, err := engine.CompileModule(ctx, code)
	if err != nil {
		return nil, nil, fmt.Errorf(`it is no module that can be run (%w); build one with "balsa function build"`, err)
	}
	return engine, module, nil
}

func (p *pipes) read(into []byte) {
	p.flush()
	if _, err := io.ReadFull(p.in, into); err != nil {
		os.Exit(1) // the worker is done with it
	}
}

// write keeps the bytes for a moment, and no longer: if the module then hangs, the worker must know at which record.
func (p *pipes) write(bytes []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.out.Buffered() == 0 {
		p.later.Reset(flushDelay)
	}
	_, _ = p.out.Write(bytes) // it fails only if the worker is done with it
}

func (p *pipes) flush() {
	p.mu.Lock()
	defer p.mu.Unlock()
	_ = p.out.Flush()
}
