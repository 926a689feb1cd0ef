package topicname

import "slices"

// The topics in which the coordinators keep their state, and the brokers MQTT's retained messages.
const (
	Offsets      = "__consumer_offsets"
	Transactions = "__transaction_state"
	Sessions     = "__mqtt_sessions"
	Retained     = "__mqtt_retained"
)

// OwnTopics lists those.
func OwnTopics() []string { return []string{Offsets, Transactions, Sessions, Retained} }

// Coordinated reports whether a topic is one of those.
func Coordinated(name string) bool { return slices.Contains(OwnTopics(), name) }

// Internal reports whether a topic is kept for brokers, so that no client may write to it.
func Internal(name string) bool { return Coordinated(name) || name == "__share_group_state" }
