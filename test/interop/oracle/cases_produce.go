package oracle

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"maps"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const oldestProduce = 3

// None of these may leave a producer's state behind, since the logs are not put back between them.
func produceCases() api {
	keyless := batchOf(plain, keyed("a", 0), kmsg.Record{}, keyed("b", 0), kmsg.Record{}).bytes()
	a := api{
		oldest: oldestProduce,
		seeds:  requests{"one record": produce(inbox, 0, oneRecord)},
		listed: requests{
			"to a follower":    produce(orders, 1, oneRecord),
			"to other brokers": produceAll(1, writing(lonely, 0, oneRecord), writing(ledger, 2, oneRecord), writing(pair, 1, oneRecord)),
			"good and bad batches": produceAll(-1,
				writing(inbox, 0, oneRecord), writing("unknown", 0, oneRecord), writing(stamped, 0, oneRecord[:70]), writing(orders, 0, oneRecord)),
			"zstd":                      produce(inbox, 0, batchOf(zstd, keyed("k", 0)).bytes()),
			"zstd to the wrong broker":  produce(lonely, 0, batchOf(zstd, keyed("k", 0)).bytes()),
			"to a topic that has zstd":  produce("zstd", 0, oneRecord),
			"with the broker's time":    produce(stamped, 0, oneRecord),
			"no keys, compacted":        produce(audit, 0, keyless),
			"no acks, the wrong broker": produceAll(0, writing(lonely, 0, oneRecord)),
			"no acks, good and bad":     produceAll(0, writing(audit, 0, keyless), writing(inbox, 0, oneRecord)),
		},
		newest: requests{
			"bad acks, an unknown topic":       produceAll(2, writing("unknown", 0, oneRecord), writing(lonely, 0, oneRecord)),
			"bad acks, half a batch":           produceAll(2, writing(inbox, 0, oneRecord[:30])),
			"half a batch, the wrong broker":   produce(lonely, 0, oneRecord[:30]),
			"no keys, the wrong broker":        produce(lonely, 0, keyless),
			"a partition twice":                produceAll(-1, writing(inbox, 0, oneRecord), writing(inbox, 0, keyless)),
			"as large as max.message.bytes":    produce(strict, 0, batchOf(plain, filled(429)).bytes()),
			"a byte over max.message.bytes":    produce(strict, 0, batchOf(plain, filled(430)).bytes()),
			"larger than a segment":            produce(roomy, 0, batchOf(plain, filled(1<<20)).bytes()),
			"too large once it is compressed":  produce("uncompressed", 0, batchOf(gzip, filled(3000)).bytes()),
			"too large until it is compressed": produce("gzip", 0, batchOf(plain, filled(3000)).bytes()),
			"over 128 MiB once decompressed":   produce(inbox, 0, batchOf(zstd, slices.Repeat([]kmsg.Record{filled(1 << 20)}, 129)...).bytes()),
		},
	}
	for name, batch := range brokenFrames() {
		a.newest[name] = produce(inbox, 0, batch)
	}
	maps.Copy(a.newest, streamCases())
	for codec, name := range codecs {
		maps.Copy(a.newest, codecCases(int16(codec), name))
	}
	// Kafka checks compressed batches with other code than the rest, and with yet other if it must compress them.
	for _, way := range []struct {
		codec int16
		topic string
	}{{plain, inbox}, {gzip, inbox}, {plain, "lz4"}, {gzip, "lz4"}, {plain, stamped}, {gzip, stamped}} {
		for name, d := range oddBatches(way.codec) {
			a.newest[fmt.Sprintf("%s, %s to %s", name, codecs[way.codec], way.topic)] = produce(way.topic, 0, d.bytes())
		}
	}
	return a
}

// brokenFrames are not one whole batch of the current format.
func brokenFrames() map[string][]byte {
	with := func(at int, b ...byte) []byte { return slices.Concat(oneRecord[:at], b, oneRecord[at+len(b):]) }
	measuring := func(length int32) []byte {
		return with(atLength, binary.BigEndian.AppendUint32(nil, uint32(length))...)
	}
	all := map[string][]byte{
		"a wrong checksum":   with(atChecksum, 1, 2, 3, 4),
		"a changed value":    with(len(oneRecord)-2, 'x'),
		"two batches":        slices.Concat(oneRecord, oneRecord),
		"a batch and a half": slices.Concat(oneRecord, oneRecord[:40]),
		"a batch and zeros":  slices.Concat(oneRecord, make([]byte, 40)),
	}
	for _, size := range []int{1, 11, 12, 16, 17, 60, 61, len(oneRecord) - 1} {
		all[fmt.Sprint("a batch cut to ", size, " bytes")] = oneRecord[:size]
	}
	for _, length := range []int32{math.MinInt32, -1, 0, 13, 14, 48, 49, int32(len(oneRecord)) - unmeasured - 1, math.MaxInt32} {
		all[fmt.Sprint("a length of ", length)] = measuring(length)
	}
	all["too short for a header"] = measuring(40)[:unmeasured+40]
	for _, magic := range []byte{0, 1, 3, 255} {
		all[fmt.Sprint("the magic byte ", magic)] = with(atMagic, magic)
	}
	for codec := int16(zstd + 1); codec <= codecBits; codec++ {
		all[fmt.Sprint("the codec ", codec)] = batchOf(codec, keyed("k", 0)).sealed()
	}
	old := (&kmsg.MessageV1{MessageSize: 24, Magic: 1, Timestamp: t0, Key: []byte("k"), Value: []byte("v")}).AppendTo(nil)
	binary.BigEndian.PutUint32(old[unmeasured:], crc32.ChecksumIEEE(old[atMagic:]))
	all["a message of format 1"] = old
	return all
}

func codecCases(codec int16, name string) requests {
	varied := batchOf(codec, keyed("a", 5), kmsg.Record{}, kmsg.Record{Key: []byte{}, Value: []byte{}},
		kmsg.Record{TimestampDelta64: -7, Headers: []kmsg.Header{{Key: "h", Value: []byte("v")}, {Key: "h"}, {Value: []byte{}}}})
	whole := varied.compressed()
	all := requests{
		"garbage in " + name:     produce(inbox, 0, whole.but(func(d *draft) { d.Records = []byte("this is not what its codec makes") }).sealed()),
		"nothing in " + name:     produce(inbox, 0, whole.but(func(d *draft) { d.Records = nil }).sealed()),
		"half of " + name:        produce(inbox, 0, whole.but(func(d *draft) { d.Records = d.Records[:len(d.Records)/2] }).sealed()),
		"no key in " + name:      produce(audit, 0, varied.bytes()),
		"a tombstone in " + name: produce(audit, 0, batchOf(codec, kmsg.Record{Key: []byte{}}).bytes()),
		"300 kB in " + name:      produce(inbox, 0, batchOf(codec, filled(300_000)).bytes()),
	}
	for _, topic := range append([]string{inbox, stamped}, codecs...) {
		all[name+" to the topic "+topic] = produce(topic, 0, varied.bytes())
	}
	for _, size := range []int{290, 291, 292, 293} {
		all[fmt.Sprint("a value of ", size, " near max.decompressed.message.bytes in ", name)] = produce(strict, 0, batchOf(codec, keyed("a", 0), filled(size)).bytes())
	}
	for text, after := range map[string]int64{"early": -2 * day, "late": 2 * day, "not too early": -day / 2, "not too late": day / 2} {
		all[text+" in "+name] = produce(strict, 0, batchOf(codec, keyed("a", 0), keyed("b", after), keyed("c", after)).bytes())
	}
	all["late and keyless in "+name] = produce(audit, 0, batchOf(codec, kmsg.Record{}, keyed("b", day), kmsg.Record{TimestampDelta64: day}).bytes())
	return all
}

// oddBatches have a sound frame and checksum.
func oddBatches(codec int16) map[string]draft {
	good := batchOf(codec, keyed("a", 0), keyed("b", 1))
	counting := func(count, lastDelta int32) draft {
		return good.but(func(d *draft) { d.NumRecords, d.LastOffsetDelta = count, lastDelta })
	}
	// raw is one record: its attributes, time, offset, key, value and headers, in varints that are twice their value.
	raw := func(fields ...byte) draft {
		return batchOf(codec, keyed("a", 0)).but(func(d *draft) { d.Records = append([]byte{byte(2 * len(fields))}, fields...) })
	}
	return map[string]draft{
		"no records":                 batchOf(codec),
		"a count of 0":               counting(0, 1),
		"a negative count":           counting(-1, -2),
		"a count that is too low":    counting(1, 0),
		"a count that is too high":   counting(3, 2),
		"the greatest count":         counting(math.MaxInt32, math.MaxInt32-1),
		"a last offset too high":     counting(2, 2),
		"a base offset":              good.but(func(d *draft) { d.FirstOffset = 5 }),
		"a leader epoch":             good.but(func(d *draft) { d.PartitionLeaderEpoch = 9 }),
		"a gap between offsets":      batchOf(codec, keyed("a", 0), kmsg.Record{OffsetDelta: 5}),
		"a greatest time too low":    good.but(func(d *draft) { d.MaxTimestamp = t0 - 5 }),
		"a greatest time too high":   good.but(func(d *draft) { d.MaxTimestamp = t0 + 2*day }),
		"no time":                    batchOf(codec, keyed("a", 0)).but(func(d *draft) { d.FirstTimestamp, d.MaxTimestamp = -1, -1 }),
		"a negative time":            batchOf(codec, keyed("a", 0)).but(func(d *draft) { d.FirstTimestamp, d.MaxTimestamp = -5, -5 }),
		"tomorrow's time":            batchOf(codec, keyed("a", day)),
		"the type LogAppendTime":     good.flagged(logAppendTime),
		"the control flag":           good.flagged(control),
		"the transactional flag":     good.by(producerA, 0, 0).flagged(transactional),
		"a delete horizon":           good.flagged(deleteHorizon),
		"an unknown flag":            good.flagged(1 << 9),
		"a producer and no sequence": good.by(producerA, 0, -1),
		"a producer and no epoch":    good.by(producerB, -1, -1),
		"a sequence and no producer": good.by(-1, 2, 3),
		"a byte after the records":   good.but(func(d *draft) { d.Records = append(d.Records, 0) }),
		"a record cut short":         good.but(func(d *draft) { d.Records = d.Records[:len(d.Records)-1] }),
		"a record of length -1":      good.but(func(d *draft) { d.Records[0] = 1 }),
		"a record of length 0":       raw(),
		"a record with attributes":   raw(1, 0, 0, 1, 1, 0),
		"a record with a spare byte": raw(0, 0, 0, 1, 1, 0, 0),
		"a key of length -2":         raw(0, 0, 0, 3, 1, 0),
		"a key that runs over":       raw(0, 0, 0, 100, 1, 0),
		"-1 headers":                 raw(0, 0, 0, 1, 1, 1),
		"too few headers":            raw(0, 0, 0, 1, 1, 4, 0, 0),
		"a header with a null name":  raw(0, 0, 0, 1, 1, 2, 1, 1),
		"an offset of six bytes":     raw(0, 0, 0x80, 0x80, 0x80, 0x80, 0x80, 0, 1, 1, 0),
	}
}

func idempotenceStory(topic string) []kmsg.Request {
	send := func(epoch int16, sequence int32, records int) kmsg.Request {
		return produce(topic, 0, batchOf(plain, slices.Repeat([]kmsg.Record{keyed("k", 0)}, records)...).by(producerA, epoch, sequence).bytes())
	}
	look := describeProducers(topic, 0)
	return []kmsg.Request{
		send(1, 7, 2), send(1, 7, 2), look, // a stranger begins anywhere, and repeats itself
		send(1, 7, 1), send(1, 8, 1), send(1, 10, 1), send(0, 9, 1), send(2, 9, 1), // overlaps, a gap, other epochs
		send(1, 9, 1), send(1, 10, 1), send(1, 11, 1), send(1, 12, 1), send(1, 7, 2), send(1, 13, 1), send(1, 7, 2), // five are remembered
		send(2, 0, 1), send(1, 13, 1), send(2, 0, 1), look,
		produce(topic, 0, batchOf(plain, keyed("a", 0), keyed("b", 3)).by(producerB, 0, math.MaxInt32).bytes()),
		produce(topic, 0, batchOf(plain, keyed("c", 1)).by(producerB, 0, 1).bytes()), look,
		deleteRecords(topic, 0, latest), look, send(2, 5, 1), send(2, 1, 1), look,
	}
}
