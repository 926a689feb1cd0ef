package console

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/inspect"
	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/internal/security/acl"
)

// These bound a page of records.
const (
	maxRecords    = 50
	maxValueBytes = 16 << 10
	maxKeyBytes   = 512
	maxHeaders    = 20
	fetchBytes    = 256 << 10
	maxFetches    = 64
	inflatedBytes = 4 << 20
)

type recordPage struct {
	Start int64 `json:"start"`
	End   int64 `json:"end"`
	// Stable is where the first open transaction begins, or else End.
	Stable int64 `json:"stable"`
	// From is where the reading began, and Next where it would go on.
	From    int64    `json:"from"`
	Next    int64    `json:"next"`
	Records []record `json:"records"`
}

type record struct {
	Offset int64 `json:"offset"`
	TimeMs int64 `json:"time"`
	// Key and Value are nil where the record has null.
	Key         *excerpt      `json:"key"`
	Value       *excerpt      `json:"value"`
	Headers     [][2]*excerpt `json:"headers"`
	HeaderCount int           `json:"header_count"`
}

// excerpt is the start of Size bytes, in hexadecimal unless it is text.
type excerpt struct {
	Text string `json:"text"`
	Size int    `json:"size"`
	Hex  bool   `json:"hex"`
	Cut  bool   `json:"cut"`
}

func excerptOf(data []byte, limit int) *excerpt {
	if data == nil {
		return nil
	}
	end := min(len(data), limit)
	for back := 1; back < utf8.UTFMax && end < len(data) && !utf8.RuneStart(data[end]); back++ {
		end--
	}
	text := string(data[:end])
	if utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return unicode.IsControl(r) && !unicode.IsSpace(r) && r != '\x1b' }) {
		return &excerpt{text, len(data), false, end < len(data)}
	}
	end = min(len(data), limit/3)
	return &excerpt{fmt.Sprintf("% x", data[:end]), len(data), true, end < len(data)}
}

func recordOf(r *kgo.Record) record {
	shown := record{r.Offset, r.Timestamp.UnixMilli(), excerptOf(r.Key, maxKeyBytes), excerptOf(r.Value, maxValueBytes), [][2]*excerpt{}, len(r.Headers)}
	for _, h := range r.Headers[:min(len(r.Headers), maxHeaders)] {
		shown.Headers = append(shown.Headers, [2]*excerpt{excerptOf([]byte(h.Key), maxKeyBytes), excerptOf(h.Value, maxKeyBytes)})
	}
	return shown
}

// records reads what is committed in one partition: from an offset or a time on, or else the last records.
func (c *Console) records(ctx context.Context, r *request) (any, error) {
	index, err := r.number("partition")
	if err != nil {
		return nil, err
	}
	topic, err := r.namedTopic(acl.Read)
	if err != nil {
		return nil, err
	}
	p, found := topic.Partition(int32(index))
	if !found {
		return nil, failf(http.StatusNotFound, "topic %s has partitions 0 to %d, and no %d", topic.Name(), topic.PartitionCount()-1, index)
	}
	return c.asCaller(ctx, r, c.reads, func(ctx context.Context, client *kgo.Client) (any, error) {
		if p.Leader == image.NoLeader {
			return nil, fmt.Errorf("partition %d of %s has no leader, so it cannot be read", index, topic.Name())
		}
		reader := partitionReader{client, topic, int32(index), p.Leader}
		page, err := reader.locate(ctx, strings.TrimSpace(r.Get("from")))
		if err != nil {
			return nil, err
		}
		for fetches := 0; fetches < maxFetches && page.Next < page.Stable && len(page.Records) < maxRecords; fetches++ {
			before := page.Next
			if err := reader.fetch(ctx, page); err != nil {
				return nil, explain(fmt.Sprintf("reading from broker %d", p.Leader), err)
			} else if page.Next == before {
				break
			}
		}
		if page.Stable < page.End && page.Next >= page.Stable {
			r.warn(fmt.Errorf("nothing from offset %d on is committed yet: a transaction is open", page.Stable))
		}
		return page, nil
	})
}

type partitionReader struct {
	client        *kgo.Client
	topic         *image.TopicImage
	index, leader int32
}

// locate returns an empty page that begins at a point.
func (p partitionReader) locate(ctx context.Context, from string) (*recordPage, error) {
	var failure error
	at := func(timestamp int64, isolation int8) int64 {
		offsets, err := listOffsets(ctx, p.client, p.topic, []int32{p.index}, timestamp, isolation)
		failure = cmp.Or(failure, err)
		return offsets[p.index]
	}
	page := &recordPage{Start: at(records.Earliest, readUncommitted), Records: []record{}}
	// In this order, records that come meanwhile do not look like an open transaction.
	page.End = at(records.Latest, readUncommitted)
	page.Stable = at(records.Latest, readCommitted)
	if page.End = max(page.End, page.Stable); failure != nil {
		return nil, failure
	}
	if page.From = page.Stable - maxRecords; from != "" {
		point, err := inspect.ParsePoint(from, time.Now())
		if err != nil {
			return nil, failf(http.StatusBadRequest, "%.100q is no offset, no time such as 2027-01-15T12:04:31Z, and no time ago such as -10m", from)
		}
		if when, timed := point.Time(); !timed {
			page.From, _ = strconv.ParseInt(from, 10, 64) // as it has been once
		} else if page.From = at(max(when.UnixMilli(), 0), readUncommitted); page.From < 0 { // nothing is as late
			page.From = page.End
		}
	}
	page.From = max(page.Start, min(page.From, page.End))
	page.Next = page.From
	return page, failure
}

// boundedInflater takes no further batch once it has given inflatedBytes, since a small fetch may hold many that are large.
type boundedInflater struct {
	kgo.Decompressor
	given   int
	stopped bool
}

func (b *boundedInflater) Decompress(compressed []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	if b.stopped = b.given >= inflatedBytes; b.stopped {
		return nil, errors.New("enough has been decompressed")
	}
	data, err := b.Decompressor.Decompress(compressed, codec)
	b.given += len(data)
	return data, err
}

func (p partitionReader) fetch(ctx context.Context, page *recordPage) error {
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = p.index, page.Next, fetchBytes
	ask := kmsg.NewPtrFetchRequest()
	ask.MaxBytes, ask.IsolationLevel = fetchBytes, readCommitted
	ask.Topics = []kmsg.FetchRequestTopic{{Topic: p.topic.Name(), TopicID: p.topic.ID(), Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}
	response, err := ask.RequestWith(ctx, p.client.Broker(int(p.leader)))
	if err != nil {
		return err
	} else if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return cmp.Or(kerr.ErrorForCode(response.ErrorCode), error(kerr.UnknownServerError))
	}
	inflater := &boundedInflater{Decompressor: kgo.DefaultDecompressor()}
	fetched, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: page.Next, IsolationLevel: kgo.ReadCommitted()},
		&response.Topics[0].Partitions[0], inflater, nil)
	if inflater.stopped {
		fetched.Err = nil // the next fetch goes on from there
	}
	page.Next, page.Stable, page.End = next, max(page.Stable, next), max(page.End, next)
	for _, r := range fetched.Records {
		if len(page.Records) == maxRecords {
			page.Next = r.Offset
			break
		}
		page.Records = append(page.Records, recordOf(r))
	}
	return fetched.Err
}
