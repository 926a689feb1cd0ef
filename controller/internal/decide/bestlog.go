package decide

import (
	"cmp"
	"iter"

	"github.com/balsa/balsa/delta"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/proto/metadatapb"
)

// Reports holds what brokers have said about their logs, for the partitions that await the best
// one. It is not replicated: brokers repeat their reports to a new controller. The zero value is empty.
type Reports struct {
	partitions map[partitionKey]map[int32]report
}

// report counts only while the broker and the partition are at the epochs that it was made at.
type report struct {
	brokerEpoch int64
	leaderEpoch int32
	lastEpoch   int32
	endOffset   int64
	damaged     bool
}

func (r report) longerThan(other report) bool {
	return cmp.Or(cmp.Compare(r.lastEpoch, other.lastEpoch), cmp.Compare(r.endOffset, other.endOffset)) > 0
}

// Len returns the number of partitions that have reports.
func (r *Reports) Len() int { return len(r.partitions) }

func (r *Reports) put(p partition, broker image.Broker, log *nodepb.LogReport) {
	if r.partitions == nil {
		r.partitions = map[partitionKey]map[int32]report{}
	}
	if r.partitions[p.key()] == nil {
		r.partitions[p.key()] = map[int32]report{}
	}
	r.partitions[p.key()][broker.ID] = report{
		brokerEpoch: broker.Epoch, leaderEpoch: log.GetLeaderEpoch(),
		lastEpoch: log.GetLastEpoch(), endOffset: log.GetEndOffset(), damaged: log.GetDamaged(),
	}
}

// Forget drops the reports that a change has used up, or left without a partition.
func (r *Reports) Forget(d *delta.MetadataDelta) {
	if r.Len() == 0 {
		return
	}
	topics := d.Topics()
	for _, topic := range topics.Deleted {
		for index := range topic.PartitionCount() {
			delete(r.partitions, partitionKey{topic.ID(), index})
		}
	}
	for _, topic := range topics.Changed {
		for index, p := range topic.Partitions() {
			if !p.AwaitsBestLog() {
				delete(r.partitions, partitionKey{topic.New.ID(), index})
			}
		}
	}
}

// best finds the undamaged log that reaches furthest, once every broker in LastKnown is active and
// has reported. An empty log may be a lost one, so it does not win over a damaged one. Epochs has the active brokers.
func (r *Reports) best(p partition, epochs map[int32]int64) (winner int32, found bool) {
	if !p.AwaitsBestLog() {
		return image.NoLeader, false
	}
	reports, anyDamaged := r.partitions[p.key()], false
	for id := range p.Replicas.Filter(p.LastKnown.Contains).All() {
		log, reported := reports[id]
		if epoch, active := epochs[id]; !active || !reported || log.brokerEpoch != epoch || log.leaderEpoch != p.LeaderEpoch {
			return image.NoLeader, false
		}
		if anyDamaged = anyDamaged || log.damaged; !log.damaged && (!found || log.longerThan(reports[winner])) {
			winner, found = id, true
		}
	}
	return winner, found && (!anyDamaged || reports[winner].endOffset > 0)
}

// ReportLogs withdraws the replicas that ask for it. It keeps the broker's other reports, and elects for the
// partitions that waited only for those. A report that is for another leader epoch, or that no partition awaits,
// is left out: the broker's image is behind, and will catch up.
func (d *Decider) ReportLogs(img *image.MetadataImage, id int32, request *nodepb.ReportLogsRequest) Outcome {
	broker, err := currentBroker(img, id, request.GetBrokerEpoch())
	if err != nil {
		return refuse(err)
	}
	if out := d.withdraw(img, id, request); len(out.Records) > 0 {
		out.Again = true // the new epochs make those reports stale
		return out
	}
	var (
		c          changes
		elector    = d.elector(img)
		elected    []string
		unfinished bool
	)
	for p, log := range currentReports(img, id, request) {
		if !p.AwaitsBestLog() || !p.LastKnown.Contains(id) {
			continue
		}
		d.Reports.put(p, broker, log)
		if c.bytes >= d.stepBytes() {
			unfinished = true
		} else if next, how := elector.settle(p); c.add(p, next, how) {
			elected = append(elected, p.String())
		}
	}
	out := c.outcome(nodeCause(metadatapb.CauseKind_CAUSE_KIND_BEST_LOG_ELECTION, id,
		"the best log was elected for %s (broker %d reported last)", named("partition", elected), id))
	out.Unfinished = unfinished
	return out
}

// currentReports yields the first report of each partition, if it is a replica's at the current leader epoch.
func currentReports(img *image.MetadataImage, id int32, request *nodepb.ReportLogsRequest) iter.Seq2[partition, *nodepb.LogReport] {
	return func(yield func(partition, *nodepb.LogReport) bool) {
		seen := map[partitionKey]bool{}
		for _, log := range request.GetReports() {
			p, found := findPartition(img.Topics().ByID(metadatapb.UUIDFrom(log.GetTopicId())), log.GetPartition())
			if !found || !p.Replicas.Contains(id) || log.GetLeaderEpoch() != p.LeaderEpoch || seen[p.key()] {
				continue
			}
			if seen[p.key()] = true; !yield(p, log) {
				return
			}
		}
	}
}
