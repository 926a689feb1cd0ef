package bench

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	rowScaleCreate = row{"Creation, until every partition is led", seconds}
	rowScaleMemory = row{"Memory of all six", bytes}
	rowScaleKill   = row{"SIGKILL of a broker to all leaders moved", seconds}
	rowScaleReady  = row{"Its restart until it is ready", seconds}
	rowScaleInSync = row{"Its restart to full ISRs", seconds}

	scaleRows = []row{rowScaleCreate, rowScaleMemory, rowScaleKill, rowScaleReady, rowScaleInSync}
)

// requestPartitions is how many partitions a request creates, unless one topic has more.
const requestPartitions = 10_000

// BenchmarkMillion holds 100,000 and 1,000,000 partitions in two shapes, and prints a table for each shape.
func BenchmarkMillion(b *testing.B) {
	balsa := balsaSystem(b)
	for name, shape := range map[string]func(total int) (topics, partitions int){
		"topics-of-10": func(total int) (int, int) { return total / 10, 10 },
		"10-topics":    func(total int) (int, int) { return 10, total / 10 },
	} {
		b.Run(name, func(b *testing.B) {
			var small, large rounds
			for range *roundCount {
				topics, partitions := shape(100_000)
				small = append(small, hold(b, balsa, topics, partitions, fullPace.rest))
				topics, partitions = shape(1_000_000)
				large = append(large, hold(b, balsa, topics, partitions, fullPace.rest))
			}
			printGrowth([]string{name, "100,000 partitions", "1,000,000 partitions"}, scaleRows, small, large)
		})
	}
}

// watched is a cluster of balsa that is observed through its metrics, since a Metadata answer with a million
// partitions would take longer than what is measured. They also show what the replica managers have done.
type watched struct {
	*cluster
	http map[*node]string
}

// hold fills a fresh cluster, and kills and restarts a broker. It fails if anything else is elected or fenced.
func hold(tb testing.TB, balsa system, topics, partitions int, rest time.Duration) figures {
	c, measured, total := watched{http: map[*node]string{}}, figures{}, topics*partitions
	c.cluster = layOut(tb, balsa, func(n *node) string {
		c.http[n] = reserve(tb)
		return "balsa.http.listener=" + c.http[n]
	})
	c.start(c.nodes...)
	for _, n := range c.nodes {
		c.until(time.Now(), func() error { return c.ready(n) })
	}
	active := c.active()
	term, err := c.sum("balsa_raft_term", c.nodes[:3])
	require.NoError(tb, err)

	began := time.Now()
	for request := range slices.Chunk(numbered("topic", topics), max(1, requestPartitions/partitions)) {
		require.NoError(tb, c.create(c.brokers()[0], request, int32(partitions)))
	}
	c.await(began, "balsa_replica_leaders", c.brokers(), total)
	measured[rowScaleCreate] = c.await(began, "balsa_replica_followers", c.brokers(), 2*total)
	time.Sleep(rest)
	measured[rowScaleMemory], _ = c.usage(0)

	victim := c.brokers()[2]
	began = time.Now()
	victim.Signal(syscall.SIGKILL)
	measured[rowScaleKill] = c.await(began, "balsa_replica_leaders", c.brokers(victim), total)
	victim.Kill()
	c.await(began, "balsa_replica_under_replicated", c.brokers(victim), total)
	time.Sleep(rest / 3)

	began = time.Now()
	c.start(victim)
	measured[rowScaleReady] = c.until(began, func() error { return c.ready(victim) }).Seconds()
	measured[rowScaleInSync] = c.await(began, "balsa_replica_under_replicated", c.brokers(), 0)

	for metric, want := range map[string]int{"balsa_raft_term": term, "balsa_controller_fencings_total": 1} {
		got, err := c.sum(metric, c.nodes[:3])
		require.NoError(tb, err)
		require.Equal(tb, want, got, "%s shows a spurious election or fencing:\n%s", metric, active.Output())
	}
	c.discard()
	return measured
}

func (c watched) get(n *node, path string) (string, error) {
	response, err := (&http.Client{Timeout: patience, Transport: plainTransport}).Get("http://" + c.http[n] + path)
	if err != nil {
		return "", err
	}
	body, err := io.ReadAll(response.Body)
	err = errors.Join(err, response.Body.Close())
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("node %d: %s", n.id, strings.TrimSpace(string(body)))
	}
	return string(body), err
}

// plainTransport uses no proxy, and asks for no compression.
var plainTransport = &http.Transport{DisableCompression: true}

func (c watched) ready(n *node) error {
	_, err := c.get(n, "/readyz")
	return err
}

func (c watched) sum(metric string, nodes []*node) (sum int, err error) {
	line := regexp.MustCompile(`\n` + metric + ` (\S+)`)
	for _, n := range nodes {
		page, err := c.get(n, "/metrics")
		if err != nil {
			return 0, err
		}
		found := line.FindStringSubmatch(page)
		require.NotNil(c.tb, found, "node %d has no metric %s", n.id, metric)
		value, err := strconv.ParseFloat(found[1], 64)
		require.NoError(c.tb, err)
		sum += int(value)
	}
	return sum, nil
}

// await waits until a metric adds up to a value over some nodes, and returns the seconds since began.
func (c watched) await(began time.Time, metric string, nodes []*node, want int) float64 {
	c.tb.Helper()
	return c.until(began, func() error {
		sum, err := c.sum(metric, nodes)
		if err == nil && sum != want {
			return fmt.Errorf("%s is %d, not %d", metric, sum, want)
		}
		return err
	}).Seconds()
}

func TestHoldingPartitionsMeasuresEveryRow(t *testing.T) {
	measured := hold(t, balsaSystem(t), 200, 100, 0)
	for _, r := range scaleRows {
		assert.Positive(t, measured[r], r.name)
	}
}
