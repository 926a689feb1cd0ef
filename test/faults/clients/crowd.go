// Package clients is the load of a trial: real Kafka clients that write unique values, and record all that they are
// told. They judge nothing.
package clients

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/test/faults/history"
)

// The clients' timeouts are short, so that a trial sees many of them.
const (
	requestTimeout     = 2 * time.Second
	sessionTimeout     = 3 * time.Second
	transactionTimeout = 4 * time.Second
	// pollTime bounds a poll, and stepTime anything else that a client waits for.
	pollTime = 200 * time.Millisecond
	stepTime = 8 * time.Second
)

// MaxBatchBytes is the least size that a segment may have.
const MaxBatchBytes = 4 << 10

// Config sets up a crowd.
type Config struct {
	// Brokers has each broker's address. A broker's rack is its id.
	Brokers  map[int32]string
	Seed     uint64
	Recorder *history.Recorder
	// Log takes the clients' own logs.
	Log io.Writer
}

// Crowd is all the clients of a trial.
type Crowd struct {
	Config
	admin *kgo.Client
	// last is the last number that was given to a value, a transaction or a client.
	last           atomic.Int64
	changes, notes atomic.Int64
	workers        []*worker
	running        sync.WaitGroup
	// stop has the workers finish what they are doing, and abandon has them drop it.
	stop, abandon context.CancelFunc
}

// worker is one client, through all its restarts.
type worker struct {
	*Crowd
	name   string
	random *rand.Rand
	// work ends when it should start nothing more, and life when it must wait for nothing more.
	work, life context.Context

	mu sync.Mutex
	// succeeded is when the last operation began that has succeeded, and trouble the last error since.
	succeeded time.Duration
	trouble   error
}

// New returns a crowd that must be closed.
func New(config Config) *Crowd {
	c := &Crowd{Config: config, stop: func() {}, abandon: func() {}}
	c.admin = c.dial("admin")
	return c
}

// Start starts the clients, once the topics are there.
func (c *Crowd) Start(ctx context.Context) {
	life, abandon := context.WithCancel(ctx)
	work, stop := context.WithCancel(life)
	c.stop, c.abandon = stop, abandon
	hire := func(name string, job func(*worker)) {
		w := &worker{Crowd: c, name: name, random: rand.New(rand.NewPCG(c.Seed, uint64(len(c.workers)))), work: work, life: life}
		c.workers = append(c.workers, w)
		c.running.Go(func() {
			for w.pause(20 * time.Millisecond) { // a job returns when its client must be started again
				job(w)
			}
		})
	}
	for _, id := range slices.Sorted(maps.Keys(c.Brokers)) {
		hire(fmt.Sprint("direct-", id), func(w *worker) { w.writeDirectly(id) })
		hire(fmt.Sprint("admin-", id), func(w *worker) { w.administer(id) })
	}
	for _, n := range []string{"-a", "-b"} {
		hire("producer"+n, (*worker).produce)
		hire("transactor"+n, func(w *worker) { w.transact(nil) })
		hire("copier"+n, (*worker).copy)
		hire("classic"+n, func(w *worker) { w.share(classicGroup) })
		hire("member"+n, func(w *worker) { w.share(consumerGroup, kgo.ServerSideBalancer()) })
	}
	hire("old-transactor", func(w *worker) { w.transact(firstProtocol()) })
	hire("quitter", (*worker).quit)
	hire("reader", func(w *worker) { w.consume(false, plain, ledger) })
	hire("committed-reader", func(w *worker) { w.consume(true, plain, ledger, keyed) })
	hire("trimmer", (*worker).trim)
}

// Stalled names the clients of which no operation has succeeded that began after some time.
func (c *Crowd) Stalled(since time.Duration) (err error) {
	for _, w := range c.workers {
		w.mu.Lock()
		if w.succeeded <= since {
			err = errors.Join(err, fmt.Errorf("%s has had no success since %.3f s (its last error: %w)", w.name, w.succeeded.Seconds(), w.trouble))
		}
		w.mu.Unlock()
	}
	return err
}

// Stop lets the clients finish their operations, for a while, and waits until they have closed.
func (c *Crowd) Stop() {
	c.stop()
	defer time.AfterFunc(stepTime, c.abandon).Stop()
	c.running.Wait()
}

// Close ends the clients at once.
func (c *Crowd) Close() {
	c.abandon()
	c.running.Wait()
	c.admin.Close()
}

func (c *Crowd) next() int64 { return c.last.Add(1) }

// fresh returns a name that no other start of a client has.
func (w *worker) fresh() string { return w.name + "#" + strconv.FormatInt(w.next(), 10) }

// pause sleeps for a random time of about this length, and reports whether the work goes on.
func (w *worker) pause(mean time.Duration) bool {
	return notify.Sleep(w.work, time.Duration(w.random.Int64N(2*int64(mean))), nil) == nil
}

// report notes how an operation went that began at some time.
func (w *worker) report(began time.Duration, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.trouble = err; err == nil {
		w.succeeded = max(w.succeeded, began)
	}
}

func (w *worker) alarm(err error) {
	w.Recorder.With(func(h *history.History) {
		h.Alarms = append(h.Alarms, history.Event{At: w.Recorder.Now(), What: w.name + ": " + err.Error()})
	})
}

func (w *worker) step() (context.Context, context.CancelFunc) {
	return context.WithTimeout(w.life, stepTime)
}

func (c *Crowd) options(name string, more ...kgo.Opt) []kgo.Opt {
	return append([]kgo.Opt{
		kgo.SeedBrokers(slices.Sorted(maps.Values(c.Brokers))...), kgo.ClientID(name), kgo.DisableClientMetrics(),
		kgo.WithLogger(kgo.BasicLogger(c.Log, kgo.LogLevelInfo, func() string { return fmt.Sprintf("%.3f %s ", c.Recorder.Now().Seconds(), name) })),
		kgo.AlwaysRetryEOF(), kgo.DialTimeout(time.Second), kgo.RequestTimeoutOverhead(time.Second), kgo.ProduceRequestTimeout(requestTimeout),
		kgo.MetadataMinAge(100 * time.Millisecond), kgo.MetadataMaxAge(2 * time.Second),
		kgo.RetryBackoffFn(func(int) time.Duration { return 100 * time.Millisecond }),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0), kgo.ProducerBatchMaxBytes(MaxBatchBytes),
		kgo.UnknownTopicRetries(-1), kgo.StopProducerOnDataLossDetected(),
		kgo.FetchMaxWait(500 * time.Millisecond), kgo.TransactionTimeout(transactionTimeout),
		kgo.SessionTimeout(sessionTimeout), kgo.RebalanceTimeout(sessionTimeout), kgo.HeartbeatInterval(300 * time.Millisecond),
	}, more...)
}

func (c *Crowd) dial(name string, more ...kgo.Opt) *kgo.Client {
	return must(kgo.NewClient(c.options(name, more...)...))
}

// dial returns a client that ends with the worker's life, as some of its calls take no context.
func (w *worker) dial(name string, more ...kgo.Opt) *kgo.Client {
	return w.Crowd.dial(name, append(more, kgo.WithContext(w.life))...)
}

// must is for clients, which fail to start only if their options conflict.
func must[T any](client T, err error) T {
	if err != nil {
		panic(err)
	}
	return client
}

func pick[T any](random *rand.Rand, among []T) T { return among[random.IntN(len(among))] }

func text(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}
