package kafka

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/quota"
)

const (
	// defaultTimeout is for requests that have no timeout, or one that is not positive.
	defaultTimeout = 30 * time.Second
	maxTimeout     = 5 * time.Minute
	noTimeout      = 0
)

func deadlineFor(timeoutMillis int32) time.Time {
	if timeoutMillis <= 0 {
		return time.Now().Add(defaultTimeout)
	}
	return time.Now().Add(min(time.Duration(timeoutMillis)*time.Millisecond, maxTimeout))
}

// submit gets a request to the controller, which does all the checking.
func (c *call) submit(
	ctx context.Context, timeoutMillis int32, request *nodepb.SubmitRequest,
) (*nodepb.SubmitResponse, *nodepb.Error) {
	return c.await(ctx, timeoutMillis, func(ctx context.Context) (*nodepb.SubmitResponse, error) {
		return c.service.Submit(ctx, c.caller, request)
	})
}

func (c *call) await(
	ctx context.Context, timeoutMillis int32, submit func(context.Context) (*nodepb.SubmitResponse, error),
) (*nodepb.SubmitResponse, *nodepb.Error) {
	ctx, cancel := context.WithDeadline(ctx, deadlineFor(timeoutMillis))
	defer cancel()
	defer c.waiting()()
	response, err := submit(ctx)
	if err != nil {
		return nil, refusalFrom(err)
	}
	c.throttleFor(quota.Mutations, time.Duration(response.GetThrottleMs())*time.Millisecond)
	return response, response.GetError()
}

// perItem returns a result for each of a request's items. If the request failed as a whole, they
// all say so.
func perItem[R any](items int, results []R, failure *nodepb.Error, failed func(*nodepb.Error) R) []R {
	if failure == nil && len(results) != items {
		failure = refusal(kerr.UnknownServerError, "the controller gave %d results for %d items", len(results), items)
	}
	if failure != nil {
		return slices.Repeat([]R{failed(failure)}, items)
	}
	return results
}

// onceEach drops the results whose key an earlier one has, since Kafka answers once for a topic that a
// request names twice.
func onceEach[R any, K comparable](results []R, key func(R) K) []R {
	seen := make(map[K]bool, len(results))
	return slices.DeleteFunc(results, func(result R) bool {
		again := seen[key(result)]
		seen[key(result)] = true
		return again
	})
}

func failedTopic(failure *nodepb.Error) *nodepb.TopicResult {
	return &nodepb.TopicResult{Error: failure}
}

func failedItem(failure *nodepb.Error) *nodepb.ResourceResult {
	return &nodepb.ResourceResult{Error: failure}
}

func refusal(code *kerr.Error, format string, args ...any) *nodepb.Error {
	return nodepb.Errorf(code.Code, format, args...)
}

func refusalFrom(err error) *nodepb.Error {
	if refused, ok := errors.AsType[*nodepb.Error](err); ok {
		return refused
	}
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
		return refusal(kerr.RequestTimedOut, "the controller did not answer in time; the outcome is unknown")
	}
	return refusal(kerr.UnknownServerError, "%v", err)
}

// errorFields returns a refusal, or its absence, as the two fields that responses have for it.
func errorFields(refused *nodepb.Error) (code int16, message *string) {
	if refused == nil {
		return 0, nil
	}
	return int16(refused.GetCode()), clipped(&refused.Message)
}
