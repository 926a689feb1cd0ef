package interop

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/balsa/balsa/test/internal/procs"
)

// counter follows a topic in which each key's values must be 1, 2, 3 and so on, for a reader of committed records.
type counter struct {
	*stage
	topic     string
	reader    *kgo.Client
	counts    map[string]int
	positions map[int32]int64
}

func (s *stage) newCounter(topic string) *counter {
	return &counter{stage: s, topic: topic, counts: map[string]int{}, positions: map[int32]int64{}, reader: s.client(
		kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(), kgo.FetchMaxWait(200*time.Millisecond))}
}

func (c *counter) poll() {
	ctx, cancel := context.WithTimeout(c.t.Context(), 100*time.Millisecond)
	defer cancel()
	for record := range c.reader.PollFetches(ctx).RecordsAll() {
		c.positions[record.Partition] = record.Offset + 1
		if key := string(record.Key); !record.Attrs.IsControl() {
			c.counts[key]++
			require.Equal(c.t, fmt.Sprint(c.counts[key]), string(record.Value), "%s, at offset %d of partition %d", key, record.Offset, record.Partition)
		}
	}
}

// await reads until every key has come as far as wanted, and fails if one of the writers exits.
func (c *counter) await(want map[string]int, writers ...*procs.Process) {
	c.t.Helper()
	defer c.explainFailure()
	procs.Eventually(c.t, func() error {
		for _, writer := range writers {
			require.True(c.t, writer.Running(), "the writer has exited")
		}
		c.poll()
		for key, count := range want {
			if c.counts[key] < count {
				return fmt.Errorf("%s has come to %d, and not to %d", key, c.counts[key], count)
			}
		}
		return nil
	})
}

// drain reads to the end of the topic, and returns the counts.
func (c *counter) drain() map[string]int {
	c.t.Helper()
	procs.Eventually(c.t, func() error {
		c.poll()
		ends, err := c.admin.ListEndOffsets(c.t.Context(), c.topic)
		err = errors.Join(err, ends.Error())
		ends.Each(func(end kadm.ListedOffset) {
			if at := c.positions[end.Partition]; at < end.Offset {
				err = fmt.Errorf("partition %d of %s has been read up to %d of %d", end.Partition, c.topic, at, end.Offset)
			}
		})
		return err
	})
	return c.counts
}

// awaitNoOpenTransaction waits until a reader of committed records can reach the end of every partition.
func (s *stage) awaitNoOpenTransaction(topics ...string) {
	s.t.Helper()
	procs.Eventually(s.t, func() error {
		ends, err := s.admin.ListEndOffsets(s.t.Context(), topics...)
		if err = errors.Join(err, ends.Error()); err != nil {
			return err
		}
		require.Len(s.t, ends, len(topics))
		stable, err := s.admin.ListCommittedOffsets(s.t.Context(), topics...)
		err = errors.Join(err, stable.Error())
		ends.Each(func(end kadm.ListedOffset) {
			if last, _ := stable.Lookup(end.Topic, end.Partition); last.Offset < end.Offset {
				err = fmt.Errorf("partition %d of %s is stable up to %d of %d", end.Partition, end.Topic, last.Offset, end.Offset)
			}
		})
		return err
	})
}
