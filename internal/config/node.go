// Package config reads a node's settings, under Kafka's names, from a properties file, the
// environment and the command line.
package config

import (
	"log/slog"
	"time"
)

// Node is a node's settings, checked and with the defaults filled in. The comment on each field
// names its key and its default.
type Node struct {
	ID         int32  // node.id
	Broker     bool   // process.roles
	Controller bool   // process.roles
	ClusterID  string // cluster.id; "" takes the quorum's, or draws one at the founding
	Rack       string // broker.rack

	// Quorum is controller.quorum.voters, or else controller.quorum.bootstrap.servers. It is never
	// empty.
	Quorum []Voter

	// Listeners is listeners, merged with advertised.listeners and listener.security.protocol.map.
	Listeners []Listener
	// InterBrokerListener names one of Listeners on a broker or a worker, and is "" on any other node.
	InterBrokerListener string // inter.broker.listener.name
	HTTPListener        string // balsa.http.listener, as HOST:PORT; "" is off
	ConsoleListener     string // balsa.console.listener, likewise

	// Protocols names the handlers to run, in lower case. ProtocolDir is absolute, or "".
	Protocols   []string // balsa.protocols; kafka
	ProtocolDir string   // balsa.protocols.dir

	// LogDirs are absolute and distinct. A node that is no broker has none.
	LogDirs []string // log.dirs
	// MetadataDir is absolute, and may be one of LogDirs.
	MetadataDir string // metadata.log.dir; the first of log.dirs

	ElectionTimeout  time.Duration // controller.quorum.election.timeout.ms; 1 s
	SnapshotBytes    int64         // metadata.log.max.record.bytes.between.snapshots; 20 MiB
	SnapshotInterval time.Duration // metadata.log.max.snapshot.interval.ms; 1 h; 0 is never
	RetentionBytes   int64         // metadata.max.retention.bytes; 100 MiB; negative is no limit
	RetentionTime    time.Duration // metadata.max.retention.ms; 7 days; negative is no limit
	// RefillTimeout is how long a node with damaged metadata waits for a quorum before it stops.
	RefillTimeout time.Duration // balsa.metadata.refill.timeout.ms; 30 s

	HeartbeatInterval time.Duration // broker.heartbeat.interval.ms; 2 s
	SessionTimeout    time.Duration // broker.session.timeout.ms; 9 s
	// RegistrationTimeout is how long a starting broker tries to register. Zero is no limit, so
	// that nodes can be started in any order.
	RegistrationTimeout time.Duration // initial.broker.registration.timeout.ms; unset
	ControlledShutdown  bool          // controlled.shutdown.enable; true
	// ShutdownTimeout bounds the handing over of leadership on a planned stop.
	ShutdownTimeout time.Duration // balsa.shutdown.timeout.ms; 20 s
	ReplicaLagTime  time.Duration // replica.lag.time.max.ms; 30 s

	RetentionInterval  time.Duration // log.retention.check.interval.ms; 5 min
	Cleaner            bool          // log.cleaner.enable; true
	CleanerBackoff     time.Duration // log.cleaner.backoff.ms; 15 s
	CleanerBufferBytes int64         // log.cleaner.dedupe.buffer.size; 128 MiB
	ScrubInterval      time.Duration // balsa.log.scrub.interval.ms; 7 days; 0 is never
	RackAwareReads     bool          // replica.selector.class; false
	MaxFetchBytes      int32         // fetch.max.bytes; 55 MiB
	FetchSessions      int           // max.incremental.fetch.session.cache.slots; 1,000

	// These three are 0 unless they were set.
	NumPartitions     int32 // num.partitions
	ReplicationFactor int32 // default.replication.factor
	MinISR            int32 // min.insync.replicas

	Security Security
	Worker   Worker

	Groups       Groups
	Transactions Transactions

	UncleanElection  bool // unclean.leader.election.enable; false
	AutoCreateTopics bool // auto.create.topics.enable; true
	DeleteTopics     bool // delete.topic.enable; true

	BalanceLeaders bool  // auto.leader.rebalance.enable; true
	BalanceSeconds int64 // leader.imbalance.check.interval.seconds; 300

	MaxRequestBytes   int32         // socket.request.max.bytes; 100 MiB
	MaxPagePartitions int32         // max.request.partition.size.limit; 2,000
	MaxConnections    int           // max.connections; 65,536
	IdleTimeout       time.Duration // connections.max.idle.ms; 10 min; 0 is no limit

	LogLevel slog.Level // balsa.log.level; info

	// Settings holds every setting that was given, whether or not it is honoured, after merging and
	// with what config providers supplied. It may hold secrets.
	Settings map[string]string
	// Warnings are lines to log once at the start, such as the keys that have no effect.
	Warnings []string
	// UnknownKeys names the settings that neither balsa nor Kafka knows.
	UnknownKeys []string
}

// BalanceInterval is how often partitions go back to their preferred leaders. Zero is never.
func (n *Node) BalanceInterval() time.Duration {
	if !n.BalanceLeaders {
		return 0
	}
	return time.Duration(min(n.BalanceSeconds, int64(longest/time.Second))) * time.Second
}

// UnknownID is the id of a [Voter] that is configured by its address alone.
const UnknownID int32 = -1

// Voter is one controller of the quorum.
type Voter struct {
	ID      int32
	Address string // HOST:PORT
}

// Listener is one port of a node.
type Listener struct {
	Name string // in upper case
	// Bind is the HOST:PORT to listen at. An empty host is every interface.
	Bind string
	// Host and Port are what others are told to dial.
	Host string
	Port int32
	// Controller is set for the listeners in controller.listener.names, which only a controller
	// has. Clients' metadata never shows them.
	Controller       bool
	SecurityProtocol string
}
