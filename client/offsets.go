package client

import (
	"cmp"
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/balsa/balsa/proto/apipb"
)

// searchesAtOnce bounds the offsets that one call looks for at a time.
const searchesAtOnce = 8

// Offsets returns, for each partition of a topic, the offset at which a reader with this start would begin.
func (c *Client) Offsets(ctx context.Context, topic string, start Start) ([]int64, error) {
	t, err := c.lookup.open(ctx, topic)
	if err != nil {
		return nil, err
	}
	defer c.lookup.release(t)
	layout := c.lookup.current(t)
	offsets, lane := make([]int64, len(layout.leaders)), c.pool.nextLane()
	searches, ctx := errgroup.WithContext(ctx)
	searches.SetLimit(searchesAtOnce)
	for i := range offsets {
		searches.Go(func() (err error) {
			request := &apipb.FindOffsetRequest{Partition: &apipb.ReplicaKey{TopicId: layout.id, Partition: int32(i)}, Timestamp: start.timestamp()}
			offsets[i], err = c.searchOffset(ctx, t, lane, request)
			return err
		})
	}
	if err := cmp.Or(searches.Wait(), layout.err); err != nil {
		return nil, fmt.Errorf("finding the offsets of %s: %w", topic, err)
	}
	return offsets, nil
}

// searchOffset is findOffset with retries.
func (c *Client) searchOffset(ctx context.Context, t *topic, lane int, request *apipb.FindOffsetRequest) (offset int64, err error) {
	err = c.retry(ctx, func(ctx context.Context) error {
		address, err := c.lookup.current(t).leader(request.Partition.Partition)
		if err == nil {
			offset, err = c.findOffset(ctx, slot{address, lane}, request)
		}
		return err
	})
	return offset, err
}

// findOffset returns -1 with an error.
func (c *Client) findOffset(ctx context.Context, at slot, request *apipb.FindOffsetRequest) (offset int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	offset = -1
	err = c.pool.call(ctx, at, func(ctx context.Context, c *connection) error {
		response, err := apipb.NewRecordServiceClient(c.rpc).FindOffset(ctx, request)
		if err = cmp.Or(err, errorOf(response.GetRefusal())); err == nil {
			offset = response.Offset
		}
		return err
	})
	return offset, err
}
