// Package retained keeps a broker's copy of MQTT's retained messages, by reading the compacted topic that they are written to.
package retained

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/mqtt/message"
	"github.com/balsa/balsa/internal/mqtt/topics"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/internal/topicname"
)

// Page is the most messages that a subscriber holds on to.
const Page = 16 << 10

// Config is what a store takes from its broker.
type Config struct {
	Logs     records.Logs
	Watch    func() (*image.MetadataImage, <-chan struct{})
	Routes   topics.Routes
	MaxBytes int64
	Logger   *slog.Logger
}

// Store is safe for concurrent use. It is empty until it runs.
type Store struct {
	config   Config
	reached  notify.Value[place]
	warnings notify.Warnings

	mu    sync.RWMutex
	tree  topics.Tree[*message.Message]
	count int
	bytes int64
	// expiring has the topics whose messages have an expiry.
	expiring map[string]bool
	swept    time.Time
}

type place struct {
	partition records.Partition
	offset    int64
}

// New returns an empty store.
func New(config Config) *Store { return &Store{config: config, expiring: map[string]bool{}} }

func partitionIn(img *image.MetadataImage) (_ records.Partition, found bool) {
	if topic := img.Topics().ByName(topicname.Retained); topic != nil {
		return records.Partition{Topic: topic.ID()}, true
	}
	return records.Partition{}, false
}

// Run follows the topic, once there is one, until ctx ends.
func (s *Store) Run(ctx context.Context) {
	for ctx.Err() == nil {
		img, changed := s.config.Watch()
		if partition, found := partitionIn(img); found {
			s.follow(ctx, partition)
			continue
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// follow ends, and forgets everything, if the topic is deleted or its log is cut.
func (s *Store) follow(ctx context.Context, partition records.Partition) {
	defer s.clear()
	for offset := int64(0); ; {
		s.reached.Set(place{partition, offset})
		chunk, err := s.config.Logs.Read(ctx, partition, offset)
		if err != nil || chunk.From < offset {
			return
		}
		s.mu.Lock()
		offset, err = chunk.Each(func(r batch.Record) bool { return s.take(partition, r) })
		s.sweep()
		if s.mu.Unlock(); err != nil {
			s.config.Logger.Error("skipping retained messages that cannot be read", "before", offset, "error", err)
		}
	}
}

func (s *Store) clear() {
	s.reached.Set(place{})
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tree, s.count, s.bytes, s.expiring = topics.Tree[*message.Message]{}, 0, 0, map[string]bool{}
}

// take needs mu, as do remove and sweep.
func (s *Store) take(from records.Partition, r batch.Record) bool {
	topic, valid := message.TopicOf(r.Key)
	if !valid {
		return true
	}
	// Publishers are refused at the limit, by what each broker has read. Wills and what is on its way can pass that, but not without end.
	if s.remove(topic); len(r.Value) > 0 && s.bytes/2 >= s.config.MaxBytes {
		s.config.Logger.Log(context.Background(), s.warnings.Level(), "a retained message is left out, since they have twice the bytes that they may", "offset", r.Offset)
	} else if len(r.Value) > 0 {
		m := message.FromRecord(from, r, topic, s.config.Routes.LogOf(topic))
		m.Size += treeBytes(topic)
		s.tree.Put(topic, m)
		if s.count, s.bytes = s.count+1, s.bytes+int64(m.Size); m.ExpirySeconds != nil {
			s.expiring[topic] = true
		}
	}
	return true
}

// treeBytes is about the most that a name adds to the tree.
func treeBytes(topic string) int { return len(topic) + 128*topics.Levels(topic) }

func (s *Store) remove(topic string) {
	if old, found := s.tree.Get(topic); found {
		s.tree.Delete(topic)
		delete(s.expiring, topic)
		s.count, s.bytes = s.count-1, s.bytes-int64(old.Size)
	}
}

// sweep frees the messages that have expired. They stay in the log, since a tombstone could overtake the topic's next message.
func (s *Store) sweep() {
	now := time.Now()
	if now.Sub(s.swept) < time.Second {
		return
	}
	s.swept = now
	for topic := range s.expiring {
		m, _ := s.tree.Get(topic)
		if _, expired := m.At(now); expired {
			s.remove(topic)
		}
	}
}

// Sync waits until the store has all that has been acknowledged, and returns an offset that is past that.
func (s *Store) Sync(ctx context.Context) (int64, error) {
	img, _ := s.config.Watch()
	partition, found := partitionIn(img)
	if !found {
		return 0, nil
	}
	end, err := s.config.Logs.End(ctx, partition)
	if err == nil {
		if _, late := s.reached.Await(ctx, func(p place) bool { return p.partition == partition && p.offset >= end }); late != nil {
			return 0, errors.New("the broker has yet to read the retained messages")
		}
	}
	return end, err
}

// Match returns, by topic and up to a page, the messages from before an offset that a filter matches, and whose topics come after a text.
func (s *Store) Match(filter, after string, before int64) (found []*message.Message) {
	s.mu.RLock()
	for m := range s.tree.NamesFor(filter) {
		if m.Topic > after && m.Offset < before {
			found = append(found, m)
		}
	}
	s.mu.RUnlock()
	slices.SortFunc(found, func(a, b *message.Message) int { return cmp.Compare(a.Topic, b.Topic) })
	if len(found) > Page {
		return slices.Clone(found[:Page])
	}
	return found
}

// HasRoom reports whether a topic may get a message of some size. What is on its way is not counted.
func (s *Store) HasRoom(topic string, size int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sweep()
	growth := size + treeBytes(topic)
	if old, found := s.tree.Get(topic); found {
		growth -= old.Size
	}
	return growth <= 0 || s.bytes+int64(growth) <= s.config.MaxBytes
}

// Size returns the messages, and what counts against the limit.
func (s *Store) Size() (count int, bytes int64) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.count, s.bytes
}
