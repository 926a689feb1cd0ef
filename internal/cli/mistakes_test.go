package cli

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/balsatest"
	"github.com/balsa/balsa/internal/kafkatest"
)

func TestQuestionsWithoutAnAnswerAreRefused(t *testing.T) {
	t.Parallel()
	n := balsatest.New(t, balsatest.Config{Topics: []balsatest.Topic{{Name: "orders"}}}).Nodes()[0]
	fail(t, "topcs", "image watch /topcs", at(n))
	fail(t, `"log" lists those`, "image why /provenance", at(n))
	fail(t, "the span ends at offset 2, before it begins at offset 5", "image log --since 5 --at 2", at(n))
	fail(t, "no id is negative", "image log --broker -3", at(n))
	fail(t, "that time is still to come", "image ls --at 2999-01-01", at(n))
	fail(t, "is given twice", "image verify --dir", n.Dir(), "--with-dir", n.Dir()+"/")
	offered, _, _ := run(t, "__complete image log", at(n), "--topic", "or")
	assert.Contains(t, offered, "orders\n")
}

func TestASecretIsTheSameOnDiskAndOnTheNode(t *testing.T) {
	t.Parallel()
	n := balsatest.New(t, balsatest.Config{}).Nodes()[0]
	set := func(value string) {
		response, err := (&kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
			ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: "1",
			Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: "my.plugin.token", Value: &value}},
		}}}).RequestWith(t.Context(), kafkatest.Dial(t, n.Address()))
		require.NoError(t, err)
		require.Zero(t, response.Resources[0].ErrorCode)
	}
	set("hunter2")
	assert.Equal(t, "[]\n", succeed(t, "image diff --json --from-dir", n.Dir(), at(n)))
	before := offsetOf(n)
	set("hunter3")
	assert.Contains(t, succeed(t, "image diff --from-dir", n.Dir(), "--from", before, at(n)), "my.plugin.token has a new secret")
}

func TestAGapAndAnACLInKafkasFolderAreToldOf(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("../kraft/testdata/4.4.0")))
	assert.Regexp(t, `deleted principal=\S+ .* resource_name=\w+`, succeed(t, "image why /acls --dir", dir))

	segments, err := filepath.Glob(filepath.Join(dir, "__cluster_metadata-0", "*.log"))
	require.NoError(t, err)
	require.Greater(t, len(segments), 2)
	require.NoError(t, os.Remove(segments[len(segments)-2]))
	_, warnings, _ := run(t, "image verify --dir", dir)
	assert.Contains(t, warnings, "lacks the history between offsets")
}
