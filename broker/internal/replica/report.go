package replica

import (
	"context"
	"time"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/proto/nodepb"
)

// reportInterval is how often reports are repeated. The controller keeps them only in memory.
const reportInterval = time.Second

// reports is the work of the reportLoop.
type reports struct {
	ready notify.Bell
	// awaited has the replicas whose logs the controller needs to know before it elects a leader.
	awaited worklist
	// due has those of them that are to be reported now.
	due worklist
}

func newReports() reports {
	return reports{ready: notify.NewBell(), awaited: worklist{bit: awaitedBit}, due: worklist{bit: dueBit}}
}

func (r *reports) forget(p *partition) {
	r.awaited.remove(p)
	r.due.remove(p)
}

// repeat makes every report due again.
func (r *reports) repeat() {
	for _, p := range r.awaited.members() {
		r.due.add(p)
	}
	if r.due.count > 0 {
		r.ready.Ring()
	}
}

// noteElection begins or ends the reports of a replica that does not lead. It needs mu.
func (m *ReplicaManager) noteElection(p *partition, state image.Partition) {
	if !state.AwaitsBestLog() || !state.LastKnown.Contains(m.config.BrokerID) {
		m.reports.forget(p)
		return
	}
	m.reports.awaited.add(p)
	m.reports.due.add(p)
	m.reports.ready.Ring()
}

// reportLoop sends the reports that are due.
func (m *ReplicaManager) reportLoop(ctx context.Context) {
	var again <-chan time.Time // nil while nothing is awaited
	for {
		select {
		case <-ctx.Done():
			return
		case <-again:
			again = nil
			m.mu.Lock()
			m.reports.repeat()
			m.mu.Unlock()
		case <-m.reports.ready:
			m.mu.Lock()
			due := m.reports.due.take()
			m.mu.Unlock()
			if again == nil {
				again = time.After(reportInterval)
			}
			m.sendReports(ctx, due)
		}
	}
}

// sendReports gives up at the first failure, because the next round starts afresh.
func (m *ReplicaManager) sendReports(ctx context.Context, due []*partition) {
	for partitions := range inRequests(due) {
		request := m.describeLogs(partitions)
		if len(request.Reports) == 0 {
			continue
		}
		_, err := m.submit(ctx, &nodepb.SubmitRequest{Kind: &nodepb.SubmitRequest_ReportLogs{ReportLogs: request}})
		if err != nil {
			if ctx.Err() == nil {
				m.logger.Warn("reports for elections of the best log failed, and will be repeated", "error", err)
			}
			return
		}
	}
}

// describeLogs reports on those of the partitions that are still awaited.
func (m *ReplicaManager) describeLogs(partitions []*partition) *nodepb.ReportLogsRequest {
	m.mu.Lock()
	defer m.mu.Unlock()
	request := &nodepb.ReportLogsRequest{BrokerEpoch: m.brokerEpoch}
	for _, p := range partitions {
		if m.reports.awaited.has(p) {
			end := p.log.end()
			request.Reports = append(request.Reports, &nodepb.LogReport{
				TopicId:     p.topic.id.Bytes(),
				Partition:   p.index,
				LeaderEpoch: p.leaderEpoch,
				LastEpoch:   end.epoch,
				EndOffset:   end.offset,
			})
		}
	}
	return request
}
