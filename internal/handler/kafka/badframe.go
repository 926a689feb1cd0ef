package kafka

import "fmt"

// reason is why a request cost its connection. It is the label of a metric.
type reason string

const (
	malformed   reason = "malformed"
	tooLarge    reason = "too_large"
	unsupported reason = "unsupported"
	noMemory    reason = "no_memory"
	notLoggedIn reason = "not_logged_in"
	loginFailed reason = "login_failed"
	panicked    reason = "panic"
)

// badFrameError is a request that gets no answer. Kafka's protocol has no other way to refuse one
// that cannot be read than to close the connection.
type badFrameError struct {
	reason reason
	text   string
}

func badFrame(why reason, format string, args ...any) error {
	return &badFrameError{why, fmt.Sprintf(format, args...)}
}

func (e *badFrameError) Error() string { return e.text }
