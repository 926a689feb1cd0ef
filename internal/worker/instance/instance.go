// Package instance runs one instance of a function, a source or a sink.
//
// All three are one loop: a source, a bounded queue, a function and a sink, which by default read topics, change nothing, and write a
// topic. Each has a goroutine. The last also stores how far the source has got, after all that came of those records is safe.
//
// The failure of a record or of a sink is dealt with in the loop. Any other ends it, and a new loop begins from what is stored,
// which is also how an instance moves.
package instance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/balsa/balsa/function"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/logline"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/spec"
	"github.com/balsa/balsa/internal/worker/connector"
	"github.com/balsa/balsa/internal/worker/sandbox"
	"github.com/balsa/balsa/internal/worker/store"
)

const (
	// A batch ends at one of these, and each of the two queues holds queuedBatches.
	batchRecords  = 1000
	batchBytes    = 1 << 20
	queuedBatches = 2

	// stepTimeout bounds each exchange with the cluster, and the opening of a connector. restoreTimeout bounds the reading of the state.
	stepTimeout    = 30 * time.Second
	restoreTimeout = 10 * time.Minute
	// DrainTimeout is how long an instance that is to stop may take over the records that it has read.
	DrainTimeout = 3 * time.Second
	// The pauses after a failure that is no record's double from one to the other.
	shortestPause = 100 * time.Millisecond
	longestPause  = 30 * time.Second
)

// Config describes an instance, and what its worker lends it.
type Config struct {
	Function image.Function
	Instance int32
	// Image gives the metadata that the worker watches for changes to the inputs. Without a worker, give [image.Empty].
	Image func() *image.MetadataImage
	// Cluster is asked for each start, and has the rights of the function's owner.
	Cluster    func() store.Cluster
	Connectors connector.Catalog
	// Secret returns the content of one of the owner's files, and Module the path of the function's module.
	Secret  func(file string) (string, error)
	Module  func(context.Context, store.Cluster) (string, error)
	Monitor *Monitor
}

// Run is an instance's life, which lasts until asked ends. It then drains, unless life ends too.
func Run(life, asked context.Context, config Config) {
	for pause := (notify.Backoff{Min: shortestPause, Max: longestPause}); ; config.Monitor.restarts.Add(1) {
		began := time.Now()
		err := (&loop{Config: config}).run(life, asked)
		if asked.Err() != nil || life.Err() != nil {
			config.Monitor.Log(slog.LevelInfo, "the instance has stopped")
			return
		}
		if config.Monitor.Fail(err); time.Since(began) > 2*longestPause {
			pause.Reset()
		}
		if pause.Sleep(life, asked.Done()) != nil || asked.Err() != nil {
			return
		}
	}
}

// Check tries what can be tried without touching a connector's other end: the secrets, the options and the module.
func Check(ctx context.Context, config Config) error {
	l := &loop{Config: config}
	defer l.close()
	if err := l.configure(); err != nil || config.Function.Wasm == "" {
		return err
	}
	return l.startModule(ctx)
}

// loop is one start of an instance.
type loop struct {
	Config
	secrets map[string]string
	closers []func()

	// At most one of these is set.
	source function.Source
	sink   *sinkWriter

	topics  *topicWriter
	inputs  *topicReader // nil in a source
	state   *state
	sandbox *sandbox.Sandbox
}

func (l *loop) onClose(closer func()) { l.closers = append(l.closers, closer) }

func (l *loop) close() {
	if l.sandbox != nil {
		l.sandbox.Close()
	}
	for i := range l.closers {
		l.closers[len(l.closers)-1-i]()
	}
}

func (l *loop) run(life, asked context.Context) error {
	defer l.close()
	life, abort := context.WithCancelCause(life)
	defer abort(nil)
	group, ctx := errgroup.WithContext(life)
	// The reading ends first. What is still going on a while later is cut off.
	reading, stopReading := context.WithCancel(ctx)
	defer stopReading()
	defer context.AfterFunc(asked, func() {
		stopReading()
		_ = notify.Sleep(life, DrainTimeout, nil)
		abort(nil)
	})()
	if err := l.open(reading, ctx, abort); err != nil {
		return err
	}
	l.Monitor.Log(slog.LevelInfo, "the instance is running")
	l.Monitor.running()

	queue, results := make(chan []input, queuedBatches), make(chan *result, queuedBatches)
	var readFailure error // which lets the others finish what has been read
	group.Go(func() error {
		defer close(queue)
		defer stopReading()
		readFailure = l.read(reading, ctx, queue)
		return nil
	})
	group.Go(func() error {
		defer close(results)
		return (&transformer{loop: l, ctx: ctx, results: results}).run(reading, queue)
	})
	group.Go(func() error { return l.write(ctx, results) })
	err := group.Wait()
	if cause := context.Cause(life); cause != nil && !errors.Is(cause, context.Canceled) {
		return cause
	}
	return cmp.Or(err, readFailure)
}

// configure touches nothing outside the worker.
func (l *loop) configure() (err error) {
	switch l.secrets, err = l.readSecrets(); {
	case err != nil:
	case l.Function.Kind == spec.Sink:
		l.sink = &sinkWriter{loop: l, pause: notify.Backoff{Min: shortestPause, Max: longestPause}}
		l.onClose(l.sink.close)
		err = l.sink.configure()
	case l.Function.Kind == spec.Source:
		if l.source, err = l.Connectors.Source(l.Function.FunctionSpec); err == nil {
			err = l.configureConnector(l.source, l.secrets)
		}
		if err == nil {
			l.onClose(func() { l.closeConnector(l.source) })
		}
	}
	return err
}

func (l *loop) readSecrets() (_ map[string]string, err error) {
	secrets := map[string]string{}
	for key, file := range l.Function.Secrets {
		if secrets[key], err = l.Secret(file); err != nil {
			return nil, fmt.Errorf("the secret %.100q: %w", key, err)
		}
	}
	return secrets, nil
}

func (l *loop) configureConnector(c function.Connector, secrets map[string]string) error {
	f := l.Function
	return l.connectorError(c.Configure(function.Setup{
		Name: f.Name, ID: f.ID.String(), Instance: int(l.Instance), Instances: int(f.Instances()), Options: f.Options, Secrets: secrets,
		Logger: logline.New(l.Monitor.Log),
	}))
}

func (l *loop) closeConnector(c function.Connector) {
	if err := c.Close(); err != nil {
		l.Monitor.Log(slog.LevelWarn, "closing the connector has failed: "+err.Error())
	}
}

// connectorError returns nil for nil.
func (l *loop) connectorError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the connector %s: %w", l.Function.Connector, err)
}

// open goes from the sink to the source, so that nothing is read that could not be written. What it starts lasts for life.
func (l *loop) open(ctx, life context.Context, abort func(error)) (err error) {
	within := func(timeout time.Duration, step func(context.Context) error) {
		if err == nil {
			ctx, cancel := context.WithTimeout(ctx, timeout)
			defer cancel()
			err = step(ctx)
		}
	}
	if err = l.configure(); err == nil && l.sink != nil {
		err = l.sink.open(ctx)
	}
	within(stepTimeout, func(ctx context.Context) error { return l.openTopics(ctx, abort) })
	if l.source == nil {
		within(stepTimeout, l.findInputs)
	}
	if err == nil && l.Function.Wasm != "" {
		err = l.startModule(life)
	}
	within(restoreTimeout, l.restore)
	if l.source == nil {
		within(stepTimeout, l.openInputs)
	} else {
		within(stepTimeout, func(ctx context.Context) error { return l.connectorError(l.source.Open(ctx, l.state.positions)) })
	}
	if mirror, is := l.source.(connector.Mirror); is {
		within(stepTimeout, func(ctx context.Context) error {
			return l.connectorError(mirror.CheckLoop(ctx, l.topics.client, l.Function.Output))
		})
	}
	return err
}

func (l *loop) startModule(life context.Context) error {
	ctx, cancel := context.WithTimeout(life, stepTimeout)
	defer cancel()
	file, err := l.Module(ctx, l.Cluster())
	if err != nil {
		return err
	}
	f := l.Function
	l.sandbox, err = sandbox.Start(life, sandbox.Config{
		File: file, Memory: spec.Memory(f.FunctionSpec), Timeout: spec.Timeout(f.FunctionSpec),
		Name: f.Name, Instance: l.Instance, Instances: f.Instances(), Config: f.Config, Secrets: l.secrets, Log: l.Monitor.Log,
	})
	return err
}

func send[T any](ctx context.Context, to chan<- T, value T) error {
	select {
	case to <- value:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
