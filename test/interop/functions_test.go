package interop

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/balsa/balsa/test/internal/kafka"
	"github.com/balsa/balsa/test/internal/postgres"
	"github.com/balsa/balsa/test/internal/procs"
	"github.com/balsa/balsa/test/interop/oracle"
)

func TestTheManualsFunctionAndPipeline(t *testing.T) {
	s, database := outsider(t), postgres.StartAt(t, "127.0.0.1:5432")
	s.Variables += fmt.Sprintf("export PATH=$PATH:%q\n", database.Bin)
	printed, running := s.Follow("functions.md", "## A first function")
	assert.Contains(t, printed, "\nHELLO\n")
	assert.Contains(t, s.Run("cd upper && go list -m "+procs.Module+" && go test"), procs.Module+" v0.0.")

	printed, _ = s.Follow("functions.md", "## From a file and from devices to PostgreSQL")
	assert.Contains(t, printed, "Created sink store.")
	s.Run(`echo "it's; DROP TABLE shouts" >> app.log`)
	procs.Eventually(t, func() error {
		// The two inputs have no order between them.
		rows := fmt.Sprint(database.Rows(t, "SELECT line FROM shouts ORDER BY line = 'FROM A DEVICE', id"))
		if rows != "[[HELLO] [FROM A FILE] [IT'S; DROP TABLE SHOUTS] [FROM A DEVICE]]" {
			return fmt.Errorf("the table has %s", rows)
		}
		return nil
	})

	printed, _ = s.Follow("functions.md", "## State")
	assert.Regexp(t, `\nbe +counter +- +2\n`, printed)
	s.Follow("functions.md", "## Options")
	assert.Regexp(t, `dead-letter +failed\nretries +5\n`, s.Run("balsa function status upper"))
	assert.NotContains(t, running[0].Output(), "WARN")
	running[0].Terminate()
}

// startLoneKafka returns the address of one node that is controller and broker.
func startLoneKafka(t *testing.T) string {
	properties := filepath.Join(t.TempDir(), "server.properties")
	require.NoError(t, os.WriteFile(properties, []byte(`process.roles=broker,controller
		node.id=1
		controller.quorum.voters=1@127.0.0.1:19101
		controller.listener.names=CONTROLLER
		listeners=PLAINTEXT://127.0.0.1:19102,CONTROLLER://127.0.0.1:19101
		log.cleaner.dedupe.buffer.size=4194304
		log.dirs=`+t.TempDir()), 0o600))
	output, err := kafka.Java("kafka.tools.StorageTool", "format", "-t", oracle.ClusterID, "-c", properties).CombinedOutput()
	require.NoError(t, err, "%s", output)
	procs.Spawn(t, kafka.Java("kafka.Kafka", properties))
	return "127.0.0.1:19102"
}

func plainClient(t *testing.T, seeds []string, options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(seeds...), kgo.MetadataMinAge(100*time.Millisecond), kgo.AlwaysRetryEOF())...)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

// pipelines is a word count, and a topic of Kafka's that is mirrored and then sunk, with what both must come to.
type pipelines struct {
	*procs.Cluster
	t            *testing.T
	database     *postgres.Server
	balsa, kafka *kgo.Client
	// counts is by partition and word, and latest has each key's number.
	counts, latest map[string]int
	changes        int
}

func startPipelines(t *testing.T) *pipelines {
	other := startLoneKafka(t)
	p := &pipelines{t: t, database: postgres.Start(t), kafka: plainClient(t, []string{other}), counts: map[string]int{}, latest: map[string]int{}}
	p.Cluster = procs.Start(t, procs.Apart, map[string]string{
		"balsa.worker.hosts": "127.0.0.1:*", "min.insync.replicas": "2", "offsets.topic.num.partitions": "3", "transaction.state.log.num.partitions": "3",
		"broker.heartbeat.interval.ms": "250", "broker.session.timeout.ms": "3000",
	})
	p.StartWorker(7)
	p.StartWorker(8)
	var seeds []string
	for _, n := range p.Brokers() {
		seeds = append(seeds, n.Address())
	}
	p.balsa = plainClient(t, seeds, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	module := filepath.Join(t.TempDir(), "count.wasm")
	output, err := exec.Command(procs.Build(t), "function", "build", filepath.Join(procs.Repository, "function/testdata/menagerie"), "-o", module).CombinedOutput()
	require.NoError(t, err, "%s", output)
	procs.Eventually(t, func() error {
		_, err := kadm.NewClient(p.kafka).CreateTopic(t.Context(), 4, 1, nil, "stock")
		return err
	})
	p.database.Exec(t, "CREATE TABLE stock (item text PRIMARY KEY, amount int)")
	for _, line := range []string{
		"topic create text --partitions 6", "topic create stock --partitions 4",
		"function create count --input text --output counts --config mode=count --guarantee effectively-once --parallelism 5 --wasm " + module,
		"source create mirror --connector kafka --option topics=stock --guarantee effectively-once --parallelism 2 --option brokers=" + other,
		"sink create table --input stock --parallelism 3 --connector postgres --option user=postgres --option tls=off --option table=stock " +
			"--option key=item --option host=" + p.database.Address,
	} {
		p.Balsa(strings.Fields(line)...)
	}
	return p
}

// feed writes to both until told to stop. Keys fall out of use, so that a later change cannot cover for one that was lost.
func (p *pipelines) feed(ctx context.Context, stop *atomic.Bool) error {
	random, words := rand.New(rand.NewPCG(1, 2)), strings.Fields("the quick brown fox jumps over a lazy dog")
	sentences, changes := kgo.AbortingFirstErrPromise(p.balsa), kgo.AbortingFirstErrPromise(p.kafka)
	for ; !stop.Load() && ctx.Err() == nil; p.changes++ {
		sentence := &kgo.Record{Topic: "text", Partition: random.Int32N(6)}
		for range 3 {
			word := words[random.IntN(len(words))]
			sentence.Value = fmt.Append(sentence.Value, word+" ")
			p.counts[fmt.Sprint(sentence.Partition, "/", word)]++
		}
		key := fmt.Sprint("item-", p.changes/4+random.IntN(100))
		change := &kgo.Record{Topic: "stock", Key: []byte(key), Value: fmt.Appendf(nil, `{"amount":%d}`, p.changes)}
		if p.latest[key] = p.changes; random.IntN(5) == 0 {
			change.Value = nil
			delete(p.latest, key)
		}
		p.balsa.Produce(ctx, sentence, sentences.Promise())
		p.kafka.Produce(ctx, change, changes.Promise())
		time.Sleep(time.Millisecond)
	}
	if err := sentences.Err(); err != nil {
		return err
	}
	return changes.Err()
}

// awaitProgress waits until every instance is on some other node, and writes.
func (p *pipelines) awaitProgress(without *procs.Node) {
	p.t.Helper()
	first := map[string]int{}
	procs.Eventually(p.t, func() (idle error) {
		for _, kind := range []string{"function", "source", "sink"} {
			var listed []struct {
				Instances []struct {
					Worker  int32
					Written int
				}
			}
			output, err := p.Brokers(without)[0].Balsa(kind, "list", "--json", "--timeout=5s")
			if err != nil || json.Unmarshal([]byte(output), &listed) != nil {
				return fmt.Errorf("%w: %s", err, output)
			}
			for i, in := range listed[0].Instances {
				name := fmt.Sprint(kind, i, "@", in.Worker)
				if before, seen := first[name]; !seen || in.Written <= before || in.Worker == without.ID {
					first[name], idle = in.Written, fmt.Errorf("%s has not written: %s", name, output)
				}
			}
		}
		return idle
	})
}

func TestPipelinesAreExactWhileNodesAreKilled(t *testing.T) {
	p := startPipelines(t)
	var (
		feeding errgroup.Group
		stop    atomic.Bool
	)
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
	defer func() {
		cancel()
		_ = feeding.Wait()
	}()
	feeding.Go(func() error { return p.feed(ctx, &stop) })
	p.awaitProgress(p.Node(1))
	// 0 stands for the active controller. Brokers are workers too, and 7 and 8 are nothing else.
	victims := []int32{7, 4, 0, 5, 8, 6}
	if *long {
		victims = slices.Repeat(victims, 5)
	}
	for _, id := range victims {
		if id == 0 {
			img, err := p.Node(4).Image()
			require.NoError(t, err)
			id = img.Provenance().Controller.ID
		}
		n := p.Node(id)
		n.Kill()
		p.awaitProgress(n)
		n.Start()
		n.AwaitOutput(" is ready")
		procs.Eventually(t, func() error { // or the next kill would leave one replica
			_, err := n.Balsa("cluster", "can-stop", "4", "--bootstrap", p.Node(4).Address())
			return err
		})
	}
	// One that only freezes comes back believing that its instances are still its own.
	p.Node(7).Signal(syscall.SIGSTOP)
	p.awaitProgress(p.Node(7))
	p.Node(7).Signal(syscall.SIGCONT)
	p.awaitProgress(p.Node(1))
	stop.Store(true)
	require.NoError(t, feeding.Wait())

	p.checkCounts()
	p.checkMirror()
	procs.Eventually(t, func() error {
		table := map[string]int{}
		for _, row := range p.database.Rows(t, "SELECT item, amount FROM stock") {
			table[row[0]], _ = strconv.Atoi(row[1])
		}
		if !maps.Equal(table, p.latest) {
			return fmt.Errorf("the table's %d rows are not the topic's %d latest values", len(table), len(p.latest))
		}
		return nil
	})
	t.Logf("%d sentences and as many changes, which leave %d rows", p.changes, len(p.latest))
}

// read visits so many committed records, and fails if there are more.
func (p *pipelines) read(client *kgo.Client, topic string, count int, visit func(*kgo.Record)) {
	client.AddConsumeTopics(topic)
	defer client.PurgeTopicsFromConsuming(topic)
	for patience := procs.Patience; ; {
		if count == 0 {
			patience = 500 * time.Millisecond
		}
		ctx, cancel := context.WithTimeout(p.t.Context(), patience)
		fetches := client.PollFetches(ctx)
		if cancel(); count == 0 && fetches.NumRecords() == 0 {
			return
		}
		require.NoError(p.t, fetches.Err(), "%s lacks %d records", topic, count)
		count -= fetches.NumRecords()
		fetches.EachRecord(visit)
		require.GreaterOrEqual(p.t, count, 0, "%s has too many records", topic)
	}
}

// checkCounts wants each count once and in order, and the state to agree.
func (p *pipelines) checkCounts() {
	seen, sums := map[string]int{}, map[string]int{}
	p.read(p.balsa, "counts", 3*p.changes, func(r *kgo.Record) {
		seen[string(r.Key)]++
		sums[string(r.Key[2:])]++
		require.Equal(p.t, strconv.Itoa(seen[string(r.Key)]), string(r.Value), "the count of %s", r.Key)
	})
	assert.Equal(p.t, p.counts, seen)
	var state []struct {
		Key   string
		Count int
	}
	require.NoError(p.t, json.Unmarshal([]byte(p.Balsa("function", "state", "count", "--json")), &state))
	stored := map[string]int{}
	for _, entry := range state {
		stored[entry.Key] = entry.Count
	}
	assert.Equal(p.t, sums, stored)
}

// checkMirror wants each partition to be as it is in Kafka.
func (p *pipelines) checkMirror() {
	contents := func(client *kgo.Client) map[int32][]string {
		all := map[int32][]string{}
		p.read(client, "stock", p.changes, func(r *kgo.Record) {
			all[r.Partition] = append(all[r.Partition], fmt.Sprint(string(r.Key), string(r.Value), r.Value == nil, r.Timestamp.UnixMilli()))
		})
		return all
	}
	assert.True(p.t, maps.EqualFunc(contents(p.kafka), contents(p.balsa), slices.Equal), "the mirror differs")
}
