package console_test

import (
	"context"
	"fmt"
	"math"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/balsa/balsa/balsatest"
	"github.com/balsa/balsa/internal/cli"
	"github.com/balsa/balsa/internal/freeport"
)

// hostile would load a picture from elsewhere if it were ever taken for markup.
const hostile = `<img src="//elsewhere.invalid/x"><b>&amp;#?/`

// stage has controllers 1 to 3 and brokers 4 to 6, and a browser at the console of broker 4.
type stage struct {
	*browser
	t       *testing.T
	cluster *balsatest.Cluster
	files   string
}

func freeAddress(tb testing.TB) string {
	port, err := freeport.Reserve()
	require.NoError(tb, err)
	tb.Cleanup(port.Release)
	return port.Address()
}

func (s stage) balsa(line string) {
	s.t.Helper()
	var out strings.Builder
	require.Zero(s.t, cli.Main(s.t.Context(), append(strings.Fields(line), "--bootstrap", s.cluster.Node(4).Address()), &out, &out), &out)
}

func (s stage) client(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(s.cluster.Node(4).Address()), kgo.MetadataMinAge(100*time.Millisecond))...)
	require.NoError(s.t, err)
	return client
}

func TestAClustersLife(t *testing.T) {
	t.Parallel()
	address, files := freeAddress(t), t.TempDir()
	cluster := balsatest.New(t, balsatest.Config{
		Controllers: 3, Brokers: 3,
		Settings: map[string]string{
			"offsets.topic.num.partitions": "3", "transaction.state.log.num.partitions": "1", "group.initial.rebalance.delay.ms": "0", "broker.session.timeout.ms": "20000",
		},
		NodeSettings: map[int32]map[string]string{4: {"balsa.console.listener": address, "balsa.worker.files": files}},
	})
	s := stage{newBrowser(t, "http://"+address), t, cluster, files}
	s.empty()
	stopTraffic := s.fill()
	defer stopTraffic()
	s.healthy()
	s.timeline()
	s.failing(stopTraffic)
}

func (s stage) empty() {
	s.open("overview", "3 of 3 voters", "3 of 3 active", "There are no partitions")
	s.look("empty-overview")
	for page, text := range map[string]string{
		"timeline": "The latest image", "topics": "No topics", "groups": "No groups", "functions": "No functions", "nowhere": "no such page",
	} {
		s.open(page, text)
		s.look("empty-" + page)
	}
}

// fill gives the cluster something of everything, and keeps producing and consuming until it is told to stop.
func (s stage) fill() (stop func()) {
	t := s.t
	for _, topic := range []string{
		"clicks --partitions 96", "orders --partitions 12 --config retention.ms=86400000", "notes --partitions 1 --replication-factor 3",
		"payments --partitions 12 --replication-factor 2 --config min.insync.replicas=2", "scratch --partitions 6 --replication-factor 1",
	} {
		s.balsa("topic create " + topic)
	}
	require.NoError(t, os.WriteFile(filepath.Join(s.files, "app.log"), []byte("one\ntwo\nthree\n"), 0o600))
	s.balsa("source create tail --connector file --option path=app.log --output lines --worker 4")
	s.balsa("sink create archive --connector file --option path=archive.log --input lines --worker 4")

	producer := s.client(kgo.ClientID(hostile), kgo.RecordPartitioner(kgo.RoundRobinPartitioner()))
	notes := []*kgo.Record{
		{Key: []byte(hostile), Value: []byte(hostile), Headers: []kgo.RecordHeader{{Key: hostile, Value: []byte("v")}}},
		{Value: []byte{0, 1, 0xfe, 0xff}}, {Key: []byte("gone")}, {Value: []byte("gpj.\u202eexe")}, {Value: []byte(strings.Repeat("long ", 5000))},
		{Key: []byte("0b0e5c1e-7a43-4d0c-9d55-3f6a1c2b8e90"), Value: []byte("two  spaces")},
	}
	for i := range 59 {
		notes = append(notes, &kgo.Record{Key: fmt.Append(nil, "order-", i), Value: fmt.Appendf(nil, `{"id":%d,"item":"plank","cents":%d}`, i, 250*i)})
	}
	for _, note := range notes {
		note.Topic = "notes"
	}
	require.NoError(t, producer.ProduceSync(t.Context(), notes...).FirstErr())
	var offsets kadm.Offsets
	offsets.AddOffset("notes", 0, 23, -1)
	admin := kadm.NewClient(producer)
	require.NoError(t, admin.CommitAllOffsets(t.Context(), hostile, offsets))
	_, err := admin.CreateTopic(t.Context(), 1, 3, nil, "quiet")
	require.NoError(t, err)

	consumer := s.client(kgo.ConsumerGroup("billing"), kgo.ConsumeTopics("orders"), kgo.ClientID("billing-1"), kgo.AutoCommitInterval(time.Second))
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for ctx.Err() == nil {
			consumer.PollFetches(ctx)
		}
	})
	running.Go(func() {
		for began := time.Now(); ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
			for i := range int(60 + 25*math.Sin(time.Since(began).Seconds()/3)) {
				producer.Produce(ctx, &kgo.Record{Topic: "orders", Value: fmt.Appendf(nil, `{"id":%d,"at":%d}`, i, time.Now().UnixNano())}, nil)
			}
		}
	})
	return sync.OnceFunc(func() {
		cancel()
		running.Wait()
		producer.Close()
		consumer.Close()
	})
}

// abortedRecords comes when the topic quiet has two records.
func (s stage) abortedRecords() {
	client := s.client(kgo.TransactionalID("regretful"))
	defer client.Close()
	require.NoError(s.t, client.BeginTransaction())
	require.NoError(s.t, client.ProduceSync(s.t.Context(), &kgo.Record{Topic: "quiet"}).FirstErr())
	require.NoError(s.t, client.EndTransaction(s.t.Context(), kgo.TryAbort))
	require.Eventually(s.t, func() bool {
		ends, err := kadm.NewClient(client).ListCommittedOffsets(s.t.Context(), "quiet")
		return err == nil && ends["quiet"][0].Offset == 4
	}, time.Minute, 10*time.Millisecond)
	s.open("records?name=quiet&from=2", "No committed records are at offsets 2 to 3.")
}

func (s stage) healthy() {
	s.open("topics", "clicks", "scratch", "internal")
	s.look("healthy-topics")
	s.do(chromedp.KeyEvent("/"), chromedp.KeyEvent("zzz"))
	s.await("Nothing matches")

	s.open("topic?name=orders", "retention.ms", "86400000")
	s.look("healthy-topic")
	s.open("records?name=quiet", "is empty")
	s.look("empty-records")
	late := s.client()
	defer late.Close()
	require.NoError(s.t, late.ProduceSync(s.t.Context(), &kgo.Record{Topic: "quiet", Value: []byte("at last")}).FirstErr())
	s.open("records?name=quiet&partition=0", "at last")
	require.NoError(s.t, late.ProduceSync(s.t.Context(), &kgo.Record{Topic: "quiet", Value: []byte("once more")}).FirstErr())
	s.click("Read", "once more")
	s.abortedRecords()
	s.open("topics?skip=500", "Nothing is on this page")
	s.open("records?name=notes", "has offsets 0 to 64", "order-58")
	s.click("Earlier", hostile)
	s.click("Last", "order-58")
	s.click("First", hostile, "00 01 fe ff", `gpj.\u202eexe`, "25 kB", "two  spaces")
	s.look("healthy-records")

	s.open("groups", "billing", "Stable", hostile)
	s.look("healthy-groups")
	s.click(hostile, "Nobody is in it", "42")
	s.open("group?name=billing", "billing-1", "in 12 partitions")
	s.look("healthy-group")
	s.open("functions", "tail", "archive", "running", "file connector → lines")
	s.look("healthy-functions")
	s.click("tail", "path=app.log", "running")
	s.look("healthy-function")

	s.open("overview", "in sync", "kB/s", "0 offline")
	s.look("healthy-overview")
}

func (s stage) timeline() {
	s.open("timeline", "The latest image", `elsewhere.invalid`)
	s.look("healthy-timeline")
	s.do(chromedp.EmulateViewport(narrow, tall))
	eval[bool](s.browser, `scrollTo(0, 1500), true`)
	s.click("payments", "The image at @")
	assert.True(s.t, eval[bool](s.browser, `(({top}) => top > 0 && top < innerHeight)(document.querySelector(".sticky").getBoundingClientRect())`),
		"what is picked comes into view")
	s.do(chromedp.EmulateViewport(wide, tall))
	s.open("timeline?at="+url.QueryEscape(eval[string](s.browser, `new URLSearchParams(location.hash.split("?")[1]).get("at")`))+"&in=/topics", "The image at @")
	then := eval[string](s.browser, `document.querySelector(".sticky").innerText`)
	assert.Contains(s.t, then, "payments")
	assert.NotContains(s.t, then, "scratch", "which was created later")
	s.look("healthy-moment")
	s.click("Compare", "From @", "differences")
	assert.Contains(s.t, eval[string](s.browser, `document.querySelector(".sticky").innerText`), "/topics/scratch created")
	s.look("healthy-difference")
}

func (s stage) failing(stopTraffic func()) {
	t := s.t
	s.open("overview", "3 of 3 active")
	leader, err := s.cluster.ActiveController()
	require.NoError(t, err)
	require.NoError(t, s.cluster.Node(6).Crash())
	s.await("2 of 3 active", "6 is fenced", "2 offline", "8 below min ISR")
	s.look("failing-overview")

	// From the map to the cause, by the keyboard alone.
	s.click("2 offline", "2 partitions")
	s.do(chromedp.Focus(chromedp.CSS(`canvas[tabindex="0"]`)), chromedp.KeyEvent(kb.ArrowRight))
	partition, _, _ := strings.Cut(eval[string](s.browser, `document.querySelector(".readout").innerText`), " ")
	assert.Contains(t, partition, "scratch/")
	s.do(chromedp.KeyEvent(kb.Enter))
	s.await("why /topics/"+partition, "leader 6 → -1")
	s.look("failing-why")

	s.expectFailureOf("records?name=scratch")
	s.click("Records", "has no leader")
	s.look("failing-records")
	for page, text := range map[string]string{
		"timeline": "broker 6", "topics": "2 offline", "topic?name=payments": "below min ISR", "groups": "billing", "group?name=billing": "billing-1",
	} {
		s.open(page, text)
		name, _, _ := strings.Cut(page, "?")
		s.look("failing-" + name)
	}
	require.NoError(t, os.Mkdir(filepath.Join(s.files, "taken"), 0o700))
	s.balsa("sink update archive --option path=taken")
	s.open("functions", "failing")
	s.look("failing-functions")
	s.click("archive", "The last error of instance 0")
	s.look("failing-function")

	stopTraffic()
	require.NoError(t, s.cluster.Node(leader.ID()%3+1).Crash())
	require.NoError(t, leader.Crash())
	s.open("overview", "no leader", "is a majority of the controllers up?")
	s.look("failing-quorum")
	s.expectFailureOf("")
	require.NoError(t, s.cluster.Node(4).Crash())
	s.await("the node does not answer", "out of date")
	s.look("failing-node")
}
