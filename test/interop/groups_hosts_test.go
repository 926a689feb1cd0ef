package interop

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"sync"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// host runs the members of one client. Each tells the ledger of every record that it is given, then commits
// it, and tells of the commit if that was acknowledged. Joining does not wait.
type host interface {
	join(m member, way string)
	leave(m member)
}

// processHost is a program that obeys these lines on a connection:
//
//	join GROUP MEMBER WAY
//	leave GROUP MEMBER
//
// and writes these:
//
//	read GROUP MEMBER PARTITION OFFSET VALUE
//	committed GROUP MEMBER PARTITION OFFSET
//	failed GROUP MEMBER REASON
type processHost struct {
	t    *testing.T
	conn func() net.Conn
}

func newProcessHost(t *testing.T, book *ledger, command *exec.Cmd) host {
	accept := spawnConnected(t, command)
	return processHost{t, sync.OnceValue(func() net.Conn {
		conn := accept()
		background(t, func(ctx context.Context) {
			defer context.AfterFunc(ctx, func() { _ = conn.SetReadDeadline(time.Now()) })() // fails only once closed
			book.fail(fmt.Errorf("%s: %w", command, follow(conn, book)))
		})
		return conn
	})}
}

func follow(conn net.Conn, book *ledger) error {
	const format = " %s %d %d %d"
	reports := bufio.NewScanner(conn)
	for reports.Scan() {
		var (
			m         member
			partition int32
			offset    int64
			value     string
		)
		if _, err := fmt.Sscanf(reports.Text(), "read"+format+" %s", &m.group, &m.id, &partition, &offset, &value); err == nil {
			book.read(m, partition, offset, value)
		} else if _, err := fmt.Sscanf(reports.Text(), "committed"+format, &m.group, &m.id, &partition, &offset); err == nil {
			book.committed(m, partition, offset)
		} else {
			return errors.New(reports.Text())
		}
	}
	return errors.Join(errors.New("the reports have ended"), reports.Err())
}

func (h processHost) join(m member, way string) {
	_, err := fmt.Fprintln(h.conn(), "join", m.group, m.id, way)
	require.NoError(h.t, err)
}

func (h processHost) leave(m member) {
	_, err := fmt.Fprintln(h.conn(), "leave", m.group, m.id)
	require.NoError(h.t, err)
}

type saramaHost struct {
	*stage
	ledger *ledger
	stops  map[member]func()
}

func newSaramaHost(s *stage, book *ledger) host { return saramaHost{s, book, map[member]func(){}} }

func (h saramaHost) join(m member, way string) {
	require.Equal(h.t, eager, way)
	config := sarama.NewConfig()
	config.Version = sarama.MaxVersion
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	config.Consumer.Offsets.AutoCommit.Enable = false
	config.Consumer.Group.Session.Timeout = 15 * time.Second
	config.Consumer.Group.Heartbeat.Interval = 300 * time.Millisecond
	config.Consumer.Group.Rebalance.Retry.Backoff = 250 * time.Millisecond
	config.Consumer.Retry.Backoff = 250 * time.Millisecond
	client, err := sarama.NewClient(h.seeds, config)
	require.NoError(h.t, err)
	group, err := sarama.NewConsumerGroupFromClient(m.group, client)
	require.NoError(h.t, err)
	h.stops[m] = background(h.t, func(ctx context.Context) {
		// Consume returns at every rebalance, and with an error while it cannot reach a coordinator.
		for ticks := time.Tick(100 * time.Millisecond); ctx.Err() == nil; <-ticks {
			if err := group.Consume(ctx, []string{trialTopic}, saramaMember{m, client, h.ledger}); err != nil && ctx.Err() == nil {
				h.t.Logf("member %v: %v", m, err)
			}
		}
		if err := errors.Join(group.Close(), client.Close()); !h.t.Failed() {
			assert.NoError(h.t, err)
		}
	})
}

func (h saramaHost) leave(m member) { h.stops[m]() }

type saramaMember struct {
	member
	client sarama.Client
	ledger *ledger
}

func (saramaMember) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (saramaMember) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (m saramaMember) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for message := range claim.Messages() {
		m.ledger.read(m.member, message.Partition, message.Offset, string(message.Value))
		if len(claim.Messages()) == 0 && session.Context().Err() == nil && m.commit(session, message) {
			m.ledger.committed(m.member, message.Partition, message.Offset+1)
		}
	}
	return nil
}

// commit sends the request itself, for the session's Commit does not say whether it was acknowledged.
func (m saramaMember) commit(session sarama.ConsumerGroupSession, message *sarama.ConsumerMessage) bool {
	request := &sarama.OffsetCommitRequest{
		Version: 7, ConsumerGroup: m.group, ConsumerGroupGeneration: session.GenerationID(), ConsumerID: session.MemberID(),
	}
	request.AddBlockWithLeaderEpoch(message.Topic, message.Partition, message.Offset+1, -1, 0, "")
	coordinator, err := m.client.Coordinator(m.group)
	if err != nil {
		return false
	}
	response, err := coordinator.CommitOffset(request)
	if err != nil {
		return false // the session's heartbeats find the next coordinator
	}
	code, answered := response.Errors[message.Topic][message.Partition]
	return answered && errors.Is(code, sarama.ErrNoError)
}
