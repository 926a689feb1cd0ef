package mqtt

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/internal/compat"
	"github.com/balsa/balsa/internal/config"
)

func TestBaselineOfTheSettings(t *testing.T) {
	_, err := readSettings(map[string]string{"unknown": ""}, &config.Node{})
	require.Error(t, err)
	_, keys, found := strings.Cut(err.Error(), "its keys are ")
	require.True(t, found, err)
	s, err := readSettings(nil, &config.Node{})
	require.NoError(t, err)
	defaults := map[string]any{
		"listeners": s.listeners[0].Name + "://" + s.listeners[0].Address, "topic": s.routes.Default, "routes": s.routes.List,
		"allow.anonymous": s.allowAnonymous, "websocket.origins": s.origins,
		"max.packet.bytes": s.maxPacketBytes, "max.subscriptions": s.maxSubscriptions, "max.inflight.messages": s.maxInFlight,
		"max.queued.messages": s.maxQueued, "max.retained.bytes": s.maxRetainedBytes, "max.session.expiry.seconds": s.maxSessionExpiry,
	}
	var facts []string
	for key := range strings.SplitSeq(keys, ", ") {
		require.Contains(t, defaults, key)
		facts = append(facts, fmt.Sprint(key, " default ", defaults[key]))
	}
	compat.CheckBaseline(t, "settings-mqtt", facts)
}
