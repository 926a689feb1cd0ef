package cli

import (
	"bufio"
	"context"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/balsatest"
)

// watching runs "image watch" until the test ends. It returns once the watch has begun, with a function
// that waits for its next line of output or of errors.
func watching(t *testing.T, args ...string) (next func() string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	r, w := io.Pipe()
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		Main(ctx, append([]string{"image", "watch"}, args...), w, w)
		_ = w.Close()
	}()
	t.Cleanup(func() {
		cancel()
		_ = r.Close()
		<-ended
	})
	lines := bufio.NewScanner(r)
	next = func() string {
		require.True(t, lines.Scan(), "the watch has ended")
		return lineOrigin.ReplaceAllString(lines.Text(), "")
	}
	require.Contains(t, next(), "Watching from node ")
	return next
}

func TestWatchOutlivesItsNodeAndMissesNothing(t *testing.T) {
	t.Parallel()
	c := balsatest.New(t, balsatest.Config{Controllers: 1, Brokers: 2})
	controller, doomed := c.Node(1), c.Node(2)
	succeed(t, "topic create orders --replication-factor 1", at(controller))
	require.NoError(t, c.Settle())
	created := offsetOf(controller)

	next := watching(t, "/configs/topic/orders/retention.ms", at(doomed)+", "+controller.Address())
	succeed(t, "topic create other --config retention.ms=7", at(controller))
	succeed(t, "topic alter orders --config retention.ms=1", at(controller))
	assert.Equal(t, "set to 1: changed retention.ms of topic orders", next())
	require.NoError(t, doomed.Crash())
	succeed(t, "topic alter orders --config retention.ms=2", at(controller))
	succeed(t, "topic alter orders --config retention.ms=3", at(controller))
	assert.Regexp(t, `^value 1 -> 2: `, next())
	assert.Regexp(t, `^value 2 -> 3: `, next())

	next = watching(t, "/configs/topic/orders/retention.ms", "--json", "--at", created, at(controller))
	succeed(t, "topic delete orders", at(controller))
	var changes []string
	for range 4 {
		changes = append(changes, decode[struct{ Change string }](t, next()).Change)
	}
	assert.Equal(t, "created changed changed deleted", strings.Join(changes, " "))
}

func TestWatchSaysWhyItCannotGoOn(t *testing.T) {
	t.Parallel()
	c, other := balsatest.New(t, balsatest.Config{}), balsatest.New(t, balsatest.Config{})
	n := c.Nodes()[0]
	fail(t, "watch needs a running node", "image watch --dir", n.Dir())

	alone, mixed := watching(t, "/topics", "--timeout=2s", at(n)), watching(t, "/topics", at(n)+","+other.Nodes()[0].Address())
	succeed(t, "topic create orders", at(n))
	for _, next := range []func() string{alone, mixed} {
		assert.Contains(t, next(), "/topics/orders created")
	}
	require.NoError(t, n.Crash())
	assert.Contains(t, mixed(), "belongs to another cluster")
	assert.Contains(t, alone(), "no node could be followed for 2s: "+n.Address())
}
