package coordinator

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/broker/internal/coordinator/txn"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/batch"
	"github.com/balsa/balsa/internal/coordination"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/internal/seam"
	"github.com/balsa/balsa/internal/topicname"
)

// stuckAfter is how long a transaction's markers may take before that is logged.
const stuckAfter = time.Minute

// beginEndings gives each transaction that has been decided a goroutine, until its markers are written.
func (c *TransactionCoordinator) beginEndings(s *shard[*transactions]) {
	for _, ending := range s.machine.TakeEndings() {
		ended, committed := make(chan struct{}), s.committed
		s.machine.ending[ending.TransactionalID] = ended
		s.helpers.Go(func() {
			defer close(ended)
			if committed(s.life) != nil || !c.sendMarkers(s, ending) { // the next load takes it up again
				return
			}
			_ = s.step(func(m *transactions) error { // as it does if this fails
				delete(m.ending, ending.TransactionalID)
				m.Complete(ending.TransactionalID)
				return nil
			})
		})
	}
}

// sendMarkers tries until every partition has its marker or is gone, or the shard ends.
func (c *TransactionCoordinator) sendMarkers(s *shard[*transactions], ending txn.Ending) bool {
	ending.Marker.CoordinatorEpoch = s.epoch
	backoff, warnAt := notify.Backoff{Min: 2 * time.Millisecond, Max: 500 * time.Millisecond}, time.Now().Add(stuckAfter)
	for {
		var err error
		if ending.Partitions, err = c.sendOnce(s.life, ending); len(ending.Partitions) == 0 {
			return true
		}
		if time.Now().After(warnAt) {
			warnAt = time.Now().Add(10 * stuckAfter)
			c.logger.Warn("a transaction cannot be ended yet", "transactional_id", ending.TransactionalID,
				"topic", ending.Partitions[0].Topic, "partition", ending.Partitions[0].Index, "error", err)
		}
		if backoff.Sleep(s.life, nil) != nil {
			return false
		}
	}
}

// sendOnce asks all the leaders at once. It returns the partitions that are left, and why the first is.
func (c *TransactionCoordinator) sendOnce(ctx context.Context, ending txn.Ending) (left []coordination.Partition, why error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	topics, marker := c.config.Image().Topics(), ending.Marker
	requests, places := map[int32]*nodepb.WriteMarkersRequest{}, map[int32][]int{}
	for i, p := range ending.Partitions {
		topic := topics.ByName(p.Topic)
		if topic == nil || p.Index >= topic.PartitionCount() {
			continue
		}
		state, _ := topic.Partition(p.Index)
		if requests[state.Leader] == nil {
			requests[state.Leader] = &nodepb.WriteMarkersRequest{
				ProducerId: marker.ProducerID, ProducerEpoch: int32(marker.ProducerEpoch), CoordinatorEpoch: marker.CoordinatorEpoch,
				Commit: marker.Commit, Bumped: marker.Bumped,
			}
		}
		id, request := topic.ID(), requests[state.Leader]
		request.Partitions, places[state.Leader] = append(request.Partitions, &nodepb.PartitionId{TopicId: id[:], Index: p.Index}), append(places[state.Leader], i)
	}

	results := make([]error, len(ending.Partitions))
	var calls sync.WaitGroup
	for leader, request := range requests {
		calls.Go(func() {
			for j, err := range c.sendTo(ctx, leader, request) {
				results[places[leader][j]] = err
			}
		})
	}
	calls.Wait()
	for i, err := range slices.Backward(results) {
		// A partition that has seen a later epoch has had this marker before that.
		if err != nil && codeOf(err) != kerr.InvalidProducerEpoch {
			left, why = append(left, ending.Partitions[i]), err
		}
	}
	slices.Reverse(left)
	return left, why
}

// sendTo returns an error or nil for each partition.
func (c *TransactionCoordinator) sendTo(ctx context.Context, leader int32, request *nodepb.WriteMarkersRequest) []error {
	var response *nodepb.WriteMarkersResponse
	err := refuse(kerr.LeaderNotAvailable, "the partition has no leader")
	if leader != image.NoLeader {
		response, err = c.all.peers.writeMarkers(ctx, leader, request)
	}
	if err == nil && len(response.GetResults()) != len(request.GetPartitions()) {
		err = refuse(kerr.UnknownServerError, "broker %d has not answered for every partition", leader)
	}
	results := slices.Repeat([]error{err}, len(request.GetPartitions()))
	for i, result := range response.GetResults() {
		if err == nil && result.GetCode() != 0 {
			results[i] = result
		}
	}
	return results
}

// WriteMarker implements [coordination.Transactions].
func (c *TransactionCoordinator) WriteMarker(ctx context.Context, marker coordination.Marker, partitions []records.Partition) []error {
	content := batch.Marker{Outcome: batch.Aborted, CoordinatorEpoch: marker.CoordinatorEpoch}
	if marker.Commit {
		content.Outcome = batch.Committed
	}
	results, waits, guard := make([]error, len(partitions)), make([]waitFunc, len(partitions)), records.Guard{Bumps: marker.Bumped}
	for i, id := range partitions {
		b, topic := batch.NewMarker(marker.ProducerID, marker.ProducerEpoch, content, seam.Now().UnixMilli()), c.config.Image().Topics().ByID(id.Topic)
		switch results[i] = c.config.Replicas.Writable(id, records.NoEpoch); {
		case results[i] != nil:
		case topic == nil:
			results[i] = refuse(kerr.NotLeaderForPartition, "the topic is gone")
		case ctx.Err() != nil: // the coordinator has sent another, and the next transaction may have begun
			results[i] = refuse(kerr.RequestTimedOut, "the marker has come too late")
		case topic.Name() == topicname.Offsets:
			waits[i], results[i] = c.all.Groups.appendMarker(ctx, id.Index, b, guard)
		default:
			waits[i], results[i] = c.config.Replicas.AppendOwn(id, records.NoEpoch, b, guard)
		}
	}
	for i, committed := range waits {
		if results[i] == nil {
			results[i] = committed(ctx)
		}
	}
	return results
}
