package client

import (
	"bytes"
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/balsa/balsa/proto/apipb"
)

// ReaderOptions sets up a reader. The zero value reads a whole topic from its start.
type ReaderOptions struct {
	// Partitions are those to read. With none the reader has all, and reads those that are added later from their start.
	Partitions []int32
	// Offsets says where to begin in some partitions, and Start in the others.
	Offsets map[int32]int64
	Start   Start
	// Uncommitted also reads the records of transactions that are open or were aborted.
	Uncommitted bool
}

// Reader reads a topic by itself, and leaves no trace in the cluster. It gives each partition's records in order.
// One goroutine at a time may read, and any may close it.
type Reader struct {
	inbox *inbox
	close func()
}

// NewReader returns a reader that stands where the options say: one at [Latest] gets all that is sent from now on. Close it.
func (c *Client) NewReader(ctx context.Context, topic string, options ReaderOptions) (*Reader, error) {
	t, err := c.lookup.open(ctx, topic)
	if err != nil {
		return nil, err
	}
	in := c.newInbox(options.Uncommitted)
	r := &Reader{in, sync.OnceFunc(func() {
		in.close()
		c.lookup.release(t)
	})}
	if err := r.begin(ctx, t, options); err != nil {
		r.Close()
		return nil, fmt.Errorf("reading %s: %w", topic, err)
	}
	return r, nil
}

func (r *Reader) begin(ctx context.Context, t *topic, options ReaderOptions) error {
	in := r.inbox
	layout, partitions := in.client.lookup.current(t), slices.Compact(slices.Sorted(slices.Values(options.Partitions)))
	if len(partitions) == 0 {
		for i := range layout.leaders {
			partitions = append(partitions, int32(i))
		}
	}
	for _, p := range slices.AppendSeq(slices.Clone(partitions), maps.Keys(options.Offsets)) {
		if _, err := layout.leader(p); err != nil && !passing(err) {
			return fmt.Errorf("partition %d: %w", p, err)
		}
		if _, read := slices.BinarySearch(partitions, p); !read || options.Offsets[p] < 0 {
			return fmt.Errorf("the offset for partition %d is negative, or that is not among those to read", p)
		}
	}
	var feeds []*feed
	placing, ctx := errgroup.WithContext(ctx)
	placing.SetLimit(searchesAtOnce)
	for _, p := range partitions {
		f := in.newFeed(t, &apipb.ReplicaKey{TopicId: layout.id, Partition: p}, place{-1, -1}, options.Start)
		if offset, given := options.Offsets[p]; given {
			f.at.offset = offset
		} else if options.Start.latest { // the others mean the same later
			placing.Go(func() error { return f.place(ctx) })
		}
		feeds = append(feeds, f)
	}
	if err := placing.Wait(); err != nil {
		return err
	}
	for _, f := range feeds {
		f.launch()
	}
	if len(options.Partitions) == 0 {
		in.spawn(func() { r.addPartitions(t, layout) })
	}
	return nil
}

// place finds where a feed begins, before it is launched.
func (f *feed) place(ctx context.Context) error {
	offset, err := f.client.searchOffset(ctx, f.topic, f.lane, f.startRequest())
	if err == nil {
		f.at = place{offset, -1}
	}
	return err
}

func (r *Reader) addPartitions(t *topic, first *layout) {
	in := r.inbox
	for layout, count := first, len(first.leaders); ; {
		select {
		case <-layout.outdated:
		case <-in.ctx.Done():
			return
		}
		for layout = in.client.lookup.current(t); bytes.Equal(layout.id, first.id) && count < len(layout.leaders); count++ {
			in.newFeed(t, &apipb.ReplicaKey{TopicId: first.id, Partition: int32(count)}, place{-1, -1}, Earliest()).launch()
		}
	}
}

// Next waits for a message. It rides out leader changes, and reports a broker's absence only once that has lasted for the client's
// timeout. No error but [ErrClosed] ends the reader: a later call goes on where it stood.
func (r *Reader) Next(ctx context.Context) (Message, error) { return r.inbox.next(ctx) }

// Messages yields what Next returns, up to and including the error for the end of ctx or of the reader.
func (r *Reader) Messages(ctx context.Context) iter.Seq2[Message, error] {
	return r.inbox.messages(ctx)
}

// Close frees what the reader has fetched ahead.
func (r *Reader) Close() { r.close() }
