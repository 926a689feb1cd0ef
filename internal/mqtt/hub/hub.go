// Package hub brings the records of MQTT's logs to the subscribers of one broker.
//
// Each partition is read once, at its end, and each key is matched against one tree of all the subscribers' filters. A member whose queue
// is full, or that comes back from an absence, falls behind: it keeps only an offset, and a second reader brings it up to the first again.
// So nothing is dropped or stored twice, and nobody waits for a slow member.
//
// There is no index of keys. The second reader takes all members along that a chunk is good for, so that any number which come back
// together cost about two passes over what they have missed.
package hub

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/mqtt/topics"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/records"
)

// endsAtOnce bounds the partitions whose leaders are asked together.
const endsAtOnce = 16

// Config is what a hub takes from its broker.
type Config struct {
	Logs   records.Logs
	Watch  func() (*image.MetadataImage, <-chan struct{})
	Routes topics.Routes
	// MaxQueued bounds the messages that wait for a member.
	MaxQueued int
	Logger    *slog.Logger
	// Missed is told of each member whose next records were deleted before it had read them.
	Missed func()
}

// Places has an offset for each of some partitions. It is not changed once it is shared.
type Places map[records.Partition]int64

// Hub is safe for concurrent use, and so are its members.
type Hub struct {
	config   Config
	logs     []string
	life     context.Context
	end      context.CancelFunc
	running  sync.WaitGroup
	warnings notify.Warnings

	// asking is held while the leaders are asked for their ends, and for ends and endsRound. rounds counts the times that this has begun.
	asking    *semaphore.Weighted
	rounds    atomic.Uint64
	ends      Places
	endsRound uint64

	// mu is for the members and the feeds too.
	mu      sync.Mutex
	image   *image.MetadataImage
	feeds   map[records.Partition]*feed
	filters topics.Tree[[]*subscription]
	// members has those with a subscription.
	members       map[*Member]bool
	subscriptions int
}

// New returns a hub that reads nothing until it has a subscriber.
func New(config Config) *Hub {
	h := &Hub{
		config: config, logs: config.Routes.Logs(), asking: semaphore.NewWeighted(1),
		feeds: map[records.Partition]*feed{}, members: map[*Member]bool{},
	}
	h.life, h.end = context.WithCancel(context.Background())
	return h
}

// Run owns the feeds, until ctx ends.
func (h *Hub) Run(ctx context.Context) {
	defer h.running.Wait()
	for stopping := false; !stopping; {
		_, changed := h.config.Watch()
		h.mu.Lock()
		if stopping = ctx.Err() != nil; stopping {
			h.end()
		}
		h.followImage()
		h.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// partitions returns those of the logs, each with its topic's name.
func (h *Hub) partitions(img *image.MetadataImage) map[records.Partition]string {
	all := map[records.Partition]string{}
	for _, name := range h.logs {
		if topic := img.Topics().ByName(name); topic != nil {
			for index := range topic.PartitionCount() {
				all[records.Partition{Topic: topic.ID(), Index: index}] = name
			}
		}
	}
	return all
}

// followImage gives each partition a feed. One that appears while there are subscribers is new, and is read from its start. It needs mu.
func (h *Hub) followImage() {
	img, _ := h.config.Watch()
	if img == h.image || h.life.Err() != nil {
		return
	}
	h.image = img
	wanted := h.partitions(img)
	for partition, f := range h.feeds {
		if wanted[partition] == "" {
			f.stop()
			delete(h.feeds, partition)
		}
	}
	for partition, log := range wanted {
		if h.feeds[partition] == nil {
			h.feeds[partition] = h.startFeed(partition, log)
		}
	}
}

// Ends returns places that are past all which was acknowledged before the call. Callers that come together share one round of asking.
func (h *Hub) Ends(ctx context.Context) (Places, error) {
	before := h.rounds.Load()
	if err := h.asking.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer h.asking.Release(1)
	if h.endsRound > before {
		return h.ends, nil
	}
	var mu sync.Mutex
	round, ends := h.rounds.Add(1), Places{}
	img, _ := h.config.Watch()
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(endsAtOnce)
	for partition := range h.partitions(img) {
		group.Go(func() error {
			end, err := h.config.Logs.End(ctx, partition)
			mu.Lock()
			defer mu.Unlock()
			ends[partition] = end
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	h.ends, h.endsRound = ends, round
	return ends, nil
}

// Size counts the subscriptions, and the members that are behind in some partition.
func (h *Hub) Size() (subscriptions, behind int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	late := map[*Member]bool{}
	for _, f := range h.feeds {
		for m := range f.behind {
			late[m] = true
		}
	}
	return h.subscriptions, len(late)
}
