package broker

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/broker/protocol"
	"github.com/balsa/balsa/client"
	"github.com/balsa/balsa/internal/failure"
)

func failf(kind error, format string, args ...any) error {
	return failure.Of(kind, fmt.Sprintf(format, args...))
}

// failureOf gives an error of the courier's client its kind. It returns nil for nil.
func failureOf(ctx context.Context, err error) error {
	kind := protocol.ErrUnavailable
	switch refusal, refused := errors.AsType[*client.Error](err); {
	case err == nil:
		return nil
	case errors.Is(err, client.ErrUnknownOutcome):
		kind = protocol.ErrUnknownOutcome
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, client.ErrRecordsLost):
		kind = protocol.ErrRecordsLost
	case errors.Is(err, client.ErrUnknownTopic):
		kind = protocol.ErrUnknownTopic
	case refused && !kerr.TypedErrorForCode(refusal.Code).Retriable && refusal.Code != kerr.UnknownServerError.Code:
		kind = protocol.ErrInvalid
	}
	return failure.Of(kind, err.Error())
}

func isLoss(err error) bool { return errors.Is(err, protocol.ErrRecordsLost) }
