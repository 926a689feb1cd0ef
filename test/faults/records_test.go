package faults

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/balsa/balsa/internal/inspect"
	"github.com/balsa/balsa/internal/kafkatest"
	"github.com/balsa/balsa/test/internal/procs"
)

func TestRecordsSurviveKillsOfTheLeader(t *testing.T) {
	t.Parallel()
	for shape, settings := range map[procs.Shape][]string{procs.Apart: nil, procs.Combined: {"flush.messages", "1"}} {
		t.Run(string(shape), func(t *testing.T) {
			l := newLedger(t, procs.Start(t, shape, nil), settings...)
			l.survive(func() {
				for range 6 {
					victim := l.leader()
					victim.Kill()
					l.awaitProgress()
					victim.Start()
				}
			})
		})
	}
}

func TestRecordsSurviveARollingRestart(t *testing.T) {
	t.Parallel()
	l := newLedger(t, procs.Start(t, procs.Combined, nil))
	l.survive(func() {
		for _, n := range l.Nodes {
			n.Terminate()
			assert.NotContains(t, n.Output(), "stopping without")
			l.awaitProgress()
			n.Start()
			l.AwaitHealthy()
			assert.NotContains(t, n.Output(), "level=ERROR")
		}
	})
}

func TestRecordsSurviveHarmToOneBroker(t *testing.T) {
	t.Parallel()
	l := newLedger(t, procs.Start(t, procs.OneController, nil))
	harms := []struct {
		name string
		stop func(*procs.Process)
		harm func(n *procs.Node)
		says string
	}{
		{"a wiped disk", (*procs.Process).Kill, func(n *procs.Node) { require.NoError(t, os.RemoveAll(n.Dir)) }, " is ready"},
		{"unsynced data lost", (*procs.Process).Kill, func(n *procs.Node) { l.forgetUnsynced(n) }, " is ready"},
		{"a deleted folder", (*procs.Process).Terminate, func(n *procs.Node) { require.NoError(t, os.RemoveAll(l.folder(n, 0))) }, "its folder is missing"},
		{"a deleted segment", (*procs.Process).Terminate, func(n *procs.Node) { require.NoError(t, os.Remove(l.segments(n, 0)[0])) }, "a log is damaged"},
	}
	for _, h := range harms {
		t.Log(h.name)
		var victim *procs.Node
		l.survive(func() {
			for len(l.segments(l.leader(), 0)) < 3 {
				l.awaitProgress()
			}
			victim = l.leader()
			h.stop(victim.Process)
			h.harm(victim)
			victim.Start()
			l.AwaitHealthy()
		})
		assert.Contains(t, victim.Output(), h.says)
	}
}

// forgetUnsynced does to a killed broker what a power cut may. It has not been up for long enough to sync.
func (l *ledger) forgetUnsynced(n *procs.Node) {
	for partition := range ledgerPartitions {
		segments := l.segments(n, partition)
		last := segments[len(segments)-1]
		info, err := os.Stat(last)
		require.NoError(l.t, err)
		require.NoError(l.t, os.Truncate(last, info.Size()/2))
	}
}

func TestRecordsSurviveTheDeathOfEverything(t *testing.T) {
	t.Parallel()
	l := newLedger(t, procs.Start(t, procs.Apart, nil))
	for round := range 3 {
		l.survive(func() {
			for _, n := range l.Nodes {
				n.Signal(syscall.SIGKILL)
			}
			for _, n := range l.Nodes {
				n.Kill()
			}
			if round > 0 { // so that the election must tell the logs apart
				l.forgetUnsynced(l.Brokers()[round])
			}
			for _, n := range l.Nodes {
				n.Start()
			}
		})
	}
}

func TestAWipedBrokerThatWasLastInSyncCostsTheOthersNothing(t *testing.T) {
	t.Parallel()
	l := newLedger(t, procs.Start(t, procs.OneController, nil), "min.insync.replicas", "1")
	l.during(func() {})
	for _, n := range l.Brokers() {
		n.Terminate()
	}
	last := l.Brokers()[2]
	require.NoError(t, os.RemoveAll(last.Dir))
	last.Start()
	procs.Eventually(t, func() error {
		if !strings.Contains(last.Output(), " is ready") {
			return errors.New("the wiped broker is not ready")
		}
		return nil
	})
	for _, n := range l.Brokers(last) {
		n.Start()
	}
	l.survive(func() {})
}

func TestADamagedLeaderIsHealedFromTheOthers(t *testing.T) {
	t.Parallel()
	l := newLedger(t, procs.Start(t, procs.OneController, nil))
	l.during(func() {})
	victim := l.leader()
	file, err := os.OpenFile(l.segments(victim, 0)[0], os.O_WRONLY, 0)
	require.NoError(t, err)
	_, err = file.WriteAt([]byte("damage"), 5000)
	require.NoError(t, errors.Join(err, file.Close()))
	time.Sleep(time.Second) // until the broker no longer trusts its memory of the write

	l.checkRecords()
	assert.Contains(t, victim.Output(), "a log is damaged")
	l.survive(func() { assert.NotEqual(t, victim, l.leader()) })
	assert.Contains(t, l.Balsa("image", "why", "/topics/ledger/0"), fmt.Sprintf("broker %d withdrew from partition ledger/0", victim.ID))
}

// The disk holds the metadata too, and something else than the broker takes its last byte.
func TestABrokerOutlivesAFullDisk(t *testing.T) {
	t.Parallel()
	c := procs.Start(t, procs.OneController, nil)
	victim := c.Brokers()[0]
	victim.Terminate()
	victim.DiskBytes = 256 << 20
	victim.Start()
	c.AwaitHealthy()
	l, filler := newLedger(t, c), filepath.Join(dirOf(victim), "filler")
	l.during(func() {})
	file, err := os.Create(filler)
	require.NoError(t, err)
	_, err = io.Copy(file, io.LimitReader(zeros{}, int64(victim.DiskBytes)))
	require.ErrorIs(t, errors.Join(err, file.Close()), syscall.ENOSPC)

	l.during(func() {})
	admin := kafkatest.Dial(t, victim.Address())
	for i := range 100 { // more than the journal's last block has room for
		require.NoError(t, admin.SetConfig(t.Context(), ledgerTopic, "retention.ms", strconv.Itoa(1e9+i)))
	}
	img, err := victim.Image()
	require.NoError(t, err)
	for index, p := range img.Topics().ByName(ledgerTopic).Partitions() {
		assert.False(t, p.ISR.Contains(victim.ID), "partition %d", index)
	}
	assert.Contains(t, victim.Output(), "without a journal")

	require.NoError(t, os.Remove(filler))
	c.AwaitHealthy()
	l.survive(func() {})
	procs.Eventually(t, func() error {
		if onDisk, err := inspect.FromDir(dirOf(victim)); err != nil || onDisk.Image.Provenance() != c.AwaitHealthy().Provenance() {
			return errors.Join(errors.New("the journal is behind"), err)
		}
		return nil
	})
}

type zeros struct{}

func (zeros) Read(b []byte) (int, error) {
	clear(b)
	return len(b), nil
}

func TestRecordsFlowWhileAllControllersAreDown(t *testing.T) {
	t.Parallel()
	l := newLedger(t, procs.Start(t, procs.Apart, map[string]string{"broker.heartbeat.interval.ms": "100", "broker.session.timeout.ms": "3000"}))
	for _, n := range l.Nodes[:3] {
		n.Kill()
	}
	l.during(func() { // a producer that has never connected
		for _, n := range l.Brokers() {
			procs.Eventually(t, func() error {
				if !strings.Contains(n.Output(), "heartbeats are failing") {
					time.Sleep(100 * time.Millisecond)
					return fmt.Errorf("broker %d has not missed the controllers", n.ID)
				}
				return nil
			})
		}
	})
	l.checkRecords()
	l.checkReplicas()
}

func TestPartitionsCostFewFiles(t *testing.T) {
	t.Parallel()
	const empty, written = 100_000, 10_000
	c := procs.StartWithin(t, procs.OneController, 1024)
	admin, before := kafkatest.Dial(t, c.Brokers()[0].Address()), c.Brokers()[0].OpenFiles()
	require.NoError(t, admin.CreateTopic(t.Context(), "empty", empty, 3))
	c.AwaitHealthy()
	for _, n := range c.Brokers() {
		assert.Less(t, n.OpenFiles(), before+16, "only the streams between the brokers are new")
		assert.NoDirExists(t, filepath.Join(n.Dir, "partitions"))
	}
	require.NoError(t, admin.DeleteTopic(t.Context(), "empty"))

	require.NoError(t, admin.CreateTopic(t.Context(), "written", written, 3))
	c.AwaitHealthy()
	ctx, cancel := context.WithTimeout(t.Context(), 3*procs.Patience)
	defer cancel()
	var records []*kgo.Record
	for p := range written {
		records = append(records, &kgo.Record{Topic: "written", Partition: int32(p), Value: []byte(strconv.Itoa(p))})
	}
	require.NoError(t, dialBrokers(t, c, kgo.ProduceRequestTimeout(procs.Patience)).ProduceSync(ctx, records...).FirstErr())

	restarted := c.Brokers()[0]
	restarted.Kill()
	assert.NotContains(t, restarted.Output(), "level=ERROR")
	restarted.Start()
	c.AwaitHealthy()
	reader := dialBrokers(t, c, kgo.ConsumeTopics("written"))
	for read := 0; read < written; {
		fetches := reader.PollFetches(ctx)
		require.NoError(t, fetches.Err(), "after %d records", read)
		for r := range fetches.RecordsAll() {
			require.Equal(t, strconv.Itoa(int(r.Partition)), string(r.Value))
			require.Zero(t, r.Offset)
			read++
		}
	}
	for _, n := range c.Brokers() {
		assert.Less(t, n.OpenFiles(), 512)
		assert.NotContains(t, n.Output(), "level=ERROR")
	}
}
