// Package trial puts a cluster of real processes through faults that a seed decides, under the load of package
// clients, and has package check judge what happened. Its tests are the way to run it.
package trial

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sync/errgroup"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/test/faults/check"
	"github.com/balsa/balsa/test/faults/clients"
	"github.com/balsa/balsa/test/faults/history"
	"github.com/balsa/balsa/test/internal/fabric"
	"github.com/balsa/balsa/test/internal/procs"
)

// overtime is more than all the waits of a trial can add up to.
const overtime = 7 * procs.Patience

// trial is one cluster, its clients and its nemesis.
type trial struct {
	*nemesis
	crowd *clients.Crowd
}

// stage is what a trial needs besides its plan.
type stage struct {
	tb testing.TB
	// binary is balsa with its seams, and dir an empty folder for everything that the trial writes.
	binary, dir string
	// subnet must be that of no other trial at the time.
	subnet byte
}

// run plays a trial, and returns its history and what it broke. An error is one of the trial's own.
func run(s stage, p plan, play func(context.Context, *trial) error) (*history.History, []check.Violation, error) {
	network, err := fabric.New(s.subnet)
	if err != nil {
		return nil, nil, err
	}
	c := &cluster{Recorder: history.NewRecorder(), tb: s.tb, plan: p, binary: s.binary, dir: s.dir, network: network, newest: image.Empty()}
	stuck := time.AfterFunc(p.length+overtime, func() {
		path := filepath.Join(s.dir, "stacks.txt")
		stacks := make([]byte, 16<<20)
		s.tb.Errorf("the trial is stuck; see %s", path)
		assert.NoError(s.tb, os.WriteFile(path, stacks[:runtime.Stack(stacks, true)], 0o600))
	})
	defer stuck.Stop()
	if err = c.found(); err == nil {
		err = c.serve(s.tb.Context(), play)
	}
	for _, n := range c.all() {
		if n.state().process == nil {
			continue
		}
		if len(c.violations.List()) > 0 {
			n.dumpStacks()
		} else {
			n.kill()
		}
		err = errors.Join(err, n.judgeLog())
	}
	var whole history.History
	c.With(func(h *history.History) {
		whole = *h
		c.violations.History(h)
	})
	return &whole, c.violations.List(), errors.Join(err, network.Close())
}

// serve keeps the nodes going, and has clients at hand, until the play is over.
func (c *cluster) serve(ctx context.Context, play func(context.Context, *trial) error) error {
	log, err := os.Create(filepath.Join(c.dir, "clients.log"))
	if err != nil {
		return err
	}
	brokers := map[int32]string{}
	for _, n := range c.where((*node).isBroker) {
		brokers[n.ID] = n.Listen
	}
	t := &trial{&nemesis{cluster: c}, clients.New(clients.Config{Brokers: brokers, Seed: c.plan.seed, Recorder: c.Recorder, Log: log})}
	ctx, over := context.WithCancel(ctx)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return c.supervise(ctx) })
	group.Go(func() error {
		c.observe(ctx)
		return nil
	})
	group.Go(func() error {
		defer over()
		defer t.crowd.Close()
		return play(ctx, t)
	})
	return errors.Join(group.Wait(), log.Close())
}

// once is the play of an ordinary trial.
func once(ctx context.Context, t *trial) error {
	if err := t.begin(ctx); err != nil {
		return err
	}
	if err := t.rage(ctx, 0, t.plan.length); err != nil {
		return err
	}
	t.awaitProgress(ctx)
	t.finish(ctx)
	return nil
}

// begin returns when all clients are at work.
func (t *trial) begin(ctx context.Context) error {
	err := await(ctx, procs.Patience, func(ctx context.Context) error {
		if _, err := t.healthy(ctx); err != nil {
			return err
		}
		return t.crowd.Prepare(ctx, t.plan.segmentBytes)
	})
	if err != nil {
		return fmt.Errorf("setting the cluster up: %w", err)
	}
	t.crowd.Start(ctx)
	t.awaitProgress(ctx)
	return nil
}

// require waits for something that must come true, and reports whether it did.
func (t *trial) require(ctx context.Context, invariant check.Invariant, condition func(context.Context) error) bool {
	err := await(ctx, t.plan.patience, condition)
	if err != nil {
		t.violate(invariant, "after %s: %v", t.plan.patience, err)
	}
	return err == nil
}

func (t *trial) awaitProgress(ctx context.Context) bool {
	since := t.Now()
	t.Note("there are no faults")
	return t.require(ctx, check.Progress, func(context.Context) error { return t.crowd.Stalled(since) })
}

// finish stops the clients, and reads what the cluster holds. Reading may find damage, which must then heal too.
func (t *trial) finish(ctx context.Context) {
	t.Note("the clients are stopped")
	t.crowd.Stop()
	whenHealthy := func(invariant check.Invariant, use func(context.Context, *image.MetadataImage) error) bool {
		return t.require(ctx, invariant, func(ctx context.Context) error {
			img, err := t.healthy(ctx)
			if err != nil {
				return err
			}
			return use(ctx, img)
		})
	}
	t.Note("everything is read")
	if !whenHealthy(check.Progress, t.crowd.ReadEverything) {
		t.compareWhatIsInSync(ctx)
		return
	}
	t.Note("the replicas are compared")
	whenHealthy(check.SameReplicas, t.compareReplicas)
	whenHealthy(check.SameMetadata, func(ctx context.Context, _ *image.MetadataImage) error {
		return t.balsa(ctx, t.all()[0], "image", "verify")
	})
	t.Note("the trial is over")
}

func (t *trial) compareReplicas(ctx context.Context, img *image.MetadataImage) error {
	for replicas, err := range t.crowd.ReadReplicas(ctx, img) {
		if err == nil {
			err = check.Replicas(replicas)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// compareWhatIsInSync looks for worse in a cluster that has not healed, as far as that can be read.
func (t *trial) compareWhatIsInSync(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, t.plan.patience)
	defer cancel()
	for replicas, err := range t.crowd.ReadReplicas(ctx, t.image()) {
		if err != nil || len(replicas) == 0 {
			continue
		}
		if err := check.Replicas(replicas); err != nil {
			t.violate(check.SameReplicas, "%v", err)
			return
		}
	}
}

// await tries until it succeeds, or some time has passed. The last try is not cut short, so its error means something.
func await(ctx context.Context, limit time.Duration, try func(context.Context) error) error {
	for deadline := time.Now().Add(limit); ; {
		ctx, cancel := context.WithTimeout(ctx, procs.Patience)
		err := try(ctx)
		over := err == nil || time.Now().After(deadline) || notify.Sleep(ctx, 100*time.Millisecond, nil) != nil
		if cancel(); over {
			return err
		}
	}
}
