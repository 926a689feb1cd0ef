package bench

import (
	"errors"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/balsa/balsa/internal/kafkatest"
)

var (
	rowStart          = row{"Start of six processes to a first topic with a leader", seconds}
	rowIdleMemory     = row{"Memory of all six, idle", bytes}
	rowIdleCPU        = row{"CPU of all six, idle", cores}
	rowOneChange      = row{"One config change through a broker, median", seconds}
	rowManyChanges    = row{"Config changes from 64 clients", perSecond}
	rowNewTopic       = row{"A new topic shown by every broker, median", seconds}
	rowKillController = row{"SIGKILL of the active controller to the next write", seconds}
	rowStopController = row{"SIGSTOP of the active controller to the next write", seconds}
	rowCreateMany     = row{"Creating 10,000 partitions at three replicas", seconds}
	rowLoadedMemory   = row{"Memory of all six with those", bytes}
	rowKillBroker     = row{"With those, SIGKILL of a broker to all leaders moved", seconds}
	rowRestartBroker  = row{"Its restart to full ISRs", seconds}
	rowStopBroker     = row{"With those, SIGSTOP of a broker to all leaders moved", seconds}
)

// pace is how long the workload dwells on things.
type pace struct {
	// rest comes before anything is measured that an earlier step would disturb.
	rest time.Duration
	// window is how long a rate is measured for.
	window time.Duration
	warmUp time.Duration
	// samples is how many times a median is taken from.
	samples int
	// records is the size of a load that is produced flat out, and bulkPasses how many of those a median is taken from.
	records, bulkPasses int
	// many is the number of partitions or clients in the loads that have many.
	many int
}

var fullPace = pace{rest: 15 * time.Second, window: 10 * time.Second, warmUp: time.Minute, samples: 101, records: 1_000_000, bulkPasses: 3, many: 1000}

// workload is one cluster's life, and what was measured in it.
type workload struct {
	*cluster
	pace
	figures figures
	// retention is the last value that any topic was given, so that each write changes something.
	retention atomic.Int64
	// topics counts those made for traffic.
	topics int
}

// writes measures the rows that a controller's commit delay bears on.
func (w *workload) writes() {
	w.startUp()
	w.changeConfigs()
	w.createTopics()
}

// all measures every row.
func (w *workload) all() {
	w.startUp()
	time.Sleep(w.rest)
	w.figures[rowIdleMemory], w.figures[rowIdleCPU] = w.usage(w.window)
	w.changeConfigs()
	w.createTopics()
	w.failControllers()
	w.manyPartitions()
}

const firstTopic = "first"

func (w *workload) startUp() {
	began, first := time.Now(), w.brokers()[0]
	w.start(w.nodes...)
	w.until(began, func() error { return w.create(first, []string{firstTopic}, 1) })
	w.figures[rowStart] = w.shown(began, []*node{first}, []string{firstTopic}, led).Seconds()
	w.until(began, func() error { // a broker that is still fenced could not lead its share
		response, err := w.describe(first, []string{firstTopic})
		if err == nil && len(response.Brokers) < 3 {
			return errors.New("a broker is missing")
		}
		return err
	})
}

func (w *workload) change(client *kafkatest.Admin, topic string) error {
	return client.SetConfig(w.tb.Context(), topic, "retention.ms", strconv.FormatInt(86_400_000+w.retention.Add(1), 10))
}

func (w *workload) changeConfigs() {
	topics := numbered("client", 64)
	require.NoError(w.tb, w.create(w.brokers()[0], topics, 1))
	w.shown(time.Now(), w.brokers(), topics, led)
	clients := make([]*kafkatest.Admin, len(topics))
	for i := range clients {
		clients[i] = dial(w.tb, w.brokers()[i%3].address)
	}
	load := func(duration time.Duration) (rate float64) {
		var group errgroup.Group
		began, before := time.Now(), w.retention.Load()
		for i, client := range clients {
			group.Go(func() (err error) {
				for err == nil && time.Since(began) < duration {
					err = w.change(client, topics[i])
				}
				return err
			})
		}
		require.NoError(w.tb, group.Wait())
		return float64(w.retention.Load()-before) / time.Since(began).Seconds()
	}
	load(w.warmUp)
	w.figures[rowManyChanges] = load(w.window)
	w.figures[rowOneChange] = w.typical(func() { require.NoError(w.tb, w.change(clients[0], topics[0])) })
}

func (w *workload) createTopics() {
	names := numbered("new", 2*w.samples)
	w.figures[rowNewTopic] = w.typical(func() {
		began := time.Now()
		require.NoError(w.tb, w.create(w.brokers()[0], names[:1], 1))
		w.shown(began, w.brokers(), names[:1], led)
		names = names[1:]
	})
}

// typical returns the median time of an action, after as many runs of warm-up.
func (w *workload) typical(action func()) float64 {
	var times []float64
	for range 2 * w.samples {
		began := time.Now()
		action()
		times = append(times, time.Since(began).Seconds())
	}
	return median(times[w.samples:])
}

func (w *workload) failControllers() {
	nextWrite := func(signal syscall.Signal) float64 {
		victim, client := w.active(), w.brokers()[0].client
		require.NoError(w.tb, w.change(client, firstTopic))
		began := time.Now()
		victim.Signal(signal)
		elapsed := w.until(began, func() error { return w.change(client, firstTopic) })
		victim.Kill()
		w.start(victim)
		w.active()
		time.Sleep(w.rest / 3)
		return elapsed.Seconds()
	}
	w.figures[rowKillController] = nextWrite(syscall.SIGKILL)
	w.figures[rowStopController] = nextWrite(syscall.SIGSTOP)
}

func (w *workload) manyPartitions() {
	topics, began := numbered("many", 100), time.Now()
	for request := range slices.Chunk(topics, 10) {
		require.NoError(w.tb, w.create(w.brokers()[0], request, 100))
	}
	w.shown(began, w.brokers(), topics, led)
	w.figures[rowCreateMany] = w.until(began, func() error { return w.leadersAnswer(topics) }).Seconds()
	w.shown(began, w.brokers(), topics, inSync)
	time.Sleep(w.rest)
	w.figures[rowLoadedMemory], _ = w.usage(0)

	leadersMove := func(victim *node, signal syscall.Signal) float64 {
		began := time.Now()
		victim.Signal(signal)
		return w.shown(began, w.brokers(victim), topics, ledByAnotherThan(victim)).Seconds()
	}
	victim := w.brokers()[2]
	w.figures[rowKillBroker] = leadersMove(victim, syscall.SIGKILL)
	victim.Kill()
	time.Sleep(w.rest / 3)
	began = time.Now()
	w.start(victim)
	w.figures[rowRestartBroker] = w.shown(began, w.brokers(), topics, inSync).Seconds()
	time.Sleep(w.rest / 3)
	w.figures[rowStopBroker] = leadersMove(w.brokers()[1], syscall.SIGSTOP)
}
