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
}

// reader stores a value in its field. If it cannot, it says what it wants instead.
type reader func(n *Node, value string) (want string)

// keys is in the order of docs/configuration.md, which a test compares it with.
var keys = slices.Concat(nodeKeys, workerKeys, coordinatorKeys)

var nodeKeys = []key{
	{keyRoles, configdef.List, "", nil},
	{keyNodeID, configdef.Int, "", nil},
	{keyBrokerID, configdef.Int, "", nil},
	{keyClusterID, configdef.String, "", text(func(n *Node) *string { return &n.ClusterID })},
	{"broker.rack", configdef.String, "", text(func(n *Node) *string { return &n.Rack })},
	{keyVoters, configdef.List, "", nil},
	{keyBootstrap, configdef.List, "", nil},

	{keyListeners, configdef.List, defaultListeners, nil},
	{keyAdvertised, configdef.List, "", nil},
	{keyProtocolMap, configdef.String, "", nil},
	{keyControllerListeners, configdef.List, "", nil},
	{keyInterBrokerListener, configdef.String, "", nil},
	{keyInterBrokerProtocol, configdef.String, plaintext, nil},
	{"socket.request.max.bytes", configdef.Int, "104857600",
		number(1, math.MaxInt32, func(n *Node) *int32 { return &n.MaxRequestBytes })},
	{"max.connections", configdef.Int, "65536", number(0, math.MaxInt32, func(n *Node) *int { return &n.MaxConnections })},
	{"max.request.partition.size.limit", configdef.Int, "2000",
		number(1, math.MaxInt32, func(n *Node) *int32 { return &n.MaxPagePartitions })},
	{"connections.max.idle.ms", configdef.Long, "600000", millisOrNever(func(n *Node) *time.Duration { return &n.IdleTimeout })},

	{"balsa.handshake.timeout.ms", configdef.Long, "10000", millis(1, func(n *Node) *time.Duration { return &n.Security.HandshakeTimeout })},
	{keyNodePrincipals, configdef.String, "", nil},
	{keyInitialUsers, configdef.String, "", nil},

	{keyLogDirs, configdef.List, "", nil},
	{keyLogDir, configdef.List, defaultLogDir, nil},
	{keyMetadataDir, configdef.String, "", nil},
	{"metadata.log.max.record.bytes.between.snapshots", configdef.Long, "20971520",
		number(1, math.MaxInt64, func(n *Node) *int64 { return &n.SnapshotBytes })},
	{"metadata.log.max.snapshot.interval.ms", configdef.Long, "3600000",
		millis(0, func(n *Node) *time.Duration { return &n.SnapshotInterval })},
	{"metadata.max.retention.bytes", configdef.Long, "104857600",
		number(math.MinInt64, math.MaxInt64, func(n *Node) *int64 { return &n.RetentionBytes })},
	{"metadata.max.retention.ms", configdef.Long, "604800000",
		millis(math.MinInt64, func(n *Node) *time.Duration { return &n.RetentionTime })},
	{"balsa.metadata.refill.timeout.ms", configdef.Long, "30000",
		millis(1, func(n *Node) *time.Duration { return &n.RefillTimeout })},

	{"controller.quorum.election.timeout.ms", configdef.Int, "1000",
		millis(10, func(n *Node) *time.Duration { return &n.ElectionTimeout })},
	{keyHeartbeat, configdef.Int, "2000", millis(1, func(n *Node) *time.Duration { return &n.HeartbeatInterval })},
	{keySession, configdef.Int, "9000", millis(1, func(n *Node) *time.Duration { return &n.SessionTimeout })},
	{"initial.broker.registration.timeout.ms", configdef.Int, "",
		millis(1, func(n *Node) *time.Duration { return &n.RegistrationTimeout })},
	{"controlled.shutdown.enable", configdef.Boolean, "true", flag(func(n *Node) *bool { return &n.ControlledShutdown })},
	{"balsa.shutdown.timeout.ms", configdef.Long, "20000",
		millis(1, func(n *Node) *time.Duration { return &n.ShutdownTimeout })},
	{"replica.lag.time.max.ms", configdef.Long, "30000",
		millis(1, func(n *Node) *time.Duration { return &n.ReplicaLagTime })},

	{"log.retention.check.interval.ms", configdef.Long, "300000",
		millis(1, func(n *Node) *time.Duration { return &n.RetentionInterval })},
	{"log.cleaner.enable", configdef.Boolean, "true", flag(func(n *Node) *bool { return &n.Cleaner })},
	{"log.cleaner.backoff.ms", configdef.Long, "15000", millis(0, func(n *Node) *time.Duration { return &n.CleanerBackoff })},
	{"log.cleaner.dedupe.buffer.size", configdef.Long, "134217728",
		number(1, math.MaxInt64, func(n *Node) *int64 { return &n.CleanerBufferBytes })},
	{"balsa.log.scrub.interval.ms", configdef.Long, "604800000", millisOrNever(func(n *Node) *time.Duration { return &n.ScrubInterval })},
	{"fetch.max.bytes", configdef.Int, "57671680", number(1024, math.MaxInt32, func(n *Node) *int32 { return &n.MaxFetchBytes })},
	{"max.incremental.fetch.session.cache.slots", configdef.Int, "1000",
		number(0, math.MaxInt32, func(n *Node) *int { return &n.FetchSessions })},

	{"num.partitions", configdef.Int, "", number(1, math.MaxInt32, func(n *Node) *int32 { return &n.NumPartitions })},
	{"default.replication.factor", configdef.Int, "",
		number(1, math.MaxInt16, func(n *Node) *int32 { return &n.ReplicationFactor })},
	{"min.insync.replicas", configdef.Int, "", number(1, math.MaxInt32, func(n *Node) *int32 { return &n.MinISR })},
	{"unclean.leader.election.enable", configdef.Boolean, "false", flag(func(n *Node) *bool { return &n.UncleanElection })},
	{"auto.create.topics.enable", configdef.Boolean, "true", flag(func(n *Node) *bool { return &n.AutoCreateTopics })},
	{"delete.topic.enable", configdef.Boolean, "true", flag(func(n *Node) *bool { return &n.DeleteTopics })},
	{"auto.leader.rebalance.enable", configdef.Boolean, "true", flag(func(n *Node) *bool { return &n.BalanceLeaders })},
	{"leader.imbalance.check.interval.seconds", configdef.Long, "300",
		number(1, math.MaxInt64, func(n *Node) *int64 { return &n.BalanceSeconds })},

	{keyProviders, configdef.List, "", nil},

	{keyHandlers, configdef.List, KafkaProtocol, nil},
	{keyHandlerDir, configdef.String, "", nil},

	{"balsa.http.listener", configdef.String, "", webListener(func(n *Node) *string { return &n.HTTPListener })},
	{"balsa.console.listener", configdef.String, "", webListener(func(n *Node) *string { return &n.ConsoleListener })},
	{keyLogLevel, configdef.String, "info", readLogLevel},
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
