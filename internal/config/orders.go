package config

import "fmt"

// order says that Kafka wants one key's number to be at most another's.
type order struct {
	low, high string
	// strict orders do not allow the two to be equal.
	strict bool
	// optional orders hold only where high is positive; otherwise it means no limit.
	optional bool
}

func orders() []order {
	list := []order{
		{low: "replica.fetch.wait.max.ms", high: "replica.socket.timeout.ms"},
		{low: "replica.fetch.wait.max.ms", high: "replica.lag.time.max.ms"},
		{low: "socket.request.max.bytes", high: "queued.max.request.bytes", optional: true},
		{low: keyFailureDelay, high: "connections.max.idle.ms", strict: true, optional: true},
		{low: "group.min.session.timeout.ms", high: "group.max.session.timeout.ms"},
		{low: "group.share.max.size", high: "group.share.max.share.sessions"},
		{low: "group.streams.num.standby.replicas", high: "group.streams.max.standby.replicas"},
		{low: "group.streams.num.warmup.replicas", high: "group.streams.max.warmup.replicas"},
		{low: "group.streams.min.task.offset.interval.ms", high: "group.streams.task.offset.interval.ms"},
	}
	bounded := func(prefix string, names ...string) {
		for _, name := range names {
			list = append(list, order{low: prefix + "min." + name, high: prefix + name}, order{low: prefix + name, high: prefix + "max." + name})
		}
	}
	for _, prefix := range []string{"group.consumer.", "group.share.", "group.streams."} {
		bounded(prefix, "heartbeat.interval.ms", "session.timeout.ms", "assignment.interval.ms")
		list = append(list, order{low: prefix + "heartbeat.interval.ms", high: prefix + "session.timeout.ms", strict: true})
	}
	bounded("group.share.", "delivery.count.limit", "partition.max.record.locks", "record.lock.duration.ms")
	return list
}

// checkOrders compares the keys that Kafka compares. A key that balsa honours is not held to the
// default of one that it does not.
func (s *settings) checkOrders() {
	acts := func(key string) bool { return honoured(key) || key == keyFailureDelay } // which is read with the security keys, outside the table
	for _, o := range orders() {
		answerable := func(key string) bool { return s.has(key) && (!acts(key) || acts(o.low) && acts(o.high)) }
		low, lowSound := s.whole(o.low)
		high, highSound := s.whole(o.high)
		if !lowSound || !highSound || low < high || (low == high && !o.strict) || (o.optional && high <= 0) {
			continue
		}
		atMost, atLeast := "at most", "at least"
		if o.strict {
			atMost, atLeast = "less than", "more than"
		}
		if answerable(o.low) {
			s.note(s.outOfOrder(o.low, atMost, o.high, high))
		} else if answerable(o.high) {
			s.note(s.outOfOrder(o.high, atLeast, o.low, low))
		}
	}
}

func (s *settings) outOfOrder(key, relation, other string, limit int64) error {
	want := relation + " " + s.name(other)
	if !s.confidential(other) {
		want += fmt.Sprintf(", which is %d", limit)
	}
	return s.invalid(key, s.text(key), want)
}
