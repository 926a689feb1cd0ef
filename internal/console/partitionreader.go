package console

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/inspect"
	"github.com/balsa/balsa/internal/records"
)

// partitionReader makes one page of records.
type partitionReader struct {
	client        *kgo.Client
	topic         *image.TopicImage
	index, leader int32
	fetches       int
}

// locate returns an empty page at a point, or with none where the committed records end.
func (p *partitionReader) locate(ctx context.Context, from string) (*recordPage, error) {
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
	if page.From = page.Stable; from != "" {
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

// readOn fills a page with the first records from its start on.
func (p *partitionReader) readOn(ctx context.Context, page *recordPage) (err error) {
	page.Next, err = p.read(ctx, page.From, page.Stable, func(r *kgo.Record) bool {
		room := len(page.Records) < maxRecords
		if room {
			page.Records = append(page.Records, recordOf(r))
		}
		return room
	})
	return err
}

// readBack fills a page with the last records before its start. Compaction and transactions leave offsets that have none, so it
// reads ever longer stretches.
func (p *partitionReader) readBack(ctx context.Context, page *recordPage) error {
	page.From = min(page.From, page.Stable)
	page.Next = page.From
	for span := int64(maxRecords); page.From > page.Start && len(page.Records) < maxRecords; span *= 4 {
		var last []record
		from, room := max(page.Start, page.From-span), maxRecords-len(page.Records)
		next, err := p.read(ctx, from, page.From, func(r *kgo.Record) bool {
			last = append(last[max(len(last)+1-room, 0):], recordOf(r))
			return true
		})
		if err != nil || next < page.From { // what it has of this stretch would leave a hole
			return err
		}
		if page.From, page.Records = from, slices.Insert(page.Records, 0, last...); len(last) == room {
			page.From = last[0].Offset
		}
	}
	return nil
}

// read offers the records of a stretch until one is refused or the fetches run out, and returns the offset that it has come to.
func (p *partitionReader) read(ctx context.Context, from, until int64, take func(*kgo.Record) bool) (int64, error) {
	for from < until && p.fetches < maxFetches {
		p.fetches++
		fetched, next, err := p.fetch(ctx, from)
		if err != nil || next == from {
			return from, err
		}
		for _, r := range fetched {
			if r.Offset < until && !take(r) {
				return r.Offset, nil
			}
		}
		from = min(next, until)
	}
	return from, nil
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

func (p *partitionReader) fetch(ctx context.Context, offset int64) (_ []*kgo.Record, next int64, _ error) {
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = p.index, offset, fetchBytes
	ask := kmsg.NewPtrFetchRequest()
	ask.MaxBytes, ask.IsolationLevel = fetchBytes, readCommitted
	ask.Topics = []kmsg.FetchRequestTopic{{Topic: p.topic.Name(), TopicID: p.topic.ID(), Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}
	response, err := ask.RequestWith(ctx, p.client.Broker(int(p.leader)))
	if err != nil {
		return nil, 0, err
	} else if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return nil, 0, cmp.Or(kerr.ErrorForCode(response.ErrorCode), error(kerr.UnknownServerError))
	}
	inflater := &boundedInflater{Decompressor: kgo.DefaultDecompressor()}
	fetched, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: offset, IsolationLevel: kgo.ReadCommitted()},
		&response.Topics[0].Partitions[0], inflater, nil)
	if inflater.stopped {
		fetched.Err = nil // the next fetch goes on from there
	}
	return fetched.Records, next, fetched.Err
}
