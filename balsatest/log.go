package balsatest

import (
	"slices"
	"sync"
)

// keptLogBytes is the least that a logBuffer keeps.
const keptLogBytes = 2 << 20

// logBuffer keeps the end of what is written to it.
type logBuffer struct {
	mu   sync.Mutex
	text []byte
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.text) > 2*keptLogBytes {
		b.text = slices.Delete(b.text, 0, len(b.text)-keptLogBytes)
	}
	b.text = append(b.text, p...)
	return len(p), nil
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return string(b.text)
}
