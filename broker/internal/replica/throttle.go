package replica

import (
	"math"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/configdef"
)

// A follower outside the ISR is throttled if its topic's settings name it or its leader. A leader holds such
// partitions back until its own rate allows them. For the follower's rate, which that shares among all its
// leaders, it sends one paced frame at a time, and the follower gives credit when its rate allows. Neither holds
// up the other partitions on the stream.

const (
	throttledChunkBytes = 128 << 10
	// maxThrottleDelay is how soon a new rate takes effect.
	maxThrottleDelay = time.Second
)

type throttles struct{ leader, follower rate }

func newThrottles() throttles {
	return throttles{rate{bytes: math.MaxInt64}, rate{bytes: math.MaxInt64}}
}

// rate lets bytes by whenever it has no debt.
type rate struct {
	// bytes is how much debt is paid off in a second.
	bytes, debt float64
	at          time.Duration
}

func (r *rate) spend(now time.Duration, bytes int) {
	r.debt, r.at = max(0, r.debt-r.bytes*(now-r.at).Seconds())+float64(bytes), now
}

// delay returns 0, or how long to wait before asking again.
func (r *rate) delay(now time.Duration) time.Duration {
	if r.spend(now, 0); r.debt == 0 {
		return 0
	}
	return time.Duration(min(r.debt/r.bytes, maxThrottleDelay.Seconds()) * float64(time.Second))
}

// setRates needs mu.
func (m *ReplicaManager) setRates() {
	resolver := configdef.Resolver{Configs: m.image.Configs(), NodeID: m.config.BrokerID}
	for key, r := range map[string]*rate{configdef.LeaderRateKey: &m.throttles.leader, configdef.FollowerRateKey: &m.throttles.follower} {
		bytes, err := strconv.ParseInt(resolver.Value(key), 10, 64)
		if r.spend(m.now(), 0); err != nil {
			bytes = math.MaxInt64
		}
		r.bytes = float64(bytes)
	}
}

// throttling says whose rates a flow counts against.
type throttling struct{ byLeader, byFollower bool }

// throttling needs mu.
func (m *ReplicaManager) throttling(p *partition, follower int32) throttling {
	if p.metadata().ISR.Contains(follower) {
		return throttling{}
	}
	names := func(key string, broker int32) bool {
		list, _ := m.image.Configs().Get(image.TopicResource(p.topic.image.Name()), key)
		for member := range strings.SplitSeq(list.Value, ",") {
			index, id, _ := strings.Cut(member, ":")
			if strings.TrimSpace(member) == "*" || spells(index, p.index) && spells(id, broker) {
				return true
			}
		}
		return false
	}
	return throttling{names("leader.replication.throttled.replicas", m.config.BrokerID), names("follower.replication.throttled.replicas", follower)}
}

func spells(text string, number int32) bool {
	n, err := strconv.Atoi(strings.TrimSpace(text))
	return err == nil && n == int(number)
}

// throttle marks a shipment from a stream's throttled queue. It needs mu.
func (m *ReplicaManager) throttle(stream *inbound, s *shipment) {
	if s.limit <= s.next {
		return
	}
	if s.throttling = m.throttling(s.partition, stream.followerID); s.byFollower {
		s.kind, stream.awaitsCredit = framePaced, true
	}
}

func (m *ReplicaManager) oweCredit(stream *outbound, bytes int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.throttles.follower.spend(m.now(), bytes)
	stream.owesCredit = true
	stream.wake.Ring()
}

// sendCredit gives the credit that is owed, or returns when to try again.
func (m *ReplicaManager) sendCredit(conn net.Conn, stream *outbound) (<-chan time.Time, error) {
	m.mu.Lock()
	owed, delay := stream.owesCredit, m.throttles.follower.delay(m.now())
	stream.owesCredit = owed && delay > 0
	m.mu.Unlock()
	switch {
	case !owed:
		return nil, nil
	case delay > 0:
		return time.After(delay), nil
	}
	return nil, send(conn, frame{kind: frameCredit})
}
