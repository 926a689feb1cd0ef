package worker

import (
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/balsa/balsa/proto/apipb"
)

const (
	// KeptLines is how many a worker has of each function.
	KeptLines    = 1000
	maxLineBytes = 2 << 10
)

// logBook has the last lines of a function's instances on this worker. It is safe for concurrent use.
type logBook struct {
	mu    sync.Mutex
	lines []*apipb.FunctionLogLine
	// last is taken from the clock, so that it also rises across a restart.
	last int64
}

func (b *logBook) add(worker, instance int32, level slog.Level, text string) {
	now := time.Now()
	line := &apipb.FunctionLogLine{
		TimeMs: now.UnixMilli(), Worker: worker, Instance: instance, Level: (min(max(level, slog.LevelDebug), slog.LevelError) &^ 3).String(),
		Text: strings.Clone(strings.ToValidUTF8(text[:min(len(text), maxLineBytes)], "?")),
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.last = max(b.last+1, now.UnixNano())
	if line.Sequence = b.last; len(b.lines) == KeptLines {
		b.lines[0], b.lines = nil, b.lines[1:]
	}
	b.lines = append(b.lines, line)
}

func (b *logBook) after(sequence int64) (lines []*apipb.FunctionLogLine) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, line := range b.lines {
		if line.Sequence > sequence {
			lines = append(lines, line)
		}
	}
	return lines
}
