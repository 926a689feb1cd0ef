package loaded

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/semaphore"

	"github.com/balsa/balsa/broker/protocol"
	"github.com/balsa/balsa/internal/executable"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/proto/handlerpb"
)

const (
	// The pause before a restart doubles between these, and starts anew after a process that has lived for steadyLife.
	leastPause, mostPause = 50 * time.Millisecond, 30 * time.Second
	steadyLife            = time.Minute
	// flushWait is how long connections may take to end after the handler has drained.
	flushWait = 500 * time.Millisecond
	// allRelays is more than there can be.
	allRelays = math.MaxInt32
)

// handler is a [protocol.Handler] whose work is done by one process after another.
type handler struct {
	definition executable.Definition
	transport  *transport.Transport
	up         prometheus.Gauge
	restarts   prometheus.Counter

	config protocol.Config
	// What the first process has said holds for all, since the broker has acted on it.
	advertised string
	listeners  []protocol.Listener
	// current is nil between two processes.
	current notify.Value[*instance]
	// supervising ends with the Drain or the Close, after which no process is replaced.
	supervising     context.Context
	stopSupervising context.CancelFunc
	supervisor      sync.WaitGroup
	// relays has one held by each connection.
	relays   *semaphore.Weighted
	warnings notify.Warnings
}

// Accept leaves the question to the process, which Initialize starts.
func (h *handler) Accept(string) bool { return true }

func (h *handler) Initialize(config protocol.Config) error {
	in, err := launch(context.Background(), h.definition, config)
	if err != nil {
		return err
	}
	h.config, h.advertised, h.relays = config, in.advertised, semaphore.NewWeighted(allRelays)
	h.supervising, h.stopSupervising = context.WithCancel(context.Background())
	h.current.Set(in)
	return nil
}

func (h *handler) Advertise() string { return h.advertised }

func (h *handler) Start(ctx context.Context, service protocol.BrokerService) (err error) {
	in := h.current.Get()
	if !in.Alive() { // the broker may have waited long for the controllers
		h.bury(in)
		if in, err = launch(ctx, h.definition, h.config); err != nil {
			return err
		}
		h.current.Set(in)
	}
	if err := in.start(ctx, service); err != nil {
		h.current.Set(nil)
		ending, _ := in.close()
		return withEnding(err, ending)
	}
	h.listeners = in.listeners
	h.announce(in)
	h.supervisor.Go(func() { h.supervise(in, service) })
	return nil
}

func (h *handler) Listeners() []protocol.Listener { return h.listeners }

func (h *handler) announce(in *instance) {
	h.up.Set(1)
	h.config.Logger.Info("the handler is running", "pid", in.PID(), "command", h.definition.Command, "description", h.definition.Description)
}

func (h *handler) bury(in *instance) {
	h.current.Set(nil)
	h.up.Set(0)
	ending, _ := in.close()
	h.config.Logger.Error("the handler has died or stopped answering, and will be started again", "pid", in.PID(), "cause", ending)
}

func (h *handler) supervise(in *instance, service protocol.BrokerService) {
	ctx := h.supervising
	for pause := (notify.Backoff{Min: leastPause, Max: mostPause}); ; {
		born := time.Now()
		if in.Wait(ctx); ctx.Err() != nil {
			return
		}
		if h.bury(in); time.Since(born) >= steadyLife {
			pause.Reset()
		}
		for in = nil; in == nil; {
			if pause.Sleep(ctx, nil) != nil {
				return
			}
			var err error
			if in, err = h.restart(ctx, service); err != nil && ctx.Err() == nil {
				h.config.Logger.Error("cannot start the handler again, and will keep trying", "error", err)
			}
		}
		h.restarts.Inc()
		h.current.Set(in)
		h.announce(in)
	}
}

func (h *handler) restart(ctx context.Context, service protocol.BrokerService) (*instance, error) {
	in, err := launch(ctx, h.definition, h.config)
	if err != nil {
		return nil, err
	}
	if err := in.start(ctx, service); err != nil {
		ending, _ := in.close()
		return nil, withEnding(err, ending)
	}
	if in.advertised != h.advertised || !slices.Equal(in.listeners, h.listeners) {
		h.config.Logger.Warn("the handler has other listeners or advertises something else now, which takes a restart of the broker",
			"listeners", fmt.Sprint(in.listeners), "bound", fmt.Sprint(h.listeners))
	}
	return in, nil
}

// last returns the process that there is, or nil, after which there will be no other.
func (h *handler) last() *instance {
	h.stopSupervising()
	h.supervisor.Wait()
	return h.current.Get()
}

func (h *handler) Drain(ctx context.Context) error {
	in := h.last()
	if in == nil {
		return nil
	}
	_, err := in.steps.Drain(ctx, new(handlerpb.DrainRequest))
	// Its last answers may still be on their way through the broker.
	ctx, cancel := context.WithTimeout(ctx, flushWait)
	defer cancel()
	if h.relays.Acquire(ctx, allRelays) == nil {
		h.relays.Release(allRelays)
	}
	return stepError("Drain", err)
}

// Close does not fail the broker's stop for a process that has died.
func (h *handler) Close() error {
	in := h.last()
	if h.up.Set(0); in == nil {
		return nil
	}
	if _, err := in.close(); !errors.Is(err, errDied) {
		return err
	}
	return nil
}
