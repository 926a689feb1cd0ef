package decide

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"pgregory.net/rapid"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/spec"
	"github.com/balsa/balsa/proto/metadatapb"
)

func copier(name string, parallelism int32, workers ...int32) image.Function {
	return image.Function{ID: metadatapb.UUID{1}, FunctionSpec: image.FunctionSpec{
		Name: name, Kind: spec.Function, Inputs: []string{"in"}, Output: "out", Parallelism: parallelism, Workers: workers,
	}}
}

func (c *cluster) function(name string) image.Function {
	f, _ := c.img.Functions().Get(name)
	return f
}

// settle follows a decision with a placement, as the write loop does.
func (c *cluster) settle(out Outcome) Outcome {
	c.t.Helper()
	c.apply(out)
	c.apply(c.PlaceInstances(c.img, out.Cause))
	return out
}

func (c *cluster) tryChange(f image.Function, remove bool) Outcome {
	return c.settle(c.ChangeFunction(c.img, &nodepb.SubmitRequest{Kind: &nodepb.SubmitRequest_ChangeFunction{
		ChangeFunction: &nodepb.ChangeFunctionRequest{Function: f.Record().GetFunction(), Remove: remove},
	}}))
}

// put returns the cause's summary.
func (c *cluster) put(f image.Function) string {
	c.t.Helper()
	out := c.tryChange(f, false)
	wantCode(c.t, nil, out.Reply.GetError())
	return out.Cause.GetSummary()
}

func (c *cluster) workerBeat(id int32, start byte, leave bool) Outcome {
	worker := image.Worker{ID: id, Incarnation: metadatapb.UUID{start}, Host: "w", Port: 1}
	return c.settle(c.WorkerHeartbeat(c.img, &nodepb.WorkerHeartbeatRequest{Worker: worker.Record().GetRegisterWorker(), Leave: leave}))
}

func (c *cluster) hire(ids ...int32) {
	c.t.Helper()
	for _, id := range ids {
		wantCode(c.t, nil, c.workerBeat(id, 1, false).Reply.GetError())
	}
}

// where returns the workers of a function's instances that have one.
func (c *cluster) where(name string) (workers []int32) {
	for a := range c.img.Functions().AssignmentsOf(name) {
		workers = append(workers, a.Worker)
	}
	return workers
}

func (c *cluster) run(name string, instance int32) metadatapb.UUID {
	a, _ := c.img.Functions().Assignment(name, instance)
	return a.Run
}

func TestInstancesAreSpreadAndOnlyThoseOfALostWorkerMove(t *testing.T) {
	c := newCluster(t, 1) // which is no worker
	c.hire(7, 8, 9)
	assert.Equal(t, "created function a", c.put(copier("a", 2)))
	c.put(copier("b", 3))
	assert.Equal(t, [][]int32{{7, 8}, {9, 7, 8}}, [][]int32{c.where("a"), c.where("b")})

	stays, moves := c.run("a", 0), c.run("a", 1)
	c.workerBeat(8, 1, true)
	assert.Equal(t, "instances were placed after worker 8 was dropped (it is stopping)", c.log[len(c.log)-1].Cause.GetSummary())
	assert.Equal(t, [][]int32{{7, 9}, {9, 7, 7}}, [][]int32{c.where("a"), c.where("b")})
	assert.Equal(t, stays, c.run("a", 0))
	assert.NotEqual(t, moves, c.run("a", 1))
}

func TestANewWorkerGetsItsShareOfEachFunction(t *testing.T) {
	c := newCluster(t, 1)
	c.hire(7)
	c.put(copier("a", 2))
	c.put(copier("b", 2))
	c.hire(0)
	assert.Equal(t, [][]int32{{0, 7}, {0, 7}}, [][]int32{c.where("a"), c.where("b")})
	assert.Zero(t, c.log[len(c.log)-1].Cause.GetNodeId(), "0 is an id like any other")
}

func TestABrokerRunsInstancesWhileItIsActive(t *testing.T) {
	c := newCluster(t, 1)
	registration := c.registration(2, unclean)
	registration.Broker.Worker = true
	c.register(registration)
	c.put(copier("a", 1))
	for i, step := range []struct {
		do   func()
		want []int32
	}{
		{func() {}, nil},
		{func() { c.unfence(2) }, []int32{2}},
		{func() { c.fence(2) }, nil},
		{func() { c.unfence(2) }, []int32{2}},
		{func() { c.shutDown(2) }, nil},
	} {
		step.do()
		c.settle(Outcome{})
		assert.Equal(t, step.want, c.where("a"), "step %d", i)
	}
}

func TestAFunctionWaitsForTheWorkersThatItNames(t *testing.T) {
	c := newCluster(t, 1)
	c.hire(7)
	c.put(copier("a", 3, 8))
	assert.Empty(t, c.where("a"))
	c.hire(8)
	assert.Equal(t, []int32{8, 8, 8}, c.where("a"))
}

func TestAFunctionsLife(t *testing.T) {
	c := newCluster(t, 1)
	c.hire(7)
	c.put(copier("a", 3))
	change := func(edit func(*image.Function)) string {
		f := c.function("a")
		edit(&f)
		return c.put(f)
	}
	first := c.run("a", 0)
	assert.Equal(t, "updated function a", change(func(f *image.Function) { f.Parallelism = 1 }))
	assert.Equal(t, []int32{7}, c.where("a"))
	assert.NotEqual(t, first, c.run("a", 0), "an instance with the old options must not be served")
	change(func(f *image.Function) { f.Parallelism = 2 })
	assert.Equal(t, []int32{1, 3}, c.function("a").FormerParallelisms)
	change(func(f *image.Function) { f.Parallelism, f.FormerParallelisms = 3, []int32{9} })
	assert.Equal(t, []int32{1, 2}, c.function("a").FormerParallelisms)

	assert.Equal(t, "stopped function a", change(func(f *image.Function) { f.Stopped = true }))
	assert.Empty(t, c.where("a"))
	assert.Equal(t, "started function a", change(func(f *image.Function) { f.Stopped = false }))
	assert.Len(t, c.where("a"), 3)
	assert.EqualValues(t, 6, c.function("a").Revision)

	assert.Equal(t, "deleted function a", c.tryChange(c.function("a"), true).Cause.GetSummary())
	assert.Empty(t, slices.Collect(c.img.Functions().All()))
}

func TestChangesOfFunctionsThatAreRefused(t *testing.T) {
	c := newCluster(t, 1)
	c.put(copier("a", 1))
	for name, test := range map[string]struct {
		edit   func(*image.Function)
		remove bool
		want   *kerr.Error
	}{
		"a second creation":           {func(f *image.Function) { f.Revision = 0 }, false, kerr.DuplicateResource},
		"another revision":            {func(f *image.Function) { f.Revision++ }, false, kerr.InvalidUpdateVersion},
		"an earlier one of its name":  {func(f *image.Function) { f.ID[0]++ }, true, kerr.InvalidUpdateVersion},
		"an update of none":           {func(f *image.Function) { f.Name = "b" }, false, kerr.InvalidUpdateVersion},
		"a deletion of none":          {func(f *image.Function) { f.Name, f.Revision = "b", 0 }, true, kerr.InvalidUpdateVersion},
		"a deletion with no revision": {func(f *image.Function) { f.Revision = 0 }, true, kerr.InvalidUpdateVersion},
		"a spec that is wrong":        {func(f *image.Function) { f.Output = "in" }, false, kerr.InvalidRequest},
		"another guarantee":           {func(f *image.Function) { f.Guarantee = spec.AtMostOnce }, false, kerr.InvalidRequest},
	} {
		t.Run(name, func(t *testing.T) {
			f := c.function("a")
			test.edit(&f)
			out := c.tryChange(f, test.remove)
			wantCode(t, test.want, out.Reply.GetError())
			assert.Empty(t, out.Records)
		})
	}
}

func TestAllInstancesThatMayExistMoveInOneStep(t *testing.T) {
	c := newCluster(t, 1)
	name := func(i int) string { return fmt.Sprintf("f%062d", i) }
	for i := range maxInstances / 64 {
		c.put(copier(name(i), 64))
	}
	wantCode(t, kerr.PolicyViolation, c.tryChange(copier("more", 1), false).Reply.GetError())
	c.put(c.function(name(0))) // which does not count twice
	c.MaxBytes = c.stepBytes()
	c.hire(1 << 30)
	assert.Len(t, c.log[len(c.log)-1].Records, maxInstances)
}

func TestWorkersRegisterOnceAndShareNoIDOrEpoch(t *testing.T) {
	c := newCluster(t, 1)
	c.hire(7)
	assert.Equal(t, Outcome{}, c.workerBeat(7, 1, false))
	wantCode(t, kerr.DuplicateBrokerRegistration, c.workerBeat(7, 2, false).Reply.GetError())
	assert.Equal(t, Outcome{}, c.workerBeat(7, 2, true), "one start cannot give another's notice")
	wantCode(t, kerr.InvalidRegistration, c.workerBeat(1, 1, false).Reply.GetError())
	wantCode(t, kerr.InvalidRegistration, c.workerBeat(-1, 1, false).Reply.GetError())
	wantCode(t, kerr.InvalidRegistration, c.workerBeat(8, 0, false).Reply.GetError())
	wantCode(t, kerr.InvalidRegistration, c.register(c.registration(7, unclean)).Reply.GetError())

	c.workerBeat(7, 1, true)
	assert.Equal(t, Outcome{}, c.workerBeat(7, 1, true))
	c.workerBeat(7, 2, false)
	c.restart(2, unclean)
	worker, _ := c.img.Functions().Worker(7)
	assert.Equal(t, []int64{1, 3, 4}, []int64{c.broker(1).Epoch, worker.Epoch, c.broker(2).Epoch})
}

func TestInstancesArePlacedAgainAfterARecovery(t *testing.T) {
	c := recovered(t)
	c.put(copier("a", 1))
	c.hire(7) // which need not wait for the brokers
	assert.Equal(t, []int32{7}, c.where("a"))
	c.open(1, 2, 3, 4)
	worker, _ := c.img.Functions().Worker(7)
	assert.Greater(t, c.broker(1).Epoch, worker.Epoch)
	assert.Greater(t, worker.Epoch, int64(lifted))
}

func TestPlacementIsWholeEvenAndAtRest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c, ids := newCluster(t, 0), rapid.Int32Range(0, 4)
		t.Repeat(map[string]func(*rapid.T){
			"worker": func(t *rapid.T) { c.workerBeat(ids.Draw(t, "id"), 1, rapid.Bool().Draw(t, "leave")) },
			"function": func(t *rapid.T) {
				name := rapid.StringMatching("[a-d]").Draw(t, "name")
				f := copier(name, rapid.Int32Range(0, 6).Draw(t, "parallelism"), rapid.SliceOfN(ids, 0, 2).Draw(t, "workers")...)
				f.Revision, f.Stopped = c.function(name).Revision, rapid.IntRange(0, 4).Draw(t, "stopped") == 4
				c.tryChange(f, rapid.IntRange(0, 4).Draw(t, "remove") == 4)
			},
			"": func(t *rapid.T) {
				require.Empty(t, c.place(c.img))
				load := map[int32]int{}
				for a := range c.img.Functions().Assignments() {
					load[a.Worker]++
				}
				for f := range c.img.Functions().All() {
					var allowed []int32
					for _, w := range c.img.LiveWorkers() {
						if !f.Stopped && f.MayRunOn(w.ID) {
							allowed = append(allowed, w.ID)
						}
					}
					require.Len(t, c.where(f.Name), min(len(allowed), 1)*int(f.Instances()))
					for _, at := range c.where(f.Name) {
						require.Contains(t, allowed, at)
						require.False(t, slices.ContainsFunc(allowed, func(other int32) bool { return load[at] > load[other]+1 }))
					}
				}
			},
		})
	})
}
