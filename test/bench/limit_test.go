package bench

import (
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// chunkSize is that of a full batch.
const chunkSize = 1_000_000

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// machineLimit does the least that three replicas must: bytes go through loopback to a leader and on to two followers,
// and each checks their CRC and appends them to a file. The CPU leaves out the sender's, as the servers' does.
func machineLimit(tb testing.TB, size int) figures {
	ctx, cancel := context.WithTimeout(tb.Context(), patience)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	dir, chunks := tb.TempDir(), size/chunkSize
	var in, out [3]net.Conn
	for i := range in {
		out[i], in[i] = connectedPair(ctx, tb)
	}
	chunk := noise()[:chunkSize]
	binary.BigEndian.PutUint32(chunk, crc32.Checksum(chunk[4:], castagnoli))

	before, began := cpuOf(tb, unix.CLOCK_PROCESS_CPUTIME_ID), time.Now()
	for i, next := range []io.Writer{io.MultiWriter(out[1], out[2]), io.Discard, io.Discard} {
		group.Go(func() error { return bareReplica(in[i], chunks, filepath.Join(dir, strconv.Itoa(i)), next) })
	}
	var senders time.Duration
	group.Go(func() (err error) {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		before := cpuOf(tb, unix.CLOCK_THREAD_CPUTIME_ID)
		for i := 0; i < chunks && err == nil; i++ {
			_, err = out[0].Write(chunk)
		}
		senders = cpuOf(tb, unix.CLOCK_THREAD_CPUTIME_ID) - before
		return err
	})
	require.NoError(tb, group.Wait())
	elapsed, cpu, moved := time.Since(began), cpuOf(tb, unix.CLOCK_PROCESS_CPUTIME_ID)-before-senders, float64(chunks*chunkSize)

	require.NoError(tb, os.RemoveAll(dir))
	syscall.Sync()
	return figures{rowProduce: moved / elapsed.Seconds(), rowProduceCPU: cpu.Seconds() / moved}
}

// connectedPair returns the ends of a connection that is closed when the context ends.
func connectedPair(ctx context.Context, tb testing.TB) (dialled, accepted net.Conn) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(tb, err)
	defer listener.Close()
	dialled, err = net.Dial("tcp", listener.Addr().String())
	require.NoError(tb, err)
	accepted, err = listener.Accept()
	require.NoError(tb, err)
	context.AfterFunc(ctx, func() { _, _ = dialled.Close(), accepted.Close() })
	return dialled, accepted
}

func bareReplica(from io.Reader, chunks int, path string, next io.Writer) (err error) {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	chunk, onward := make([]byte, chunkSize), io.MultiWriter(file, next)
	for range chunks {
		if _, err := io.ReadFull(from, chunk); err != nil {
			return err
		}
		if crc32.Checksum(chunk[4:], castagnoli) != binary.BigEndian.Uint32(chunk) {
			return errors.New("a chunk has the wrong CRC")
		}
		if _, err := onward.Write(chunk); err != nil {
			return err
		}
	}
	return nil
}

func cpuOf(tb testing.TB, clock int32) time.Duration {
	var used unix.Timespec
	assert.NoError(tb, unix.ClockGettime(clock, &used))
	return time.Duration(used.Nano())
}

func TestTheMachinesLimitIsMeasured(t *testing.T) {
	limit := machineLimit(t, 5*chunkSize)
	assert.Positive(t, limit[rowProduce])
	assert.Positive(t, limit[rowProduceCPU])
}
