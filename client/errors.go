package client

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/proto/apipb"
)

// Test for these with [errors.Is].
var (
	// ErrClosed is for the use of something after its Close, or its client's.
	ErrClosed = errors.New("it has been closed")
	// ErrUnknownTopic is for a topic or a partition that does not exist, or no longer.
	ErrUnknownTopic = errors.New("there is no such topic or partition")
	// ErrDenied is for a login that has failed, or a right that is missing.
	ErrDenied = errors.New("access is denied")
	// ErrMemoryFull is for a record that was not taken, because the client is at its memory limit.
	ErrMemoryFull = errors.New("the client is at its memory limit")
	// ErrUnknownOutcome is for a record that may have been stored all the same. With any other error, it was not.
	ErrUnknownOutcome = errors.New("the record may or may not have been stored")
	// ErrRecordsLost says that a partition no longer has the records at which a reader stood. The reader goes on with those that it has.
	ErrRecordsLost = errors.New("records are gone")
)

// Error is a broker's refusal.
type Error struct {
	// Code is Kafka's number for it.
	Code    int16
	Message string
}

func (e *Error) Error() string {
	return fmt.Sprintf("%s (%s)", e.Message, kerr.TypedErrorForCode(e.Code).Message)
}

// Is reports whether the refusal is of the kind [ErrUnknownTopic] or [ErrDenied].
func (e *Error) Is(target error) bool {
	switch target {
	case ErrUnknownTopic:
		return refused(e, kerr.UnknownTopicOrPartition, kerr.UnknownTopicID)
	case ErrDenied:
		return refused(e, kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed, kerr.ClusterAuthorizationFailed, kerr.SaslAuthenticationFailed)
	}
	return false
}

// errorOf returns nil for nil.
func errorOf(refusal *apipb.Refusal) error {
	if refusal == nil {
		return nil
	}
	return &Error{int16(refusal.Code), refusal.Message}
}

// refused reports whether an error is a refusal with one of these codes.
func refused(err error, codes ...*kerr.Error) bool {
	if e, ok := errors.AsType[*Error](err); ok {
		for _, code := range codes {
			if code.Code == e.Code {
				return true
			}
		}
	}
	return false
}

// final marks an error that is no refusal, and that another try would not mend.
type final struct{ error }

func (f final) Unwrap() error { return f.error }

// passing reports whether another try is worth while. It is after any trouble with a connection.
func passing(err error) bool {
	if _, is := errors.AsType[final](err); is || errors.Is(err, ErrClosed) {
		return false
	}
	e, is := errors.AsType[*Error](err)
	return !is || kerr.TypedErrorForCode(e.Code).Retriable
}
