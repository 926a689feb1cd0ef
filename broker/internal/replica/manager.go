// Package replica keeps a broker's replicas: which it leads and follows, their logs, the streams between
// followers and leaders, and the in-sync replicas (ISR) and high watermarks of the partitions that it leads.
//
// A follower holds one stream to each broker that it follows, and subscribes there to each
// partition, saying where its log ends. The leader tells it where to cut that, if it has diverged, and
// then sends it batches as they come; the follower says how far it has got. From that a leader judges what
// is committed and who is in sync, and proposes changes to the controller. The outcome arrives as all
// metadata does, in the next image.
//
// An idle partition costs a few small values in memory: no goroutine, no timer and no traffic. Its
// metadata is read from the image and not copied, and whatever needs work is put on a list, which
// one goroutine serves for all partitions:
//
//	proposeLoop  sends ISR proposals, and repeats those that failed
//	lagLoop      looks for followers that have fallen behind
//	reportLoop   reports the logs that an election awaits, and those that must be withdrawn
//	troubleLoop  mends logs, and resumes followers that have stalled
//	streamLoop   starts and stops a followLoop for each broker that is followed
//
// One mutex guards all of it. It is never held across I/O, though a change of a replica's role waits for the
// write that its log has in hand.
package replica

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/balsa/balsa/broker/internal/storage"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/publisher"
)

const (
	defaultLagTime = 30 * time.Second
	// maxPerRequest bounds the partitions in one request to the controller.
	maxPerRequest = 4096
	// submitTimeout bounds the wait for one such request. All of them are safe to repeat.
	submitTimeout = 10 * time.Second
	// noBrokerEpoch stands for a broker epoch that is not known.
	noBrokerEpoch int64 = -1
)

// Config sets up a replica manager.
type Config struct {
	BrokerID int32
	// LagTime is how long a follower may stay behind before it is dropped from the ISR, as Kafka's
	// replica.lag.time.max.ms. It is checked twice in that time. Zero means 30 seconds.
	LagTime time.Duration
	// Dial opens a connection whose other end the leader passes to ServeFollower. The connection
	// must outlive ctx.
	Dial func(ctx context.Context, leader image.Broker) (net.Conn, error)
	// Submit takes a request to the active controller, trying until ctx ends. It returns the
	// failure of a whole request as a *nodepb.Error.
	Submit func(ctx context.Context, request *nodepb.SubmitRequest) (*nodepb.SubmitResponse, error)
	// Storage sets up the logs. The manager sets its Moved and Logger.
	Storage storage.Config
	// Settings are the node's own, from which topics take their defaults.
	Settings map[string]string
	// RackAware has a leader send readers to a follower in their rack.
	RackAware bool
	// Logger may be nil.
	Logger *slog.Logger
	// Metrics may be nil.
	Metrics prometheus.Registerer
}

// ReplicaManager keeps the replicas of one start of a broker. Its methods are safe for concurrent use.
type ReplicaManager struct { //nolint:revive // Kafka's name for it
	config  Config
	logger  *slog.Logger
	metrics *metrics
	started time.Time
	store   *storage.Store
	// sweep sets aside the logs that the first image does not give this broker.
	sweep sync.Once

	mu    sync.Mutex
	image *image.MetadataImage
	// incarnation and brokerEpoch come from this broker's registration in the first image.
	incarnation metadatapb.UUID
	brokerEpoch int64
	partitions  partitions
	leading     leading
	following   following
	proposals   proposals
	reports     reports
	trouble     trouble
	watchers    watchers
	throttles   throttles
	// defaults is nil until it is needed. It is for the topics that have no settings of their own.
	defaults *settings
}

var _ publisher.ReplicaManager = (*ReplicaManager)(nil)

// NewReplicaManager returns a manager that has no replicas. It takes in images and serves followers
// from now on, and reaches out to other nodes while Run runs.
func NewReplicaManager(config Config) *ReplicaManager {
	config.LagTime = cmp.Or(config.LagTime, defaultLagTime)
	m := &ReplicaManager{
		config:      config,
		logger:      cmp.Or(config.Logger, slog.New(slog.DiscardHandler)),
		started:     time.Now(),
		image:       image.Empty(),
		brokerEpoch: noBrokerEpoch,
		partitions:  partitions{topics: map[metadatapb.UUID]*topic{}},
		leading:     newLeading(),
		following:   newFollowing(),
		proposals:   newProposals(),
		reports:     newReports(),
		trouble:     newTrouble(),
		watchers:    watchers{},
		throttles:   newThrottles(),
	}
	config.Storage.Moved, config.Storage.Logger = m.moved, m.logger
	m.store = storage.New(config.Storage)
	m.metrics = newMetrics(config.Metrics, m)
	return m
}

// Open recovers the logs, before the first image. Clean says that the directories were marked after the last
// Close. The result is whether the logs bear that out.
func (m *ReplicaManager) Open(clean bool) (intact bool, err error) { return m.store.Open(clean) }

// Close closes the logs after Run has returned. With flush set it first puts them on their disks, and an error
// says that the stop was not clean.
func (m *ReplicaManager) Close(flush bool) error { return m.store.Close(flush) }

// Run does the manager's work until ctx ends, and returns when its goroutines have. Call it once.
func (m *ReplicaManager) Run(ctx context.Context) {
	var group sync.WaitGroup
	for _, loop := range [...]func(context.Context){m.proposeLoop, m.lagLoop, m.reportLoop, m.troubleLoop, m.streamLoop, m.store.Run} {
		group.Go(func() { loop(ctx) })
	}
	group.Wait()
}

// ApplyChanges implements [publisher.ReplicaManager]. The first image must hold the registration of
// this start of the broker.
func (m *ReplicaManager) ApplyChanges(img *image.MetadataImage, changes publisher.ReplicaChanges) error {
	m.sweep.Do(func() {
		m.store.SetAsideStrays(func(id records.Partition) bool {
			topic := img.Topics().ByID(id.Topic)
			if topic == nil {
				return false
			}
			state, _ := topic.Partition(id.Index)
			return state.Replicas.Contains(m.config.BrokerID)
		})
	})
	for _, log := range m.apply(img, changes) {
		log.Delete()
	}
	return nil
}

// apply returns the logs to delete.
func (m *ReplicaManager) apply(img *image.MetadataImage, changes publisher.ReplicaChanges) (deleted []*storage.Log) {
	m.mu.Lock()
	defer m.mu.Unlock()
	newController := img.Provenance().Controller.Epoch != m.image.Provenance().Controller.Epoch
	m.image = img
	m.noteRegistration()

	for _, replica := range changes.Deleted {
		if p := m.partitions.find(records.Partition{Topic: replica.Topic.ID(), Index: replica.Index}); p != nil {
			m.stepDown(p)
			m.unfollow(p)
			m.reports.forget(p)
			m.trouble.replicas.remove(p)
			m.watchers.wake(p.id())
			if m.partitions.remove(p); p.log != nil {
				deleted = append(deleted, p.log)
			}
		}
	}
	for _, replica := range changes.Leaders {
		p, state := m.update(replica)
		m.unfollow(p)
		m.lead(p, state)
		m.checkHealth(p, state)
	}
	for _, replica := range changes.Followers {
		p, state := m.update(replica)
		m.stepDown(p)
		m.follow(p, state)
		m.checkHealth(p, state)
	}
	m.reconfigure(changes)
	if changes.NewDefaults {
		m.setRates()
	}

	if len(changes.Brokers) > 0 {
		m.reviewUnderReplicated()
		m.following.redial(img.Cluster(), changes.Brokers)
	}
	if newController || slices.Contains(changes.Brokers, m.config.BrokerID) {
		m.reports.repeat()
	}
	return deleted
}

// update finds a replica that has changed, or adds it, and ends whatever belonged to its last leader epoch. It
// needs mu.
func (m *ReplicaManager) update(replica publisher.Replica) (*partition, image.Partition) {
	p := m.partitions.update(replica)
	state := p.metadata()
	if p.leaderEpoch == records.NoEpoch {
		if log := m.store.Find(p.id()); log != nil {
			m.attach(p, log)
		}
	}
	if p.leaderEpoch != state.LeaderEpoch {
		if p.spoke, p.stalled = false, false; p.log != nil {
			p.log.Fence(state.LeaderEpoch)
		}
	}
	if p.log != nil {
		p.log.SetOutOfSync(outOfSync(state))
	}
	m.watchers.wake(p.id())
	return p, state
}

func outOfSync(state image.Partition) bool { return state.ISR.Len() < state.Replicas.Len() }

// noteRegistration takes this broker's epoch from the image. If another process has registered
// under its id, it keeps its old epoch, by which the controller and the leaders can refuse it.
// It needs mu.
func (m *ReplicaManager) noteRegistration() {
	self, registered := m.image.Cluster().Broker(m.config.BrokerID)
	if registered && (m.brokerEpoch == noBrokerEpoch || self.Incarnation == m.incarnation) {
		m.incarnation, m.brokerEpoch = self.Incarnation, self.Epoch
	}
}

// now reads a clock that takes a third of the memory of a time.Time.
func (m *ReplicaManager) now() time.Duration { return time.Since(m.started) }

func (m *ReplicaManager) submit(ctx context.Context, request *nodepb.SubmitRequest) (*nodepb.SubmitResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, submitTimeout)
	defer cancel()
	return m.config.Submit(ctx, request)
}
