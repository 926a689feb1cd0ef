package controller

import (
	"cmp"
	"context"
	"iter"
	"sync"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/wiring/controllerwiring"
)

// watches has a goroutine wait for the end of each unfenced broker's process. Standby controllers
// watch too: when one process is both the active controller and a broker, the successor then knows
// at its takeover that the broker is gone. It is safe for concurrent use.
type watches struct {
	watcher controllerwiring.Watcher
	// verdicts rings when a broker is found to be gone.
	verdicts notify.Bell
	changed  notify.Bell

	mu      sync.Mutex
	wanted  map[incarnation]image.Broker
	running map[incarnation]*watch
}

// incarnation is one start of a broker.
type incarnation struct {
	id    int32
	epoch int64
}

func incarnationOf(broker image.Broker) incarnation { return incarnation{broker.ID, broker.Epoch} }

type watch struct {
	stop      context.CancelFunc
	overruled notify.Bell
	// verdict says how the process is known to be gone, or is "". It needs the mutex.
	verdict string
}

func newWatches(watcher controllerwiring.Watcher) *watches {
	return &watches{
		watcher: watcher, verdicts: notify.NewBell(), changed: notify.NewBell(), running: map[incarnation]*watch{},
	}
}

// follow replaces the set of brokers.
func (w *watches) follow(brokers iter.Seq[image.Broker]) {
	wanted := map[incarnation]image.Broker{}
	for broker := range brokers {
		if !broker.Fenced {
			wanted[incarnationOf(broker)] = broker
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.wanted = wanted
	w.changed.Ring()
}

// run owns the goroutines, until ctx ends.
func (w *watches) run(ctx context.Context) {
	var group sync.WaitGroup
	defer group.Wait()
	for {
		select {
		case <-ctx.Done():
			return
		case <-w.changed:
			w.adjust(ctx, &group)
		}
	}
}

func (w *watches) adjust(ctx context.Context, group *sync.WaitGroup) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for key, running := range w.running {
		if _, wanted := w.wanted[key]; !wanted {
			running.stop()
			delete(w.running, key)
		}
	}
	for key, broker := range w.wanted {
		if w.running[key] == nil {
			ctx, stop := context.WithCancel(ctx)
			started := &watch{stop: stop, overruled: notify.NewBell()}
			w.running[key] = started
			group.Go(func() { w.watch(ctx, broker, started) })
		}
	}
}

func (w *watches) watch(ctx context.Context, broker image.Broker, state *watch) {
	for {
		reason, err := w.watcher.AwaitGone(ctx, broker)
		if err != nil {
			return
		}
		w.mu.Lock()
		state.verdict = cmp.Or(reason, "its process is gone")
		w.mu.Unlock()
		w.verdicts.Ring()

		select {
		case <-state.overruled:
		case <-ctx.Done():
			return
		}
	}
}

// verdict says how a broker is known to be gone, or returns "".
func (w *watches) verdict(broker image.Broker) string {
	w.mu.Lock()
	defer w.mu.Unlock()
	if running := w.running[incarnationOf(broker)]; running != nil {
		return running.verdict
	}
	return ""
}

// overrule drops the verdict on a broker that has been heard from, and watches it again.
func (w *watches) overrule(broker image.Broker) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if running := w.running[incarnationOf(broker)]; running != nil && running.verdict != "" {
		running.verdict = ""
		running.overruled.Ring()
	}
}
