package reconfig

import (
	"context"
	"log/slog"
)

// levelled replaces a handler's level.
type levelled struct {
	slog.Handler
	level slog.Leveler
}

func (l levelled) Enabled(_ context.Context, level slog.Level) bool { return level >= l.level.Level() }

func (l levelled) WithAttrs(attrs []slog.Attr) slog.Handler {
	return levelled{l.Handler.WithAttrs(attrs), l.level}
}

func (l levelled) WithGroup(name string) slog.Handler {
	return levelled{l.Handler.WithGroup(name), l.level}
}
