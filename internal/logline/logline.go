// Package logline has a logger that hands each line to a function.
package logline

import (
	"context"
	"log/slog"
	"strconv"
	"strings"
)

// New returns a logger for all levels. A line is the message, and then each attribute as key=value.
func New(emit func(level slog.Level, line string)) *slog.Logger { return slog.New(handler{emit: emit}) }

type handler struct {
	emit              func(slog.Level, string)
	attributes, group string
}

func (handler) Enabled(context.Context, slog.Level) bool { return true }

func (h handler) Handle(_ context.Context, record slog.Record) error {
	for attribute := range record.Attrs {
		h = h.with(attribute)
	}
	h.emit(record.Level, record.Message+h.attributes)
	return nil
}

func (h handler) with(attribute slog.Attr) handler {
	value := attribute.Value.Resolve().String()
	if value == "" || strings.ContainsAny(value, " \"=\n") {
		value = strconv.Quote(value)
	}
	h.attributes += " " + h.group + attribute.Key + "=" + value
	return h
}

func (h handler) WithAttrs(attributes []slog.Attr) slog.Handler {
	for _, attribute := range attributes {
		h = h.with(attribute)
	}
	return h
}

func (h handler) WithGroup(name string) slog.Handler {
	h.group += name + "."
	return h
}
