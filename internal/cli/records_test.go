package cli

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/balsa/balsa/balsatest"
	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/kafkatest"
)

// execute runs a command line with streams of its own.
func execute(ctx context.Context, in io.Reader, out io.Writer, line string, more ...string) error {
	root := newRoot()
	root.SetArgs(append(strings.Fields(line), more...))
	root.SetIn(in)
	root.SetOut(out)
	return root.ExecuteContext(ctx)
}

func tryProduce(t *testing.T, input, line string, more ...string) error {
	return execute(t.Context(), strings.NewReader(input), io.Discard, "produce "+line, more...)
}

func produce(t *testing.T, input, line string, more ...string) string {
	t.Helper()
	var out bytes.Buffer
	require.NoError(t, execute(t.Context(), strings.NewReader(input), &out, "produce "+line, more...))
	return out.String()
}

// follow starts a command that goes on. Its lines can be read until it ends, and wait returns its error.
func follow(ctx context.Context, t *testing.T, line string, more ...string) (lines *bufio.Scanner, wait func() error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	t.Cleanup(cancel)
	reader, writer := io.Pipe()
	ended := make(chan error, 1)
	go func() {
		ended <- execute(ctx, nil, writer, line, more...)
		_ = writer.Close()
	}()
	return bufio.NewScanner(reader), func() error { return <-ended }
}

func wantLine(t *testing.T, lines *bufio.Scanner, want string) {
	t.Helper()
	require.True(t, lines.Scan(), "no line %q", want)
	require.Equal(t, want, lines.Text())
}

func TestWhatIsProducedIsConsumed(t *testing.T) {
	t.Parallel()
	c := balsatest.New(t, balsatest.Config{Brokers: 3, Topics: []balsatest.Topic{{Name: "orders", Partitions: 3}, {Name: "one"}}})
	controller, broker := at(c.Node(1)), at(c.Node(2))
	assert.Empty(t, succeed(t, "consume orders", broker))

	const odd = "a\n\n\x1b[2J\xff\r\nlast"
	assert.Equal(t, "Produced 4 records to one.\n", produce(t, odd, "one", controller))
	assert.Equal(t, odd+"\n", succeed(t, "consume one", controller))

	const keyed = "k::v::w\nk::\nk::NULL\n::v\nNULL::\xff\n"
	assert.JSONEq(t, `{"topic": "orders", "records": 5}`,
		produce(t, keyed, "orders --partition 2 --key-separator :: --null NULL --header a=1 --header a= --json", broker))
	assert.Equal(t, keyed, succeed(t, "consume orders --key-separator :: --null NULL", broker))
	assert.Empty(t, succeed(t, "consume orders --partition 0,1", broker))
	objects := strings.Split(succeed(t, "consume orders --partition 2,2 --json", broker), "\n")
	require.Len(t, objects, 6)
	for i, pair := range []string{
		`"key":"k","value":"v::w"`, `"key":"k","value":""`, `"key":"k","value":null`, `"key":"","value":"v"`,
		`"key":null,"value":"/w==","value_encoding":"base64"`,
	} {
		assert.Regexp(t, fmt.Sprintf(`^\{"topic":"orders","partition":2,"offset":%d,"timestamp":\d{13},%s,`, i, pair)+
			`"headers":\[\{"key":"a","value":"1"\},\{"key":"a","value":""\}\]\}$`, objects[i])
	}

	var many strings.Builder
	for i := range 30_000 {
		fmt.Fprintf(&many, "%d:%d\n", i%7, i)
	}
	produce(t, many.String(), "orders --key-separator :", broker)
	read, homes := 0, map[string]int32{}
	for line := range strings.Lines(succeed(t, "consume orders --json", broker)) {
		if record := decode[jsonRecord](t, line); len(record.Headers) == 0 {
			if home, seen := homes[*record.Key]; seen {
				require.Equal(t, home, record.Partition)
			}
			homes[*record.Key] = record.Partition
			read++
		}
	}
	assert.Equal(t, 30_000, read)

	offered, _, _ := run(t, "__complete consume", broker, "or")
	assert.Equal(t, "orders\n:4\n", offered)
}

func TestProduceUsesEachCodecAndAcks(t *testing.T) {
	t.Parallel()
	c := balsatest.New(t, balsatest.Config{})
	n, input := c.Node(1), strings.Repeat("the same again ", 50)+"\n"
	for name, acks := range map[string]string{"none": "all", "gzip": "1", "snappy": "0", "lz4": "all", "zstd": "all"} {
		require.NoError(t, c.CreateTopic(balsatest.Topic{Name: name}))
		produce(t, input, name, "--compression", name, "--acks", acks, at(n))
		assert.Equal(t, input, succeed(t, "consume --follow --count 1", name, at(n)))
		segments, err := filepath.Glob(filepath.Join(n.Dir(), "partitions", name+"-0.*", "*.log"))
		require.NoError(t, err)
		require.Len(t, segments, 1)
		stored, err := os.ReadFile(segments[0])
		require.NoError(t, err)
		header, err := batch.ParseHeader(stored)
		require.NoError(t, err)
		assert.Equal(t, strings.Replace(name, "none", "uncompressed", 1), header.Attributes.Codec().String())
		assert.Equal(t, acks == "all", header.ProducerID >= 0, "only acks=all is idempotent")
	}
}

func TestConsumeBeginsWhereItIsTold(t *testing.T) {
	t.Parallel()
	n := balsatest.New(t, balsatest.Config{Topics: []balsatest.Topic{{Name: "t", Partitions: 2}}}).Node(1)
	client, err := kgo.NewClient(kgo.SeedBrokers(n.Address()), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	require.NoError(t, err)
	defer client.Close()
	now := time.Now()
	for i := range 4 {
		record := &kgo.Record{Topic: "t", Value: fmt.Append(nil, i), Timestamp: now.Add(time.Duration(i-4) * time.Hour)}
		require.NoError(t, client.ProduceSync(t.Context(), record).FirstErr())
	}
	for flags, want := range map[string]string{
		"--from beginning": "0123", "--from 2": "23", "--from 4": "", "--from -1": "3", "--from -9": "0123", "--count 2": "01",
		"--from 1 --count 9": "123", "--from -150m": "23", "--from -1m": "", "--from 1960-01-01": "0123",
		"--from " + now.Add(-210*time.Minute).Format(time.RFC3339): "123",
	} {
		assert.Equal(t, want, strings.ReplaceAll(succeed(t, "consume t "+flags, at(n)), "\n", ""), flags)
	}
	fail(t, "--from 5 is past the end, which is at offset 4", "consume t --from 5", at(n))

	// There is no telling when the consumer has found the end, so records come until it prints one.
	ctx, stop := context.WithCancel(t.Context())
	lines, wait := follow(ctx, t, "consume t --from end --count 1", at(n))
	fed := make(chan struct{})
	go func() {
		defer close(fed)
		for ctx.Err() == nil {
			client.ProduceSync(ctx, &kgo.Record{Topic: "t", Value: []byte("new")})
		}
	}()
	wantLine(t, lines, "new")
	require.NoError(t, wait())
	stop()
	<-fed
}

func TestFollowingOutlastsALeaderAndFindsNewPartitions(t *testing.T) {
	t.Parallel()
	c := balsatest.New(t, balsatest.Config{Brokers: 3})
	steady := at(c.Node(4))
	require.NoError(t, kafkatest.Dial(t, c.Node(4).Address()).PlaceTopic(t.Context(), "t", []int32{2, 3, 4}))
	require.NoError(t, c.Settle())
	ctx, interrupt := context.WithCancel(t.Context())
	lines, wait := follow(ctx, t, "consume t --follow", steady)
	produce(t, "before", "t", steady)
	wantLine(t, lines, "before")
	require.NoError(t, c.Node(2).Crash())
	produce(t, "after", "t", steady)
	wantLine(t, lines, "after")
	require.NoError(t, c.Node(2).Start())
	succeed(t, "topic alter t --partitions 2", steady)
	produce(t, "added", "t --partition 1", steady)
	wantLine(t, lines, "added")
	interrupt()
	require.NoError(t, wait())

	lines, wait = follow(t.Context(), t, "consume t --follow --partition 1", steady)
	wantLine(t, lines, "added")
	succeed(t, "topic delete t", steady)
	assert.ErrorContains(t, wait(), `topic "t" has been deleted`)
}

func TestAClosedPipeAndAnInterruptedInput(t *testing.T) {
	t.Parallel()
	n := balsatest.New(t, balsatest.Config{Topics: []balsatest.Topic{{Name: "t"}}}).Node(1)
	in, typing := io.Pipe()
	defer typing.Close()
	ctx, interrupt := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- execute(ctx, in, io.Discard, "produce t", at(n)) }()
	_, err := io.WriteString(typing, "whole\nhal")
	require.NoError(t, err)
	assert.Equal(t, "whole\n", succeed(t, "consume t --follow --count 1", at(n)), "a line is sent without waiting for more")
	interrupt()
	assert.EqualError(t, <-ended, "interrupted before the end of the input\nBefore that: 1 record acknowledged")

	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	defer writer.Close()
	require.NoError(t, reader.Close())
	assert.NoError(t, execute(t.Context(), nil, writer, "consume t --follow", at(n)))

	ctx, interrupt = context.WithCancel(t.Context())
	unread, stuck := io.Pipe()
	defer unread.Close()
	go func() { ended <- execute(ctx, nil, stuck, "consume t", at(n)) }()
	_, err = unread.Read(make([]byte, 1))
	require.NoError(t, err)
	interrupt()
	assert.NoError(t, <-ended, "a reader that has stopped does not keep it from ending")
}

func TestProduceAndConsumeNameWhatIsWrong(t *testing.T) {
	t.Parallel()
	c := balsatest.New(t, balsatest.Config{Brokers: 2, Topics: []balsatest.Topic{
		{Name: "small", Configs: map[string]string{"max.message.bytes": "1000"}},
		{Name: "large", Configs: map[string]string{"max.message.bytes": "3000000"}},
		{Name: "compacted", Configs: map[string]string{"cleanup.policy": "compact"}},
	}})
	broker := at(c.Node(2))
	for _, verb := range []string{"produce", "consume"} {
		fail(t, `topic "nope" does not exist`, verb+" nope", broker)
		fail(t, `topic "small" has no partition 1; its last is 0`, verb+" small --partition 1", broker)
		fail(t, "--key-separator is empty", verb+" small --key-separator=", broker)
	}
	assert.NotContains(t, succeed(t, "topic list", broker), "nope")
	fail(t, "--acks takes one of 0, 1, all", "produce small --acks 2", broker)
	fail(t, "--compression takes one of", "produce small --compression zip", broker)
	fail(t, "--header takes KEY=VALUE", "produce small --header a", broker)
	fail(t, "--from takes beginning", "consume small --from soon", broker)
	fail(t, "still to come", "consume small --from 2999-01-01", broker)
	fail(t, "--count is 0", "consume small --count 0", broker)
	fail(t, "none of the others can be", "consume small --json --null x", broker)

	fits := strings.Repeat("x", 926) + "\n"
	for _, excess := range []int{1, 100_000} {
		err := tryProduce(t, fits+strings.Repeat("y", excess)+fits+"never\n", "small", broker)
		assert.Regexp(t, "^line 2: the record is too large: .* 1000 bytes, .*max.message.bytes\nBefore that: 1 record acknowledged$", err)
	}
	assert.Equal(t, fits+fits, succeed(t, "consume small", broker))
	large := strings.Repeat("x", 2_500_000) + "\n"
	produce(t, large, "large", broker)
	assert.Len(t, succeed(t, "consume large", broker), len(large))
	assert.ErrorContains(t, tryProduce(t, "a:1\nb\n", "compacted --key-separator :", broker), `line 2: it has no key separator ":"`)
	assert.ErrorContains(t, tryProduce(t, "a\n", "compacted", broker), "a compacted topic needs keys")

	// With the controller down, the metadata goes on naming a dead leader.
	require.NoError(t, kafkatest.Dial(t, c.Node(2).Address()).PlaceTopic(t.Context(), "far", []int32{3}))
	require.NoError(t, c.Node(1).Crash())
	require.NoError(t, c.Node(3).Crash())
	assert.Regexp(t, "^line 1 was not delivered within 2s.*broker 3 cannot be reached.*\nOf the first 1 line, 0 acknowledged",
		tryProduce(t, "a\n", "far --timeout 2s", broker))
	fail(t, "broker 3 cannot be reached", "consume far --timeout 2s", broker)
	fail(t, "connection refused; is a node running", "consume far", at(c.Node(3)))
}

func TestRecordsCannotDriveATerminal(t *testing.T) {
	t.Parallel()
	format := lineFormat{separator: " "}
	for value, want := range map[string]string{
		"plain\tü 日本": "plain\tü 日本", "\x1b[2J": `"\x1b[2J"`, "a\rb\n": `"a\rb\n"`, "\x9b": `"\x9b"`,
		"\u009b\x7f": `"\u009b\x7f"`, "\u202e\U000e0001": `"\u202e\U000e0001"`,
	} {
		record := &kgo.Record{Key: []byte(value), Value: []byte(value), Headers: []kgo.RecordHeader{{Key: value}}}
		assert.Equal(t, want+" "+want+"\n", string(format.appendLine(nil, record, true)))
		line := string(appendJSONLine(nil, record))
		assert.Regexp(t, "^[ -~ü日本]+\n$", line)
		if read := decode[jsonRecord](t, line); read.ValueEncoding == "" {
			assert.Equal(t, value, *read.Value)
		}
	}
}
