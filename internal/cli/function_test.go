package cli

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/balsa/balsa/balsatest"
	"github.com/balsa/balsa/internal/metatest"
	"github.com/balsa/balsa/internal/report"
)

// farm is a cluster whose workers may touch dir and loopback. Its commands go to the first broker.
type farm struct {
	*balsatest.Cluster
	t   *testing.T
	dir string
}

func newFarm(t *testing.T, brokers int, more ...string) farm {
	dir := t.TempDir()
	settings := map[string]string{"balsa.worker.files": dir, "balsa.worker.secrets.dir": dir, "balsa.worker.hosts": "127.0.0.1:*"}
	for _, pair := range more {
		key, value, _ := strings.Cut(pair, "=")
		settings[key] = value
	}
	config := balsatest.Config{
		Brokers: brokers, Settings: map[string]string{"offsets.topic.num.partitions": "1", "transaction.state.log.num.partitions": "1"},
		NodeSettings: map[int32]map[string]string{},
	}
	for id := range int32(brokers) {
		config.NodeSettings[id+2] = settings
	}
	return farm{balsatest.New(t, config), t, dir}
}

func (f farm) in(t *testing.T) farm { return farm{f.Cluster, t, f.dir} }

func (f farm) do(line string, more ...string) string {
	f.t.Helper()
	return succeed(f.t, line, append(more, at(f.Node(2)))...)
}

func (f farm) refuse(want, line string, more ...string) {
	f.t.Helper()
	fail(f.t, want, line, append(more, at(f.Node(2)))...)
}

func (f farm) produce(topic, lines string, more ...string) {
	f.t.Helper()
	produce(f.t, lines, topic, append(more, at(f.Node(2)))...)
}

func (f farm) status(kindAndName string) report.Function {
	f.t.Helper()
	kind, name, _ := strings.Cut(kindAndName, " ")
	return decode[report.Function](f.t, f.do(kind+" status --json "+name))
}

// await repeats a command until what it prints matches.
func (f farm) await(pattern, line string) {
	f.t.Helper()
	require.EventuallyWithT(f.t, func(t *assert.CollectT) {
		stdout, stderr, _ := run(f.t, line, at(f.Node(2)))
		assert.Regexp(t, pattern, stdout, stderr)
	}, time.Minute, 20*time.Millisecond, line)
}

func (f farm) write(name, text string) string {
	path := filepath.Join(f.dir, name)
	require.NoError(f.t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(f.t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestTheLifeOfAFunction(t *testing.T) {
	t.Parallel()
	f := newFarm(t, 2)
	f.do("topic create in --partitions 4")
	f.produce("in", "early\n")
	assert.Equal(t, "Created topic out.\nCreated function copy.\n", f.do("function create copy --input in --output out --parallelism 2"))
	f.do("function create late --input in --output later --from latest --guarantee at-most-once")
	assert.Equal(t, "one\n", f.do("function trigger copy one"))
	assert.Equal(t, "two\n", f.do("function trigger late two --key k"))
	f.await(`^(one\ntwo|two\none)\n$`, "consume later")
	assert.Regexp(t, `^NAME .*\ncopy +running +2 +in +out +User:ANONYMOUS\nlate +running`, succeed(t, "function list", at(f.Node(1))), "by way of a controller")
	instances := f.status("function copy").Instances
	assert.NotEqual(t, *instances[0].Worker, *instances[1].Worker)
	assert.Contains(t, f.do("image why /functions/copy/1"), `created function copy (User:ANONYMOUS at`)
	assert.Contains(t, f.do("function logs copy"), "INFO  [1] the instance is running")

	f.await(`two`, "consume out")
	assert.Equal(t, "Stopped function copy.\n", f.do("function stop copy"))
	f.refuse("function copy is stopped", "function trigger copy x")
	f.produce("in", "meanwhile\n")
	require.NoError(t, f.Node(3).Stop())
	require.NoError(t, f.Node(3).Start())
	f.do("function update copy --parallelism 3 --dead-letter failed")
	assert.Equal(t, "stopped", f.status("function copy").Status, "after a restart and an update")
	f.do("function start copy")
	f.await(`meanwhile`, "consume out")
	assert.ElementsMatch(t, []string{"early", "one", "two", "meanwhile"}, strings.Fields(f.do("consume out")))

	f.do("topic alter in --partitions 5")
	f.produce("in", "grown\n", "--partition=4")
	f.await(`grown`, "consume out")

	file := f.write("copy.yaml", "name: copy\ninput: [in]\noutput: elsewhere\n")
	assert.Equal(t, map[string]string{"input": "in", "output": "elsewhere", "guarantee": "at-least-once", "parallelism": "1", "backoff": "1s"},
		decode[report.Function](t, f.do("function update --json --backoff 1s --file", file)).Options)
	assert.Equal(t, "Deleted function copy.\n", f.do("function delete copy"))
	f.do("function delete late")
	assert.JSONEq(t, "[]", f.do("function list --json"))
	assert.NotContains(t, f.do("topic list")+f.do("group list"), "__function")
}

func TestAnUpdateOnTheSameWorkerRepeatsNothing(t *testing.T) {
	t.Parallel()
	f := newFarm(t, 1)
	f.do("topic create in")
	f.do("function create copy --input in --output out")
	want := ""
	for i := range 5 { // each update comes well within the interval at which the place is stored
		line := fmt.Sprintln(i)
		want += line
		f.produce("in", line)
		f.await(line+"$", "consume out")
		f.do(fmt.Sprintf("function update copy --backoff %ds", i+1))
	}
	f.produce("in", "end\n")
	f.await("end", "consume out")
	assert.Equal(t, want+"end\n", f.do("consume out"))
}

func TestOldRecordsPassWithTheirTimes(t *testing.T) {
	t.Parallel()
	f := newFarm(t, 1)
	f.do("topic create in")
	client, err := kgo.NewClient(kgo.SeedBrokers(f.Bootstrap()...))
	require.NoError(t, err)
	defer client.Close()
	record := &kgo.Record{Topic: "in", Key: []byte{}, Timestamp: time.Now().Add(-time.Hour), Headers: []kgo.RecordHeader{{Key: "h"}}}
	require.NoError(t, client.ProduceSync(t.Context(), record).FirstErr())
	f.do("function create copy --input in --output out")
	f.await(regexp.QuoteMeta(strings.TrimPrefix(f.do("consume in --json"), `{"topic":"in"`)), "consume out --json")
}

func TestWhatCannotRunIsRefusedByName(t *testing.T) {
	t.Parallel()
	f := newFarm(t, 1)
	f.do("topic create in")
	f.do("function create taken --input in --output out")
	const function, sink = "function create f --input in --output new ", "sink create s --input in --connector "
	for line, want := range map[string]string{
		"function create": "give a name",
		"function create f --input nope --output new":                                     "the input nope does not exist",
		"function create taken --input in --output new":                                   "function taken exists already",
		function + "--output other":                                                       "--output takes one value",
		function + "--retries 3":                                                          "retries needs dead-letter",
		function + "--config a=b":                                                         "config is for a module",
		function + "--connector file":                                                     "unknown flag: --connector",
		function + "--worker 9":                                                           "node 9, which is no live worker",
		function + "--wasm " + f.write("a.wasm", "no"):                                    "is no WebAssembly module",
		function + "--wasm " + f.write("b.wasm", "\x00asm, and no more"):                  "it is no module that can be run",
		function + "--memory 1GiB --wasm " + f.write("c.wasm", "\x00asm\x01\x00\x00\x00"): "balsa.worker.max.memory.bytes",
		function + "--file " + f.write("a.yaml", "outptu: x\n"):                           `line 1: a function has no option "outptu"`,
		function + "--file " + f.write("b.yaml", "name: g\n"):                             `the name is "f" here, and "g" in the file`,
		sink + "s3":                      "there are file, http, postgres",
		sink + "file --option paht=x":    `no option "paht"`,
		sink + "file --option path=../x": "balsa.worker.files",
		sink + "file --option path=x --guarantee effectively-once":                      "effectively-once needs a transaction",
		sink + "http --option url=http://localhost:1":                                   "balsa.worker.hosts",
		sink + "http --option url=http://127.0.0.1:1 --secret authorization=missing":    "ANONYMOUS/missing: no such file",
		"source create s --connector file --option path=x --output new --parallelism 2": "parallelism must be 1",
		"source create s --connector file --option path=x":                              "needs output",
		"function update taken":                                  "say what is to change",
		"function update taken --guarantee at-most-once":         "guarantee cannot be changed",
		"function update taken --output in":                      "in is both input and output",
		"function status nope":                                   `there is no function "nope"`,
		"sink stop taken":                                        "taken is a function, and no sink",
		"function state taken":                                   "has no wasm, and so no state",
		"function trigger taken x --input other":                 "--input must be one of in",
		"source trigger s x":                                     "a source has no input",
		"function localrun f --input in --output new --worker 2": "worker is for the cluster",
	} {
		f.refuse(want, line)
	}
	assert.NotRegexp(t, "new|__function", f.do("topic list"), "a refusal leaves nothing behind")
}

func TestAFileFlowsThroughToAFileAndMovesWithItsWorker(t *testing.T) {
	t.Parallel()
	f := newFarm(t, 3)
	f.write("in.log", "one\n")
	f.do("source create tail --connector file --option path=in.log --output lines --guarantee effectively-once --worker 3,4")
	_, warning, _ := run(t, "sink create keep --connector file --option path=folder/out.log --input lines", at(f.Node(2)))
	assert.Contains(t, warning, "instance 0 is failing: the connector file: openat folder/out.log")
	f.await("one", "consume lines")
	assert.Zero(t, f.status("sink keep").Instances[0].Read, "the sink comes first")

	require.NoError(t, f.Node(*f.status("source tail").Instances[0].Worker).Crash())
	require.NoError(t, os.Rename(f.write("in.log", "one\ntwo\n"), filepath.Join(f.dir, "in.log.1")))
	f.write("in.log", "three\n")
	require.NoError(t, os.Mkdir(filepath.Join(f.dir, "folder"), 0o700))
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		text, _ := os.ReadFile(filepath.Join(f.dir, "folder/out.log"))
		assert.Equal(t, "one\ntwo\nthree\n", string(text))
	}, time.Minute, 20*time.Millisecond)
	assert.Contains(t, f.do("image why /functions/tail/0"), "instances were placed after")
}

func TestAWorkerKeepsToItsLimit(t *testing.T) {
	t.Parallel()
	f := newFarm(t, 1, "balsa.worker.max.instances=1")
	f.do("topic create in")
	f.do("function create first --input in --output out")
	_, warning, _ := run(t, "function create second --input in --output out", at(f.Node(2)))
	assert.Contains(t, warning, "balsa.worker.max.instances")
	f.do("function stop first")
	assert.Equal(t, "hello\n", f.do("function trigger second hello"))

	none := newFarm(t, 1)
	require.NoError(t, none.Node(2).Stop())
	fail(t, "no broker is up", "function list", at(none.Node(1)))
}

func TestAnInstanceHasItsOwnersRights(t *testing.T) {
	t.Parallel()
	s := newSecured(t)
	admin, alice, bob := s.as("admin"), s.as("alice"), s.as("bob")
	dir := farm{t: t, dir: t.TempDir()}
	for _, line := range []string{
		"user set alice --password-file " + dir.write("a", "alice-secret"), "user set bob --password-file " + dir.write("b", "bob-secret"),
		"topic create in", "topic create out", "topic create private", "acl allow alice read,write --topic in", "acl allow alice read,write --topic out",
	} {
		succeed(t, line, admin...)
	}
	fail(t, "User:alice lacks the right to CREATE", "function create mine --input in --output out", alice...)
	succeed(t, "acl allow alice all --topic __function.mine. --prefix", admin...)
	succeed(t, "acl allow alice all --group __function.mine. --prefix", admin...)
	fail(t, `lacks the right to READ on TOPIC "private"`, "function create mine --input private --output out", alice...)
	fail(t, `lacks the right to WRITE on TOPIC "private"`, "function create mine --input in --output private", alice...)
	succeed(t, "function create mine --input in --output out", alice...)
	assert.Equal(t, "one\n", succeed(t, "function trigger mine one", alice...))

	assert.JSONEq(t, "[]", succeed(t, "function list --json", bob...))
	fail(t, `there is no function "mine"`, "function logs mine", bob...)
	succeed(t, "acl allow bob describe --group __function. --prefix", admin...)
	assert.Contains(t, succeed(t, "function list", bob...), "User:alice")
	for _, line := range []string{"logs mine", "stop mine", "delete mine", "update mine --parallelism 2"} {
		fail(t, "belongs to User:alice", "function "+line, bob...)
	}

	succeed(t, "acl deny alice write --topic out", admin...)
	fail(t, "is not done with", "function trigger mine two --timeout 2s", admin...)
	require.EventuallyWithT(t, func(collect *assert.CollectT) {
		assert.Contains(collect, succeed(t, "function status mine", alice...), "the owner lacks the right to write to out")
	}, time.Minute, 20*time.Millisecond)
	assert.Equal(t, "one\n", succeed(t, "consume out", admin...))
	assert.Contains(t, succeed(t, "function status mine", bob...), "only its owner may see this")
	fail(t, "--take-over", "function update mine --parallelism 2", admin...)
	succeed(t, "function update mine --take-over", admin...)
	assert.Contains(t, succeed(t, "function trigger mine three", admin...), "three")
	succeed(t, "function delete mine", admin...)
}

func TestLocalrunLeavesOnlyItsOutput(t *testing.T) {
	t.Parallel()
	f := newFarm(t, 1)
	path := farm{t: t, dir: t.TempDir()}.write("anywhere.log", "one\n")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var log strings.Builder
	ended := make(chan error, 1)
	go func() {
		ended <- execute(ctx, nil, &log, "source localrun try --connector file --output lines --option path="+path, at(f.Node(2)))
	}()
	f.await("one", "consume lines")
	assert.JSONEq(t, "[]", f.do("source list --json"))
	cancel()
	require.NoError(t, <-ended)
	assert.Regexp(t, "the instance is running\n.*the instance has stopped\n$", log.String())
	assert.NotContains(t, f.do("topic list"), "__function")
}

func TestAFunctionsWordsCannotDriveATerminal(t *testing.T) {
	assert.Equal(t, "é \"a\"\t\\x1b[2J\\n\\u202e", printable("é \"a\"\t\x1b[2J\n\u202e"))
}

func TestAFunctionsLogsCanBeFollowedAndItsCountsAreMetrics(t *testing.T) {
	t.Parallel()
	f := newFarm(t, 1)
	f.do("topic create in")
	f.do("function create copy --input in --output out")
	ctx, stop := context.WithCancel(t.Context())
	lines, wait := follow(ctx, t, "function logs copy --follow", at(f.Node(2)))
	var printed []string
	readUntil := func(text string) {
		for lines.Scan() {
			if printed = append(printed, lines.Text()); strings.Contains(lines.Text(), text) {
				return
			}
		}
		require.FailNow(t, "no line has "+text)
	}
	readUntil("the instance is running")
	f.do("function update copy --backoff 1s")
	readUntil("the instance is running")
	assert.Equal(t, f.do("function logs copy"), strings.Join(printed, "\n")+"\n", "each line comes once")
	stop()
	require.NoError(t, wait())

	f.produce("in", "a\nb\n")
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		metrics := f.Node(2).Metrics()
		assert.Equal(t, 1, metatest.Metric(t, metrics, "balsa_function_up", "copy"))
		assert.Equal(t, 2, metatest.Metric(t, metrics, "balsa_function_records_total", "copy", "written"))
	}, time.Minute, 20*time.Millisecond)
}

func TestAnInstanceIsHeldToItsOwnersQuota(t *testing.T) {
	t.Parallel()
	f := newFarm(t, 1)
	f.do("topic create in")
	f.produce("in", strings.Repeat(rand.Text(), 1000)+"\n")
	f.do("quota set --user ANONYMOUS producer_byte_rate=10")
	f.do("function create copy --input in --output out")
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		assert.Positive(t, metatest.Metric(t, f.Node(2).Metrics(), "balsa_kafka_throttled_seconds_total", "producer_byte_rate"))
	}, time.Minute, 20*time.Millisecond)
}
