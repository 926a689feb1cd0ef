package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/records"
)

const originForms = "beginning, end, an offset, -N for N before the end, a time (2027-01-15T12:04:31Z), or a time ago (-10m)"

// origin is where a consumer begins in each partition.
type origin struct {
	// flag is the one that gave it.
	flag string
	// offset counts back from the end if fromEnd is set.
	offset  int64
	fromEnd bool
	// time, unless it is zero, is used in place of the offset.
	time time.Time
}

// isEnd also takes the word of Kafka's tools.
func isEnd(text string) bool { return text == "end" || text == "latest" }

func parseOrigin(flag, text string, now time.Time) (origin, error) {
	if text == "beginning" || text == "earliest" || isEnd(text) {
		return origin{fromEnd: isEnd(text)}, nil
	}
	rest, back := strings.CutPrefix(text, "-")
	if offset, err := strconv.ParseUint(rest, 10, 63); err == nil {
		return origin{flag: flag, offset: int64(offset), fromEnd: back}, nil
	}
	if ago, err := time.ParseDuration(rest); err == nil && back && ago >= 0 {
		return origin{time: now.Add(-ago)}, nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", time.DateOnly} {
		if at, err := time.Parse(layout, text); err == nil && at.After(now) {
			return origin{}, fmt.Errorf("--%s %s: that time is still to come", flag, text)
		} else if err == nil {
			return origin{time: at}, nil
		}
	}
	return origin{}, fmt.Errorf("--%s takes %s, and got %q", flag, originForms, text)
}

// offsetRange is from start up to, but without, end.
type offsetRange struct{ start, end int64 }

// locate returns what each partition now holds from the origin on.
func (o origin) locate(ctx context.Context, c *topicClient, partitions []int32, timeout time.Duration) (map[int32]offsetRange, error) {
	// The ends come first, so that a record which arrives meanwhile is after them.
	ends, err := c.listOffsets(ctx, partitions, records.Latest, timeout)
	if err != nil {
		return nil, err
	}
	first := records.Earliest
	if !o.time.IsZero() {
		first = max(o.time.UnixMilli(), 0)
	}
	starts, err := c.listOffsets(ctx, partitions, first, timeout)
	if err != nil {
		return nil, err
	}
	ranges, furthest := map[int32]offsetRange{}, int64(0)
	for index, end := range ends {
		start := min(o.offset, end)
		if o.fromEnd {
			start = end - start
		} else if starts[index] < 0 { // nothing is as late as the time
			start = end
		}
		ranges[index], furthest = offsetRange{max(start, starts[index]), end}, max(furthest, end)
	}
	if !o.fromEnd && o.offset > furthest {
		return nil, fmt.Errorf("--%s %d is past the end, which is at offset %d", o.flag, o.offset, furthest)
	}
	return ranges, nil
}

// listOffsets asks the leaders for the offsets at a timestamp, and goes on trying until the timeout.
func (c *topicClient) listOffsets(ctx context.Context, partitions []int32, timestamp int64, timeout time.Duration) (map[int32]int64, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	offsets, reasons := map[int32]int64{}, map[int32]error{}
	for attempt := 0; ; attempt++ {
		wanted := kmsg.ListOffsetsRequestTopic{Topic: c.topic}
		for _, index := range partitions {
			if _, found := offsets[index]; !found {
				wanted.Partitions = append(wanted.Partitions,
					kmsg.ListOffsetsRequestTopicPartition{Partition: index, CurrentLeaderEpoch: records.NoEpoch, Timestamp: timestamp})
			}
		}
		if len(wanted.Partitions) == 0 {
			return offsets, nil
		}
		if attempt >= unknownTopicTries {
			if _, err := c.countPartitions(ctx); errors.Is(err, kerr.UnknownTopicOrPartition) {
				return nil, c.deleted()
			}
		}
		if attempt > 0 {
			select {
			case <-time.After(retryPause):
			case <-ctx.Done():
				index := wanted.Partitions[0].Partition
				return nil, c.stuck("partition %d could not be read within %s: %w", index, timeout,
					plainly(cmp.Or(reasons[index], errors.New("no leader answers"))))
			}
		}
		request := kmsg.NewPtrListOffsetsRequest()
		if request.Topics = append(request.Topics, wanted); c.stable {
			request.IsolationLevel = readCommitted
		}
		for _, shard := range c.RequestSharded(ctx, request) {
			response, answered := shard.Resp.(*kmsg.ListOffsetsResponse)
			if !answered || shard.Err != nil {
				continue
			}
			for _, topic := range response.Topics {
				for _, p := range topic.Partitions {
					if reasons[p.Partition] = kerr.ErrorForCode(p.ErrorCode); p.ErrorCode == 0 {
						offsets[p.Partition] = p.Offset
					}
				}
			}
		}
	}
}

func (c *topicClient) countPartitions(ctx context.Context) (int32, error) {
	topic, err := c.describe(ctx)
	return int32(len(topic.Partitions)), err
}

func (c *topicClient) describe(ctx context.Context) (topic kmsg.MetadataResponseTopic, _ error) {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &c.topic}}
	response, err := request.RequestWith(ctx, c)
	if err != nil {
		return topic, err
	}
	topic, err = only(response.Topics)
	return topic, errors.Join(err, kerr.ErrorForCode(topic.ErrorCode))
}
