package protocol

import "errors"

// An error from a [BrokerService] is of one of these kinds, by [errors.Is], or else is that of its context. Its text is fit for a client.
var (
	// ErrDenied is for a login that has failed, or a right that is missing.
	ErrDenied = errors.New("access is denied")
	// ErrUnknownTopic is for a topic or a partition that does not exist, or no longer.
	ErrUnknownTopic = errors.New("there is no such topic or partition")
	// ErrInvalid is for a request or a record that will never be taken as it is.
	ErrInvalid = errors.New("the request is not valid")
	// ErrUnavailable is for what may succeed later. Nothing has been stored.
	ErrUnavailable = errors.New("the cluster cannot do that now")
	// ErrUnknownOutcome is for a record that may have been stored all the same. With any other error, it was not.
	ErrUnknownOutcome = errors.New("the record may or may not have been stored")
	// ErrRecordsLost says that a partition no longer has the records that a fetch had come to. The fetch goes on with those that it has.
	ErrRecordsLost = errors.New("records are gone")
)
