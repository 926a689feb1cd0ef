package oracle

import (
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// The last versions of the first transaction protocol. The newest are of the second.
func addFirst(epoch int16, partitions ...int32) Step {
	return at(3, addPartitions(epoch, partitions...))
}
func endFirst(epoch int16, outcome bool) Step { return at(4, endTxn(epoch, outcome)) }

func produceFirst(epoch int16, partition, sequence int32) Step {
	return at(11, produceIn(epoch, partition, sequence))
}

var (
	initialized = nothing.then("InitProducerId", newest(initTransactions(-1, -1)))
	replaced    = initialized.then("a second InitProducerId", newest(initTransactions(-1, -1)))
	begun       = initialized.then("a partition is added", addFirst(0, 0))
	written     = initialized.then("a write", newest(produceIn(0, 0, 0)))
	ended       = begun.then("a commit of the first protocol", endFirst(0, commit))
	bumped      = begun.then("a commit of the second protocol", newest(endTxn(0, commit)))
	enrolled    = initialized.then("a group is added", newest(addOffsets(0)))
	// Kafka also gives each write of the coordinator only so long.
	timedOut = &scene{name: "a timeout", timesOut: true, steps: []Step{
		newest(changed(initTransactions(-1, -1), func(r *kmsg.InitProducerIDRequest) { r.TransactionTimeoutMillis = 1500 })), addFirst(0, 0),
	}}
	offered = committed.then("a transaction's offset", steps(initTransactions(-1, -1), commitIn(0, "", -1))...)
)

func transactionAPIs() []api {
	inGroup := func(s *scene) *scene { return s.then(s.name+" and "+enrolled.name, enrolled.steps...) }
	classic, consumers := inGroup(synced), inGroup(subscribed)
	as := func(change func(*kmsg.ListTransactionsRequest)) kmsg.Request {
		return begun.with(changed(listTransactions(), change))
	}
	return []api{{
		seeds: requests{"filtered": begun.with(changed(listTransactions("Ongoing"), func(r *kmsg.ListTransactionsRequest) {
			r.ProducerIDFilters = []int64{theProducer}
		}))},
		listed: requests{
			"states":    begun.with(listTransactions("ongoing", "Empty", "Dead", "PrepareEpochFence", "PrepareCommit", "CompleteAbort")),
			"idle":      initialized.with(listTransactions()),
			"for long":  as(func(r *kmsg.ListTransactionsRequest) { r.DurationFilterMillis = day }),
			"matching":  as(func(r *kmsg.ListTransactionsRequest) { r.TransactionalIDPattern = new("t.*") }),
			"in part":   as(func(r *kmsg.ListTransactionsRequest) { r.TransactionalIDPattern = new("t") }),
			"malformed": as(func(r *kmsg.ListTransactionsRequest) { r.TransactionalIDPattern = new("(") }),
		},
	}, {
		seeds:  requests{"open": begun.with(describeTransactions(theTransaction))},
		listed: requests{"ended": ended.with(describeTransactions(theTransaction, elsewhere)), "idle": initialized.with(describeTransactions(theTransaction))},
	}, {
		seeds: requests{"transactional": initialized.with(initTransactions(theProducer, 0))},
		listed: requests{
			"first": nothing.with(initTransactions(-1, -1)), "a successor": begun.with(initTransactions(-1, -1)),
			"fenced":    replaced.with(initTransactions(theProducer, 0)),
			"elsewhere": nothing.with(changed(initTransactions(-1, -1), func(r *kmsg.InitProducerIDRequest) { r.TransactionalID = new(elsewhere) })),
		},
		newest: requests{
			"forgotten": nothing.with(initTransactions(producerA, 3)), "to abort": begun.with(initTransactions(theProducer, 0)),
			"stale": begun.with(initTransactions(theProducer, 1)), "a bump behind": bumped.with(initTransactions(theProducer, 0)),
			"a successor": ended.with(initTransactions(-1, -1)),
			"too patient": nothing.with(changed(initTransactions(-1, -1), func(r *kmsg.InitProducerIDRequest) { r.TransactionTimeoutMillis++ })),
		},
	}, {
		seeds: requests{"a partition": initialized.with(addPartitions(0, 0))},
		listed: requests{
			"fenced": replaced.with(addPartitions(0, 0)), "some unknown": initialized.with(addPartitions(0, 0, 2)), "more": begun.with(addPartitions(0, 0, 1)),
			"verified": begun.with(verifyPartitions(0, 0, 1)), "verified when fenced": replaced.with(verifyPartitions(0, 0)),
			"the next":  ended.with(addPartitions(0, 1)),
			"elsewhere": sentElsewhere(changed(addPartitions(0, 0), func(r *kmsg.AddPartitionsToTxnRequest) { r.Transactions[0].TransactionalID = elsewhere })),
		},
	}, {
		seeds:  requests{"a group": initialized.with(addOffsets(0))},
		listed: requests{"fenced": replaced.with(addOffsets(0)), "elsewhere": sentElsewhere(addOffsets(0))},
	}, {
		seeds: requests{"simple": enrolled.with(commitIn(0, "", -1))},
		listed: requests{
			"not added": initialized.with(commitIn(0, "", -1)), "fenced": replaced.with(commitIn(0, "", -1)),
			"of no group": enrolled.with(commitIn(0, member1, 1)), "elsewhere": sentElsewhere(commitIn(0, "", -1)),
			"a stale member": classic.with(commitIn(0, member1, 0)), "a stale consumer": consumers.with(commitIn(0, "a", 1)),
		},
		newest: requests{
			"a member": classic.with(commitIn(0, member1, 1)), "a stranger": classic.with(commitIn(0, unknown, 1)), "no member": classic.with(commitIn(0, "", -1)),
			"a consumer": consumers.with(commitIn(0, "a", 2)), "a strange consumer": consumers.with(commitIn(0, "b", 2)),
			"no consumer": consumers.with(commitIn(0, "", -1)),
		},
	}, {
		seeds:  requests{"a commit": begun.with(endTxn(0, commit))},
		listed: requests{"elsewhere": sentElsewhere(endTxn(0, commit)), "fenced": replaced.with(endTxn(0, abort))},
	}, {
		oldest: 1,
		seeds:  requests{"an abort": written.with(writeMarker(0, 0, inbox, 0))},
		listed: requests{"a follower": initialized.with(writeMarker(0, 0, orders, 1)), "the wrong broker": initialized.with(writeMarker(0, 0, lonely, 0))},
	}}
}

func transactionStories() (all []Case) {
	single := func(name string, step Step) {
		all = append(all, Case{Name: fmt.Sprintf("%s: %s, after %s", step, name, step.scene.name), Steps: []Step{step}, hasRecords: true})
	}
	for _, s := range []*scene{initialized, ended, bumped} {
		for epoch := range int16(3) {
			for _, outcome := range []bool{commit, abort} {
				for _, version := range []int16{4, 5} {
					single(fmt.Sprint("epoch ", epoch, ", commit ", outcome), at(version, s.with(endTxn(epoch, outcome))))
				}
			}
		}
	}
	for _, s := range []*scene{nothing, initialized, replaced, begun, ended, bumped} {
		for _, version := range []int16{oldestProduce, 10, 11, 12, 13} {
			single("transactional", at(version, s.with(produceIn(0, 0, 0))))
		}
		for _, version := range []int16{11, 12} {
			single("transactional, out of sequence", at(version, s.with(produceIn(0, 0, 5))))
			single("transactional, an epoch on", at(version, s.with(produceIn(1, 0, 0))))
		}
	}
	for name, id := range map[string]*string{"none": nil, "empty": new(""), "unknown": new(unknown)} {
		single("the transactional id is "+name, newest(begun.with(changed(produceIn(0, 0, 0), func(r *kmsg.ProduceRequest) { r.TransactionID = id }))))
	}
	slices.SortStableFunc(all, func(a, b Case) int { return strings.Compare(a.Name, b.Name) })

	look := steps(fetchCommitted(0), fetch(reading(inbox, 0, 0)), listCommitted(latest), listOffsets(inbox, 0, latest), listCommitted(t0),
		describeProducers(inbox, 0))
	outside := produce(inbox, 0, batchOf(plain, keyed("k", 0)).by(theProducer, 0, 1).bytes())
	return append(all,
		begun.story("transactions of the first protocol", slices.Concat(
			[]Step{produceFirst(0, 0, 0), produceFirst(0, 0, 0), produceFirst(0, 1, 0), newest(outside), newest(produce(inbox, 0, oneRecord))}, look,
			[]Step{endFirst(0, abort), produceFirst(0, 0, 1)}, look, // a late write
			[]Step{addFirst(0, 0), produceFirst(0, 0, 1), newest(addOffsets(0)), at(4, commitIn(0, "", -1)), endFirst(0, commit)}, look,
			[]Step{addFirst(0, 0), produceFirst(0, 0, 2), endFirst(0, commit)}, // which could be the last one's, come late
			[]Step{at(4, commitIn(0, "", -1)), newest(fetchCommitted(2)), newest(fetchCommitted(3)), at(4, fetchCommitted(0))})...),
		written.story("transactions of the second protocol", slices.Concat(
			steps(produceIn(0, 1, 0), commitIn(0, "", -1)), look,
			steps(endTxn(0, abort), produceIn(0, 0, 1), commitIn(0, "", -1), produceIn(1, 0, 1), listCommitted(maxTimestamp)), look, // late writes
			steps(produceIn(1, 0, 0), commitIn(1, "", -1), endTxn(0, abort), endTxn(0, commit), endTxn(1, commit), endTxn(1, commit)), look, // late ends
			steps(produceIn(2, 0, 0), endTxn(2, abort), endTxn(3, abort), fetchCommitted(0), fetchCommitted(2), fetchCommitted(5)))...),
		written.story("a producer is fenced", slices.Concat(
			steps(commitIn(0, "", -1), initTransactions(-1, -1), produceIn(0, 0, 1), endTxn(0, commit), initTransactions(-1, -1)), look,
			steps(produceIn(0, 0, 1), commitIn(0, "", -1), endTxn(0, abort), initTransactions(theProducer, 0), produceIn(2, 0, 0), endTxn(2, commit)), look)...),
		written.story("a producer aborts by InitProducerId", steps(
			initTransactions(theProducer, 0), initTransactions(theProducer, 0), initTransactions(theProducer, 0), initTransactions(theProducer, 1))...),
		written.story("a fenced producer asks for the new epoch", steps(initTransactions(-1, -1), endTxn(0, abort), initTransactions(theProducer, 0))...),
		timedOut.story("a producer of the first protocol goes on after a timeout",
			produceFirst(0, 0, 0), addFirst(0, 0), newest(addOffsets(0)), endFirst(0, commit), endFirst(0, abort), newest(initTransactions(theProducer, 0)), addFirst(1, 0)),
		timedOut.story("a producer of the second protocol goes on after a timeout", steps(
			produceIn(0, 0, 0), commitIn(0, "", -1), endTxn(0, commit), endTxn(0, abort), initTransactions(producerA, 0), initTransactions(theProducer, 0))...),
		offered.story("a plain commit overtakes a transaction's", steps(commitOffset("", -1, 0), endTxn(0, commit), fetchOffsets())...),
		written.story("an operator aborts a transaction", slices.Concat(
			steps(writeMarker(0, 5, inbox, 0), writeMarker(0, 4, inbox, 0), writeMarker(1, 5, inbox, 0), writeMarker(0, 5, inbox, 0)), look)...),
	)
}
