package cli

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/balsatest"
	"github.com/balsa/balsa/internal/kafkatest"
)

var lineOrigin = regexp.MustCompile(`(?m)^\S+Z  @\d+  | \(User:ANONYMOUS at \S+, client "\w+"\)`)

// story returns the lines of "why" or "log", without their times, offsets and callers.
func story(t *testing.T, line string, more ...string) []string {
	t.Helper()
	return strings.Split(strings.TrimSuffix(lineOrigin.ReplaceAllString(succeed(t, line, more...), ""), "\n"), "\n")
}

func offsetOf(n *balsatest.Node) string { return fmt.Sprint(n.Image().Provenance().Position.Offset) }

func TestWhyGivesTheTrueCauses(t *testing.T) {
	t.Parallel()
	c := balsatest.New(t, balsatest.Config{Controllers: 1, Brokers: 3})
	controller, first, second := c.Node(1), c.Node(2), c.Node(3)
	a := kafkatest.Dial(t, c.Node(4).Address())
	require.NoError(t, a.PlaceTopic(t.Context(), "orders", []int32{2, 3, 4}))
	settled := func(err error) {
		t.Helper()
		require.NoError(t, err)
		require.NoError(t, c.Settle())
	}
	settled(nil)
	settled(first.Crash())
	assert.Equal(t, "/topics/orders/0 leader=3 replicas=2,3,4 isr=3,4 elr=- last_known=-\n", succeed(t, "image find under-replicated", at(controller)))
	crashed := offsetOf(controller)
	settled(first.Start())
	assert.Empty(t, succeed(t, "image find under-replicated", at(controller)))
	assert.Equal(t, "[]\n", succeed(t, "image find offline --json", at(controller)))
	assert.Contains(t, succeed(t, "image find non-preferred", at(controller)), "/topics/orders/0 leader=3")
	assert.Contains(t, succeed(t, "image find under-replicated --at", crashed, at(controller)), "isr=3,4 ")
	_, err := a.ElectPreferred(t.Context())
	settled(err)
	settled(first.Stop())
	settled(a.DeleteTopic(t.Context(), "orders"))

	for _, source := range []string{at(controller), at(second), "--dir=" + second.Dir()} {
		lines := story(t, "image why /topics/orders/0", source)
		require.Len(t, lines, 6, source)
		for i, pattern := range []string{
			`^created leader=2 replicas=2,3,4 .*: created topic orders$`,
			`^leader 2 -> 3, isr 2,3,4 -> 3,4: broker 2 was fenced \(connection refused\)$`,
			`^isr 3,4 -> [2-4,]{5}: `,
			`^leader 3 -> 2: a preferred election was held for partition orders/0$`,
			`^leader 2 -> 3, isr [2-4,]{5} -> 3,4: broker 2 began to shut down$`,
			`^deleted: deleted topic orders$`,
		} {
			assert.Regexp(t, pattern, lines[i], source)
		}
	}
	assert.Equal(t, []string{"fenced false -> true: broker 2 was fenced (connection refused)"},
		story(t, "image why /cluster/brokers/2 --since", crashed, "--at", crashed, at(controller)))

	type cause struct{ Kind, Summary, Principal string }
	last := decode[[]struct {
		Path, Change string
		Old, New     map[string]any
		Cause        cause
	}](t, succeed(t, "image why topics/orders/0/ --json", at(controller)))[5]
	assert.Equal(t, []any{"/topics/orders/0", "deleted", 3.0, true, cause{"request", "deleted topic orders", "User:ANONYMOUS"}},
		[]any{last.Path, last.Change, last.Old["leader"], last.New == nil, last.Cause})
	fail(t, "has had nothing there", "image why /topics/order", at(controller))
}

func TestEveryVerbLooksBack(t *testing.T) {
	t.Parallel()
	// Snapshots fall between the changes.
	c := balsatest.New(t, balsatest.Config{Settings: map[string]string{"metadata.log.max.record.bytes.between.snapshots": "1"}})
	n := c.Node(1)
	dumps := map[string]string{}
	var offsets []string
	for _, line := range []string{
		"topic create orders --config retention.ms=1", "topic alter orders --partitions 2", "topic alter orders --config retention.ms=2",
		"topic create audit", "topic delete orders",
	} {
		succeed(t, line, at(n))
		offsets = append(offsets, offsetOf(n))
		dumps[offsetOf(n)] = succeed(t, "image dump", at(n))
	}
	require.NoError(t, n.Stop())
	dir := "--dir=" + n.Dir()
	for offset, dump := range dumps {
		assert.Equal(t, dump, succeed(t, "image dump --at", offset, dir))
	}
	require.NoError(t, n.Start())
	for offset, dump := range dumps {
		assert.Equal(t, dump, succeed(t, "image dump --at", offset, at(n)))
		when := regexp.MustCompile(`time=(\S+)`).FindStringSubmatch(dump)[1]
		assert.Contains(t, succeed(t, "image cat /provenance --at", when, at(n)), when)
	}
	fail(t, "its history runs from offset", "image ls --at 99999", at(n))
	fail(t, "its history runs from offset", "image ls --at -24h", dir)
	fail(t, "want an offset", "image ls --at yesterday", dir)

	assert.Equal(t, []string{
		"/configs/topic/orders/retention.ms set to 1: created topic orders",
		"/configs/topic/orders/retention.ms value 1 -> 2: changed retention.ms of topic orders",
		"/configs/topic/orders/retention.ms deleted: deleted topic orders",
	}, story(t, "image why /configs/topic/orders", dir))
	assert.Len(t, story(t, "image why /topics/orders", dir), 7)

	diff := story(t, "image diff --from", offsets[0], "--at", offsets[2], at(n))
	assert.Equal(t, []string{
		"/topics/orders partition_count 1 -> 2", "/topics/orders/1 created leader=1 replicas=1 isr=1 elr=- last_known=-",
		"/configs/topic/orders/retention.ms value 1 -> 2",
	}, diff[2:])
	assert.Equal(t, "[]\n", succeed(t, "image diff --json --at", offsets[3], at(n), "--from-dir", n.Dir()))
	assert.Equal(t, []string{"/topics/orders deleted"}, story(t, "image diff /topics --from", offsets[3], "--at", offsets[4], dir)[2:])
	fail(t, "say what to compare with", "image diff", dir)

	assert.Equal(t, []string{
		"changed retention.ms of topic orders",
		`    config {"key":"retention.ms","resource_name":"orders","resource_type":2,"topic":"orders","value":"2"}`,
	}, story(t, "image log --topic orders --type config,remove_topic --since", offsets[1], "--at", offsets[3], dir))
	assert.Len(t, decode[[]any](t, succeed(t, "image log --json --broker 1 --type partitions", at(n))), 3)
	assert.Empty(t, succeed(t, "image log --broker 7", at(n)))
	fail(t, "want one of feature_level", "image log --type topics", dir)
}

func TestHistoryThatIsNotKept(t *testing.T) {
	t.Parallel()
	forgetful := map[string]string{"metadata.log.max.record.bytes.between.snapshots": "1", "metadata.max.retention.bytes": "1"}
	c := balsatest.New(t, balsatest.Config{Controllers: 1, Brokers: 1, NodeSettings: map[int32]map[string]string{1: forgetful}})
	controller, broker := c.Node(1), c.Node(2)
	succeed(t, "topic create orders", at(broker))
	require.NoError(t, broker.Stop())
	var skipped string
	for i := 0; ; i++ {
		require.Less(t, i, 10_000, "the controller drops no history")
		succeed(t, "topic alter orders --config retention.ms="+strconv.Itoa(i), at(controller))
		if i == 1 {
			skipped = offsetOf(controller)
		}
		if _, stderr, _ := run(t, "image ls --at", skipped, at(controller)); i > 1 && strings.Contains(stderr, "its history runs from") {
			break
		}
	}
	require.NoError(t, broker.Start())
	require.NoError(t, c.Settle())
	require.NoError(t, broker.Stop())
	require.NoError(t, controller.Stop())

	assert.Regexp(t, `^had value=\d+: the kept history begins here$`, story(t, "image why /configs/topic/orders/retention.ms --dir", controller.Dir())[0])
	assert.Regexp(t, `^set to \d+: the node caught up by snapshot, and lacks what happened since offset \d+$`,
		story(t, "image why /configs/topic/orders/retention.ms --dir", broker.Dir())[0])
	fail(t, "it caught up by snapshot from offset", "image ls --at", skipped, "--dir", broker.Dir())
}

func TestHistoryShowsNoSecret(t *testing.T) {
	t.Parallel()
	c := balsatest.New(t, balsatest.Config{})
	n, before := c.Node(1), offsetOf(c.Node(1))
	for _, secret := range []string{"hunter2", "hunter3"} {
		_, err := (&kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
			ResourceType: kmsg.ConfigResourceTypeBroker,
			Configs:      []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: "my\x1b/token", Value: &secret}},
		}}}).RequestWith(t.Context(), kafkatest.Dial(t, n.Address()))
		require.NoError(t, err)
	}
	for _, source := range []string{at(n), "--dir=" + n.Dir()} {
		for _, line := range []string{"why /configs", "log", "diff --from " + before, "dump --at " + offsetOf(n)} {
			for _, form := range []string{"", " --json"} {
				output := succeed(t, "image "+line+form, source)
				assert.Contains(t, output, "[redacted]", line)
				assert.NotRegexp(t, "hunter|\x1b", output, line)
			}
		}
		assert.Regexp(t, "^has a new secret: ", story(t, "image why /configs/broker/@default/my%1B%2Ftoken", source)[1])
	}
}
