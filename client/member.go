package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/proto/apipb"
)

const (
	commitInterval = time.Second
	// partitionsPerCall keeps a request within what a broker takes.
	partitionsPerCall = 1000
)

type partitionID struct {
	topicID string
	index   int32
}

func (p partitionID) key() *apipb.ReplicaKey {
	return &apipb.ReplicaKey{TopicId: []byte(p.topicID), Partition: p.index}
}

// tenure is a partition that the member has.
type tenure struct {
	*feed
	committed place
}

// member is a consumer's dealings with its group's coordinator.
type member struct {
	*inbox
	options   ConsumerOptions
	group, id string
	topics    []*topic

	// turn is held for all below, so that a commit never bears an epoch which a heartbeat has replaced.
	turn        chan struct{}
	coordinator string
	tries       int
	epoch       int32
	assigned    map[partitionID]bool
	owned       map[partitionID]*tenure
	// heartbeatDue and commitDue are when the next are.
	heartbeatDue, commitDue time.Time
}

func (m *member) release() {
	m.close()
	for _, t := range m.topics {
		m.client.lookup.release(t)
	}
}

// inTurn runs a step that needs the turn.
func (m *member) inTurn(ctx context.Context, step func(context.Context) error) error {
	select {
	case m.turn <- struct{}{}:
		defer func() { <-m.turn }()
		return step(ctx)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// persist is inTurn with retries.
func (m *member) persist(ctx context.Context, step func(context.Context) error) error {
	if err := m.client.retry(ctx, func(ctx context.Context) error { return m.inTurn(ctx, step) }); err != nil {
		return m.failure(err)
	}
	return nil
}

func (m *member) failure(err error) error { return fmt.Errorf("in the group %.300s: %w", m.group, err) }

// run keeps trouble that may pass to itself, as a feed does. It never waits for the caller, or the member would miss its heartbeats.
func (m *member) run() {
	var (
		pause backoff
		since time.Time
	)
	complaints := make(chan error, 1)
	m.spawn(func() {
		for m.ctx.Err() == nil {
			select {
			case err := <-complaints:
				m.queue.deliver(m.ctx, &chunk{err: m.failure(err)})
			case <-m.ctx.Done():
			}
		}
	})
	for wait := time.Duration(0); sleep(m.ctx, wait, m.putDown) == nil; {
		err := m.inTurn(m.ctx, func(ctx context.Context) error {
			err := m.tend(ctx)
			wait = time.Until(earlier(m.heartbeatDue, m.commitDue))
			return err
		})
		if err == nil || m.ctx.Err() != nil {
			pause, since = backoff{}, time.Time{}
			continue
		}
		if wait = pause.next(); since.IsZero() {
			since = time.Now()
		}
		if !passing(err) || time.Since(since) > m.client.options.Timeout {
			offer(complaints, err)
			wait, since = complaintPause, time.Time{}
		}
	}
}

// tend does what is due.
func (m *member) tend(ctx context.Context) error {
	if !time.Now().Before(m.heartbeatDue) {
		if err := m.heartbeat(ctx); err != nil {
			return err
		}
	}
	leaving := m.stopUnassigned()
	var refusal error // which is reported, but keeps no partition from another member
	if len(leaving) > 0 || !time.Now().Before(m.commitDue) {
		if !m.options.ManualCommit {
			if refusal = m.commit(ctx); refusal != nil && passing(refusal) {
				return refusal
			}
		}
		m.commitDue = time.Now().Add(commitInterval)
	}
	for _, p := range leaving {
		delete(m.owned, p)
		m.heartbeatDue = time.Time{}
	}
	return cmp.Or(refusal, m.takeAssigned(ctx))
}

// stopUnassigned returns the partitions that the member must give up, and of which the caller has no message in hand.
func (m *member) stopUnassigned() (leaving []partitionID) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for p, t := range m.owned {
		if !m.assigned[p] {
			t.stop()
		}
		if t.ctx.Err() != nil && m.inHand != t.feed {
			leaving = append(leaving, p)
		}
	}
	return leaving
}

func (m *member) takeAssigned(ctx context.Context) error {
	var coming []*apipb.ReplicaKey
	for p := range m.assigned {
		if m.owned[p] == nil {
			coming = append(coming, p.key())
		}
	}
	for keys := range slices.Chunk(coming, partitionsPerCall) {
		var response *apipb.GetOffsetsResponse
		err := m.ask(ctx, func(ctx context.Context, service apipb.GroupServiceClient) (err error) {
			response, err = service.GetOffsets(ctx, &apipb.GetOffsetsRequest{Member: m.self(), Partitions: keys})
			return cmp.Or(err, errorOf(response.GetRefusal()))
		})
		if err != nil {
			return err
		}
		for _, stored := range response.Offsets {
			key, at := stored.GetPartition(), place{stored.Offset, stored.LeaderEpoch}
			i := slices.IndexFunc(m.topics, func(t *topic) bool { return bytes.Equal(m.client.lookup.current(t).id, key.GetTopicId()) })
			if i < 0 || int(key.GetPartition()) >= len(m.client.lookup.current(m.topics[i]).leaders) {
				return errors.New("the lookup does not show an assigned partition yet")
			}
			f := m.newFeed(m.topics[i], key, at, m.options.Start)
			m.owned[partitionID{string(key.GetTopicId()), key.GetPartition()}], m.heartbeatDue = &tenure{f, place{-1, -1}}, time.Time{}
			f.launch()
		}
	}
	return nil
}

func (m *member) self() *apipb.GroupMember {
	return &apipb.GroupMember{Group: m.group, Id: m.id, Epoch: m.epoch}
}

func (m *member) heartbeat(ctx context.Context) error {
	request := &apipb.HeartbeatRequest{Member: m.self(), RebalanceTimeoutMs: int32(max(m.options.RebalanceTimeout.Milliseconds(), 1))}
	for _, t := range m.topics {
		request.Topics = append(request.Topics, t.name)
	}
	byTopic := map[string][]int32{}
	for p := range m.owned {
		byTopic[p.topicID] = append(byTopic[p.topicID], p.index)
	}
	for id, partitions := range byTopic {
		request.Owned = append(request.Owned, &apipb.TopicPartitions{TopicId: []byte(id), Partitions: partitions})
	}
	return m.ask(ctx, func(ctx context.Context, service apipb.GroupServiceClient) error {
		response, err := service.Heartbeat(ctx, request)
		if err = cmp.Or(err, errorOf(response.GetRefusal())); err != nil {
			return err
		}
		m.epoch, m.assigned = response.Epoch, map[partitionID]bool{}
		m.heartbeatDue = time.Now().Add(time.Duration(response.IntervalMs) * time.Millisecond)
		for _, topic := range response.Assigned {
			for _, index := range topic.Partitions {
				m.assigned[partitionID{string(topic.TopicId), index}] = true
			}
		}
		return nil
	})
}

// commit stores the places that have moved.
func (m *member) commit(ctx context.Context) error {
	moved := map[*tenure]place{}
	m.mu.Lock()
	for _, t := range m.owned {
		if t.done != t.committed && bytes.Equal(m.client.lookup.current(t.topic).id, t.key.TopicId) {
			moved[t] = t.done
		}
	}
	m.mu.Unlock()
	for some := range slices.Chunk(slices.Collect(maps.Keys(moved)), partitionsPerCall) {
		request := &apipb.CommitOffsetsRequest{Member: m.self()}
		for _, t := range some {
			request.Offsets = append(request.Offsets, &apipb.GroupOffset{Partition: t.key, Offset: moved[t].offset, LeaderEpoch: moved[t].epoch})
		}
		err := m.ask(ctx, func(ctx context.Context, service apipb.GroupServiceClient) error {
			response, err := service.CommitOffsets(ctx, request)
			return cmp.Or(err, errorOf(response.GetRefusal()))
		})
		if err != nil {
			return err
		}
		for _, t := range some {
			t.committed = moved[t]
		}
	}
	return nil
}

func (m *member) quit(ctx context.Context) error {
	if m.epoch == 0 {
		return nil
	}
	return m.ask(ctx, func(ctx context.Context, service apipb.GroupServiceClient) error {
		response, err := service.Heartbeat(ctx, &apipb.HeartbeatRequest{Member: &apipb.GroupMember{Group: m.group, Id: m.id, Epoch: -1}, RebalanceTimeoutMs: -1})
		if err = cmp.Or(err, errorOf(response.GetRefusal())); refused(err, kerr.UnknownMemberID) {
			return nil
		}
		return err
	})
}

// ask makes one call to the coordinator, and draws the conclusions from its failure.
func (m *member) ask(ctx context.Context, call func(context.Context, apipb.GroupServiceClient) error) (err error) {
	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	if m.coordinator == "" {
		m.tries++
		err = m.client.pool.call(ctx, slot{address: m.client.lookup.anyBroker(m.tries - 1)}, func(ctx context.Context, c *connection) error {
			response, err := apipb.NewGroupServiceClient(c.rpc).FindCoordinator(ctx, &apipb.FindCoordinatorRequest{Group: m.group})
			m.coordinator = response.GetCoordinator().GetAddress()
			return cmp.Or(err, errorOf(response.GetRefusal()))
		})
	}
	if err == nil {
		err = m.client.pool.call(ctx, slot{m.coordinator, m.lane}, func(ctx context.Context, c *connection) error {
			return call(ctx, apipb.NewGroupServiceClient(c.rpc))
		})
	}
	switch {
	case err == nil:
		m.tries = 0
	case refused(err, kerr.UnknownMemberID, kerr.FencedMemberEpoch, kerr.GroupIDNotFound):
		m.startOver()
		return final{fmt.Errorf("the group has dropped this member, so what it had not committed is read again: %w", err)}
	case refused(err, kerr.StaleMemberEpoch): // the answer to a heartbeat was lost
		m.heartbeatDue = time.Time{}
		return errors.New(err.Error())
	case passing(err) && !refused(err, kerr.UnstableOffsetCommit):
		m.coordinator = ""
	}
	return err
}

// startOver drops all partitions, which may be another's by now.
func (m *member) startOver() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, t := range m.owned {
		t.stop()
	}
	clear(m.owned)
	m.epoch, m.assigned, m.heartbeatDue = 0, nil, time.Time{}
}
