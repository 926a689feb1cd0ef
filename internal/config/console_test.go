package config

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAConsoleBeyondLoopbackIsWarnedOf(t *testing.T) {
	warnings := func(settings string) string { return strings.Join(load(t, settings).Exposures(), "\n") }
	assert.Contains(t, warnings(combined+"balsa.console.listener=:9400"), "the console shows metadata and records at :9400")
	assert.Contains(t, warnings(withSASL+"\nbalsa.console.listener=:9400"), "the console takes passwords at :9400 in the clear")
	assert.NotContains(t, warnings(withSASL+"\nbalsa.console.listener=127.0.0.1:9400"), "console")
}
