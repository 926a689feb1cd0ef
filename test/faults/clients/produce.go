package clients

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/balsa/balsa/test/faults/history"
)

// keysEach is how many keys a writer has in each partition of the compacted topic.
const keysEach = 30

// plan returns a send to some partition of a topic.
func (w *worker) plan(producer, topic string) *history.Send {
	send := &history.Send{Producer: producer, Partition: history.Partition{Topic: topic, Index: w.random.Int32N(partitions[topic])}}
	if topic == keyed {
		// The square makes some keys rare, so that they rest for longer than a tombstone is kept.
		share := w.random.Float64()
		send.Key, send.Tombstone = fmt.Sprint(w.name, "/", int(share*share*keysEach)), w.random.IntN(4) == 0
	}
	return send
}

// begin numbers a send, and records it as unknown.
func (w *worker) begin(send *history.Send) {
	send.Value, send.Began, send.Outcome = w.next(), w.Recorder.Now(), history.Unknown
	w.Recorder.With(func(h *history.History) { h.Sends = append(h.Sends, send) })
}

func (w *worker) end(send *history.Send, outcome history.Outcome, offset int64, err error) {
	w.Recorder.With(func(*history.History) {
		send.Ended, send.Outcome, send.Offset, send.Error = w.Recorder.Now(), outcome, offset, text(err)
	})
}

func encode(value int64) []byte { return fmt.Appendf(nil, "%040d", value) }

// decode finds a tombstone's value in its header.
func decode(r *kgo.Record) history.Record {
	digits := r.Value
	if digits == nil && len(r.Headers) == 1 {
		digits = r.Headers[0].Value
	}
	value, _ := strconv.ParseInt(string(digits), 10, 64) // 0 stands for anything else
	return history.Record{Offset: r.Offset, Value: value}
}

// send calls done when the outcome is recorded. The client may have tried more than once, so no error is definite.
func (w *worker) send(ctx context.Context, client *kgo.Client, send *history.Send, done func(error)) {
	w.begin(send)
	record := &kgo.Record{Topic: send.Partition.Topic, Partition: send.Partition.Index, Value: encode(send.Value)}
	if send.Key != "" {
		record.Key = []byte(send.Key)
	}
	if send.Tombstone {
		record.Value, record.Headers = nil, []kgo.RecordHeader{{Key: "value", Value: record.Value}}
	}
	client.Produce(ctx, record, func(r *kgo.Record, err error) {
		if err == nil {
			w.end(send, history.Done, r.Offset, nil)
		} else {
			w.end(send, history.Unknown, 0, err)
		}
		done(err)
	})
}

// produce is an idempotent producer that has many sends in flight, and repeats each until it is acknowledged. No fault
// may make it give up.
func (w *worker) produce() {
	name := w.fresh()
	client := w.dial(name, kgo.ProducerBatchCompression(pick(w.random, []kgo.CompressionCodec{kgo.NoCompression(), kgo.SnappyCompression(), kgo.Lz4Compression()})))
	defer client.Close()
	var failed atomic.Bool
	for !failed.Load() && w.pause(10*time.Millisecond) {
		topic := pick(w.random, []string{plain, plain, keyed, trimmed})
		for range 1 + w.random.IntN(4) {
			send := w.plan(name, topic)
			w.send(w.life, client, send, func(err error) {
				if w.report(send.Began, err); err != nil && !failed.Swap(true) && w.life.Err() == nil {
					w.alarm(err)
				}
			})
		}
	}
	_ = client.Flush(w.life) // what is left stays unknown
}
