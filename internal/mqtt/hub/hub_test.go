package hub

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/metatest"
	"github.com/balsa/balsa/internal/mqtt/topics"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/records"
)

const chunkRecords = 5

var only = records.Partition{Topic: metatest.ID(1)}

// fakeLog is one partition, whose reads each take a millisecond.
type fakeLog struct {
	records.Logs
	keys  notify.Value[[]string]
	reads atomic.Int64
}

func (l *fakeLog) add(keys ...string) { l.keys.Set(append(l.keys.Get(), keys...)) }

func (l *fakeLog) End(context.Context, records.Partition) (int64, error) {
	return int64(len(l.keys.Get())), nil
}

func (l *fakeLog) Read(ctx context.Context, _ records.Partition, offset int64) (records.Chunk, error) {
	keys, err := l.keys.Await(ctx, func(keys []string) bool { return int64(len(keys)) != offset })
	if err != nil || int64(len(keys)) < offset {
		return records.Chunk{From: int64(len(keys))}, err
	}
	l.reads.Add(1)
	time.Sleep(time.Millisecond)
	first := offset - offset%2 // a batch may begin before what is asked for
	builder := batch.NewBuilder(batch.Header{BaseOffset: first})
	for i := first; i < min(offset+chunkRecords, int64(len(keys))); i++ {
		builder.Add(batch.Record{Offset: i, Key: []byte(keys[i])})
	}
	b, err := builder.Finish(batch.Compression{})
	return records.Chunk{From: offset, Batches: b}, err
}

func start(t metatest.T, log *fakeLog) (_ *Hub, stop func()) {
	img := metatest.Image(t, metatest.CreateTopic(only.Topic, "mqtt", metatest.Partition(1))...)
	h := New(Config{
		Logs: log, Watch: func() (*image.MetadataImage, <-chan struct{}) { return img, nil }, Routes: topics.Routes{Default: "mqtt"},
		MaxQueued: 3, Logger: slog.New(slog.DiscardHandler), Missed: func() {},
	})
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { h.Run(ctx) })
	return h, func() { cancel(); running.Wait() }
}

func ends(h *Hub) Places {
	places, _ := h.Ends(context.Background())
	return places
}

func take(m *Member, most int) (offsets []int64) {
	m.Take(func(d *Delivery) bool {
		if most--; most >= 0 {
			offsets = append(offsets, d.Message.Offset)
		}
		return most >= 0
	})
	return offsets
}

func TestEverySessionGetsWhatFollowsItsSubscriptionsOnceAndInOrder(t *testing.T) {
	type session struct {
		member    *Member
		filters   []string
		want, got []int64
		// These are set while it is away.
		subscriptions []Subscription
		cursors       Places
	}
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			log := new(fakeLog)
			var hubs [2]*Hub
			for i := range hubs {
				h, stop := start(t, log)
				defer stop()
				hubs[i] = h
			}
			sessions := []*session{{}, {}, {}}
			online := func(s *session) *Member {
				if h := hubs[rapid.IntRange(0, 1).Draw(t, "broker")]; s.member == nil {
					if s.member = h.NewMember("", func() {}); len(s.subscriptions) > 0 {
						s.member.Resume(s.subscriptions, s.cursors, ends(h))
					}
				}
				return s.member
			}
			for range 60 {
				switch s := sessions[rapid.IntRange(0, 2).Draw(t, "session")]; rapid.IntRange(0, 5).Draw(t, "step") {
				case 0, 1:
					for _, key := range rapid.SliceOfN(rapid.SampledFrom([]string{"a/a", "a/b", "b/b", "c"}), 1, 9).Draw(t, "keys") {
						for _, s := range sessions {
							if slices.ContainsFunc(s.filters, func(filter string) bool { return topics.Matches(filter, key) }) {
								s.want = append(s.want, int64(len(log.keys.Get())))
							}
						}
						log.add(key)
					}
				case 2:
					filter := rapid.SampledFrom([]string{"a/#", "+/b", "c"}).Draw(t, "filter")
					m := online(s)
					m.Subscribe(Subscription{Filter: filter, QoS: 1}, ends(m.hub))
					s.filters = append(s.filters, filter)
				case 3:
					s.got = append(s.got, take(online(s), rapid.IntRange(0, 3).Draw(t, "taken"))...)
				case 4:
					s.subscriptions, s.cursors = online(s).State()
					s.member.Leave()
					s.member = nil
					for i := range s.subscriptions { // as if they had been stored
						s.subscriptions[i].Starts = maps.Clone(s.subscriptions[i].Starts)
					}
				case 5:
					time.Sleep(time.Duration(rapid.IntRange(1, 3).Draw(t, "pause")) * time.Millisecond)
				}
			}
			for _, s := range sessions {
				m := online(s)
				for more := true; more; {
					time.Sleep(time.Second)
					taken := take(m, 3)
					s.got, more = append(s.got, taken...), len(taken) > 0
				}
				require.Equal(t, s.want, s.got)
			}
			for _, h := range hubs {
				_, behind := h.Size()
				require.Zero(t, behind)
			}
		})
	})
}

func TestSessionsThatComeBackTogetherShareTheirReads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const chunks, sessions = 1000, 200
		log := new(fakeLog)
		log.add(slices.Repeat([]string{"other"}, chunks*chunkRecords)...)
		log.add("news")
		h, stop := start(t, log)
		defer stop()
		var members []*Member
		for i := range int64(sessions) {
			members = append(members, h.NewMember(fmt.Sprint(i), func() {}))
			members[i].Resume([]Subscription{{Filter: "news", QoS: 1}}, Places{only: i * 17}, ends(h))
		}
		late := h.NewMember("briefly away", func() {})
		late.Resume([]Subscription{{Filter: "news", QoS: 1}}, Places{only: chunks * chunkRecords}, ends(h))
		time.Sleep(3 * sessions * time.Millisecond)
		assert.Len(t, take(late, 3), 1, "it does not wait for the others to catch up")
		time.Sleep(time.Hour)
		for _, m := range members {
			require.Len(t, take(m, 3), 1)
		}
		assert.LessOrEqual(t, log.reads.Load(), int64(2*chunks+sessions))
	})
}

func TestOffsetsThatAreGivenOutAgainAreRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := new(fakeLog)
		h, stop := start(t, log)
		defer stop()
		m := h.NewMember("", func() {})
		m.Subscribe(Subscription{Filter: "early"}, ends(h))
		log.add("x", "x", "x", "x")
		m.Subscribe(Subscription{Filter: "late"}, ends(h))
		time.Sleep(time.Second)
		log.keys.Set([]string{"x"})
		time.Sleep(time.Second)
		log.add("early", "late")
		time.Sleep(time.Second)
		assert.Equal(t, []int64{1, 2}, take(m, 3))
	})
}
