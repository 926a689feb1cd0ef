package executable

import (
	"bytes"
	"context"
	"encoding/json"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
)

const (
	// levelVariable tells a program the least that the node logs.
	levelVariable = "BALSA_PLUGIN_LOG_LEVEL"
	// maxLineBytes is where a line is broken.
	maxLineBytes = 16 << 10
)

func levelOf(logger *slog.Logger) slog.Level {
	for _, level := range []slog.Level{slog.LevelDebug, slog.LevelInfo, slog.LevelWarn} {
		if logger.Enabled(context.Background(), level) {
			return level
		}
	}
	return slog.LevelError
}

// output logs each line that a program prints. One from slog's JSON handler keeps its level and its attributes.
type output struct {
	logger *slog.Logger
	level  slog.Level

	mu      sync.Mutex
	partial []byte
	// last is the line that best says why the program ended: the first of a Go crash, or else the latest.
	last    string
	crashed bool
}

func (o *output) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for piece := range bytes.Lines(data) {
		for part := range slices.Chunk(piece, maxLineBytes) {
			if o.partial = append(o.partial, part...); len(o.partial) >= maxLineBytes || part[len(part)-1] == '\n' {
				o.log(bytes.TrimSpace(o.partial))
				o.partial = o.partial[:0]
			}
		}
	}
	return len(data), nil
}

func (o *output) log(line []byte) {
	if len(line) == 0 || o.logRecord(line) {
		return
	}
	if !o.crashed {
		o.last = string(line)
		o.crashed = strings.HasPrefix(o.last, "panic: ") || strings.HasPrefix(o.last, "fatal error: ")
	}
	o.logger.Log(context.Background(), o.level, "its process has printed a line", "line", string(line))
}

func (o *output) logRecord(line []byte) (isRecord bool) {
	var fields map[string]any
	decoder := json.NewDecoder(bytes.NewReader(line))
	if decoder.UseNumber(); decoder.Decode(&fields) != nil {
		return false
	}
	var level slog.Level
	levelName, _ := fields[slog.LevelKey].(string)
	message, hasMessage := fields[slog.MessageKey].(string)
	if !hasMessage || level.UnmarshalText([]byte(levelName)) != nil {
		return false
	}
	var attributes []slog.Attr
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		if key != slog.TimeKey && key != slog.LevelKey && key != slog.MessageKey {
			attributes = append(attributes, slog.Any(key, fields[key]))
		}
	}
	o.logger.LogAttrs(context.Background(), level, message, attributes...)
	return true
}

func (o *output) lastWords() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.last
}
