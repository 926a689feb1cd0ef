package sandbox

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"math"
	"os"
	"strings"
	"time"

	"github.com/balsa/balsa/internal/abi"
)

const (
	// startTimeout covers the compiling of a module, and its own start.
	startTimeout = time.Minute
	// maxRecordBytes bounds all that a module sends for one record. Each frame counts for frameCost more, as it may take that in the worker.
	maxRecordBytes = 16 << 20
	frameCost      = 128
)

// Config describes a module, and the instance that it serves.
type Config struct {
	// File is the module, in a folder where its compiled form may be kept.
	File    string
	Memory  int64
	Timeout time.Duration

	Name                string
	Instance, Instances int32
	Config, Secrets     map[string]string
	// Log may be called from two goroutines.
	Log func(level slog.Level, line string)
}

// Host is what a module calls while it has a record. It may keep the bytes. An error is that record's failure.
type Host interface {
	Emit(record *abi.Record) error
	Get(key []byte) []byte
	Put(key, value []byte) error
	Counter(key []byte) int64
	Add(key []byte, amount int64) error
	Observe(name []byte, value float64) error
}

// Sandbox is one run of a module, for one goroutine. Nothing that the module sends is trusted. Its owner must Close it.
type Sandbox struct {
	config  Config
	process *process
	detach  func() bool
	ended   bool

	out      abi.Writer
	in       []byte
	emitted  abi.Record
	deadline time.Time
}

// Start returns once the module waits for records. The end of ctx kills it.
func Start(ctx context.Context, config Config) (*Sandbox, error) {
	p, err := spawn(config.File, config.Memory, func(line string) { config.Log(slog.LevelInfo, line) })
	if err != nil {
		return nil, err
	}
	s := &Sandbox{config: config, process: p, deadline: time.Now().Add(startTimeout)}
	s.detach = context.AfterFunc(ctx, func() { p.stop() })
	s.out.Begin(abi.Setup).Text(config.Name).Number(int64(config.Instance)).Number(int64(config.Instances)).Map(config.Config).Map(config.Secrets)
	s.send()
	if kind, _, err := s.receive(0); err != nil || kind != abi.Ready {
		defer s.Close()
		return nil, fmt.Errorf("the module has not started: %w", s.fail(err, startTimeout))
	}
	return s, nil
}

// Close kills the module.
func (s *Sandbox) Close() {
	s.detach()
	s.process.stop()
	s.ended = true
}

// Ended reports whether a failure has cost the module its process.
func (s *Sandbox) Ended() bool { return s.ended }

// Give hands the module some records. Await must follow for each, up to the first that fails.
func (s *Sandbox) Give(records iter.Seq[*abi.Record]) {
	s.out.Begin(abi.Records)
	for record := range records {
		s.out.Record(record)
	}
	s.deadline = time.Now().Add(s.config.Timeout + time.Second)
	s.send()
}

// send leaves a failure to be found by the next receive.
func (s *Sandbox) send() {
	s.out.End()
	_ = s.process.to.SetWriteDeadline(s.due())
	_, _ = s.process.to.Write(s.out.Frames)
	s.out.Frames = s.out.Frames[:0]
}

// Await serves the module until it is done with the next record, and returns why that has failed, or nil.
// What the host has kept may hold on to all that was received.
func (s *Sandbox) Await(host Host) (received int, _ error) {
	for s.deadline = (time.Time{}); ; {
		kind, fields, err := s.receive(maxRecordBytes - received)
		if received += len(fields.Rest) + frameCost; err == nil && kind == abi.Done {
			if why := fields.Bytes(); why != nil {
				return received, fmt.Errorf("%.1000s", why)
			}
			return received, nil
		}
		if err == nil {
			err = s.serve(host, kind, &fields)
		}
		if err != nil || fields.Broken {
			return received, s.fail(err, s.config.Timeout)
		}
	}
}

func (s *Sandbox) serve(host Host, kind abi.Kind, fields *abi.Reader) error {
	switch kind {
	case abi.Emit:
		fields.Record(&s.emitted)
		return host.Emit(&s.emitted)
	case abi.Get:
		s.out.Begin(abi.Value).Bytes(host.Get(fields.Bytes()))
		s.send()
	case abi.Counter:
		s.out.Begin(abi.Count).Number(host.Counter(fields.Bytes()))
		s.send()
	case abi.Put:
		return host.Put(fields.Bytes(), fields.Bytes())
	case abi.Add:
		return host.Add(fields.Bytes(), fields.Number())
	case abi.Observe:
		return host.Observe(fields.Bytes(), math.Float64frombits(uint64(fields.Number())))
	case abi.Log:
		s.config.Log(slog.Level(fields.Number()), fields.Text())
	default:
		fields.Broken = true
	}
	return nil
}

func (s *Sandbox) receive(allowance int) (kind abi.Kind, fields abi.Reader, _ error) {
	if err := s.fill(abi.HeadBytes); err != nil {
		return 0, fields, err
	}
	kind, size := abi.Head(s.in)
	if int64(size) > int64(allowance) {
		return 0, fields, fmt.Errorf("it has sent more than %d MiB for one record", maxRecordBytes>>20)
	}
	end := abi.HeadBytes + int(size)
	if err := s.fill(end); err != nil {
		return 0, fields, err
	}
	fields.Rest, s.in = s.in[abi.HeadBytes:end:end], s.in[end:]
	return kind, fields, nil
}

// fill reads until so many bytes are in hand. It never reuses memory, since the host may keep what it is given.
func (s *Sandbox) fill(size int) error {
	if cap(s.in) < size {
		s.in = append(make([]byte, 0, max(size, bufferBytes)), s.in...)
	}
	for len(s.in) < size {
		_ = s.process.from.SetReadDeadline(s.due())
		read, err := s.process.from.Read(s.in[len(s.in):cap(s.in)])
		if s.in = s.in[:len(s.in)+read]; err != nil {
			return pipeError{err}
		}
	}
	return nil
}

// due starts a record's time at the first wait for it. Most need none, and so no look at the clock.
func (s *Sandbox) due() time.Time {
	if s.deadline.IsZero() {
		s.deadline = time.Now().Add(s.config.Timeout + 2*flushDelay)
	}
	return s.deadline
}

type pipeError struct{ error }

// fail ends the process, which may be anywhere in its records, and says why. A nil error stands for a frame that makes no sense.
func (s *Sandbox) fail(err error, timeout time.Duration) error {
	defer s.Close()
	switch broken, isPipes := errors.AsType[pipeError](err); {
	case err == nil:
		return errors.New("it does not speak as the SDK does")
	case !isPipes:
		return err
	case errors.Is(broken.error, os.ErrDeadlineExceeded):
		return fmt.Errorf("it has taken longer than %s, and was stopped", timeout)
	}
	ending := s.process.mourn()
	if strings.Contains(ending, "out of memory") {
		return fmt.Errorf("it has used up its %d MiB of memory, and was stopped", s.config.Memory>>20)
	}
	return errors.New(ending)
}
