package cli

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/balsatest"
	"github.com/balsa/balsa/internal/datadir"
	"github.com/balsa/balsa/internal/inspect"
)

// plant replaces some bytes in a stopped node's journal with as many others, and mends the checksums.
func plant(t *testing.T, n *balsatest.Node, from, to string) {
	t.Helper()
	const fileHeader, frameHeader = 32, 12
	segments, err := filepath.Glob(filepath.Join(datadir.MetadataFolder(n.Dir()), "journal", "*.log"))
	require.NoError(t, err)
	castagnoli, planted := crc32.MakeTable(crc32.Castagnoli), 0
	for _, segment := range segments {
		content, err := os.ReadFile(segment)
		require.NoError(t, err)
		planted += bytes.Count(content, []byte(from))
		content = bytes.ReplaceAll(content, []byte(from), []byte(to))
		for frame := content[fileHeader:]; len(frame) > 0; {
			end := frameHeader + binary.BigEndian.Uint32(frame)
			binary.BigEndian.PutUint32(frame[4:], crc32.Checksum(frame[frameHeader:end], castagnoli))
			binary.BigEndian.PutUint32(frame[8:], crc32.Checksum(frame[:8], castagnoli))
			frame = frame[end:]
		}
		require.NoError(t, os.WriteFile(segment, content, 0o600))
	}
	require.Equal(t, 1, planted)
}

func TestVerifyCatchesAPlantedDivergence(t *testing.T) {
	t.Parallel()
	c := balsatest.New(t, balsatest.Config{Controllers: 1, Brokers: 2})
	controller, victim := c.Node(1), c.Node(2)
	succeed(t, "topic create orders --partitions 4", at(controller))
	succeed(t, "topic create gone --config retention.ms=5", at(controller))
	succeed(t, "topic delete gone", at(controller))
	require.NoError(t, c.Settle())
	before := offsetOf(controller)
	succeed(t, "topic alter orders --config retention.ms=11111111", at(controller))
	planted := controller.Image().Provenance().Position.Offset
	succeed(t, "topic create later", at(controller))
	require.NoError(t, c.Settle())
	assert.Regexp(t, `FINGERPRINT AT \d+\n(\d .* [0-9a-f]{16}\n){3}\nNo fault in 3 nodes.\n$`, succeed(t, "image verify", at(victim)))

	require.NoError(t, victim.Crash())
	require.NoError(t, c.Settle())
	_, stderr, status := run(t, "image verify", at(controller))
	assert.Zero(t, status)
	assert.Contains(t, stderr, "broker 2 is fenced, and was left out")
	plant(t, victim, "11111111", "22222222")

	caught := func(source ...string) {
		t.Helper()
		stdout, stderr, status := run(t, "image verify --json", source...)
		assert.Equal(t, 1, status)
		assert.Equal(t, "balsa: found 2 faults\n", stderr)
		faults := decode[inspect.Verdict](t, stdout).Faults
		require.Len(t, faults, 2, stdout)
		assert.Contains(t, faults[0].Problem, ":"+strconv.FormatInt(planted, 10)+" on")
		assert.Equal(t, []any{int32(2), planted, "/configs/topic/orders/retention.ms"}, []any{faults[1].Node, faults[1].Offset, faults[1].Path})
		assert.Regexp(t, "^value 11111111 -> 22222222, from node [13] to node 2$", faults[1].Problem)
	}
	caught(at(controller), "--with-dir", victim.Dir())
	caught("--dir", victim.Dir(), "--with-dir", controller.Dir()) // one against one
	succeed(t, "image verify --at", before, "--dir", victim.Dir(), "--with-dir", controller.Dir())
	require.NoError(t, victim.Start())
	caught(at(controller))
}

func TestVerifyFailsForAControllerThatItCannotRead(t *testing.T) {
	t.Parallel()
	c := balsatest.New(t, balsatest.Config{Controllers: 3, Brokers: 1})
	require.NoError(t, c.Settle())
	require.NoError(t, c.Node(2).Crash())
	stdout, _, status := run(t, "image verify", at(c.Node(1)))
	assert.Equal(t, 1, status)
	assert.Contains(t, stdout, "node 2: it could not be read at "+c.Node(2).Address())
	succeed(t, "image verify --with-dir", c.Node(2).Dir(), at(c.Node(1)))
}
