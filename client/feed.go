package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/proto/apipb"
)

const (
	// fetchWait is how long a leader is asked to wait for records.
	fetchWait = 10 * time.Second
	// complaintPause is the time between two errors for one partition.
	complaintPause = time.Second
)

var errMoved = errors.New("the partition's leader has changed")

// feed fetches one partition into a queue.
type feed struct {
	*inbox
	topic *topic
	key   *apipb.ReplicaKey
	ctx   context.Context
	stop  context.CancelFunc

	// These are the goroutine's. While at.offset is negative, start says where to begin.
	at    place
	start Start
	// behind is the bytes to claim for the next fetch, or 0 if there may be nothing to fetch.
	behind int

	// done is the place after the last message that the caller has finished with. It needs the inbox's mu.
	done place
}

func (f *feed) failure(err error) error {
	return fmt.Errorf("reading partition %d of %s: %w", f.key.Partition, f.topic.name, err)
}

// run keeps trouble that may pass to itself, until that has lasted for the client's timeout.
func (f *feed) run() {
	var (
		pause backoff
		since time.Time
	)
	for f.ctx.Err() == nil {
		layout := f.client.lookup.current(f.topic)
		err := f.step(layout)
		if err == nil || f.ctx.Err() != nil {
			pause, since = backoff{}, time.Time{}
			continue
		}
		if since.IsZero() {
			since = time.Now()
		}
		wait := pause.next()
		if !passing(err) || time.Since(since) > f.client.options.Timeout {
			f.complain(err)
			wait, since = complaintPause, time.Time{}
		} else if !errors.Is(err, errMoved) {
			f.client.lookup.doubt()
		}
		_ = sleep(f.ctx, wait, layout.outdated)
	}
}

// complain reports whether the caller has had the error, and is therefore done with all before it.
func (f *feed) complain(err error) bool {
	return f.queue.deliver(f.ctx, &chunk{from: f, err: f.failure(err)})
}

// settleAt counts what comes before an offset as done. A group must store that too: its start may mean another place next time.
func (f *feed) settleAt(offset int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.at, f.behind, f.done = place{offset, -1}, 0, place{offset, -1}
}

func (f *feed) step(layout *layout) error {
	address, err := layout.leader(f.key.Partition)
	switch {
	case layout.err == nil && !bytes.Equal(layout.id, f.key.TopicId):
		return final{fmt.Errorf("%w: it has been deleted, and another has its name", ErrUnknownTopic)}
	case err != nil:
		return err
	case f.at.offset < 0:
		offset, err := f.client.findOffset(f.ctx, slot{address, f.lane}, f.startRequest())
		if err == nil {
			f.settleAt(offset)
		}
		return err
	}
	held := f.behind
	if held > 0 {
		if err := f.queue.awaitClaim(f.ctx, held); err != nil {
			return err
		}
	}
	began := time.Now()
	response, err := f.fetch(address, layout, &held)
	var c *chunk
	if err == nil && len(response.Data) > 0 {
		c, err = newChunk(f, f.at, response)
	}
	if c == nil {
		f.queue.release(held)
		if err != nil {
			return err
		}
		return f.withoutRecords(response, began)
	}
	f.queue.release(held - c.size)
	if f.behind = c.size; f.queue.deliver(f.ctx, c) {
		if f.at, f.behind = c.end, 0; f.at.offset < response.EndOffset {
			f.behind = max(f.share(), min(c.size, 1<<20))
		}
	}
	return nil
}

func (f *feed) startRequest() *apipb.FindOffsetRequest {
	return &apipb.FindOffsetRequest{Partition: f.key, Timestamp: f.start.timestamp(), Uncommitted: f.uncommitted}
}

// fetch raises held if more comes than was claimed. One that may have to wait claims nothing beforehand, and asks for little.
func (f *feed) fetch(address string, layout *layout, held *int) (*apipb.FetchResponse, error) {
	request := &apipb.FetchRequest{Partition: f.key, Offset: f.at.offset, MaxBytes: int32(*held), AtLeastOne: *held > 0, Uncommitted: f.uncommitted}
	if *held == 0 {
		request.MaxBytes, request.WaitMs = int32(f.share()), int32(fetchWait.Milliseconds())
	}
	if f.at.epoch >= 0 {
		request.LastEpoch = new(f.at.epoch)
	}
	call := &fetchCall{request: request, answer: make(chan *apipb.FetchResponse, 1), admit: func(size int) bool {
		admitted := size <= *held || f.queue.claim(*held, size-*held)
		if admitted {
			*held = max(*held, size)
		}
		return admitted
	}}
	conn := f.client.pool.get(slot{address, f.lane})
	defer f.client.pool.release(conn)
	defer conn.fetches.forget(conn.fetches.add(call))
	for {
		select {
		case response := <-call.answer:
			return response, nil
		case <-conn.ctx.Done():
			return nil, context.Cause(conn.ctx)
		case <-f.ctx.Done():
			return nil, f.ctx.Err()
		case <-layout.outdated:
		}
		layout = f.client.lookup.current(f.topic)
		if now, _ := layout.leader(f.key.Partition); now != address {
			return nil, errMoved
		}
	}
}

// withoutRecords takes an answer that has brought none.
func (f *feed) withoutRecords(response *apipb.FetchResponse, began time.Time) error {
	switch err := errorOf(response.Refusal); {
	case refused(err, kerr.OffsetOutOfRange):
		f.skipTo(min(max(f.at.offset, response.StartOffset), response.EndOffset),
			fmt.Sprintf("it has the offsets from %d to %d", response.StartOffset, response.EndOffset))
	case err != nil:
		return err
	case response.DivergedAt != nil:
		f.skipTo(*response.DivergedAt, fmt.Sprintf("those that were read from offset %d on were lost with its leader", *response.DivergedAt))
	case response.Size > 0: // there was no room
		f.behind = int(response.Size)
	case f.at.offset < response.EndOffset && f.behind == 0: // the next batch is larger than was asked for
		f.behind = f.share()
	case f.behind > 0:
		f.behind = 0
	case time.Since(began) < fetchWait/2: // the broker is too busy to wait
		_ = sleep(f.ctx, 100*time.Millisecond, nil)
	}
	return nil
}

func (f *feed) skipTo(offset int64, why string) {
	if f.complain(fmt.Errorf("%w: the reader stood at offset %d, and goes on from %d: %s", ErrRecordsLost, f.at.offset, offset, why)) {
		f.settleAt(offset)
	}
}
