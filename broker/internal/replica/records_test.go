package replica

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/metatest"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/internal/vfs/vfstest"
	"github.com/balsa/balsa/proto/metadatapb"
)

// This file has what tests need to write and read partition 0 of orders.

var first = records.Partition{Topic: orders}

// trio starts brokers 1 to 3, of which the first leads.
func (c *cluster) trio(settings ...string) (one, two, three *broker) {
	c.commit(create(metatest.Partition(1, 2, 3))...)
	c.set(settings...)
	return c.start(1), c.start(2), c.start(3)
}

func (c *cluster) set(settings ...string) {
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		c.commit(image.Config{Resource: image.TopicResource("orders"), Key: key, Value: value}.Record())
	}
}

// elect begins a leader epoch. The leader is the first of the ISR.
func (c *cluster) elect(isr ...int32) {
	c.commit(metatest.Patch(orders, &metadatapb.PartitionPatch{Leader: &isr[0], Isr: metatest.Brokers(isr...)}, 0))
}

// kill stops a broker, and returns its disk as a killed process leaves it.
func (c *cluster) kill(b *broker) *vfstest.Disk {
	synctest.Wait()
	disk := b.disk.AfterCrash(func() bool { return true })
	b.stop()
	c.with(func() { delete(c.brokers, b.config.BrokerID) })
	return disk
}

func (c *cluster) restart(id int32, disk *vfstest.Disk) *broker {
	b := c.startOn(id, disk)
	c.stall(b, false)
	time.Sleep(2 * maxRedialPause)
	synctest.Wait()
	return b
}

func batchOf(h batch.Header, values ...string) []byte {
	h.FirstTimestamp = time.Now().UnixMilli()
	builder := batch.NewBuilder(h)
	for i, value := range values {
		builder.Add(batch.Record{Offset: int64(i), Timestamp: h.FirstTimestamp, Value: []byte(value)})
	}
	built, _ := builder.Finish(batch.Compression{})
	return built
}

func plain(values ...string) []byte {
	return batchOf(batch.Header{ProducerID: batch.NoProducer}, values...)
}

// write appends one batch with acks=all, and returns where the outcome arrives.
func (c *cluster) write(b *broker, sent []byte) <-chan error {
	c.t.Helper()
	outcome := make(chan error, 1)
	if appended, err := b.Append(first, sent, true); err != nil {
		outcome <- err
	} else {
		c.group.Go(func() {
			ctx, cancel := context.WithTimeout(c.t.Context(), 10*lagTime)
			defer cancel()
			outcome <- appended.Wait(ctx)
		})
	}
	synctest.Wait()
	return outcome
}

// store writes a batch, which must be committed without any time passing.
func (c *cluster) store(b *broker, values ...string) {
	c.t.Helper()
	outcome := c.write(b, plain(values...))
	require.Len(c.t, outcome, 1, "the batch is not committed")
	require.NoError(c.t, <-outcome)
}

// scribble appends a batch with acks=1.
func (c *cluster) scribble(b *broker, values ...string) {
	c.t.Helper()
	_, err := b.Append(first, plain(values...), false)
	require.NoError(c.t, err)
	synctest.Wait()
}

func (c *cluster) status(b *broker) records.Status {
	synctest.Wait()
	status, err := b.Status(first)
	require.NoError(c.t, err)
	return status
}

// contents shows a replica's records from its start, committed or not, as VALUE@EPOCH.
func (c *cluster) contents(b *broker) string {
	c.t.Helper()
	status, shown := c.status(b), []string{}
	log, _ := b.findLog(first)
	for at := status.StartOffset; at < status.End.Offset; {
		span, err := log.Read(at, math.MaxInt64, 1, true)
		require.NoError(c.t, err)
		bytes, err := span.AppendTo(nil)
		require.NoError(c.t, err)
		require.NoError(c.t, batch.Batch(bytes).Each(func(r batch.Record) bool {
			if r.Offset >= at {
				shown = append(shown, fmt.Sprintf("%.10s@%d", r.Value, batch.Batch(bytes).Header().LeaderEpoch))
			}
			return true
		}))
		at = span.End()
	}
	return strings.Join(shown, " ")
}

func (c *cluster) wantContents(want string, brokers ...*broker) {
	c.t.Helper()
	for _, b := range brokers {
		assert.Equal(c.t, want, c.contents(b), "broker %d", b.config.BrokerID)
	}
}

func reading(offset int64) records.ReadRequest {
	return records.ReadRequest{Partition: first, Offset: offset, LeaderEpoch: records.NoEpoch, LastEpoch: records.NoEpoch, MaxBytes: 1 << 20}
}

func (c *cluster) wantCode(want *kerr.Error, err error) {
	c.t.Helper()
	refusal, _ := errors.AsType[*nodepb.Error](err)
	assert.Equal(c.t, want, kerr.TypedErrorForCode(int16(refusal.GetCode())), "%v", err)
}

func errorOf[T any](_ T, err error) error { return err }
