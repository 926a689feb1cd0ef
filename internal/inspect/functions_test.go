package inspect

import (
	"bytes"
	"context"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/metatest"
	"github.com/balsa/balsa/internal/spec"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/raftlog"
)

// movedSink has a sink whose instance goes from worker 7 to 8 at offset 6, and which is stopped at offset 8.
func movedSink(t *testing.T) *Journal {
	t.Helper()
	sink := image.Function{Owner: "User:a", OwnerAddress: "192.0.2.1", Revision: 1, FunctionSpec: image.FunctionSpec{
		Name: "s", Kind: spec.Sink, Inputs: []string{"in"}, Connector: "http", Secrets: map[string]string{"authorization": "token.txt"},
	}}
	stopped := sink
	stopped.Stopped, stopped.Revision = true, 2
	on := func(worker int) *metadatapb.Record {
		return image.Assignment{Function: "s", Worker: int32(worker), Run: metatest.ID(worker)}.Record()
	}
	return &Journal{Warn: func(err error) { t.Error(err) }, read: func(_ context.Context, _ Point, feed raftlog.Feed, _ func(error)) error {
		log := metatest.NewLog(t)
		for _, records := range [][]*metadatapb.Record{
			{metatest.Founding(), image.Worker{ID: 7, Epoch: 1, Host: "w7", Port: 9092}.Record()},
			{sink.Record(), on(7)},
			{metatest.Record(&metadatapb.UnregisterWorker{Id: 7}), on(8)},
			{metatest.Record(&metadatapb.RemoveAssignment{Function: "s"}), stopped.Record()},
		} {
			if err := feed.Commit(log.Append(records...)); err != nil {
				return err
			}
		}
		return nil
	}}
}

func TestFunctionsAndWorkersAreInTheTree(t *testing.T) {
	view, err := movedSink(t).At(t.Context(), Point{offset: 4})
	require.NoError(t, err)
	assert.Regexp(t, `^NAME +WORKER +RUN\n0 +7 +\S{22}\n$`, render(t, view, "/functions/s", Entry.List))
	assert.Regexp(t, `^NAME +ADDRESS +EPOCH +INCARNATION\n7 +w7:9092 +1 `, render(t, view, "/workers", Entry.List))
	for _, want := range []string{"kind=sink", "input=in", "secret=authorization=token.txt", "guarantee=at-least-once", "owner_address=192.0.2.1"} {
		assert.Contains(t, render(t, view, "/functions", Entry.Dump), want)
	}
}

func TestWhyAnInstanceIsWhereItIs(t *testing.T) {
	for path, want := range map[string]string{
		"/functions/s/0": `^.*@4  created worker=7 run=.*\n.*@6  worker 7 -> 8: .*\n.*@8  deleted: .*\n$`,
		"/functions/s":   `^.*@4  created kind=sink .*\n(.* /functions/s/0 .*\n){2}.*@8  stopped false -> true: .*\n.* /functions/s/0 deleted: .*\n$`,
		"/workers":       `^.*@2  /workers/7 created address=w7:9092 .*\n.*@6  /workers/7 deleted: .*\n$`,
	} {
		var out bytes.Buffer
		require.NoError(t, movedSink(t).Why(t.Context(), &out, path, Span{}, false))
		assert.Regexp(t, want, out.String())
	}
}

func TestANodesLogHasTheInstancesThatItGotAndLost(t *testing.T) {
	logOf := func(filter RecordFilter) string {
		var out bytes.Buffer
		require.NoError(t, movedSink(t).Log(t.Context(), &out, Span{}, filter, false))
		return out.String()
	}
	kinds := func(id int32) []string {
		return regexp.MustCompile(`\w*(worker|assignment) `).FindAllString(logOf(RecordFilter{Broker: &id}), -1)
	}
	assert.Equal(t, []string{"register_worker ", "assignment ", "unregister_worker ", "assignment "}, kinds(7))
	assert.Equal(t, []string{"assignment ", "remove_assignment "}, kinds(8))
	assert.Contains(t, logOf(RecordFilter{Types: []string{"function"}}), `"kind":"KIND_SINK"`)
}
