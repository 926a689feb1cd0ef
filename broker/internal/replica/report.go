package replica

import (
	"context"
	"strings"
	"time"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/pb/nodepb"
)

// reportInterval is how often reports are repeated. The controller keeps them only in memory.
const reportInterval = time.Second

// reports is the work of the reportLoop.
type reports struct {
	ready notify.Bell
	// awaited has the replicas whose logs the controller needs to know before it elects a leader, and those
	// that it must withdraw.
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

// awaitsReport reports whether an election of the best log needs to know this broker's.
func (m *ReplicaManager) awaitsReport(state image.Partition) bool {
	return state.AwaitsBestLog() && state.LastKnown.Contains(m.config.BrokerID)
}

// noteReport begins or ends a replica's reports. It needs mu.
func (m *ReplicaManager) noteReport(p *partition, wanted bool) {
	if !wanted {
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
				m.logger.Warn("reports of logs to the controller failed, and will be repeated", "error", err)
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
		state, health := p.metadata(), m.healthOf(p)
		if !m.reports.awaited.has(p) || state.LeaderEpoch != p.leaderEpoch {
			continue
		}
		end := p.log.Position().End
		report := &nodepb.LogReport{
			TopicId: p.topic.id.Bytes(), Partition: p.index, LeaderEpoch: p.leaderEpoch, LastEpoch: end.Epoch, EndOffset: end.Offset,
			// No batch can be from an epoch that is yet to come, unless that field of it is damaged.
			Damaged:  health.Failure != nil || health.Incomplete || m.dispensable(state, health) || end.Epoch > p.leaderEpoch,
			Withdraw: m.mustWithdraw(p, state, health),
		}
		if report.Withdraw && request.Trouble == "" {
			request.Trouble = strings.ToValidUTF8(health.Err().Error(), "?")
		}
		p.spoke = p.spoke || !report.Damaged && m.awaitsReport(state)
		request.Reports = append(request.Reports, report)
	}
	return request
}
