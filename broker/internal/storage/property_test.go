package storage

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/records"
)

// machine does random things to a log and to its model, under faults, and compares them.
type machine struct {
	*rig
	t      *rapid.T
	model  model
	random *rand.Rand
	serial int
	// anonymous is set if no batch has a producer, and compacting while the log may change by compaction.
	anonymous, compacting bool
	// floor is the offset below which the log is not truncated.
	floor int64
}

func newMachine(t *rapid.T) *machine {
	m := &machine{rig: newRig(t), t: t, random: rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))}
	m.config.MaxOpenFiles = oneOf(t, "files", 1, 100)
	m.resize()
	t.Cleanup(func() { _ = m.store.Close(false) })
	return m
}

func oneOf[T any](t *rapid.T, label string, values ...T) T {
	return rapid.SampledFrom(values).Draw(t, label)
}

// between is uniform, whereas rapid's numbers cluster at the low end.
func (m *machine) between(least, most int64) int64 { return least + m.random.Int64N(most-least+1) }

func (m *machine) actions() map[string]func() {
	return map[string]func(){
		"append": m.append, "append some": func() { m.several(m.append) }, "copy": m.copy, "repeat": m.repeat,
		"commit": m.commit, "truncate": m.truncate, "restart": m.restart, "move start": m.moveStart, "retain": m.retainSome,
		"sync": m.sync, "write back": m.writeBack, "reopen": m.reopen, "crash": m.crash, "resize": m.resize,
		"elect": func() { m.lead(m.epoch + int32(m.between(1, 2))) },
		"wait":  func() { time.Sleep(time.Duration(m.between(1, 2000)) * time.Millisecond) },
	}
}

func (m *machine) repeatActions(actions map[string]func()) {
	steps := map[string]func(*rapid.T){"": func(*rapid.T) { m.check() }}
	for name, action := range actions {
		steps[name] = func(*rapid.T) { action() }
	}
	m.t.Repeat(steps)
}

func TestLogMatchesItsModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			m := newMachine(t)
			for range 2 {
				m.repeatActions(m.actions())
			}
		})
	})
}

func (m *machine) several(action func()) {
	for range m.between(2, 8) {
		action()
	}
}

func (m *machine) resize() {
	m.configure(func(s *Settings) {
		s.SegmentBytes = oneOf[int64](m.t, "segment.bytes", 300, 1, 700, 1<<30)
		s.IndexInterval = oneOf[int64](m.t, "index.interval.bytes", 0, 150, 4096)
		s.IndexBytes = oneOf[int64](m.t, "segment.index.bytes", 1<<20, 3*entrySize)
		s.DeleteDelayMs = oneOf[int64](m.t, "file.delete.delay.ms", 0, 1000)
	})
}

// newBatch makes the batch that could follow a model's, at an offset.
func (m *machine) newBatch(after model, offset int64) batch.Batch {
	h := batch.Header{BaseOffset: offset, LeaderEpoch: m.epoch, ProducerID: m.between(-1, 2), FirstTimestamp: nowMs(), MaxTimestamp: -1}
	if sent := after.sent()[h.ProducerID]; m.anonymous {
		h.ProducerID = batch.NoProducer
	} else if len(sent) > 0 {
		last := sent[len(sent)-1].Header()
		h.ProducerEpoch, h.BaseSequence = last.ProducerEpoch, batch.AddToSequence(last.LastSequence(), 1)
		if m.between(0, 9) == 0 {
			h.ProducerEpoch, h.BaseSequence = h.ProducerEpoch+1, 0
		}
	} else {
		h.BaseSequence = math.MaxInt32 - int32(m.between(0, 9))
	}
	b := batch.NewBuilder(h)
	for i := range m.between(1, 3) {
		m.serial++
		r := batch.Record{Offset: offset + i, Timestamp: nowMs() - m.between(0, 50), Key: []byte{byte(m.between('a', 'f'))}}
		if m.between(0, 4) > 0 {
			r.Value = fmt.Append(nil, m.serial)
		}
		b.Add(r)
	}
	return must(b.Finish(batch.Compression{Codec: []batch.Codec{batch.Uncompressed, batch.Snappy}[m.between(0, 1)]}))
}

func (m *machine) append() {
	b := m.newBatch(m.model, m.model.end())
	m.attempt(func() error {
		sent := slices.Clone(b)
		sent.Place(0, 0)
		appended, err := m.Append(m.epoch, sent)
		if h := b.Header(); err == nil {
			require.Equal(m.t, Appended{Base: h.BaseOffset, End: h.End(), MaxTimestamp: h.MaxTimestamp}, appended)
		}
		return err
	}, m.model.with(b))
}

func (m *machine) repeat() {
	sent := m.model.sent()[m.between(0, 2)]
	if len(sent) == 0 {
		return
	}
	age := int(m.between(1, min(int64(len(sent)), keptBatches+1)))
	b := sent[len(sent)-age]
	appended, err := m.Append(m.epoch, slices.Clone(b))
	if age > keptBatches {
		require.ErrorContains(m.t, err, "is due to send")
		return
	}
	require.NoError(m.t, err)
	require.Equal(m.t, Appended{b.Header().BaseOffset, b.Header().End(), b.Header().MaxTimestamp, true}, appended)
}

// copy sends some batches that the log has, and some more, with gaps now and then.
func (m *machine) copy() {
	after, live := m.model, m.model.from(m.model.start)
	sent := live[max(0, len(live)-int(m.between(0, 2))):]
	for range m.between(1, 4) {
		b := m.newBatch(after, after.end()+max(0, m.between(-15, 3)))
		after, sent = after.with(b), append(sent, b)
	}
	m.attempt(func() error { return m.Copy(m.epoch, m.model.end(), join(sent)) }, after)
}

func (m *machine) commit() {
	offset := m.between(m.model.highWatermark, m.model.end()+4)
	m.Commit(offset)
	m.model.highWatermark = min(offset, m.model.end())
}

func (m *machine) truncate() {
	offset := max(m.floor, m.model.end()-m.between(0, oneOf[int64](m.t, "depth", 3, 10, 30)))
	m.attempt(func() error { return m.Truncate(m.epoch, offset) }, m.model.truncated(offset))
}

func (m *machine) restart() {
	if m.between(0, 3) == 0 {
		offset := max(0, m.model.end()+m.between(-9, 9))
		m.attempt(func() error { return m.Restart(m.epoch, offset) }, emptyModel(offset))
	}
}

func (m *machine) moveStart() {
	offset := m.model.start + m.between(0, 12)
	m.attempt(func() error { return m.MoveStart(m.epoch, offset) }, m.model.startingAt(offset))
}

func (m *machine) retainSome() {
	ms, size := oneOf[int64](m.t, "retention.ms", -1, 500, 3000), oneOf[int64](m.t, "retention.bytes", -1, 0, 500, 1500)
	m.configure(func(s *Settings) { s.RetentionMs, s.RetentionBytes = ms, size })
	start, left := m.model.start, m.Bytes()
	for _, s := range m.segments {
		left -= s.Size
		old := ms >= 0 && nowMs()-s.newest() > ms
		if large := size >= 0 && left >= size; s.End > m.model.highWatermark || !old && !large {
			break
		}
		start = s.End
	}
	m.attempt(func() error {
		m.retain()
		return m.Health().Failure
	}, m.model.startingAt(start))
}

func (m *machine) sync() {
	m.attempt(func() error {
		m.syncNow()
		return m.Health().Failure
	}, m.model.synced())
}

func (m *machine) writeBack() {
	m.attempt(func() error {
		m.Log.writeBack()
		if err := m.Health().Failure; err != nil {
			return err
		}
		return m.dir.writeManifest()
	}, m.model.synced())
}

func (m *machine) reopen() {
	m.rig.reopen()
	require.True(m.t, m.intact)
	m.model = m.model.synced()
}

// failFrom makes the disk fail after some operations: once, or for good. The result says whether it has.
func (m *machine) failFrom(count int64, once bool) *bool {
	failed := new(bool)
	m.disk.Fail(func(op, _ string) error {
		if once && (*failed || op == "read") {
			return nil
		}
		if count--; count >= 0 {
			return nil
		}
		*failed = true
		return syscall.EIO
	})
	return failed
}

// attempt makes a change, and now and then has the disk fail or the broker crash in the middle of it.
func (m *machine) attempt(change func() error, after model) {
	fault := oneOf(m.t, "fault", "", "", "", "", "", "", "error", "crash", "crash")
	if fault == "" {
		require.NoError(m.t, change())
		m.model = m.allowCompaction(after, m.all())
		return
	}
	failed := m.failFrom(m.between(0, oneOf[int64](m.t, "operations", 4, 12, 30)), fault == "error")
	outcomes := []model{after}
	if err := change(); err != nil {
		require.True(m.t, *failed, "%v", err)
		after.durable = min(after.durable, max(m.model.durable, after.start))
		outcomes = []model{m.model, after}
	}
	if fault == "crash" {
		m.crashInto(outcomes...)
		return
	}
	m.disk.Fail(nil)
	if m.Health().Damage != nil { // a segment could not be opened, which the next start finds not to last
		m.crashInto(outcomes...)
		return
	}
	require.NoError(m.t, m.Mend(m.epoch, false))
	if m.Health().Incomplete && len(after.history) == 0 && after.end() > m.Position().End.Offset { // a failed restart
		m.Accept()
		require.NoError(m.t, m.checkpointNow())
	}
	m.adopt(false, outcomes)
}

func (m *machine) crash() { m.crashInto(m.model) }

// crashInto kills the process or cuts the power, perhaps again while it recovers.
func (m *machine) crashInto(outcomes ...model) {
	powerCut := false
	for store := m.store; ; {
		require.NoError(m.t, store.Close(false))
		if m.disk.Fail(nil); rapid.Bool().Draw(m.t, "power cut") {
			odds := oneOf[int64](m.t, "survival", 0, 5, 8)
			m.disk, powerCut = m.disk.AfterCrash(func() bool { return m.between(0, 9) < odds }), true
		}
		if m.between(0, 3) > 0 {
			break
		}
		m.failFrom(m.between(0, 30), false)
		store = m.newStore()
		_, _ = store.Open(false)
	}
	m.open(false)
	m.adopt(powerCut, outcomes)
}

// adopt requires that the log is one of some outcomes, less what may be lost, and goes on from that.
func (m *machine) adopt(powerCut bool, outcomes []model) {
	require.Equal(m.t, Health{}, m.Health())
	at, content := m.Position(), m.all()
	var least int64 = math.MaxInt64
	for _, outcome := range outcomes {
		if powerCut {
			least = min(least, outcome.durable)
		} else {
			least = min(least, outcome.end())
		}
	}
	require.GreaterOrEqual(m.t, at.End.Offset, least, "records are lost")
	for _, outcome := range outcomes {
		kept := m.allowCompaction(outcome.below(at.End.Offset), content)
		if kept.is(at.Start, at.End.Offset, content) && slices.Equal(kept.producers(), m.Producers()) {
			require.LessOrEqual(m.t, at.HighWatermark, outcome.highWatermark)
			m.model = kept
			m.model.highWatermark, m.model.durable = at.HighWatermark, min(kept.durable, m.synced)
			return
		}
	}
	require.Equal(m.t, outcomes[0].below(at.End.Offset).producers(), m.Producers())
	require.Fail(m.t, "the log is not what it was before the fault, nor what it should have become", "%+v", at)
}

func (m *machine) check() {
	want, at := m.model, m.Position()
	require.Equal(m.t, Health{}, m.Health())
	require.Equal(m.t, []int64{want.start, want.highWatermark, want.end(), want.end()}, []int64{at.Start, at.HighWatermark, at.Settled, at.End.Offset})
	require.Equal(m.t, join(want.from(want.start)), m.all())
	require.Equal(m.t, want.producers(), m.Producers())
	m.checkRead()
	for _, timestamp := range []int64{records.MaxTimestamp, nowMs() - m.between(0, 60), nowMs() - m.between(0, 4000)} {
		require.Equal(m.t, want.findTime(timestamp), must(m.FindTime(timestamp)), "timestamp %d", timestamp)
	}
	if live := want.from(want.start); len(live) > 0 {
		some := live[m.between(0, int64(len(live)-1))].Header()
		require.Equal(m.t, some.LeaderEpoch, m.EpochAt(some.End()-1))
		require.Equal(m.t, live[len(live)-1].Header().LeaderEpoch, at.End.Epoch)
		for epoch := live[0].Header().LeaderEpoch; epoch <= m.epoch; epoch++ {
			require.Equal(m.t, want.epochEnd(epoch), m.EpochEnd(epoch))
		}
	}
	if want.start > 0 {
		_, err := m.Read(want.start-1, want.end(), 1, true)
		require.ErrorIs(m.t, err, ErrMoved)
	}
}

// checkRead wants all that fits, as far as the segment goes.
func (m *machine) checkRead() {
	offset := m.between(m.model.start, m.model.end())
	limit, maxBytes, atLeastOne := m.between(offset, m.model.end()), int(m.between(0, 600)), m.between(0, 1) == 0
	var want []byte
	var end int64
	for i, b := range m.model.from(offset) {
		h := b.Header()
		fits := len(want)+h.Size <= maxBytes || i == 0 && atLeastOne
		if h.End() > limit || !fits || i > 0 && m.segments[m.segmentAt(end)].Base == end {
			break
		}
		want, end = append(want, b...), h.End()
	}
	span, err := m.Read(offset, limit, maxBytes, atLeastOne)
	require.NoError(m.t, err)
	if want == nil {
		require.Nil(m.t, span)
		return
	}
	require.Equal(m.t, want, must(span.AppendTo(nil)))
	require.Equal(m.t, end, span.End())
}
