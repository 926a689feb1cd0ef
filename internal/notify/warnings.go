package notify

import (
	"log/slog"
	"sync/atomic"
	"time"
)

// Warnings keeps what clients cause from flooding the log. The zero value is ready, and safe for concurrent use.
type Warnings struct {
	last atomic.Int64 // in Unix seconds
}

// Level returns that of a warning once a second, and otherwise that for debugging.
func (w *Warnings) Level() slog.Level {
	if now := time.Now().Unix(); w.last.Swap(now) != now {
		return slog.LevelWarn
	}
	return slog.LevelDebug
}
