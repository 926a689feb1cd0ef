package config

import (
	"fmt"
	"log/slog"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/balsa/balsa/internal/configdef"
)

// The keys that code outside the table names.
const (
	ownPrefix = "balsa."

	keyRoles               = "process.roles"
	keyNodeID              = "node.id"
	keyBrokerID            = "broker.id"
	keyClusterID           = "cluster.id"
	keyVoters              = "controller.quorum.voters"
	keyBootstrap           = "controller.quorum.bootstrap.servers"
	keyListeners           = "listeners"
	keyAdvertised          = "advertised.listeners"
	keyProtocolMap         = "listener.security.protocol.map"
	keyControllerListeners = "controller.listener.names"
	keyInterBrokerListener = "inter.broker.listener.name"
	keyInterBrokerProtocol = "security.inter.broker.protocol"
	keyLogDirs             = "log.dirs"
	keyLogDir              = "log.dir"
	keyMetadataDir         = "metadata.log.dir"
	keyHeartbeat           = "broker.heartbeat.interval.ms"
	keySession             = "broker.session.timeout.ms"
	keyProviders           = "config.providers"
	keyLogLevel            = "balsa.log.level"

	defaultListeners = "PLAINTEXT://:9092"
	defaultLogDir    = "/tmp/kafka-logs"
)

// key is a key that balsa honours.
type key struct {
	name string
	kind configdef.Type
	// fallback is the default, or "" if there is none.
	fallback string
	// read is nil for the keys that make sense only together with others.
	read reader
	help help
}

// help is a key's row in docs/configuration.md. After a change, run go generate ./internal/compat.
type help struct {
	// table is set on the first key of each table, to its heading.
	table string
	// unset says what applies to a key without a fallback, if anything does.
	unset   string
	meaning string
}

// reader stores a value in its field. If it cannot, it says what it wants instead.
type reader func(n *Node, value string) (want string)

// keys is in the order of docs/configuration.md, whose tables are generated from it.
var keys = slices.Concat(nodeKeys, workerKeys, coordinatorKeys)

var nodeKeys = []key{
	{keyRoles, configdef.List, "", nil,
		help{table: "Identity and quorum", unset: "required", meaning: "`broker`, `controller` or [`worker`](#workers), or several with commas between"}},
	{keyNodeID, configdef.Int, "", nil,
		help{unset: "required", meaning: "0 or more, and unique among all nodes"}},
	{keyBrokerID, configdef.Int, "", nil,
		help{meaning: "A synonym of `node.id`"}},
	{keyClusterID, configdef.String, "", text(func(n *Node) *string { return &n.ClusterID }),
		help{unset: "the quorum's", meaning: "Any text. If no founder has one, it is drawn at random"}},
	{"broker.rack", configdef.String, "", text(func(n *Node) *string { return &n.Rack }),
		help{meaning: "Replicas are spread over racks"}},
	{keyVoters, configdef.List, "", nil,
		help{meaning: "`ID@HOST:PORT` for each controller. A controller must be listed; any other node must not"}},
	{keyBootstrap, configdef.List, "", nil,
		help{meaning: "`HOST:PORT` for each controller; needed if there are no voters"}},

	{keyListeners, configdef.List, defaultListeners, nil,
		help{table: "Listeners", meaning: "`NAME://HOST:PORT`, each with a port of its own, which only an IPv4 and an IPv6 address can share. No host is every interface. If only `advertised.listeners` is set, its ports are bound"}},
	{keyAdvertised, configdef.List, "", nil,
		help{unset: "as bound", meaning: "What others are told to dial. No host is this machine's name, with its domain if the hosts file has one. A broker cannot advertise `0.0.0.0`"}},
	{keyProtocolMap, configdef.String, "", nil,
		help{unset: "see meaning", meaning: "`NAME:PROTOCOL` for each listener in use. Without it, a listener is named after its protocol, and controller listeners are plaintext"}},
	{keyControllerListeners, configdef.List, "", nil,
		help{meaning: "The controller's listeners; required on a controller. The quorum uses the first"}},
	{keyInterBrokerListener, configdef.String, "", nil,
		help{meaning: "The listener that other brokers dial"}},
	{keyInterBrokerProtocol, configdef.String, plaintext, nil,
		help{meaning: "Names that listener, if the key above is not set"}},
	{"socket.request.max.bytes", configdef.Int, "104857600",
		number(1, math.MaxInt32, func(n *Node) *int32 { return &n.MaxRequestBytes }),
		help{meaning: "The largest Kafka request; a larger one loses its connection"}},
	{"max.connections", configdef.Int, "65536", number(0, math.MaxInt32, func(n *Node) *int { return &n.MaxConnections }),
		help{meaning: "The most connections that a broker's listeners hold together, and each controller listener alone. `listener.name.NAME.max.connections` limits one listener. Other nodes are let in beyond both"}},
	{"max.request.partition.size.limit", configdef.Int, "2000",
		number(1, math.MaxInt32, func(n *Node) *int32 { return &n.MaxPagePartitions }),
		help{meaning: "The most partitions in one page of DescribeTopicPartitions"}},
	{"connections.max.idle.ms", configdef.Long, "600000", millisOrNever(func(n *Node) *time.Duration { return &n.IdleTimeout }),
		help{meaning: "A Kafka connection is closed after this long without a request; negative is never"}},

	{"balsa.handshake.timeout.ms", configdef.Long, "10000", millis(1, func(n *Node) *time.Duration { return &n.Security.HandshakeTimeout }),
		help{table: "Security", meaning: "How long a client of a secured listener has for TLS, and then for its login"}},
	{keyNodePrincipals, configdef.String, "", nil,
		help{meaning: "Who [counts as a node](security.md#between-nodes), besides this node's own principal and the super users, with semicolons between them"}},
	{keyInitialUsers, configdef.String, "", nil,
		help{meaning: "A file of [the first users](security.md#logins), which are stored when the cluster is founded"}},

	{keyLogDirs, configdef.List, "", nil,
		help{table: "Directories and the metadata log", unset: "from `log.dir`", meaning: "The data directories. Relative paths start at the working directory"}},
	{keyLogDir, configdef.List, defaultLogDir, nil,
		help{meaning: "Used if `log.dirs` is not set. The default may not survive a reboot"}},
	{keyMetadataDir, configdef.String, "", nil,
		help{unset: "the first of `log.dirs`", meaning: "Holds the metadata log"}},
	{"metadata.log.max.record.bytes.between.snapshots", configdef.Long, "20971520",
		number(1, math.MaxInt64, func(n *Node) *int64 { return &n.SnapshotBytes }),
		help{meaning: "A snapshot is written after this much log. During a burst of writing it waits, for up to 10 s or as much log again"}},
	{"metadata.log.max.snapshot.interval.ms", configdef.Long, "3600000",
		millis(0, func(n *Node) *time.Duration { return &n.SnapshotInterval }),
		help{meaning: "Or after this long; 0 is never"}},
	{"metadata.max.retention.bytes", configdef.Long, "104857600",
		number(math.MinInt64, math.MaxInt64, func(n *Node) *int64 { return &n.RetentionBytes }),
		help{meaning: "How much metadata history is kept; negative is no limit"}},
	{"metadata.max.retention.ms", configdef.Long, "604800000",
		millis(math.MinInt64, func(n *Node) *time.Duration { return &n.RetentionTime }),
		help{meaning: "How long it is kept; negative is no limit"}},
	{"balsa.metadata.refill.timeout.ms", configdef.Long, "30000",
		millis(1, func(n *Node) *time.Duration { return &n.RefillTimeout }),
		help{meaning: "How long a node with damaged metadata waits for a quorum before it stops"}},

	{"controller.quorum.election.timeout.ms", configdef.Int, "1000",
		millis(10, func(n *Node) *time.Duration { return &n.ElectionTimeout }),
		help{table: "Timeouts", meaning: "How long controllers wait for a silent leader; at least 10"}},
	{keyHeartbeat, configdef.Int, "2000", millis(1, func(n *Node) *time.Duration { return &n.HeartbeatInterval }),
		help{meaning: "How often a broker reports; less than the session timeout"}},
	{keySession, configdef.Int, "9000", millis(1, func(n *Node) *time.Duration { return &n.SessionTimeout }),
		help{meaning: "How long a controller waits before it fences a silent broker"}},
	{"initial.broker.registration.timeout.ms", configdef.Int, "",
		millis(1, func(n *Node) *time.Duration { return &n.RegistrationTimeout }),
		help{unset: "no limit", meaning: "How long a starting broker tries to register"}},
	{"controlled.shutdown.enable", configdef.Boolean, "true", flag(func(n *Node) *bool { return &n.ControlledShutdown }),
		help{meaning: "Whether a stopping broker hands over its partitions first"}},
	{"balsa.shutdown.timeout.ms", configdef.Long, "20000",
		millis(1, func(n *Node) *time.Duration { return &n.ShutdownTimeout }),
		help{meaning: "How long it tries to"}},
	{"replica.lag.time.max.ms", configdef.Long, "30000",
		millis(1, func(n *Node) *time.Duration { return &n.ReplicaLagTime }),
		help{meaning: "How long a follower may lag and stay in sync"}},

	{"log.retention.check.interval.ms", configdef.Long, "300000",
		millis(1, func(n *Node) *time.Duration { return &n.RetentionInterval }),
		help{table: "Records", meaning: "How often retention is applied"}},
	{"log.cleaner.enable", configdef.Boolean, "true", flag(func(n *Node) *bool { return &n.Cleaner }),
		help{meaning: "Whether the broker [compacts](storage.md#compaction) at all"}},
	{"log.cleaner.backoff.ms", configdef.Long, "15000", millis(0, func(n *Node) *time.Duration { return &n.CleanerBackoff }),
		help{meaning: "Its pause when no log is due"}},
	{"log.cleaner.dedupe.buffer.size", configdef.Long, "134217728",
		number(1, math.MaxInt64, func(n *Node) *int64 { return &n.CleanerBufferBytes }),
		help{meaning: "Bounds a pass's memory, at 64 bytes for each new key. A log with more takes several passes"}},
	{"balsa.log.scrub.interval.ms", configdef.Long, "604800000", millisOrNever(func(n *Node) *time.Duration { return &n.ScrubInterval }),
		help{meaning: "How often each log is read through for damage; negative is never"}},
	{"fetch.max.bytes", configdef.Int, "57671680", number(1024, math.MaxInt32, func(n *Node) *int32 { return &n.MaxFetchBytes }),
		help{meaning: "The most records in one answer to a consumer, unless its first batch is larger"}},
	{"max.incremental.fetch.session.cache.slots", configdef.Int, "1000",
		number(0, math.MaxInt32, func(n *Node) *int { return &n.FetchSessions }),
		help{meaning: "How many consumers get a fetch session. The others do without"}},

	{"num.partitions", configdef.Int, "", number(1, math.MaxInt32, func(n *Node) *int32 { return &n.NumPartitions }),
		help{table: "Topics", unset: "one", meaning: "For a topic that does not say. The value of the broker that was asked wins over the controller's"}},
	{"default.replication.factor", configdef.Int, "",
		number(1, math.MaxInt16, func(n *Node) *int32 { return &n.ReplicationFactor }),
		help{unset: "the registered brokers, up to 3", meaning: "Likewise"}},
	{"min.insync.replicas", configdef.Int, "", number(1, math.MaxInt32, func(n *Node) *int32 { return &n.MinISR }),
		help{unset: "2 for three or more replicas, else 1", meaning: "Becomes the cluster's default when the node registers, unless there is one. Change it at run time after that"}},
	{"unclean.leader.election.enable", configdef.Boolean, "false", flag(func(n *Node) *bool { return &n.UncleanElection }),
		help{meaning: "Whether a replica that may lack committed records can lead. The active controller's value counts"}},
	{"auto.create.topics.enable", configdef.Boolean, "true", flag(func(n *Node) *bool { return &n.AutoCreateTopics }),
		help{meaning: "Whether a client that asks a broker for an unknown topic may have it created, with these defaults"}},
	{"delete.topic.enable", configdef.Boolean, "true", flag(func(n *Node) *bool { return &n.DeleteTopics }),
		help{meaning: "Whether topics can be deleted. The active controller's value counts"}},
	{"auto.leader.rebalance.enable", configdef.Boolean, "true", flag(func(n *Node) *bool { return &n.BalanceLeaders }),
		help{meaning: "Whether partitions go back to their preferred leaders, once those are in sync. The active controller's value counts"}},
	{"leader.imbalance.check.interval.seconds", configdef.Long, "300",
		number(1, math.MaxInt64, func(n *Node) *int64 { return &n.BalanceSeconds }),
		help{meaning: "How often they do"}},

	{keyProviders, configdef.List, "", nil,
		help{table: "Providers", meaning: "The names of the [config providers](#config-providers) that values refer to"}},

	{keyHandlers, configdef.List, KafkaProtocol, nil,
		help{table: "balsa's own", meaning: "The [protocol handlers](handlers.md) that a broker runs, of which [`mqtt`](mqtt.md) is built in too. Each has its own keys, `balsa.protocol.NAME.KEY`"}},
	{keyHandlerDir, configdef.String, "", nil,
		help{meaning: "The folder of those that are not built in"}},

	{"balsa.http.listener", configdef.String, "", webListener(func(n *Node) *string { return &n.HTTPListener }),
		help{unset: "off", meaning: "`HOST:PORT` for metrics and health checks"}},
	{"balsa.console.listener", configdef.String, "", webListener(func(n *Node) *string { return &n.ConsoleListener }),
		help{unset: "off", meaning: "`HOST:PORT` for the [web console](console.md)"}},
	{keyLogLevel, configdef.String, "info", readLogLevel,
		help{meaning: "`debug`, `info`, `warn` or `error`"}},
}

var (
	// listenerLimit matches a listener's own limit on connections.
	listenerLimit = regexp.MustCompile(`^listener\.name\.[^.]+\.max\.connections$`)
	// admissionKeys matches the other limits on connections.
	admissionKeys = regexp.MustCompile(`^((listener\.name\.[^.]+\.)?max\.connection\.creation\.rate|max\.connections\.per\.ip(\.overrides)?)$`)
)

func honoured(name string) bool {
	return slices.ContainsFunc(keys, func(k key) bool { return k.name == name })
}

// Honoured describes the keys that every node acts on. None of them holds a secret.
func Honoured() []configdef.Def {
	defs := make([]configdef.Def, len(keys))
	for i, k := range keys {
		defs[i] = configdef.Def{Key: k.name, Type: k.kind}
		if k.fallback != "" {
			defs[i].Default = new(k.fallback)
		}
	}
	return defs
}

func text(field func(*Node) *string) reader {
	return func(n *Node, value string) string {
		if len(value) > maxNameBytes {
			return fmt.Sprintf("at most %d bytes", maxNameBytes)
		}
		*field(n) = value
		return ""
	}
}

func flag(field func(*Node) *bool) reader {
	return func(n *Node, value string) string {
		if *field(n) = strings.EqualFold(value, "true"); !*field(n) && !strings.EqualFold(value, "false") {
			return "true or false"
		}
		return ""
	}
}

func number[N int | int32 | int64](least, most int64, field func(*Node) *N) reader {
	return func(n *Node, value string) string {
		parsed, want := parseWhole(value, least, most)
		*field(n) = N(parsed)
		return want
	}
}

// longest stands for "for ever". It leaves room for a duration to be multiplied, or added to a time.
const longest = 20 * 365 * 24 * time.Hour

func millis(least int64, field func(*Node) *time.Duration) reader {
	return func(n *Node, value string) string {
		ms, want := parseWhole(value, least, math.MaxInt64)
		if want != "" {
			return want + ", in milliseconds"
		}
		*field(n) = time.Duration(max(-1, min(ms, longest.Milliseconds()))) * time.Millisecond
		return ""
	}
}

func parseWhole(value string, least, most int64) (n int64, want string) {
	n, err := strconv.ParseInt(value, 10, 64)
	switch {
	case err == nil && least <= n && n <= most:
		return n, ""
	case least == math.MinInt64:
		return 0, "a whole number"
	case most == math.MaxInt64:
		return 0, fmt.Sprintf("a whole number of at least %d", least)
	}
	return 0, fmt.Sprintf("a whole number from %d to %d", least, most)
}

// millisOrNever leaves the field at zero for a negative number.
func millisOrNever(field func(*Node) *time.Duration) reader {
	return func(n *Node, value string) string {
		if _, want := parseWhole(value, math.MinInt64, -1); want == "" {
			return ""
		}
		if want := millis(1, field)(n, value); want != "" {
			return want + ", or -1 for no limit"
		}
		return ""
	}
}

func webListener(field func(*Node) *string) func(*Node, string) string {
	return func(n *Node, value string) string {
		if addr, ok := parseAddress(value); ok {
			*field(n) = addr.String()
		} else if value != "" {
			return "HOST:PORT or :PORT, " + wantPort
		}
		return ""
	}
}

// readLogLevel also takes Log4j's names.
func readLogLevel(n *Node, value string) string {
	switch strings.ToLower(value) {
	case "debug", "trace", "all":
		n.LogLevel = slog.LevelDebug
	case "info":
		n.LogLevel = slog.LevelInfo
	case "warn", "warning":
		n.LogLevel = slog.LevelWarn
	case "error", "fatal", "off":
		n.LogLevel = slog.LevelError
	default:
		return "debug, info, warn or error"
	}
	return ""
}
