package remote_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/goleak"
	"golang.org/x/sync/errgroup"

	"github.com/balsa/balsa/balsatest"
	"github.com/balsa/balsa/broker/protocol"
	"github.com/balsa/balsa/internal/kafkatest"
	"github.com/balsa/balsa/internal/remote"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// lender is a handler that hands out the service of node 1.
type lender struct {
	protocol.Handler
	node    int32
	service *protocol.BrokerService
}

func (*lender) Accept(string) bool                   { return true }
func (*lender) Advertise() string                    { return "here" }
func (*lender) Listeners() []protocol.Listener       { return nil }
func (*lender) Drain(context.Context) error          { return nil }
func (*lender) Close() error                         { return nil }
func (l *lender) Initialize(c protocol.Config) error { l.node = c.NodeID; return nil }

func (l *lender) Start(_ context.Context, service protocol.BrokerService) error {
	if l.node == 1 {
		*l.service = service
	}
	return nil
}

// rig has the service of a broker that leads neither partition of the topic orders.
type rig struct {
	protocol.BrokerService
	direct protocol.BrokerService
	*balsatest.Cluster
	t     *testing.T
	ctx   context.Context
	admin *kadm.Client
}

var alice = protocol.Caller{Principal: "User:alice", Address: "127.0.0.1:1", ClientID: "\xff", Listener: "PLAINTEXT"}

// bothWays runs a test with the service as a built-in handler has it, and as a loaded one has. The ACLs bind where there are any.
func bothWays(t *testing.T, test func(*testing.T, *rig)) {
	t.Parallel()
	for _, way := range []string{"direct", "remote"} {
		t.Run(way, func(t *testing.T) {
			t.Parallel()
			ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
			defer cancel()
			r, users := &rig{t: t, ctx: ctx}, filepath.Join(t.TempDir(), "users")
			require.NoError(t, os.WriteFile(users, []byte("SCRAM-SHA-512=[name=alice,password=secret]"), 0o600))
			r.Cluster = balsatest.New(t, balsatest.Config{
				Combined: 1, Brokers: 2,
				Handlers: []protocol.Definition{{Name: "lend", New: func() protocol.Handler { return &lender{service: &r.direct} }}},
				Settings: map[string]string{
					"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer", "allow.everyone.if.no.acl.found": "true",
					"balsa.initial.users.file": users, "quota.window.num": "2",
				},
			})
			require.NoError(t, kafkatest.Dial(t, r.Node(1).Address()).PlaceTopic(ctx, "orders", []int32{2, 3, 1}, []int32{3, 2, 1}))
			require.NoError(t, r.Settle())
			var err error
			r.admin, err = kadm.NewOptClient(kgo.SeedBrokers(r.Node(1).Address()), kgo.DisableClientMetrics())
			require.NoError(t, err)
			defer r.admin.Close()
			if r.BrokerService = r.direct; way == "remote" {
				r.BrokerService = overASocket(t, r.direct)
			}
			test(t, r)
		})
	}
}

func overASocket(t *testing.T, service protocol.BrokerService) protocol.BrokerService {
	dir, err := os.MkdirTemp("", "socket") //nolint:usetesting // whose path is too long for a socket
	require.NoError(t, err)
	socket, err := net.Listen("unix", filepath.Join(dir, "s"))
	require.NoError(t, err)
	var serving sync.WaitGroup
	server := remote.NewServer(service)
	serving.Go(func() { _ = server.Serve(socket) })
	far, err := remote.Dial(filepath.Join(dir, "s"))
	require.NoError(t, err)
	t.Cleanup(func() {
		far.Close()
		server.Stop()
		serving.Wait()
		assert.NoError(t, os.RemoveAll(dir))
	})
	return far
}

func (r *rig) fetch(request protocol.FetchRequest) (next func() (protocol.Message, error)) {
	messages, err := r.Fetch(r.ctx, alice, request)
	require.NoError(r.t, err)
	pull, stop := iter.Pull2(messages)
	r.t.Cleanup(stop)
	return func() (protocol.Message, error) {
		m, err, more := pull()
		if !more {
			return m, errEnded
		}
		return m, err
	}
}

var errEnded = errors.New("the fetch has ended")

func (r *rig) produce(records ...protocol.Record) []protocol.Receipt {
	receipts, err := r.Produce(r.ctx, alice, "orders", records...)
	require.NoError(r.t, err)
	return receipts
}

func in(partition int32, value string) protocol.Record {
	return protocol.Record{Partition: &partition, Value: []byte(value)}
}

func TestRecordsComeBackAsTheyWent(t *testing.T) {
	bothWays(t, func(t *testing.T, r *rig) {
		at := time.UnixMilli(1_700_000_000_000)
		records := []protocol.Record{
			{Key: []byte{}, Time: at, Partition: new(int32(1))},
			{Value: []byte{}, Time: at.Add(time.Second), Partition: new(int32(1)), Headers: []protocol.Header{{Key: "a"}, {Key: "a", Value: []byte{}}}},
			{Key: []byte("\xff"), Value: []byte(strings.Repeat("v", 900<<10)), Time: at.Add(2 * time.Second), Partition: new(int32(1))},
		}
		assert.Equal(t, []protocol.Receipt{{Partition: 1}, {Partition: 1, Offset: 1}, {Partition: 1, Offset: 2}}, r.produce(records...))
		next := r.fetch(protocol.FetchRequest{Topic: "orders"})
		for i, sent := range records {
			m, err := next()
			require.NoError(t, err)
			assert.Equal(t, protocol.Message{Partition: 1, Offset: int64(i), Key: sent.Key, Value: sent.Value, Headers: sent.Headers, Time: sent.Time}, m)
		}
		for timestamp, want := range map[int64][]int64{protocol.Earliest: {0, 0}, protocol.Latest: {0, 3}, at.UnixMilli() + 1: {0, 1}} {
			offsets, err := r.Offsets(r.ctx, alice, "orders", timestamp)
			require.NoError(t, err)
			assert.Equal(t, want, offsets)
		}

		next = r.fetch(protocol.FetchRequest{Topic: "orders", Partitions: []int32{1}, Offsets: map[int32]int64{1: 9}})
		_, err := next()
		require.ErrorIs(t, err, protocol.ErrRecordsLost)
		r.produce(in(0, "not asked for"), in(1, "later"))
		m, err := next()
		require.NoError(t, err)
		assert.Equal(t, "later", string(m.Value))

		_, err = r.admin.DeleteTopic(r.ctx, "orders")
		require.NoError(t, err)
		_, err = next()
		require.ErrorIs(t, err, protocol.ErrUnknownTopic)
		_, err = next()
		require.ErrorIs(t, err, errEnded)
		require.NoError(t, r.CreateTopic(balsatest.Topic{Name: "orders"}))
		assert.Equal(t, []protocol.Receipt{{}}, r.produce(in(0, "anew")))
	})
}

func TestMetadataAndLogins(t *testing.T) {
	bothWays(t, func(t *testing.T, r *rig) {
		want, _ := r.direct.Metadata(r.ctx, alice)
		metadata, err := r.Metadata(r.ctx, alice, "orders", "\xff")
		require.NoError(t, err)
		assert.Equal(t, want, metadata)
		assert.Equal(t, "here", metadata.Brokers[2].Protocols["lend"])
		for event := range r.LeaderEvents(r.ctx, alice) {
			assert.Equal(t, protocol.LeaderEvent{Topic: "orders", TopicID: want.Topics[0].ID, Leader: 2}, event)
			break
		}

		stranger := alice
		stranger.Principal = protocol.Anonymous
		caller, err := r.Authenticate(r.ctx, stranger, "alice", "secret")
		require.NoError(t, err)
		assert.Equal(t, alice, caller)
		for _, login := range [][2]string{{"alice", "wrong"}, {"bob", "secret"}, {"alice\x00secret", ""}, {"", ""}} {
			caller, err := r.Authenticate(r.ctx, alice, login[0], login[1])
			assert.ErrorIs(t, err, protocol.ErrDenied)
			assert.Zero(t, caller)
		}
	})
}

func TestRefusalsHaveTheirKinds(t *testing.T) {
	bothWays(t, func(t *testing.T, r *rig) {
		second := func(_ any, err error) error { return err }
		ended, cancel := context.WithCancel(r.ctx)
		cancel()
		for kind, errs := range map[error][]error{
			protocol.ErrUnknownTopic: {
				second(r.Produce(r.ctx, alice, "\xff", in(0, ""))), second(r.Produce(r.ctx, alice, "orders", in(0, ""), in(2, ""))),
				second(r.Offsets(r.ctx, alice, "", 0)), second(r.Fetch(r.ctx, alice, protocol.FetchRequest{Topic: "orders", Partitions: []int32{-1}})),
				second(r.Fetch(r.ctx, alice, protocol.FetchRequest{Topic: "orders", TopicID: [16]byte{1}})),
			},
			protocol.ErrInvalid: {
				second(r.Produce(r.ctx, alice, "orders", protocol.Record{Time: time.UnixMilli(-1)})),
				second(r.Produce(r.ctx, alice, "orders", make([]protocol.Record, 10_001)...)),
				second(r.Produce(r.ctx, alice, "orders", protocol.Record{Value: make([]byte, 32<<20)})), second(r.Offsets(r.ctx, alice, "orders", -3)),
				second(r.Fetch(r.ctx, alice, protocol.FetchRequest{Topic: "orders", Partitions: []int32{0}, Offsets: map[int32]int64{1: 0}})),
			},
			context.Canceled: {second(r.Produce(ended, alice, "orders", in(0, ""))), second(r.Offsets(ended, alice, "orders", 0))},
		} {
			for i, err := range errs {
				assert.ErrorIs(t, err, kind, "call %d", i)
			}
		}
		// Nothing has been stored so far, and a bad record fails alone.
		receipts, err := r.Produce(r.ctx, alice, "orders", in(0, "a"), in(0, strings.Repeat("b", 2<<20)), in(0, "c"))
		require.ErrorIs(t, err, protocol.ErrInvalid)
		assert.ErrorContains(t, receipts[1].Err, "MESSAGE_TOO_LARGE")
		assert.Equal(t, []protocol.Receipt{{}, {Offset: 1}}, slices.Delete(receipts, 1, 2))
	})
}

func TestARightThatIsTakenEndsAFetch(t *testing.T) {
	bothWays(t, func(t *testing.T, r *rig) {
		r.produce(in(0, "seen"))
		next := r.fetch(protocol.FetchRequest{Topic: "orders"})
		_, err := next()
		require.NoError(t, err)
		_, err = r.admin.CreateACLs(r.ctx,
			kadm.NewACLs().Allow("User:bob").AllowHosts().Topics("orders", "absent").ResourcePatternType(kadm.ACLPatternLiteral).Operations(kadm.OpWrite))
		require.NoError(t, err)
		require.NoError(t, r.Settle())

		_, err = r.Produce(r.ctx, protocol.Caller{Principal: "User:bob"}, "orders", in(0, "unseen"))
		require.NoError(t, err, "though the brokers themselves have no rule")
		m, err := next()
		assert.ErrorIs(t, err, protocol.ErrDenied)
		assert.Zero(t, m)
		for _, topic := range []string{"orders", "absent"} {
			_, err = r.Produce(r.ctx, alice, topic, in(0, ""))
			assert.ErrorIs(t, err, protocol.ErrDenied)
			_, err = r.Offsets(r.ctx, alice, topic, 0)
			assert.ErrorIs(t, err, protocol.ErrDenied)
			_, err = r.Fetch(r.ctx, protocol.Caller{Principal: "User:bob"}, protocol.FetchRequest{Topic: topic})
			assert.ErrorIs(t, err, protocol.ErrDenied)
		}
	})
}

func TestQuotasBindTheCallerAndNotTheBroker(t *testing.T) {
	bothWays(t, func(t *testing.T, r *rig) {
		_, err := r.admin.AlterClientQuotas(r.ctx, []kadm.AlterClientQuotaEntry{
			{Entity: kadm.ClientQuotaEntity{{Type: "user"}}, Ops: []kadm.AlterClientQuotaOp{{Key: "producer_byte_rate", Value: 10}, {Key: "consumer_byte_rate", Value: 10}}},
			{Entity: kadm.ClientQuotaEntity{{Type: "user", Name: new("bob")}}, Ops: []kadm.AlterClientQuotaOp{{Key: "producer_byte_rate", Value: 1e9}}},
		})
		require.NoError(t, err)
		require.NoError(t, r.Settle())
		large := in(0, strings.Repeat("a", 100<<10))
		for range 3 {
			_, err = r.Produce(r.ctx, protocol.Caller{Principal: "User:bob"}, "orders", large)
			require.NoError(t, err)
		}
		brief, cancel := context.WithTimeout(r.ctx, 300*time.Millisecond)
		defer cancel()
		_, err = r.Produce(brief, alice, "orders", large)
		require.Error(t, err)
		offsets, err := r.Offsets(r.ctx, alice, "orders", protocol.Latest)
		require.NoError(t, err)
		assert.Equal(t, []int64{3, 0}, offsets)

		brief, cancel = context.WithTimeout(r.ctx, 300*time.Millisecond)
		defer cancel()
		messages, err := r.Fetch(brief, alice, protocol.FetchRequest{Topic: "orders"})
		if err == nil {
			for _, err = range messages {
				break
			}
		}
		assert.ErrorIs(t, err, context.DeadlineExceeded)
	})
}

func TestThroughLeaderKillsNothingIsLostOrRepeated(t *testing.T) {
	bothWays(t, func(t *testing.T, r *rig) {
		next, sent := r.fetch(protocol.FetchRequest{Topic: "orders", Partitions: []int32{0}}), 0
		faults, over := errgroup.WithContext(r.ctx)
		killed := make(chan struct{})
		faults.Go(func() (err error) {
			defer close(killed)
			for _, node := range []*balsatest.Node{r.Node(2), r.Node(3)} {
				for _, step := range []func() error{node.Crash, node.Start, r.Settle} {
					if err := step(); err != nil {
						return err
					}
				}
			}
			return nil
		})
		defer func() { assert.NoError(t, faults.Wait()) }()
		for going := true; going && over.Err() == nil; sent++ {
			select {
			case <-killed:
				going = false
			default:
			}
			require.EqualValues(t, sent, r.produce(in(0, fmt.Sprint(sent)))[0].Offset)
			m, err := next()
			require.NoError(t, err)
			require.Equal(t, fmt.Sprint(sent), string(m.Value))
		}
	})
}
