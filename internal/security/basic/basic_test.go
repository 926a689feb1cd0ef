package basic_test

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/semaphore"

	"github.com/balsa/balsa/broker/protocol"
	"github.com/balsa/balsa/internal/config"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/security/basic"
	"github.com/balsa/balsa/internal/security/sasl"
)

var users = sasl.Users{Passwords: map[string]string{"alice": "right"}}

func TestARefusalIsLoggedAndTakesTheSetTime(t *testing.T) {
	for _, want := range []time.Duration{0, time.Second} {
		node := &config.Node{Security: config.Security{FailureDelay: want}}
		synctest.Test(t, func(t *testing.T) {
			var log strings.Builder
			door := basic.Door{Node: node, Logger: slog.New(slog.NewTextHandler(&log, nil)), Warnings: new(notify.Warnings), Hashing: semaphore.NewWeighted(1)}
			began := time.Now()
			ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond) // the client leaves
			defer cancel()
			_, err := door.LogIn(ctx, users, protocol.Caller{Address: "192.0.2.1:5"}, "alice", "guess")
			require.ErrorContains(t, err, "the user or the password is wrong")
			assert.Contains(t, log.String(), "client=192.0.2.1:5")
			assert.NotContains(t, log.String(), "guess")

			who, err := door.LogIn(t.Context(), users, protocol.Caller{}, "alice", "right")
			require.NoError(t, err)
			assert.Equal(t, "User:alice", who.Principal)
			assert.Equal(t, want, time.Since(began))
		})
	}
}
