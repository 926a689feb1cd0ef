package storage

import (
	"cmp"
	"context"
	"fmt"
	"hash/maphash"
	"maps"
	"math"

	"github.com/balsa/balsa/internal/batch"
)

const (
	// keyBytes is the most that a key takes in a keyMap, just after the map has grown.
	keyBytes = 64
	// passBytes is how much a pass reads or writes at a time.
	passBytes = 1 << 20
	// farthestHorizon leaves room for the differences between it and the records' timestamps.
	farthestHorizon = math.MaxInt64 / 2
)

// keyMap has the latest offset of each key. Keys are known by 128 bits of hash, seeded anew for each pass so
// that nobody can choose two that collide.
type keyMap struct {
	seeds   [2]maphash.Seed
	offsets map[[2]uint64]int64
	room    int
}

func newKeyMap(bytes int64) *keyMap {
	return &keyMap{[2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}, map[[2]uint64]int64{}, int(max(bytes/keyBytes, 1))}
}

func (m *keyMap) hash(key []byte) [2]uint64 {
	return [2]uint64{maphash.Bytes(m.seeds[0], key), maphash.Bytes(m.seeds[1], key)}
}

// put reports whether there was room.
func (m *keyMap) put(key []byte, offset int64) bool {
	hash := m.hash(key)
	if len(m.offsets) >= m.room {
		if _, known := m.offsets[hash]; !known {
			return false
		}
	}
	m.offsets[hash] = offset
	return true
}

// pass is one compaction of a log's first segments. It maps the keys that are new since the last, as many as fit,
// and then rewrites the segments, oldest first. So a tombstone never goes before what it deletes.
type pass struct {
	log      *Log
	settings *Settings
	views    []*view
	now      int64
	// expires is unset if tombstones and markers must stay even after their time.
	expires bool
	// lastBatches has the base offset of each producer's last committed batch, or else of its last marker.
	lastBatches map[int64]bool
	// unsettled has the producers of whom the log remembers nothing that is committed. If that is cut off, an earlier batch is their last again.
	unsettled map[int64]bool
	transactionWatch

	keys *keyMap
	// The keys are those from offset from up to offset to.
	from, to int64
	// swept is the end of the last batch that has lost its tombstones or its marker.
	swept  int64
	buffer []byte
}

// newPass needs mu.
func (l *Log) newPass(settings *Settings, segments []*segment, now int64) *pass {
	p := &pass{
		log: l, settings: settings, now: now, expires: !l.outOfSync, lastBatches: map[int64]bool{}, unsettled: map[int64]bool{},
		transactionWatch: transactionWatch{holding: map[int64]bool{}},
		keys:             newKeyMap(l.store.config.CleanerBufferBytes), from: l.cleaned, to: segments[len(segments)-1].End,
	}
	for _, s := range segments {
		p.views = append(p.views, l.view(s))
	}
	for _, producer := range l.producers {
		base, last := producer.LastMarker, producer.LastMarker
		for _, sent := range producer.Batches[:producer.Count] {
			if base, last = sent.BaseOffset, sent.BaseOffset+int64(sent.LastDelta); last < l.highWatermark { // a cut takes whole batches
				break
			}
		}
		p.lastBatches[base], p.unsettled[producer.ID] = true, last >= l.highWatermark
	}
	return p
}

func (p *pass) run(ctx context.Context) error {
	l := p.log
	if p.from == 0 { // recovery takes a compacted segment for proof that there was a checkpoint
		if err := l.flush(); err != nil {
			return err
		}
		if err := l.store.fs.SyncDir(l.folder); err != nil {
			return cmp.Or(p.views[0].holds(), err)
		}
	}
	if err := p.mapKeys(ctx); err != nil {
		return err
	}
	for rest := p.views; len(rest) > 0 && rest[0].Base < p.to; {
		group := p.nextGroup(rest)
		rest = rest[len(group):]
		holding := maps.Clone(p.holding)
		changes, err := p.changes(ctx, group)
		if err == nil && changes {
			p.holding = holding
			err = p.rewrite(ctx, group)
		}
		if err != nil {
			return err
		}
	}
	l.writing.Lock()
	defer l.writing.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := p.views[0].holds(); err != nil {
		return err
	}
	l.cleaned = max(l.cleaned, p.to)
	l.soil(0)
	return nil
}

// each visits a segment's batches from an offset on, verified, for as long as visit returns true.
func (p *pass) each(ctx context.Context, v *view, offset int64, visit func(batch.Batch) (bool, error)) error {
	for offset < v.End {
		if err := p.watch(v); err != nil {
			return err
		}
		span, err := v.span(offset, v.End, passBytes, true, true)
		if err = p.log.judge(v, err); err == nil {
			p.buffer, err = span.AppendTo(p.buffer[:0])
		}
		for rest := p.buffer; err == nil && len(rest) > 0; {
			var b batch.Batch
			if b, rest, err = batch.Cut(rest); err != nil {
				break
			}
			if more, err := visit(b); err != nil {
				return fmt.Errorf("the batch at offset %d: %w", b.Header().BaseOffset, err)
			} else if !more {
				return nil
			}
		}
		if err != nil {
			return err
		}
		if offset = span.End(); ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
	return nil
}

// mapKeys lowers to if the map fills up.
func (p *pass) mapKeys(ctx context.Context) error {
	room := true
	for _, v := range p.views {
		err := p.each(ctx, v, max(p.from, v.Base), func(b batch.Batch) (bool, error) {
			if p.void(b.Header()) {
				return true, nil
			}
			err := b.Each(func(r batch.Record) bool {
				if room = r.Offset < p.from || r.Key == nil || p.keys.put(r.Key, r.Offset); !room {
					p.to = r.Offset
				}
				return room
			})
			return room, err
		})
		if err != nil || !room {
			return err
		}
	}
	return nil
}

// nextGroup returns the first segments, as many as are sure to fit into one.
func (p *pass) nextGroup(views []*view) []*view {
	var size, entries int64
	var aborts int32
	for i, v := range views {
		size, entries, aborts = size+v.Size, entries+v.Entries+int64(len(v.pending)), aborts+v.Aborts
		if i > 0 && (v.Base >= p.to || size > p.settings.SegmentBytes || aborts > maxAborts || entries*entrySize > p.settings.IndexBytes) {
			return views[:i]
		}
	}
	return views
}

// changes reports whether rewriting some segments would do any good.
func (p *pass) changes(ctx context.Context, group []*view) (changes bool, err error) {
	if len(group) > 1 {
		return true, nil
	}
	v := group[0]
	err = p.each(ctx, v, v.Base, func(b batch.Batch) (bool, error) {
		fate, err := p.decide(b, v, v.End)
		changes = fate.dropped || fate.rebuilt
		return !changes, err
	})
	return changes, err
}

// fate is what becomes of a batch.
type fate struct {
	dropped, rebuilt bool
	// header is the rebuilt batch's. With expired set, its tombstones go, or its marker.
	header           batch.Header
	expired, aborted bool
	// held is set for the marker of a transaction that still has a batch.
	held bool
}

func (p *pass) keeps(r batch.Record, f *fate) bool {
	switch {
	case f.header.Attributes.Has(batch.Control):
		return !f.expired
	case f.aborted:
		return false
	case r.Offset >= p.to:
		return true
	}
	return r.Key != nil && p.keys.offsets[p.keys.hash(r.Key)] <= r.Offset && (r.Value != nil || !f.expired)
}

// decide gives the fate of each batch of a segment in turn, in a group that ends at an offset.
func (p *pass) decide(b batch.Batch, v *view, end int64) (f fate, err error) {
	h := b.Header()
	defer func() { p.passed(h, !f.dropped) }()
	marker := h.Attributes.Has(batch.Control)
	if f.held = marker && p.holding[h.ProducerID]; f.held || h.BaseOffset >= p.to {
		return f, nil
	}
	// A tombstone's time runs, and runs out, only in passes that have dropped what it deletes.
	mapped, stamped := h.End() <= p.to, h.Attributes.Has(batch.DeleteHorizon)
	f = fate{header: h, expired: p.expires && mapped && stamped && h.FirstTimestamp <= p.now, aborted: p.void(h)}
	kept, tombstones, first := int32(0), false, batch.NoTimestamp
	err = b.Each(func(r batch.Record) bool {
		if p.keeps(r, &f) {
			if kept++; kept == 1 {
				first = r.Timestamp
			}
			tombstones = tombstones || r.Value == nil || marker
		}
		return true
	})
	switch {
	case !tombstones:
		f.header.Attributes, f.header.FirstTimestamp = h.Attributes&^batch.DeleteHorizon, first
	case mapped && !stamped:
		f.header.Attributes |= batch.DeleteHorizon
		f.header.FirstTimestamp = p.now + min(p.settings.DeleteRetentionMs, farthestHorizon)
	}
	if kept > 0 && !h.Attributes.Has(batch.LogAppendTime) {
		f.header.MaxTimestamp = batch.NoTimestamp // the builder finds it
	}
	// Followers learn from the batches alone where a producer stands and where an epoch begins, and a segment's
	// last batch says where the next begins. Those stay, if only as headers.
	needed := p.lastBatches[h.BaseOffset] || p.unsettled[h.ProducerID] || v.epochs.at(h.BaseOffset-1) != h.LeaderEpoch || h.End() == end
	f.dropped = kept == 0 && !needed
	f.rebuilt = !f.dropped && (kept < h.Count || f.header.Attributes != h.Attributes)
	return f, err
}

// filter returns what is left of a batch, or nil.
func (p *pass) filter(b batch.Batch, f fate) (batch.Batch, error) {
	if f.dropped {
		return nil, nil
	} else if !f.rebuilt {
		return b, nil
	}
	builder := batch.NewBuilder(f.header)
	err := b.Each(func(r batch.Record) bool {
		if p.keeps(r, &f) {
			builder.Add(r)
		}
		return true
	})
	if err == nil {
		b, err = builder.Finish(batch.Compression{Codec: f.header.Attributes.Codec()})
	}
	if err == nil && len(b) > batch.MaxSize {
		err = fmt.Errorf("it would grow to %d bytes", len(b))
	}
	return b, err
}
