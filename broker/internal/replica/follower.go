package replica

import (
	"context"
	"sync"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/notify"
)

// following is the manager's state as a follower.
type following struct {
	// counts says how many partitions follow each broker. None is zero.
	counts map[int32]int
	// streams has a stream for each of those brokers that is registered, once the streamLoop has looked.
	streams map[int32]*outbound
	// changed tells the streamLoop to look.
	changed notify.Bell
}

func newFollowing() following {
	return following{counts: map[int32]int{}, streams: map[int32]*outbound{}, changed: notify.NewBell()}
}

// follow makes a replica follow its leader, if it has one. It needs mu.
func (m *ReplicaManager) follow(p *partition, state image.Partition) {
	if p.source == state.Leader && p.leaderEpoch == state.LeaderEpoch {
		return
	}
	m.unfollow(p)
	p.source, p.leaderEpoch = state.Leader, state.LeaderEpoch
	m.following.touch(p, +1)
}

// unfollow ends a replica's subscription, if it has one. It needs mu.
func (m *ReplicaManager) unfollow(p *partition) {
	m.following.touch(p, -1)
	p.source = image.NoLeader
}

// touch notes that a partition begins or ceases to follow its source, or, with no step, that it must subscribe again.
func (f *following) touch(p *partition, step int) {
	if p.source == image.NoLeader {
		return
	}
	before := f.counts[p.source]
	if f.counts[p.source] += step; before+step == 0 {
		delete(f.counts, p.source)
	}
	if before == 0 || before+step == 0 {
		f.changed.Ring()
	}
	if stream := f.streams[p.source]; stream != nil && stream.open {
		if len(stream.unsent) == 0 {
			stream.wake.Ring()
		}
		if last := len(stream.unsent) - 1; last < 0 || stream.unsent[last] != p.id() {
			stream.unsent = append(stream.unsent, p.id())
		}
	}
}

// redial follows a change of these brokers' registrations, after which a dial may well succeed. A stream
// to an earlier start of one is left asleep until it is replaced: a last dial of its own could reach the
// leader after its successor's, and take that one's place there.
func (f *following) redial(cluster *image.ClusterImage, brokers []int32) {
	f.changed.Ring()
	for _, id := range brokers {
		leader, _ := cluster.Broker(id)
		if stream := f.streams[id]; stream != nil && stream.leaderBrokerEpoch == leader.Epoch {
			stream.wake.Ring()
		}
	}
}

// streamLoop keeps a followLoop running for each broker that is followed.
func (m *ReplicaManager) streamLoop(ctx context.Context) {
	var group sync.WaitGroup
	defer group.Wait()
	for {
		select {
		case <-ctx.Done():
			return
		case <-m.following.changed:
			m.matchStreams(ctx, &group)
		}
	}
}

// matchStreams stops the streams that are not needed, or that join an earlier start of either
// broker, and starts those that are missing.
func (m *ReplicaManager) matchStreams(ctx context.Context, group *sync.WaitGroup) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for id, stream := range m.following.streams {
		leader, registered := m.image.Cluster().Broker(id)
		current := registered && leader.Epoch == stream.leaderBrokerEpoch && m.brokerEpoch == stream.brokerEpoch
		if !current || m.following.counts[id] == 0 {
			stream.stop()
			delete(m.following.streams, id)
		}
	}
	for id := range m.following.counts {
		if leader, registered := m.image.Cluster().Broker(id); registered && m.following.streams[id] == nil {
			ctx, stop := context.WithCancel(ctx)
			stream := &outbound{
				leaderID: id, leaderBrokerEpoch: leader.Epoch, brokerEpoch: m.brokerEpoch,
				stop: stop, wake: notify.NewBell(),
			}
			m.following.streams[id] = stream
			group.Go(func() { m.followLoop(ctx, stream) })
		}
	}
}
