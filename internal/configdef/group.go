package configdef

// The settings of a group that has the consumer protocol.
const (
	GroupSessionKey   = "consumer.session.timeout.ms"
	GroupHeartbeatKey = "consumer.heartbeat.interval.ms"
)
