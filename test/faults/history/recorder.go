package history

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"
)

// Recorder gathers a history from many clients at once.
type Recorder struct {
	began time.Time

	mu      sync.Mutex
	history History
}

// NewRecorder starts the trial's clock.
func NewRecorder() *Recorder { return &Recorder{began: time.Now()} }

// Now reads the trial's clock.
func (r *Recorder) Now() time.Duration { return time.Since(r.began) }

// With calls a function that may read and change the history, and must not keep it.
func (r *Recorder) With(use func(*History)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	use(&r.history)
}

// Note adds an event.
func (r *Recorder) Note(format string, args ...any) {
	r.With(func(h *History) { h.Events = append(h.Events, Event{r.Now(), fmt.Sprintf(format, args...)}) })
}

// Write writes a history as lines of JSON, each an object whose one key is its kind.
func (h *History) Write(w io.Writer) error {
	out := bufio.NewWriter(w)
	to := json.NewEncoder(out)
	return errors.Join(
		write(to, "event", h.Events), write(to, "alarm", h.Alarms), write(to, "send", h.Sends), write(to, "poll", h.Polls),
		write(to, "transaction", h.Transactions), write(to, "trim", h.Trims), write(to, "change", h.Changes), write(to, "log", h.Logs),
		out.Flush())
}

func write[T any](to *json.Encoder, kind string, entries []T) error {
	for _, entry := range entries {
		if err := to.Encode(map[string]T{kind: entry}); err != nil {
			return err
		}
	}
	return nil
}
