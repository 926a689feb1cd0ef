package mqtt

import (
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
	compat.CheckBaseline(t, "settings-mqtt", strings.Split(keys, ", "))
}
