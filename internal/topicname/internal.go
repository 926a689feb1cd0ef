package topicname

// The topics in which the coordinators keep their state.
const (
	Offsets      = "__consumer_offsets"
	Transactions = "__transaction_state"
)

// Coordinated reports whether a topic is one of those.
func Coordinated(name string) bool { return name == Offsets || name == Transactions }

// Internal reports whether Kafka keeps a topic for its brokers, so that no client may write to it.
func Internal(name string) bool { return Coordinated(name) || name == "__share_group_state" }
