package kafka

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/quota"
)

// As in Kafka, a request that goes over a quota is served, and its response says how long to wait. The connection is then
// not read for that long, so a client that takes no notice gains nothing.

// charge counts a use against one of the caller's quotas.
func (c *call) charge(key string, amount float64) {
	if account := c.service.Quota(c.caller, key); account.Limited() {
		c.throttleFor(key, c.service.Spend(account, amount))
	}
}

func (c *call) throttleFor(key string, wait time.Duration) {
	if wait = wait.Truncate(time.Millisecond); wait > 0 {
		c.metrics.throttledSeconds.WithLabelValues(key).Add(wait.Seconds())
		c.throttle = max(c.throttle, wait)
	}
}

// waiting marks time that does not count as work for the request, until the result is called.
func (c *call) waiting() (done func()) {
	since := time.Now()
	return func() { c.waited += time.Since(since) }
}

// settleQuotas follows the answer to a request of so many bytes.
func (c *call) settleQuotas(requestBytes int) {
	switch c.response.(type) {
	case *kmsg.SASLHandshakeResponse, *kmsg.SASLAuthenticateResponse:
		return
	case *kmsg.ProduceResponse:
		c.charge(quota.ProducedBytes, float64(requestBytes))
	case *kmsg.FetchResponse:
		var bytes int
		for _, span := range c.spans {
			bytes += span.Len()
		}
		c.charge(quota.FetchedBytes, float64(bytes))
	}
	c.charge(quota.RequestTime, 100*(time.Since(c.began)-c.waited).Seconds())
	if response, ok := c.response.(kmsg.SetThrottleResponse); ok && c.throttle > 0 {
		response.SetThrottle(int32(c.throttle.Milliseconds()))
	}
}

// sitOut waits until the last request's throttle time is over.
func (c *connection) sitOut(ctx context.Context) error {
	if c.throttle == 0 {
		return nil
	}
	defer func() { c.throttle = 0 }()
	return notify.Sleep(ctx, c.throttle, c.draining.Done())
}
