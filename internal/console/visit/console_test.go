package visit

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/balsa/balsa/balsatest"
	"github.com/balsa/balsa/internal/console"
	"github.com/balsa/balsa/internal/inspect"
	"github.com/balsa/balsa/internal/topicname"
)

var oneOfEach = map[string]string{"offsets.topic.num.partitions": "1", "transaction.state.log.num.partitions": "1"}

func kafkaDir(t *testing.T) visitor {
	const dir = "../../kraft/testdata/4.4.0"
	view, err := inspect.FromDir(dir)
	require.NoError(t, err)
	server := httptest.NewServer(console.ForDir(dir, view, "own.example"))
	t.Cleanup(server.Close)
	return visitor{t: t, base: server.URL}
}

func TestOnlyReadsFromItsOwnPagesAreServed(t *testing.T) {
	t.Parallel()
	v := kafkaDir(t)
	for host, want := range map[string]int{
		"localhost:1": 200, "[::1]:1": 200, "10.1.2.3": 200, "OWN.example.": 200, "rebound.example:1": 421, "localhost.rebound.example": 421,
	} {
		for _, path := range []string{"/", api + "topics"} {
			status, _, header := v.send(path, func(r *http.Request) { r.Host = host })
			assert.Equal(t, want, status, host)
			assert.Contains(t, header.Get("Content-Security-Policy"), "default-src 'none'")
		}
	}
	status, _, _ := v.send(api+"topics", func(r *http.Request) { r.Method = http.MethodPost })
	assert.Equal(t, http.StatusMethodNotAllowed, status)
	status, _, _ = v.send(api+"timeline", func(r *http.Request) { r.Header.Set("Sec-Fetch-Site", "cross-site") })
	assert.Equal(t, http.StatusForbidden, status)
}

func TestThePagesParseNoMarkupAndNameNoOtherSite(t *testing.T) {
	t.Parallel()
	paths, err := filepath.Glob("../web/*")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.NotRegexp(t, `(inner|outer|Adjacent)HTML|document\.write|https?://`, strings.ReplaceAll(string(content), "http://www.w3.org/2000/svg", ""), path)
	}
}

func TestADirectoryHasTheMetadataAndSaysWhatItLacks(t *testing.T) {
	t.Parallel()
	v := kafkaDir(t)
	topics := get[list](v, "topics")
	require.NotEmpty(t, topics.Rows)
	v.want(200, `"start":null`, "topic?name="+topics.Rows[0].Name)
	v.want(200, `"kind":"batch"`, "timeline")
	v.want(200, `"samples":[]`, "overview")
	for _, call := range []string{"groups", "group?name=g", "functions", "function?name=f", "records?name=" + topics.Rows[0].Name} {
		v.want(http.StatusNotImplemented, "needs a running cluster", call)
	}
	v.want(400, "must be a number", "topics?skip=-1")
	v.want(400, "no point in the history", "image?at=yesterday")
	v.want(404, "there is no offset 99999999: the history ends at", "diff?from=99999999")
	v.want(404, "there is no topic", "topic?name="+url.QueryEscape(hostile))
}

func TestNothingLaterThanTheImageIsShown(t *testing.T) {
	t.Parallel()
	const dir = "../../kraft/testdata/4.4.0"
	moments := get[inspect.Timeline](kafkaDir(t), "timeline").Moments
	then, later := moments[5].Offset, moments[0].Offset
	point, err := inspect.ParsePoint(fmt.Sprint(then), time.Now())
	require.NoError(t, err)
	journal, err := inspect.JournalInDir(dir)
	require.NoError(t, err)
	view, err := journal.At(t.Context(), point)
	require.NoError(t, err)
	server := httptest.NewServer(console.ForDir(dir, view))
	defer server.Close()
	v := visitor{t: t, base: server.URL}

	for _, call := range []string{"image?at=", "map?at=", "diff?from=", "timeline?until="} {
		v.want(404, "the history ends at", fmt.Sprint(call, later))
	}
	assert.Equal(t, then, get[struct{ Offset int64 }](v, "image?at=2999-01-01").Offset)
	assert.Equal(t, then, get[inspect.Timeline](v, "timeline?until=2999-01-01").Moments[0].Offset)
}

func TestTheHistoryIsPagedWhole(t *testing.T) {
	t.Parallel()
	c, v := start(t, balsatest.Config{Controllers: 1, Brokers: 1}, 1)
	admin, before := kadm.NewClient(clientOf(t, c, kgo.ClientID(hostile))), c.Node(1).Image().Provenance().Position.Offset
	for i := range 55 {
		_, err := admin.CreateTopics(t.Context(), 1, 1, nil, fmt.Sprint("a", i), fmt.Sprint("b", i))
		require.NoError(t, err)
	}
	require.NoError(t, c.Settle())

	created, pages := map[string]int{}, 0
	for call := "timeline"; call != ""; pages++ {
		page := get[inspect.Timeline](v, call)
		for _, m := range page.Moments {
			for _, change := range m.Changes {
				if strings.HasPrefix(change.Path, "/topics/") {
					created[change.Path]++
					assert.Contains(t, m.Caller, "<script>")
				}
			}
		}
		if call = ""; page.Earlier != nil {
			call = fmt.Sprint("timeline?until=", *page.Earlier)
		}
	}
	assert.Greater(t, pages, 1)
	assert.Len(t, created, 110)
	for path, times := range created {
		assert.Equal(t, 1, times, path)
	}
	assert.Len(t, get[inspect.Timeline](v, "timeline?path=/topics/a7/0").Moments, 1)
	assert.Len(t, get[struct{ Changes []inspect.Change }](v, fmt.Sprint("diff?path=/topics&from=", before)).Changes, 110)
	v.want(200, `"entry":null`, fmt.Sprint("image?path=/topics/a7&at=", before))
	assert.Len(t, get[struct{ Entry inspect.Page }](v, "image?path=/topics&skip=100").Entry.Children, 10)
	assert.Equal(t, []int{100, 10}, []int{len(get[list](v, "topics").Rows), len(get[list](v, "topics?skip=100").Rows)})
	assert.Equal(t, 1, get[list](v, "topics?filter=B54").Total)
	v.want(http.StatusNotImplemented, "only a controller", "groups")
}

func TestRecordsAndGroups(t *testing.T) {
	t.Parallel()
	c, v := start(t, balsatest.Config{Settings: oneOfEach, Topics: []balsatest.Topic{{Name: "orders", Partitions: 1}}}, 1)
	assert.Empty(t, get[list](v, "groups").Rows)
	v.want(404, "there is no group", "group?name=g")
	assert.Nil(t, c.Node(1).Image().Topics().ByName(topicname.Offsets), "looking must create nothing")

	client := clientOf(t, c, kgo.DefaultProduceTopic("orders"), kgo.TransactionalID("t"))
	transact := func(end kgo.TransactionEndTry, records ...*kgo.Record) {
		require.NoError(t, client.BeginTransaction())
		require.NoError(t, client.ProduceSync(t.Context(), records...).FirstErr())
		require.NoError(t, client.EndTransaction(t.Context(), end))
	}
	transact(kgo.TryAbort, kgo.StringRecord("aborted"))
	records := []*kgo.Record{kgo.StringRecord(hostile), kgo.SliceRecord([]byte{0xff, 0}), {}, kgo.StringRecord(strings.Repeat("€", 10_000))}
	for i := range 60 {
		records = append(records, &kgo.Record{Value: fmt.Append(nil, i), Timestamp: time.Now().Add(time.Duration(i+1) * 30 * time.Second)})
	}
	transact(kgo.TryCommit, records...)

	type excerpt struct {
		Text     string
		Hex, Cut bool
	}
	type page struct {
		Next, End int64
		Records   []struct{ Value *excerpt }
	}
	require.Eventually(t, func() bool { return get[page](v, "records?name=orders").Next == 67 }, time.Minute, 10*time.Millisecond)
	first := get[page](v, "records?name=orders&from=0")
	require.Len(t, first.Records, 50)
	for i, want := range []*excerpt{{Text: hostile}, {Text: "ff 00", Hex: true}, nil, {Text: strings.Repeat("€", 16<<10/3), Cut: true}} {
		assert.Equal(t, want, first.Records[i].Value)
	}
	assert.Len(t, get[page](v, fmt.Sprint("records?name=orders&from=", first.Next)).Records, 14)
	assert.Len(t, get[page](v, "records?name=orders&from="+records[61].Timestamp.Add(-time.Second).UTC().Format(time.RFC3339)).Records, 3)
	v.want(400, "is no offset", "records?name=orders&from=soon")
	v.want(404, "has partitions 0 to 0", "records?name=orders&partition=1")
	v.want(200, `"start":0,"end":67`, "topic?name=orders")

	var offsets kadm.Offsets
	offsets.AddOffset("orders", 0, 60, -1)
	require.NoError(t, kadm.NewClient(client).CommitAllOffsets(t.Context(), hostile, offsets))
	assert.Equal(t, []row{{Group: hostile, Lag: 7}}, get[list](v, "groups").Rows)
	assert.Equal(t, row{Group: hostile, Lag: 7}, get[row](v, "group?name="+url.QueryEscape(hostile)))
}

func TestTheLastRecordsAreThoseBeforeAnOpenTransaction(t *testing.T) {
	t.Parallel()
	c, v := start(t, balsatest.Config{Settings: oneOfEach, Topics: []balsatest.Topic{{Name: "orders", Partitions: 1}}}, 1)
	require.NoError(t, clientOf(t, c).ProduceSync(t.Context(), &kgo.Record{Topic: "orders", Value: []byte("settled")}).FirstErr())
	client := clientOf(t, c, kgo.DefaultProduceTopic("orders"), kgo.TransactionalID("t"))
	require.NoError(t, client.BeginTransaction())
	for range 60 {
		client.Produce(t.Context(), kgo.StringRecord("open"), nil)
	}
	require.NoError(t, client.Flush(t.Context()))

	assert.Len(t, get[struct{ Records []struct{} }](v, "records?name=orders").Records, 1)
	for _, call := range []string{"records?name=orders", "records?name=orders&from=30"} {
		v.want(200, "nothing from offset 1 on is committed yet", call)
	}
}

func TestPagingBackOverGapsShowsEachRecordOnce(t *testing.T) {
	t.Parallel()
	c, v := start(t, balsatest.Config{Settings: oneOfEach, Topics: []balsatest.Topic{{Name: "orders", Partitions: 1}}}, 1)
	client := clientOf(t, c, kgo.DefaultProduceTopic("orders"), kgo.TransactionalID("t"))
	var committed []int64
	for i, count := range []int{70, 5000, 3, 40, 55, 300, 2} { // every other transaction is aborted
		records := make([]*kgo.Record, count)
		for j := range records {
			records[j] = kgo.StringRecord("x")
		}
		require.NoError(t, client.BeginTransaction())
		require.NoError(t, client.ProduceSync(t.Context(), records...).FirstErr())
		require.NoError(t, client.EndTransaction(t.Context(), i%2 == 0))
		for _, r := range records[:count*(1-i%2)] {
			committed = append(committed, r.Offset)
		}
	}

	type page struct {
		From, Next int64
		Records    []struct{ Offset int64 }
	}
	var at page
	require.Eventually(t, func() bool {
		at = get[page](v, "records?name=orders")
		return at.Next > committed[len(committed)-1]
	}, time.Minute, 10*time.Millisecond)
	for _, size := range []int{50, 50, 30} {
		var offsets []int64
		for _, r := range at.Records {
			offsets = append(offsets, r.Offset)
		}
		require.Equal(t, committed[len(committed)-size:], offsets)
		committed, at = committed[:len(committed)-size], get[page](v, fmt.Sprint("records?name=orders&before=", at.From))
	}
	assert.Empty(t, at.Records)
	v.want(400, "is no offset", "records?name=orders&before=soon")
}

func TestRecordsThatInflateAreReadInStepsWithoutAGap(t *testing.T) {
	t.Parallel()
	c, v := start(t, balsatest.Config{Topics: []balsatest.Topic{{Name: "zeros", Partitions: 1}}}, 1)
	client := clientOf(t, c, kgo.DefaultProduceTopic("zeros"), kgo.ProducerBatchCompression(kgo.ZstdCompression()))
	for range 12 {
		require.NoError(t, client.ProduceSync(t.Context(), kgo.SliceRecord(make([]byte, 900_000))).FirstErr())
	}
	assert.Len(t, get[struct{ Records []struct{} }](v, "records?name=zeros").Records, 12)
}

// awaitThroughput wants all three rates of brokers 2 and 3, which have a partition of orders each.
func awaitThroughput(t *testing.T, c *balsatest.Cluster, v visitor, login ...kgo.Opt) {
	client := clientOf(t, c, append(login, kgo.ConsumeTopics("orders"),
		kgo.RecordPartitioner(kgo.RoundRobinPartitioner()), kgo.FetchMaxWait(50*time.Millisecond))...)
	type overview struct {
		Samples []struct{ Rates map[int32][3]float64 }
	}
	require.EventuallyWithT(t, func(collect *assert.CollectT) {
		require.NoError(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: "orders"}, &kgo.Record{Topic: "orders"}).FirstErr())
		client.PollFetches(t.Context())
		samples := get[overview](v, "overview").Samples
		require.NotEmpty(collect, samples)
		for _, broker := range []int32{2, 3} {
			assert.NotContains(collect, samples[len(samples)-1].Rates[broker], 0.0)
		}
	}, time.Minute, 20*time.Millisecond)
}

func TestTheOverviewIsTheWholeClusters(t *testing.T) {
	t.Parallel()
	c, v := start(t, balsatest.Config{Brokers: 2, Topics: []balsatest.Topic{{Name: "orders", Partitions: 2, ReplicationFactor: 1}}}, 2)
	awaitThroughput(t, c, v)

	require.NoError(t, c.Node(3).Crash())
	require.NoError(t, c.Settle())
	v.want(200, `"broker":"fenced"`, "overview")
	cells := get[struct{ Cells []byte }](v, "map").Cells
	assert.ElementsMatch(t, []byte{byte(inspect.Healthy), 1<<3 | byte(inspect.Offline)}, cells)
	v.want(503, "has no leader", fmt.Sprint("records?name=orders&partition=", min(cells[1], 1)))

	require.NoError(t, c.Node(3).Start())
	awaitThroughput(t, c, v)
}

func TestBrokersThatAreSilentSpoilOnlyTheirOwnPartitions(t *testing.T) {
	t.Parallel()
	c, v := start(t, balsatest.Config{
		Brokers: 3, Topics: []balsatest.Topic{{Name: "orders", Partitions: 3, ReplicationFactor: 1}},
		Settings: map[string]string{"broker.session.timeout.ms": "120000"},
	}, 4)
	c.Node(2).CutOff()
	c.Node(3).CutOff()
	defer c.Node(2).Reconnect()
	defer c.Node(3).Reconnect()
	for index, p := range c.Node(4).Image().Topics().ByName("orders").Partitions() {
		for i := 0; i < 10 && p.Leader == 4; i++ {
			v.want(200, `"records":[]`, fmt.Sprint("records?name=orders&partition=", index))
		}
	}
	v.want(200, "groups may be missing: broker ", "groups")
}
