package clients

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/balsa/balsa/test/faults/history"
)

// poller is a client or a transactional session.
type poller interface {
	PollRecords(ctx context.Context, most int) kgo.Fetches
}

// poll records what a client has, in polls like the given one. It waits for no longer than patience.
func (w *worker) poll(client poller, patience time.Duration, like func(history.Partition) history.Poll) (all []*kgo.Record, err error) {
	const most = 500
	ctx, cancel := context.WithTimeout(w.life, patience)
	defer cancel()
	fetches := client.PollRecords(ctx, most)
	fetches.EachPartition(func(p kgo.FetchTopicPartition) {
		if _, lost := errors.AsType[*kgo.ErrDataLoss](p.Err); lost || errors.Is(p.Err, kerr.CorruptMessage) {
			w.alarm(p.Err)
		}
		if !errors.Is(p.Err, context.DeadlineExceeded) {
			err = errors.Join(err, p.Err)
		}
		if len(p.Records) == 0 {
			return
		}
		partition := history.Partition{Topic: p.Topic, Index: p.Partition}
		poll := like(partition)
		poll.At, poll.Partition = w.Recorder.Now(), partition
		for _, r := range p.Records {
			poll.Records = append(poll.Records, decode(r))
		}
		w.Recorder.With(func(h *history.History) { h.Polls = append(h.Polls, poll) })
	})
	if all = fetches.Records(); len(all) == 0 && err == nil {
		err = errNoRecords
	}
	return all, err
}

var errNoRecords = errors.New("a poll gave no records")

func isolation(committed bool) kgo.Opt {
	if committed {
		return kgo.FetchIsolationLevel(kgo.ReadCommitted())
	}
	return kgo.FetchIsolationLevel(kgo.ReadUncommitted())
}

// consume reads whole topics with no group, from a follower if one is in its rack.
func (w *worker) consume(committed bool, topics ...string) {
	name, rack := w.fresh(), fmt.Sprint(pick(w.random, slices.Sorted(maps.Keys(w.Brokers))))
	client := w.dial(name, kgo.ConsumeTopics(topics...), isolation(committed), kgo.Rack(rack))
	defer client.Close()
	for w.pause(10 * time.Millisecond) {
		began := w.Recorder.Now()
		_, err := w.poll(client, pollTime, func(history.Partition) history.Poll { return history.Poll{Consumer: name, Committed: committed} })
		w.report(began, err)
	}
}

// tenures names each spell for which a member has a partition.
type tenures struct {
	*worker
	mu    sync.Mutex
	names map[history.Partition]string
}

func (t *tenures) assigned(_ context.Context, _ *kgo.Client, added map[string][]int32) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for topic, indexes := range added {
		for _, index := range indexes {
			t.names[history.Partition{Topic: topic, Index: index}] = t.fresh()
		}
	}
}

func (t *tenures) of(p history.Partition) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.names[p]
}

// share is a member of a group for some seconds. It commits what it has polled.
func (w *worker) share(group string, options ...kgo.Opt) {
	held := &tenures{worker: w, names: map[history.Partition]string{}}
	client := w.dial(w.fresh(), append(options,
		kgo.ConsumerGroup(group), kgo.ConsumeTopics(plain), kgo.DisableAutoCommit(), kgo.BlockRebalanceOnPoll(), kgo.OnPartitionsAssigned(held.assigned))...)
	defer client.CloseAllowingRebalance()
	for leave := time.Now().Add(time.Duration(4+w.random.IntN(16)) * time.Second); time.Now().Before(leave) && w.pause(40*time.Millisecond); {
		began := w.Recorder.Now()
		_, err := w.poll(client, pollTime, func(p history.Partition) history.Poll { return history.Poll{Consumer: held.of(p), Group: group} })
		if err == nil {
			ctx, cancel := w.step()
			err = client.CommitUncommittedOffsets(ctx)
			cancel()
		}
		client.AllowRebalance()
		w.report(began, err)
	}
}
