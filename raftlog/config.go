package raftlog

import (
	"context"
	"errors"
	"path/filepath"

	"github.com/balsa/balsa/internal/wiring/logwiring"
)

// setup is what a member or a follower is made with.
type setup struct {
	logwiring.Config
	StateMachine StateMachine
}

func journalDir(dir string) string { return filepath.Join(dir, "journal") }
func storeDir(dir string) string   { return filepath.Join(dir, "raft") }

// failure returns the error that ended a context, unless its parent did.
func failure(ctx, parent context.Context) error {
	if cause := context.Cause(ctx); !errors.Is(cause, context.Cause(parent)) {
		return cause
	}
	return nil
}
