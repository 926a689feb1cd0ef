package oracle

import (
	"fmt"
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func fetchCases() api {
	one, first, second := len(oneRecord), reading(ledger, 0, 1), reading(ledger, 1, 0)
	within := func(bytes int, topics ...kmsg.FetchRequestTopic) kmsg.Request {
		return changed(fetch(topics...), func(r *kmsg.FetchRequest) { r.MaxBytes = int32(bytes) })
	}
	waiting := func(millis, least int32, topics ...kmsg.FetchRequestTopic) kmsg.Request {
		return changed(fetch(topics...), func(r *kmsg.FetchRequest) { r.MaxWaitMillis, r.MinBytes = millis, least })
	}
	a := api{
		oldest: 4,
		seeds:  requests{"the ledger": fetch(reading(ledger, 0, 4))},
		listed: requests{
			"several partitions":           fetch(first, reading(stamped, 0, 0), second, reading("unknown", 0, 0), reading(inbox, 0, 0)),
			"a follower":                   fetch(reading(orders, 1, 0)),
			"the wrong broker":             fetch(reading(ledger, 2, 0), reading(lonely, 0, 0)),
			"a topic that has zstd":        fetch(reading("zstd", 0, 0)),
			"committed, at the end":        changed(fetch(reading(ledger, 0, 8), reading(ledger, 1, 9)), func(r *kmsg.FetchRequest) { r.IsolationLevel = 1 }),
			"forgetting without a session": forgetting(fetch(second), ledger, 1),
		},
		newest: requests{
			"room for one batch":                 fetch(atMost(one, reading(ledger, 1, 0))),
			"room for two batches":               fetch(atMost(2*one, reading(ledger, 1, 0))),
			"room for a batch and a half":        fetch(atMost(one+40, reading(ledger, 1, 0))),
			"no room in either partition":        fetch(atMost(1, reading(ledger, 0, 1)), atMost(1, reading(ledger, 1, 0))),
			"no room, and the first has nothing": within(0, reading(ledger, 0, 8), second),
			"room in all for one batch":          within(one, second, first),
			"a partition twice":                  fetch(reading(ledger, 1, 0), reading(ledger, 1, 1)),
			"a wait for nothing":                 waiting(20, 1, reading(ledger, 0, 8)),
			"a wait for more than there is":      waiting(20, 100_000, second),
			"no wait for no bytes":               waiting(math.MaxInt32, 0, reading(ledger, 0, 8)),
			"no wait for no partitions":          waiting(math.MaxInt32, 1),
			"no wait after an error":             waiting(math.MaxInt32, 1, reading(ledger, 0, 8), reading(ledger, 1, 9)),
			"no wait after a divergence":         waiting(math.MaxInt32, 1, inEpochs(0, 0, reading(ledger, 0, 9))),
			"a last epoch, below the start":      fetch(inEpochs(0, 0, reading(ledger, 0, 0))),
			"a last epoch, in an empty log":      fetch(inEpochs(0, 0, reading(inbox, 0, 0)), inEpochs(0, 0, reading(inbox, 1, 3))),
			"as a follower":                      changed(fetch(reading(orders, 0, 0)), func(r *kmsg.FetchRequest) { r.ReplicaState.ID = 5 }),
			"past the end of a follower":         fetch(reading(orders, 1, 1)),
		},
	}
	for offset := range int64(10) {
		a.newest[fmt.Sprint("from offset ", offset)] = fetch(reading(ledger, 0, offset))
	}
	return a
}

func listOffsetsCases() api {
	a := api{
		oldest: 1,
		seeds:  requests{"by time": listOffsets(ledger, 0, t0+100)},
		listed: requests{"a follower": listOffsets(orders, 1, latest), "the wrong broker": listOffsets(lonely, 0, earliest)},
		newest: requests{
			"the broker's time":          listOffsets(stamped, 0, t0+10),
			"the broker's greatest time": listOffsets(stamped, 0, maxTimestamp),
			"committed":                  changed(listOffsets(ledger, 0, latest), func(r *kmsg.ListOffsetsRequest) { r.IsolationLevel = 1 }),
			"a follower, to debug it":    changed(listOffsets(orders, 1, latest), func(r *kmsg.ListOffsetsRequest) { r.ReplicaID = -2 }),
		},
	}
	for place := int64(-7); place <= 0; place++ {
		a.listed[fmt.Sprint("the place ", place)] = listOffsets(ledger, 0, place)
		a.newest[fmt.Sprint("the place ", place, " of an empty log")] = listOffsets(inbox, 0, place)
		a.newest[fmt.Sprint("the place ", place, " of an unknown topic")] = listOffsets("unknown", 0, place)
	}
	for _, after := range []int64{0, 10, 20, 21, 50, 101, 110, 111, 200, 201} {
		a.newest[fmt.Sprint("t0+", after)] = listOffsets(ledger, 0, t0+after)
	}
	return a
}

var (
	offsetForLeaderEpochCases = api{
		oldest: 2,
		seeds:  requests{"the current epoch": epochEnd(ledger, 0, 0, 0)},
		listed: requests{"a follower": epochEnd(orders, 1, 0, 0), "the wrong broker": epochEnd(lonely, 0, 0, 0)},
	}
	// The seed deletes what is gone already, so that few of its variants cost a new topic.
	deleteRecordsCases = api{
		seeds:  requests{"up to the start": deleteRecords(ledger, 0, 1)},
		listed: requests{"into a batch": deleteRecords(ledger, 0, 4)},
		newest: requests{
			"a follower": deleteRecords(orders, 1, 0), "the wrong broker": deleteRecords(lonely, 0, 0), "compacted": deleteRecords(audit, 0, 0),
			"an empty log": deleteRecords(inbox, 0, latest), "up to the end": deleteRecords(ledger, 0, 8), "past the end": deleteRecords(ledger, 0, 9),
		},
	}
	initProducerIDCases = api{
		seeds: requests{"a new producer": initProducerID(-1, -1), "an old producer": initProducerID(producerA, 3)},
	}
	describeProducersCases = api{
		seeds:  requests{"the ledger": describeProducers(ledger, 0)},
		listed: requests{"a follower": describeProducers(orders, 1), "the wrong broker": describeProducers(lonely, 0)},
	}
	describeLogDirsCases = api{
		oldest: 1,
		seeds:  requests{"the ledger": describeLogDirs(ledger, 0)},
		listed: requests{"led, followed and elsewhere": describeLogDirs(orders, 0, 1, 5), "the wrong broker": describeLogDirs(lonely, 0)},
	}
)

func recordStories() []Case {
	story := func(name string, version int16, requests ...kmsg.Request) Case {
		c := Case{Name: name, hasRecords: true}
		for _, request := range requests {
			step := newest(request)
			if step.key() == kmsg.Fetch {
				step = at(version, request)
			}
			c.Steps = append(c.Steps, step)
		}
		return c
	}
	const byName, byID = 12, 18
	all := []Case{
		story("an idempotent producer", byID, idempotenceStory(inbox)...),
		story("an idempotent producer, with the broker's time", byID, idempotenceStory(stamped)[:3]...),
		story("deleting replicated records", byID,
			produce(orders, 0, batchOf(plain, keyed("a", 9), keyed("b", 1), keyed("c", 2)).bytes()), deleteRecords(orders, 0, 2),
			fetch(reading(orders, 0, 1)), fetch(reading(orders, 0, 2)), listOffsets(orders, 0, earliest), listOffsets(orders, 0, t0),
			listOffsets(orders, 0, maxTimestamp), deleteRecords(orders, 0, 1), deleteRecords(orders, 0, latest), listOffsets(orders, 0, t0),
			listOffsets(orders, 0, earliest), epochEnd(orders, 0, 0, 0), produce(orders, 0, oneRecord)),
		story("settings that act at once", byID,
			changeConfigs(ordersTopic, set("compression.type", "snappy"), set("message.timestamp.type", "LogAppendTime")),
			produce(orders, 0, oneRecord), changeConfigs(ordersTopic, set("max.message.bytes", "50")), produce(orders, 0, oneRecord)),
		{Name: "a session that goes from names to ids, and one that goes back", hasRecords: true, Steps: []Step{
			at(byName, inSession(0, 0, reading(inbox, 0, 0))), at(byID, inSession(theSession, 1)), at(byName, inSession(theSession, 1)),
			at(byID, inSession(0, 0, reading(inbox, 0, 0))), at(byName, inSession(theSession, 1)), at(byID, inSession(theSession, 1)),
		}},
	}
	for _, version := range []int16{7, byName, byID} {
		all = append(all, story(fmt.Sprint("a session at version ", version), version, sessionStory()...))
	}
	return all
}

func sessionStory() []kmsg.Request {
	oneBatch := func(epoch int32) kmsg.Request {
		return changed(inSession(theSession, epoch), func(r *kmsg.FetchRequest) { r.MaxBytes = int32(len(oneRecord)) })
	}
	return []kmsg.Request{
		inSession(0, 0, reading(inbox, 0, 0), reading(inbox, 1, 0)), inSession(theSession, 1), // no news
		inSession(theSession, 1), inSession(theSession, 3), inSession(7, 2), // wrong epochs, a wrong id
		produce(inbox, 0, oneRecord), produce(inbox, 1, oneRecord), oneBatch(2), oneBatch(3), oneBatch(4), // they take turns
		inSession(theSession, 5, reading(inbox, 0, 1), reading(inbox, 1, 1)),
		deleteRecords(inbox, 0, 1), inSession(theSession, 6),
		inSession(theSession, 7, reading(inbox, 1, 2), reading("unknown", 0, 0), reading(lonely, 0, 0)), inSession(theSession, 8), // errors stay
		forgetting(forgetting(inSession(theSession, 9, reading(inbox, 1, 1)), "unknown", 0), lonely, 0), inSession(theSession, 10),
		forgetting(inSession(theSession, 11), inbox, 0, 1), inSession(theSession, 12), // an empty one ends
		inSession(0, 0, reading(inbox, 1, 1)), inSession(theSession, -1, reading(inbox, 1, 0)), inSession(theSession, 1), // closed
		inSession(0, 0), inSession(theSession, 1, reading(inbox, 1, 0)),
	}
}

// whileBrokerIsAway is part of the outage. Broker 4 has just come to lead partition 2 of the orders.
func whileBrokerIsAway() []kmsg.Request {
	const short = "short"
	all := []kmsg.Request{
		epochEnd(orders, 2, 1, 0), epochEnd(orders, 2, 1, 1), listOffsets(orders, 2, earliest), produce(orders, 2, oneRecord),
		produce(lonely, 0, oneRecord), fetch(reading(lonely, 0, 0)), listOffsets(lonely, 0, latest), produce(pair, 0, oneRecord),

		createTopics(placed(short, []int32{4, 6})), produce(short, 0, oneRecord), produce(short, 0, batchOf(plain).bytes()),
		produceAll(1, writing(short, 0, oneRecord)), fetch(reading(short, 0, 0)), fetch(reading(short, 0, 1)), fetch(reading(short, 0, 2)),
		listOffsets(short, 0, latest), listOffsets(short, 0, t0), listOffsets(short, 0, maxTimestamp), epochEnd(short, 0, 0, 0),
		deleteRecords(short, 0, 1), deleteTopics(short),
	}
	for current := range int32(3) {
		all = append(all, changed(listOffsets(orders, 2, latest), func(r *kmsg.ListOffsetsRequest) { r.Topics[0].Partitions[0].CurrentLeaderEpoch = current }))
		for epoch := range int32(3) {
			all = append(all, epochEnd(orders, 2, current, epoch), fetch(inEpochs(current, epoch, reading(orders, 2, 1))))
		}
	}
	return all
}
