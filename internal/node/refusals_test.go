package node_test

import (
	"bufio"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/balsatest"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/config"
	"github.com/balsa/balsa/internal/freeport"
	"github.com/balsa/balsa/internal/node"
)

// replaceDir gives a stopped node a copy of another's directory.
func replaceDir(t *testing.T, n, from *balsatest.Node) {
	t.Helper()
	require.NoError(t, os.RemoveAll(n.Dir()))
	require.NoError(t, os.CopyFS(n.Dir(), os.DirFS(from.Dir())))
}

func TestAnotherClustersDirectoryIsRefused(t *testing.T) {
	t.Parallel()
	sameID := map[string]string{"cluster.id": "shared-by-many"}
	c, other := sixNodes(t, sameID), sixNodes(t, sameID)
	for _, id := range []int32{1, 4} {
		require.NoError(t, c.Node(id).Stop())
		require.NoError(t, other.Node(id).Stop())
		replaceDir(t, c.Node(id), other.Node(id))
		wantRefusal(t, c.Node(id), "belongs to another cluster", `keep this one, and see "balsa quorum recover"`)
	}
	require.NoError(t, admin(t, c.Node(5)).CreateTopic(t.Context(), "unharmed", 1, 2))
}

func TestADirectoryThatIsNotThisNodesIsRefused(t *testing.T) {
	t.Parallel()
	c := balsatest.New(t, balsatest.Config{Brokers: 2})
	n := c.Node(2)
	require.NoError(t, n.Stop())
	require.NoError(t, c.Node(3).Stop())
	identity := filepath.Join(n.Dir(), "balsa.json")
	own, err := os.ReadFile(identity)
	require.NoError(t, err)

	require.NoError(t, os.WriteFile(identity, []byte(strings.Replace(string(own), `"version": 1`, `"version": 7`, 1)), 0o600))
	wantRefusal(t, n, "format version 7", "run the release that wrote it")

	require.NoError(t, os.WriteFile(identity, own[:len(own)/2], 0o600))
	wantRefusal(t, n, "balsa.json is damaged", "move that file away")
	require.NoError(t, os.Remove(identity))
	require.NoError(t, n.Start(), "the remedy works")
	require.NoError(t, n.Stop())

	replaceDir(t, n, c.Node(3))
	wantRefusal(t, n, "belongs to node 3, and this is node 2")

	require.NoError(t, os.RemoveAll(n.Dir()))
	require.NoError(t, os.MkdirAll(filepath.Join(n.Dir(), "photos"), 0o700))
	wantRefusal(t, n, `"photos"`, "give this node an empty one")

	require.NoError(t, os.WriteFile(filepath.Join(n.Dir(), "meta.properties"), []byte("version=1\n"), 0o600))
	wantRefusal(t, n, "Apache Kafka's own data", "give this node an empty directory")

	require.NoError(t, os.RemoveAll(n.Dir()))
	require.NoError(t, os.MkdirAll(filepath.Join(n.Dir(), "lost+found"), 0o700))
	require.NoError(t, n.Start())
}

func freeAddress(t *testing.T) string {
	t.Helper()
	port, err := freeport.Reserve()
	require.NoError(t, err)
	t.Cleanup(port.Release)
	return port.Address()
}

// wantIntruderRefused runs a node beside a cluster. It must stop, and leave its directory as it was.
func wantIntruderRefused(t *testing.T, short config.Shorthand, extra map[string]string, phrases ...string) {
	t.Helper()
	settings := short.Settings()
	for key, value := range extra {
		settings[key] = value
	}
	parsed, err := config.FromSettings(settings)
	require.NoError(t, err)
	before := contents(t, short.Dir)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	err = node.New(node.Options{Config: parsed, Logger: slog.New(slog.DiscardHandler)}).Serve(ctx)
	for _, phrase := range phrases {
		require.ErrorContains(t, err, phrase)
	}
	assert.Equal(t, before, contents(t, short.Dir))
}

func TestASecondProcessIsRefused(t *testing.T) {
	t.Parallel()
	c := sixNodes(t, slowTimeouts())
	quorumWith := func(third string) string {
		return fmt.Sprintf("1@%s,2@%s,%s", c.Node(1).Address(), c.Node(2).Address(), third)
	}
	quorum := quorumWith("3@" + c.Node(3).Address())
	before := c.Node(4).Image().Provenance()

	wantIntruderRefused(t, config.Shorthand{ID: 4, Dir: c.Node(4).Dir(), Quorum: quorum, Listen: freeAddress(t)}, nil,
		"is in use by another process", "stop that one")
	wantIntruderRefused(t, config.Shorthand{ID: 7, Dir: t.TempDir(), Quorum: quorum, Listen: c.Node(4).Address()}, nil,
		c.Node(4).Address()+" is in use", "choose another port")
	wantIntruderRefused(t, config.Shorthand{ID: 4, Dir: t.TempDir(), Quorum: quorum, Listen: freeAddress(t)}, nil,
		"another broker with id 4 is running at "+c.Node(4).Address(), "node.id")
	wantIntruderRefused(t, config.Shorthand{ID: 7, Dir: t.TempDir(), Quorum: quorum, Listen: freeAddress(t)},
		map[string]string{"cluster.id": "elsewhere"}, `set to cluster id "elsewhere"`, "correct or remove cluster.id")
	wantIntruderRefused(t, config.Shorthand{ID: 2, Dir: t.TempDir(), Quorum: "1@" + c.Node(1).Address(), Listen: freeAddress(t)}, nil,
		"id 2 belongs to the controller at "+c.Node(2).Address())

	own := freeAddress(t)
	wantIntruderRefused(t, config.Shorthand{ID: 3, Dir: t.TempDir(), Quorum: quorum, Controller: own}, nil,
		"controller 3 is already running", "node.id")
	wantIntruderRefused(t, config.Shorthand{ID: 3, Dir: t.TempDir(), Quorum: quorumWith("3@" + own), Controller: own}, nil,
		"controller 3 is already running, at "+c.Node(3).Address())

	require.NoError(t, c.Settle())
	assert.Equal(t, before, c.Node(4).Image().Provenance())
}

func TestABrokerLeavesAControllersDirectoryAlone(t *testing.T) {
	t.Parallel()
	c := sixNodes(t, nil)
	require.NoError(t, c.Node(3).Stop())
	wantIntruderRefused(t, config.Shorthand{ID: 3, Dir: c.Node(3).Dir(), Quorum: "1@" + c.Node(1).Address(), Listen: freeAddress(t)}, nil,
		"holds a controller's Raft store", "process.roles")
}

func TestOfTwoBrokersThatStartTogetherWithOneIDTheFirstStays(t *testing.T) {
	t.Parallel()
	c := balsatest.New(t, balsatest.Config{Controllers: 1})
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	ended, dirs := make(chan error), []string{t.TempDir(), t.TempDir()}
	for _, dir := range dirs {
		parsed, err := config.FromSettings(config.Shorthand{ID: 4, Dir: dir, Quorum: "1@" + c.Node(1).Address(), Listen: freeAddress(t)}.Settings())
		require.NoError(t, err)
		go func() {
			ended <- node.New(node.Options{Config: parsed, Logger: slog.New(slog.DiscardHandler)}).Serve(ctx)
		}()
	}
	assert.ErrorContains(t, <-ended, "another broker with id 4 is running")
	assert.NoError(t, c.Await(func(img *image.MetadataImage) bool {
		b, _ := img.Cluster().Broker(4)
		return b.Epoch == 1 && b.Active()
	}))
	cancel()
	assert.ErrorIs(t, <-ended, context.Canceled)
	assert.Equal(t, 1, min(len(contents(t, dirs[0])), len(contents(t, dirs[1]))), "the loser's directory is still empty")
}

func TestFoundersSayThatTheirListsDiffer(t *testing.T) {
	t.Parallel()
	first, second := freeAddress(t), freeAddress(t)
	lines, log := io.Pipe()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	var nodes sync.WaitGroup
	defer nodes.Wait()
	defer cancel()
	context.AfterFunc(ctx, func() { _ = lines.Close() })
	for _, short := range []config.Shorthand{
		{ID: 1, Dir: t.TempDir(), Controller: first, Quorum: "1@" + first + ",2@" + second},
		{ID: 2, Dir: t.TempDir(), Controller: second, Quorum: "1@" + first + ",2@" + second + ",3@" + freeAddress(t)},
	} {
		parsed, err := config.FromSettings(short.Settings())
		require.NoError(t, err)
		nodes.Go(func() {
			_ = node.New(node.Options{Config: parsed, Logger: slog.New(slog.NewTextHandler(log, nil))}).Serve(ctx)
		})
	}
	for scanner := bufio.NewScanner(lines); !strings.Contains(scanner.Text(), "waiting for the quorum lists to match"); {
		require.True(t, scanner.Scan())
	}
}

func TestRegistrationTimeout(t *testing.T) {
	t.Parallel()
	wantIntruderRefused(t, config.Shorthand{ID: 4, Dir: t.TempDir(), Quorum: "1@" + freeAddress(t), Listen: freeAddress(t)},
		map[string]string{"initial.broker.registration.timeout.ms": "200"}, "initial.broker.registration.timeout.ms", "start them")
}

// Places in files whose bytes are certainly in use.
const (
	inFirstBatch  = 80
	inBoltRoot    = 40
	firstSegment  = "metadata/journal/*.log"
	raftDatabase  = "metadata/raft/raft.db"
	keptAsideGlob = "metadata/damaged/*/*"
)

func TestDamagedFilesAreKeptAsideAndRefilled(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]struct {
		node    int32
		pattern string
		at      int
	}{
		"broker's journal":     {4, firstSegment, inFirstBatch},
		"controller's journal": {2, firstSegment, inFirstBatch},
		"controller's store":   {2, raftDatabase, inBoltRoot},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := sixNodes(t, nil)
			n := c.Node(damage.node)
			require.NoError(t, n.Stop())
			flipBit(t, glob(t, n, damage.pattern)[0], damage.at)
			require.NoError(t, n.Start())
			wantHealthy(t, c)
			assert.Len(t, glob(t, n, keptAsideGlob), 1)
			assert.Contains(t, c.Log(), "damaged")
		})
	}
}

func TestDamageWithNoQuorumStopsTheNode(t *testing.T) {
	t.Parallel()
	c := sixNodes(t, map[string]string{"balsa.metadata.refill.timeout.ms": "300"})
	for _, n := range c.Nodes() {
		require.NoError(t, n.Crash())
	}
	flipBit(t, glob(t, c.Node(4), firstSegment)[0], inFirstBatch)
	wantRefusal(t, c.Node(4), "damaged", "no quorum to refill it from", "start the other controllers")
	flipBit(t, glob(t, c.Node(1), raftDatabase)[0], inBoltRoot)
	wantRefusal(t, c.Node(1), "damaged", "no quorum to refill it from")

	require.NoError(t, c.StartNodes(c.Node(2), c.Node(3)))
	require.NoError(t, c.StartNodes(c.Node(1), c.Node(4), c.Node(5), c.Node(6)))
	wantHealthy(t, c)
}

func TestALoneControllerRefillsItsJournalButNotItsStore(t *testing.T) {
	t.Parallel()
	c := balsatest.New(t, balsatest.Config{Topics: []balsatest.Topic{{Name: "orders"}}})
	n := c.Node(1)
	require.NoError(t, n.Stop())
	flipBit(t, glob(t, n, firstSegment)[0], inFirstBatch)
	require.NoError(t, n.Start())
	require.Len(t, partitions(t, n, "orders"), 1)

	require.NoError(t, n.Stop())
	flipBit(t, glob(t, n, raftDatabase)[0], inBoltRoot)
	wantRefusal(t, n, "damaged", "no other controller to refill it from")
	require.NoError(t, os.RemoveAll(filepath.Join(n.Dir(), "metadata/raft")))
	wantRefusal(t, n, "is missing", "no other controller to refill it from")
}

func TestABadFrameCostsOnlyItsConnection(t *testing.T) {
	t.Parallel()
	c := balsatest.New(t, balsatest.Config{Brokers: 1})
	sized := func(body string) string { return string(binary.BigEndian.AppendUint32(nil, uint32(len(body)))) + body }
	frames := map[string]string{
		"oversized":       "\x7f\xff\xff\xff",
		"negative":        "\xff\xff\xff\xff",
		"HTTP":            "GET / HTTP/1.1\r\n\r\n",
		"unknown API":     sized("\x7f\x00\x00\x00\x00\x00\x00\x01\xff\xff"),
		"huge count":      sized("\x00\x03\x00\x01\x00\x00\x00\x01\xff\xff\x7f\xff\xff\xff"),
		"broken hello":    "\xbaLSA\x00\x01\x00\x03\xff\xff\xff",
		"broken preamble": "PRI * is not how HTTP/2 begins",
	}
	for _, n := range c.Nodes() {
		bystander := admin(t, n)
		for name, frame := range frames {
			conn, err := net.Dial("tcp", n.Address())
			require.NoError(t, err)
			require.NoError(t, conn.SetDeadline(time.Now().Add(time.Minute)))
			_, err = io.WriteString(conn, frame)
			require.NoError(t, err)
			_, err = io.Copy(io.Discard, conn)
			require.NotErrorIs(t, err, os.ErrDeadlineExceeded, "%s was not hung up on", name)
			require.NoError(t, conn.Close())

			_, err = bystander.Metadata(t.Context())
			require.NoError(t, err, name)
		}
	}
}
