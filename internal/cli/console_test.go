package cli

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestDevGivesItsFirstBrokerAConsole(t *testing.T) {
	consoles := func(overrides ...string) (addresses []string) {
		nodes, err := devFlags{dir: t.TempDir(), controllers: 1, brokers: 2, port: 20000, overrides: overrides}.layout()
		require.NoError(t, err)
		for _, n := range nodes {
			addresses = append(addresses, n.ConsoleListener)
		}
		return addresses
	}
	assert.Equal(t, []string{"", "127.0.0.1:20400", ""}, consoles())
	assert.Equal(t, []string{"", ":8080", ""}, consoles(consoleKey+"=:8080"))
	assert.Equal(t, []string{"", "", ""}, consoles(consoleKey+"="))
}

func TestImageServeRefusesWhatItCannotUse(t *testing.T) {
	const dir = "../kraft/testdata/4.4.0"
	fail(t, "give --dir", "image serve")
	fail(t, "no use for --json", "image serve --json --dir", dir)
	fail(t, "--listen", "image serve --listen nowhere --dir", dir)
}
