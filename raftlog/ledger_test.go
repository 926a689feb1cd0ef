package raftlog

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
)

func TestASnapshotWaitsForALullWithinBounds(t *testing.T) {
	for name, c := range map[string]struct {
		threshold, batches int64
		want               time.Duration
	}{
		"until the burst is over":       {threshold: 20, batches: 3, want: 4 * lullInterval},
		"for ten seconds at most":       {threshold: 20, batches: 15, want: maxLullWait},
		"for as much log again at most": {threshold: 2, batches: 15, want: 2 * lullInterval},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l := newLedger(t)
				l.config.SnapshotBytes = c.threshold * burstBytes
				write := func() {
					previous := l.applied.Get()
					batch := wordBatch(previous, strings.Repeat("x", burstBytes))
					encoded, err := proto.Marshal(batch)
					require.NoError(t, err)
					require.NoError(t, l.commit(Position{1, previous.Offset + 1}, batch, encoded))
				}
				for range c.threshold {
					write()
				}
				began, waited := time.Now(), make(chan time.Duration, 1)
				go func() {
					assert.NoError(t, l.awaitLull(t.Context()))
					waited <- time.Since(began)
				}()
				time.Sleep(lullInterval / 2)
				for range c.batches {
					write()
					time.Sleep(lullInterval)
				}
				assert.Equal(t, c.want, <-waited)
			})
		})
	}
}
