package storage

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/records"
)

func TestProducersAreHeldToTheirOrder(t *testing.T) {
	r := newRig(t, small)
	refused := func(code *kerr.Error, b batch.Batch) {
		t.Helper()
		_, err := r.Append(0, b)
		refusal, _ := errors.AsType[*nodepb.Error](err)
		require.EqualValues(t, code.Code, refusal.GetCode(), "%v", err)
	}
	// A new producer begins anywhere, and its numbers wrap (KAFKA-7692).
	r.add(sequenced(7, 1, math.MaxInt32-2, "a=1", "a=2"))
	r.add(sequenced(7, 1, math.MaxInt32, "a=3", "a=4"))
	r.add(sequenced(7, 1, 1, "a=5"))
	for _, restart := range []func(){func() {}, func() { r.cutPower(func() bool { return true }) }, r.reopen} {
		restart()
		require.Equal(t, Appended{2, 4, 1, true}, r.add(sequenced(7, 1, math.MaxInt32, "a=3", "a=4")))
		refused(kerr.OutOfOrderSequenceNumber, sequenced(7, 1, math.MaxInt32, "a=3"))
		refused(kerr.OutOfOrderSequenceNumber, sequenced(7, 1, 3, "a=7"))
		refused(kerr.OutOfOrderSequenceNumber, sequenced(7, 2, 2, "a=6"))
		refused(kerr.InvalidProducerEpoch, sequenced(7, 0, 2, "a=6"))
	}
	require.Equal(t, Appended{5, 6, 1, false}, r.add(sequenced(7, 2, 0, "a=6")))

	follower := newRig(t)
	follower.follow(r, 1000)
	require.True(t, follower.add(sequenced(7, 2, 0, "a=6")).Repeated)
}

func TestSilentProducersAndOldSegmentsExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, func(s *Settings) {
			s.ProducerExpiryMs, s.RetentionMs, s.DeleteDelayMs = time.Hour.Milliseconds(), 2*time.Hour.Milliseconds(), 600_000
		})
		r.run(t)
		r.add(sequenced(7, 0, 0, "a=1"))
		r.Commit(r.add(plain(nowMs(), "a=2")).End)
		span := must(r.Read(0, 2, 1000, true))
		time.Sleep(59 * time.Minute)
		require.Len(t, r.Producers(), 1)
		time.Sleep(time.Hour)
		require.Empty(t, r.Producers())
		require.Zero(t, r.Position().Start)

		time.Sleep(7 * time.Minute)
		require.Equal(t, Position{2, 2, 2, records.EpochEnd{Offset: 2}, 0}, r.Position())
		require.Len(t, split(must(span.AppendTo(nil))), 2, "a reader may finish")
		time.Sleep(10 * time.Minute)
		_, err := span.AppendTo(nil)
		require.ErrorIs(t, err, ErrMoved)
		require.Empty(t, r.names(r.folder, deletedSuffix))
		require.Equal(t, Health{}, r.Health())
	})
}

func TestSegmentsRollByAge(t *testing.T) {
	r := newRig(t, func(s *Settings) { s.SegmentMs = 10 })
	r.fill(25)
	require.Equal(t, []string{"00000000000000000000.log", "00000000000000000011.log", "00000000000000000022.log"}, r.names(r.folder, dataSuffix))
}

// KAFKA-6975.
func TestFollowerCopiesALogThatStartsInsideABatch(t *testing.T) {
	leader, follower := newRig(t), newRig(t)
	leader.add(plain(1, "a=1"))
	leader.add(plain(1, "a=2", "a=3", "a=4"))
	leader.fill(1)
	require.NoError(t, leader.MoveStart(0, 3))
	follower.follow(leader, 1000)
	follower.reopen()
	require.Equal(t, leader.Position(), follower.Position())
	require.Equal(t, leader.all(), follower.all())
}

// KAFKA-6361 and KAFKA-10706: each replica has an epoch that the other lacks, and one in which it wrote nothing.
func TestTruncationByEpochEndsInIdenticalLogs(t *testing.T) {
	a, b := newRig(t), newRig(t)
	a.lead(1)
	a.fill(5)
	b.follow(a, 1000)
	a.fill(5)
	b.lead(2)
	b.fill(3)
	a.lead(3)
	a.fill(4)
	a.lead(4)
	b.lead(5)
	b.fill(9)
	a.lead(5)
	for range 2 {
		shared := b.EpochEnd(a.Position().End.Epoch)
		require.NoError(t, a.Truncate(5, min(shared.Offset, a.EpochEnd(shared.Epoch).Offset)))
	}
	a.follow(b, 1000)
	require.Equal(t, b.all(), a.all())
	require.Equal(t, records.EpochEnd{Epoch: 2, Offset: 8}, a.EpochEnd(4))
}

func TestBadCopiesStoreNothing(t *testing.T) {
	r := newRig(t)
	r.lead(2)
	r.add(plain(1, "a=1", "a=2"))
	want, next := r.all(), placed(2, 2, "a=3")
	for name, batches := range map[string][]byte{
		"torn":           slices.Concat(next, next[:65]),
		"overlapping":    placed(1, 2, "a=2", "a=3"),
		"going back":     slices.Concat(next, next),
		"an older epoch": placed(2, 1, "a=3"),
		"a newer epoch":  placed(2, 3, "a=3"),
	} {
		require.ErrorIs(t, r.Copy(2, 2, batches), batch.ErrCorrupt, name)
	}
	require.ErrorIs(t, r.Copy(2, 3, placed(3, 2, "a=4")), ErrGap)
	require.ErrorIs(t, r.Copy(1, 2, next), ErrFenced)
	require.ErrorIs(t, r.Truncate(1, 0), ErrFenced)
	require.Equal(t, want, r.all())
}

func TestSpanIsSentOverTCP(t *testing.T) {
	l := onRealDisk(t, t.TempDir(), unconfigured)
	var want []byte
	for i := range 40 {
		b := plain(1, fmt.Sprint(i, "=", strings.Repeat("v", 400<<10)))
		if must(l.Append(0, b)); i > 0 {
			want = append(want, b...)
		}
	}
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	// send returns what arrives, and does something when the first byte has. The span is more than the buffers hold.
	send := func(meanwhile func()) ([]byte, error) {
		client := must(net.Dial("tcp", listener.Addr().String()))
		defer client.Close()
		server, span, done := must(listener.Accept()), must(l.Read(1, 40, math.MaxInt, true)), make(chan error)
		require.NoError(t, server.(*net.TCPConn).SetWriteBuffer(64<<10))
		go func() {
			_, err := span.WriteTo(server)
			done <- cmp.Or(err, server.Close())
		}()
		first := must(io.ReadAll(io.LimitReader(client, 1)))
		meanwhile()
		var rest []byte
		var reading sync.WaitGroup
		reading.Go(func() { rest, _ = io.ReadAll(client) })
		err := <-done
		reading.Wait()
		return append(first, rest...), err
	}
	got, err := send(func() {})
	require.NoError(t, err)
	require.True(t, bytes.Equal(want, got))

	got, err = send(func() {
		require.NoError(t, l.Truncate(0, 39))
		must(l.Append(0, plain(1, "other="+strings.Repeat("w", 500<<10))))
	})
	require.ErrorIs(t, err, ErrMoved)
	require.True(t, bytes.HasPrefix(want, got))
}

// Each record names its offset and its epoch, so a reader can tell whatever it should not have been given.
func TestReadersWritersAndTheBackgroundAtOnce(t *testing.T) {
	r := newRig(t)
	r.config = Config{MaxOpenFiles: 2, RetentionInterval: time.Millisecond, CleanerBackoff: time.Millisecond, ScrubInterval: time.Millisecond}
	r.reopen()
	r.configure(func(s *Settings) {
		small(s)
		s.FlushMessages, s.RetentionBytes, s.Compact = 3, 3000, true
	})
	stop, done := r.run(t), make(chan struct{})
	var group sync.WaitGroup
	repeat := func(work func()) {
		group.Go(func() {
			for {
				select {
				case <-done:
					return
				case <-time.After(50 * time.Microsecond):
					work()
				}
			}
		})
	}
	for _, maxBytes := range []int{1, 1000} {
		repeat(func() {
			at := r.Position()
			span, err := r.Read((at.Start+at.End.Offset)/2, at.End.Offset, maxBytes, true)
			var served []byte
			if span != nil {
				served, err = span.AppendTo(nil)
			}
			_, searching := r.FindTime(at.HighWatermark)
			for _, err := range []error{err, searching} {
				assert.True(t, err == nil || errors.Is(err, ErrMoved), "%v", err)
			}
			for _, record := range recordsOf(split(served), 0) {
				assert.Equal(t, fmt.Sprint(record.Offset, "@", record.LeaderEpoch), record.value)
			}
		})
	}
	repeat(func() {
		r.writeBack()
		r.Producers()
		r.store.Directories()
	})
	for epoch := range int32(60) {
		r.lead(epoch)
		for range 20 {
			end := r.Position().End.Offset
			r.add(plain(end, fmt.Sprint(end%7, "=", end, "@", epoch)))
			r.Commit(end - 8)
		}
		require.NoError(t, r.Truncate(epoch, r.Position().End.Offset-int64(epoch%8)))
		time.Sleep(time.Millisecond)
	}
	close(done)
	group.Wait()
	stop()
	require.Equal(t, Health{}, r.Health())
	want := r.all()
	r.reopen()
	require.True(t, r.intact)
	require.Equal(t, want, r.all())
}
