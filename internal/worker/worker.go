// Package worker runs the instances that the metadata assigns to a node.
package worker

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/balsa/balsa/delta"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/config"
	"github.com/balsa/balsa/internal/forward"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/spec"
	"github.com/balsa/balsa/internal/worker/connector"
	"github.com/balsa/balsa/internal/worker/instance"
	"github.com/balsa/balsa/internal/worker/store"
	"github.com/balsa/balsa/loader"
	"github.com/balsa/balsa/proto/metadatapb"
)

// Dialer opens a connection for Kafka's protocol to a broker's inter-broker listener, with the rights that a proxy names.
type Dialer func(ctx context.Context, address string, proxy *nodepb.Proxy) (net.Conn, error)

// Cluster returns the way to the brokers of an image. The proxy is asked for each connection.
func (dial Dialer) Cluster(img *image.MetadataImage, clientID string, proxy func() *nodepb.Proxy) store.Cluster {
	var seeds []string
	for b := range img.Cluster().Brokers() {
		if !b.Fenced {
			seeds = append(seeds, forward.BrokerPeer(b).Address)
		}
	}
	return store.Cluster{
		kgo.SeedBrokers(seeds...), kgo.ClientID(clientID),
		kgo.Dialer(func(ctx context.Context, _, address string) (net.Conn, error) { return dial(ctx, address, proxy()) }),
	}
}

// Config sets up a worker.
type Config struct {
	Node *config.Node
	// Image returns the published image, and Dial reaches the brokers.
	Image func() *image.MetadataImage
	Dial  Dialer
	// Dir is for compiled modules. It is the worker's own, and need not exist.
	Dir     string
	Logger  *slog.Logger
	Metrics prometheus.Registerer
}

// Worker is a publisher, which only takes note; Run starts and stops the instances. Install it after the cache.
type Worker struct {
	nodepb.UnimplementedWorkerServiceServer
	config   Config
	modules  *modules
	changed  notify.Bell
	checking chan struct{}
	warnings notify.Warnings
	// draining ends when all instances are to stop for good, and drained is closed once they have.
	draining context.Context
	drain    context.CancelFunc
	drained  chan struct{}

	mu    sync.Mutex
	runs  map[metadatapb.UUID]*run
	books map[metadatapb.UUID]*logBook
}

// run is an assignment of this worker's. Only monitor, function and assignment may be read without being Run.
type run struct {
	function   image.Function
	assignment image.Assignment
	monitor    *instance.Monitor
	// inputs describes those that it was started with. It is "", and the others are nil, while it is not running.
	inputs string
	stop   context.CancelFunc
	done   chan struct{}
}

// New returns a worker that runs nothing yet.
func New(config Config) *Worker {
	w := &Worker{
		config: config, modules: &modules{dir: config.Dir}, changed: notify.NewBell(), checking: make(chan struct{}, checksAtOnce),
		drained: make(chan struct{}), runs: map[metadatapb.UUID]*run{}, books: map[metadatapb.UUID]*logBook{},
	}
	w.draining, w.drain = context.WithCancel(context.Background())
	config.Metrics.MustRegister(collector{w})
	return w
}

// Name implements [loader.MetadataPublisher].
func (*Worker) Name() string { return "worker" }

// OnMetadataUpdate implements [loader.MetadataPublisher].
func (w *Worker) OnMetadataUpdate(d *delta.MetadataDelta, img *image.MetadataImage, _ loader.Manifest) error {
	for _, functions := range []*image.FunctionsImage{d.Base().Functions(), img.Functions()} {
		for range functions.All() { // a topic may have grown too
			w.changed.Ring()
			return nil
		}
	}
	return nil
}

// Run owns the instances, until ctx ends or a Drain is over.
func (w *Worker) Run(ctx context.Context) {
	var instances sync.WaitGroup
	defer close(w.drained)
	defer instances.Wait()
	for ctx.Err() == nil && w.draining.Err() == nil {
		w.follow(ctx, w.config.Image(), &instances)
		select {
		case <-w.changed:
		case <-ctx.Done():
		case <-w.draining.Done():
		}
	}
}

// Drain lets the instances finish what they have read. Run must have been called.
func (w *Worker) Drain(ctx context.Context) error {
	w.drain()
	select {
	case <-w.drained:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// follow brings the instances closer to an image. One that ends rings for another look.
func (w *Worker) follow(ctx context.Context, img *image.MetadataImage, instances *sync.WaitGroup) {
	w.mu.Lock()
	defer w.mu.Unlock()
	running, leaving := 0, map[string]bool{}
	for id, r := range w.runs {
		select {
		case <-r.done:
			r.inputs, r.stop, r.done = "", nil, nil
		default:
		}
		now, _ := img.Functions().Assignment(r.assignment.Function, r.assignment.Instance)
		switch {
		case r.done == nil && now != r.assignment:
			delete(w.runs, id)
		case r.done == nil:
		case now != r.assignment || r.inputs != describeInputs(img, r.function):
			r.stop()
			leaving[r.function.Name] = true
			fallthrough
		default:
			running++
		}
	}
	for a := range img.Functions().Assignments() {
		if a.Worker != w.config.Node.ID {
			continue
		}
		if w.runs[a.Run] == nil {
			f, _ := img.Functions().Get(a.Function)
			w.runs[a.Run] = &run{function: f, assignment: a, monitor: w.newMonitor(f, a.Instance)}
		}
		switch r := w.runs[a.Run]; {
		case r.done != nil || leaving[a.Function]:
		case running < w.config.Node.Worker.MaxInstances:
			w.start(ctx, img, r, instances)
			running++
		case len(leaving) == 0 && r.monitor.Status().LastError == "":
			r.monitor.Fail(fmt.Errorf("worker %d runs %d instances, which is its balsa.worker.max.instances", a.Worker, running))
		}
	}
	w.forgetDeleted(img)
}

func describeInputs(img *image.MetadataImage, f image.Function) string {
	text := "inputs"
	for _, name := range f.Inputs {
		if topic := img.Topics().ByName(name); topic != nil {
			text += fmt.Sprint(" ", topic.ID(), " ", topic.PartitionCount())
		}
	}
	return text
}

func (w *Worker) start(ctx context.Context, img *image.MetadataImage, r *run, instances *sync.WaitGroup) {
	asked, stop := context.WithCancel(w.draining)
	done := make(chan struct{})
	r.inputs, r.stop, r.done = describeInputs(img, r.function), stop, done
	instances.Go(func() {
		defer w.changed.Ring()
		defer close(done)
		defer stop()
		if err := w.checkMemory(r.function); err != nil {
			r.monitor.Fail(err)
			select {
			case <-asked.Done():
			case <-ctx.Done():
			}
			return
		}
		instance.Run(ctx, asked, w.instanceConfig(r.function, &r.assignment, r.monitor))
	})
}

func (w *Worker) checkMemory(f image.Function) error {
	if most := w.config.Node.Worker.MaxMemoryBytes; f.Wasm != "" && spec.Memory(f.FunctionSpec) > most {
		return fmt.Errorf("memory is %d MiB, and the worker's balsa.worker.max.memory.bytes allows %d", spec.Memory(f.FunctionSpec)>>20, most>>20)
	}
	return nil
}

// standing returns the assignment under which an instance is to reach the brokers, which refuse one that has a successor. A successor that is
// on this worker, and has the same partitions, does not start before the instance has ended. So it lends its own, and an update repeats nothing.
func standing(img *image.MetadataImage, f image.Function, a image.Assignment) image.Assignment {
	now, _ := img.Functions().Get(f.Name)
	if next, found := img.Functions().Assignment(f.Name, a.Instance); found && next.Worker == a.Worker && now.ID == f.ID && now.Instances() == f.Instances() {
		return next
	}
	return a
}

// instanceConfig takes a nil assignment for a check.
func (w *Worker) instanceConfig(f image.Function, a *image.Assignment, monitor *instance.Monitor) instance.Config {
	settings := w.config.Node.Worker
	proxy := func() *nodepb.Proxy {
		proxy := &nodepb.Proxy{Principal: f.Owner, Address: f.OwnerAddress}
		if a != nil {
			proxy.Assignment = standing(w.config.Image(), f, *a).Record().GetAssignment()
		}
		return proxy
	}
	return instance.Config{
		Function: f, Instance: cmp.Or(a, new(image.Assignment)).Instance, Monitor: monitor, Image: w.config.Image,
		Cluster:    func() store.Cluster { return w.config.Dial.Cluster(w.config.Image(), spec.Prefix+f.Name, proxy) },
		Connectors: connector.Catalog{Policy: connector.Policy{Dirs: settings.Files, Hosts: settings.Hosts}, Dir: settings.ConnectorDir},
		Secret:     func(file string) (string, error) { return ownersSecret(settings.SecretDir, f.Owner, file) },
		Module: func(ctx context.Context, cluster store.Cluster) (string, error) {
			return w.modules.fetch(ctx, cluster, f)
		},
	}
}

// newMonitor needs mu.
func (w *Worker) newMonitor(f image.Function, index int32) *instance.Monitor {
	if w.books[f.ID] == nil {
		w.books[f.ID] = new(logBook)
	}
	book := w.books[f.ID]
	return &instance.Monitor{
		Log: func(level slog.Level, line string) { book.add(w.config.Node.ID, index, level, line) },
		Troubled: func(why string) {
			w.config.Logger.Log(context.Background(), w.warnings.Level(), "an instance has failed", spec.KindName(f.Kind), f.Name, "instance", index, "error", why)
		},
	}
}

// forgetDeleted needs mu.
func (w *Worker) forgetDeleted(img *image.MetadataImage) {
	ids, digests := map[metadatapb.UUID]bool{}, map[string]bool{}
	for f := range img.Functions().All() {
		ids[f.ID], digests[f.Wasm] = true, true
	}
	for id := range w.books {
		if !ids[id] {
			delete(w.books, id)
		}
	}
	w.modules.prune(digests)
}
