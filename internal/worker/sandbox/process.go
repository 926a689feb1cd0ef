// Package sandbox runs a Wasm module with wazero, in a process of its own.
//
// Inside the worker's, a module that loops would stop every goroutine at the next garbage collection, unless each of its loops were made to
// call out, which slows all modules many times over. A process can simply be killed, and takes its memory with it.
package sandbox

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/balsa/balsa/internal/executable"
)

const (
	// endMark begins the child's last line, which says why its module has ended.
	endMark      = "\x00"
	maxLineBytes = 4 << 10
	// exitWait is how long a process that has closed its pipe is left to say why.
	exitWait = time.Second
)

// process is the worker's end of a child.
type process struct {
	command  *exec.Cmd
	to, from *os.File
	// stop kills it, and says in a clause how it has ended.
	stop func() string

	printed chan struct{} // closed once the fields below are final
	ending  string
	// crash is the first line of Go's report of one.
	crash string
}

func spawn(file string, memory int64, show func(line string)) (_ *process, err error) {
	path, err := ownExecutable()
	if err != nil {
		return nil, err
	}
	var ours, theirs [4]*os.File // the lifeline, the two ways of the frames, and what is printed
	closeAll := func(files *[4]*os.File) {
		for _, f := range files {
			_ = f.Close() // which may be nil
		}
	}
	defer closeAll(&theirs)
	for i := 0; i < len(ours) && err == nil; i++ {
		if ours[i], theirs[i], err = os.Pipe(); i < 2 {
			ours[i], theirs[i] = theirs[i], ours[i]
		}
	}
	p := &process{to: ours[1], from: ours[2], printed: make(chan struct{}), command: &exec.Cmd{
		Path: path, Args: []string{childName, file, strconv.FormatInt(memory, 10)}, Env: []string{}, SysProcAttr: executable.OwnGroup(),
		Stdin: theirs[0], ExtraFiles: theirs[1:3], Stdout: theirs[3], Stderr: theirs[3],
	}}
	if err == nil {
		err = p.command.Start()
	}
	if err != nil {
		closeAll(&ours)
		return nil, fmt.Errorf("starting a process for the module: %w", err)
	}
	demote(p.command.Process.Pid)
	release := widen(p.to, p.from)
	go p.relay(ours[3], show) // stop waits for it
	p.stop = sync.OnceValue(func() string {
		_ = p.command.Process.Kill()
		_ = p.command.Wait() // ProcessState has it
		<-p.printed
		closeAll(&ours)
		release()
		return cmp.Or(p.crash, p.ending, "its process has ended with "+p.command.ProcessState.String())
	})
	return p, nil
}

func (p *process) relay(from io.Reader, show func(string)) {
	defer close(p.printed)
	for lines := bufio.NewReaderSize(from, maxLineBytes); ; {
		line, _, err := lines.ReadLine()
		if err != nil {
			return
		}
		line, ending, last := bytes.Cut(line, []byte(endMark))
		if last {
			p.ending = string(ending)
		}
		text := string(line)
		if p.crash == "" && (strings.HasPrefix(text, "fatal error: ") || strings.HasPrefix(text, "panic: ")) {
			p.crash = text
		}
		if text != "" {
			show(text)
		}
	}
}

// mourn is stop for a process that seems to be ending by itself.
func (p *process) mourn() string {
	select {
	case <-p.printed:
	case <-time.After(exitWait):
	}
	return p.stop()
}
