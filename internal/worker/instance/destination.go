package instance

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/balsa/balsa/function"
)

const (
	// usualBatchBytes is assumed of a topic whose settings the owner may not see. batchOverhead is what a batch adds to one record.
	usualBatchBytes = 1_000_000
	batchOverhead   = 128
)

// refusal is why a topic cannot take a record, as opposed to trouble with the cluster.
type refusal struct{ error }

func refuse(format string, args ...any) error { return refusal{fmt.Errorf(format, args...)} }

// destination is what a topic takes. A broker's own refusal would come too late to be put down to one record.
type destination struct {
	batchBytes int
	needsKeys  bool
	// beforeMs and afterMs are how far a record's time may be from the present.
	beforeMs, afterMs int64
	// doubted is set once it has refused a record, and so is to be looked up again.
	doubted bool
}

var usualDestination = destination{batchBytes: usualBatchBytes, beforeMs: math.MaxInt64, afterMs: time.Hour.Milliseconds()}

func destinationOf(settings map[string]string) destination {
	d := usualDestination
	number := func(key string, usual int64) int64 {
		if n, err := strconv.ParseInt(settings[key], 10, 64); err == nil {
			return n
		}
		return usual
	}
	d.batchBytes = int(min(max(number("max.message.bytes", usualBatchBytes), 512), bufferedBytes))
	d.beforeMs, d.afterMs = number("message.timestamp.before.max.ms", d.beforeMs), number("message.timestamp.after.max.ms", d.afterMs)
	if d.needsKeys = strings.Contains(settings["cleanup.policy"], "compact"); settings["message.timestamp.type"] == "LogAppendTime" {
		d.beforeMs, d.afterMs = math.MaxInt64, math.MaxInt64
	}
	return d
}

func (d destination) check(topic string, r *function.Record) error {
	switch {
	case sizeOf(r)+batchOverhead > d.batchBytes:
		return refuse("a record has %d bytes, and %s takes %d; raise its max.message.bytes", sizeOf(r), topic, d.batchBytes-batchOverhead)
	case d.needsKeys && r.Key == nil:
		return refuse("a record has no key, and %s is compacted", topic)
	case r.Time.IsZero():
		return nil
	case r.Time.Unix() < 0 || r.Time.After(time.Unix(0, math.MaxInt64)): // the client counts in nanoseconds
		return refuse("a record's time is before 1970, or after 2262")
	}
	if ahead := r.Time.UnixMilli() - time.Now().UnixMilli(); ahead > d.afterMs {
		return refuse("a record's time is %s, which is later than the message.timestamp.after.max.ms of %s allows", r.Time.UTC().Format(time.RFC3339), topic)
	} else if -ahead > d.beforeMs {
		return refuse("a record's time is %s, which is earlier than the message.timestamp.before.max.ms of %s allows", r.Time.UTC().Format(time.RFC3339), topic)
	}
	return nil
}
