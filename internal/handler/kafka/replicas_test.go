package kafka

import (
	"bytes"
	"context"
	"io"
	"slices"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/proto/metadatapb"
)

const events = "events"

var eventsID = metadatapb.UUID{9}

// fakeReplicas leads the partitions of the topic events. Any bytes are a batch of one record.
type fakeReplicas struct {
	records.Replicas

	mu      sync.Mutex
	logs    map[int32][][]byte
	bells   map[notify.Bell]bool
	reads   int
	failure error
	// pushed counts the batches of partition 0 that a Push has followed.
	pushed int
	// commits has, for each append with acks=all, a channel that takes its outcome.
	commits []chan error
}

func startWithRecords(t *testing.T, settings map[string]string) (*fixture, *fakeReplicas) {
	f, replicas := start(t, settings), &fakeReplicas{logs: map[int32][][]byte{}, bells: map[notify.Bell]bool{}}
	f.fake.replicas = replicas
	f.addTopic(events, eventsID, slices.Repeat([]image.Partition{partition(2, 2, 1)}, 200)...)
	return f, replicas
}

// change wakes the watchers afterwards.
func (r *fakeReplicas) change(work func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	work()
	for bell := range r.bells {
		bell.Ring()
	}
}

func (r *fakeReplicas) add(index int32, batches ...string) {
	r.change(func() {
		for _, b := range batches {
			r.logs[index] = append(r.logs[index], []byte(b))
		}
	})
}

// appends counts the batches of partition 0.
func (r *fakeReplicas) appends() (n int) {
	r.change(func() { n = len(r.logs[0]) })
	return n
}

func (r *fakeReplicas) commit(i int, outcome error) { r.change(func() { r.commits[i] <- outcome }) }

var errNotHere = refusal(kerr.NotLeaderForPartition, "not here")

func (r *fakeReplicas) AppendGuarded(p records.Partition, batch []byte, all bool, _ records.Guard) (appended records.Appended, _ error) {
	if p.Topic != eventsID {
		return appended, errNotHere
	}
	outcome := make(chan error, 1)
	r.change(func() {
		appended.BaseOffset, r.logs[p.Index] = int64(len(r.logs[p.Index])), append(r.logs[p.Index], bytes.Clone(batch))
		if all {
			r.commits = append(r.commits, outcome)
		} else {
			outcome <- nil
		}
	})
	appended.Wait = func(ctx context.Context) error {
		select {
		case err := <-outcome:
			return err
		case <-ctx.Done():
			return refusal(kerr.RequestTimedOut, "late")
		}
	}
	return appended, nil
}

func (r *fakeReplicas) Push() { r.change(func() { r.pushed = len(r.logs[0]) }) }

func (r *fakeReplicas) Status(records.Partition) (records.Status, error) {
	return records.Status{}, nil
}

func (r *fakeReplicas) Read(request records.ReadRequest) (records.Read, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reads++
	log := r.logs[request.Index]
	read := records.Read{HighWatermark: int64(len(log)), Preferred: image.NoLeader}
	if r.failure != nil {
		return read, r.failure
	}
	var found fakeSpan
	for _, b := range log[request.Offset:] {
		if read.More = found.Len()+len(b) > request.MaxBytes && (len(found) > 0 || !request.AtLeastOne); read.More {
			break
		}
		found = append(found, b)
		read.Batches = found
	}
	return read, nil
}

func (r *fakeReplicas) Watch(_ []records.Partition, bell notify.Bell) func() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.bells[bell] = true
	return func() { r.change(func() { delete(r.bells, bell) }) }
}

// fakeSpan fails if it begins with a "!".
type fakeSpan [][]byte

func (s fakeSpan) Len() (n int) {
	for _, b := range s {
		n += len(b)
	}
	return n
}

func (s fakeSpan) AppendTo(b []byte) ([]byte, error) {
	buffer := bytes.NewBuffer(b)
	_, err := s.WriteTo(buffer)
	return buffer.Bytes(), err
}

func (s fakeSpan) WriteTo(w io.Writer) (int64, error) {
	if s[0][0] == '!' {
		return 0, io.ErrUnexpectedEOF
	}
	for _, b := range s {
		if _, err := w.Write(b); err != nil {
			return 0, err
		}
	}
	return int64(s.Len()), nil
}

// fetchOf asks, without a session or a wait, for some partitions of the events, from an offset.
func fetchOf(offset int64, partitions ...int32) *kmsg.FetchRequest {
	request := kmsg.NewPtrFetchRequest()
	request.Version, request.MinBytes = 12, 1
	request.Topics = []kmsg.FetchRequestTopic{{Topic: events, TopicID: eventsID}}
	for _, index := range partitions {
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset, p.PartitionMaxBytes = index, offset, 64<<20
		request.Topics[0].Partitions = append(request.Topics[0].Partitions, p)
	}
	return request
}

// batchesIn returns what each partition of a response has, or its error.
func batchesIn(response kmsg.Response) map[int32]string {
	all := map[int32]string{}
	for _, topic := range response.(*kmsg.FetchResponse).Topics {
		for _, p := range topic.Partitions {
			if all[p.Partition] = string(p.RecordBatches); p.ErrorCode != 0 {
				all[p.Partition] = kerr.TypedErrorForCode(p.ErrorCode).Message
			}
		}
	}
	return all
}
