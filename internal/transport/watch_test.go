package transport

import (
	"context"
	"net"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/proto/metadatapb"
)

// watcher's dials follow a script: each step is an address to dial in fact, or an error.
type watcher struct {
	*Transport
	script []any
	cancel func()
}

func newWatcher() *watcher {
	w := new(watcher)
	w.Transport = New(Network{Dial: func(ctx context.Context, _ string) (net.Conn, error) {
		if len(w.script) == 0 {
			w.cancel()
			return nil, ctx.Err()
		}
		step := w.script[0]
		w.script = w.script[1:]
		if err, failed := step.(error); failed {
			return nil, err
		}
		return new(net.Dialer).DialContext(ctx, "tcp", step.(string))
	}}, 2, ours)
	return w
}

// verdict is empty if the script runs out without one.
func (w *watcher) verdict(t *testing.T, incarnation metadatapb.UUID, script ...any) string {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	w.script, w.cancel = script, cancel
	reason, err := w.AwaitGone(ctx, Peer{ID: 1, Address: "watched"}, incarnation)
	assert.Equal(t, reason == "", err != nil)
	return reason
}

// flaky runs a node that breaks every watch at once.
func flaky(t *testing.T, cluster Cluster) (address string, incarnation metadatapb.UUID) {
	address = reserve(t)
	node, _ := serve(t, address, cluster, allRoutes())
	node.Handle(nodepb.Channel_CHANNEL_WATCH, func(context.Context, Conn) {})
	return address, node.Incarnation()
}

func TestAwaitGoneVerdicts(t *testing.T) {
	first, incarnation := flaky(t, ours)
	restarted, _ := flaky(t, ours)
	wiped, _ := flaky(t, Cluster{})
	const refused, unreachable = syscall.ECONNREFUSED, syscall.EHOSTUNREACH
	for name, c := range map[string]struct {
		script  []any
		verdict string
	}{
		"died":                   {[]any{first, refused}, "connection refused"},
		"port closed late":       {[]any{first, syscall.ECONNRESET, refused}, "connection refused"},
		"restarted":              {[]any{first, restarted}, "its process was restarted"},
		"restarted empty":        {[]any{first, wiped}, "another process has its address"},
		"never reached":          {[]any{refused, refused, refused}, ""},
		"stranger never reached": {[]any{wiped, refused}, ""},
		"only broken":            {[]any{first, first, first}, ""},
		"host vanished":          {[]any{first, unreachable, context.DeadlineExceeded}, ""},
	} {
		assert.Equal(t, c.verdict, newWatcher().verdict(t, incarnation, c.script...), name)
		assert.Equal(t, c.verdict, newWatcher().verdict(t, metadatapb.UUID{}, c.script...), name)
	}
}

func TestRejectingFirewallCondemnsOnlySoOften(t *testing.T) {
	address, incarnation := flaky(t, ours)
	w := newWatcher()
	assert.Empty(t, w.verdict(t, incarnation, address))
	assert.Empty(t, w.verdict(t, metadatapb.NewUUID(), syscall.ECONNREFUSED), "another incarnation was reached")
	for range verdictsPerContact {
		assert.NotEmpty(t, w.verdict(t, incarnation, syscall.ECONNREFUSED))
	}
	assert.Empty(t, w.verdict(t, incarnation, syscall.ECONNREFUSED))
	assert.NotEmpty(t, w.verdict(t, incarnation, address, syscall.ECONNREFUSED))
}

func TestStoppedListenerLooksDead(t *testing.T) {
	address := reserve(t)
	node, stop := serve(t, address, ours, allRoutes())
	watched := make(chan struct{})
	node.Handle(nodepb.Channel_CHANNEL_WATCH, func(ctx context.Context, conn Conn) {
		close(watched)
		holdOpen(ctx, conn)
	})
	background(t, func(context.Context) {
		<-watched
		stop()
	})
	ctx, cancel := context.WithTimeout(t.Context(), deadline)
	defer cancel()
	reason, err := New(Network{}, 2, ours).AwaitGone(ctx, Peer{ID: 1, Address: address}, node.Incarnation())
	require.NoError(t, err)
	assert.Equal(t, "connection refused", reason)
}

func TestALostFirstPacketDoesNotHideARefusal(t *testing.T) {
	dials := 0
	lossy := Network{Dial: func(ctx context.Context, _ string) (net.Conn, error) {
		if dials++; dials == 1 {
			<-ctx.Done()
			return nil, ctx.Err()
		}
		return nil, syscall.ECONNREFUSED
	}}
	_, err := New(lossy, 2, ours).Probe(t.Context(), "nowhere")
	assert.ErrorIs(t, err, syscall.ECONNREFUSED)
}

func TestAProcessThatDiesBeforeItsWatchBeginsIsGoneIfItWasEverReached(t *testing.T) {
	address, watcher := reserve(t), New(Network{}, 2, ours)
	node, stop := serve(t, address, ours, allRoutes())
	assert.False(t, watcher.HasReached(address, node.Incarnation()))
	_, err := watcher.Probe(t.Context(), address)
	require.NoError(t, err)
	assert.True(t, watcher.HasReached(address, node.Incarnation()))
	stop()

	ctx, cancel := context.WithTimeout(t.Context(), deadline)
	defer cancel()
	reason, err := watcher.AwaitGone(ctx, Peer{ID: 1, Address: address}, metadatapb.UUID{})
	require.NoError(t, err)
	assert.Equal(t, "connection refused", reason)
}
