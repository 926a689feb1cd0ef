package clients

import (
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/test/faults/history"
)

const (
	topicPrefix, groupPrefix, notePrefix = "topic-", "group-", "note-"
	// The clients move on to other objects as they go, because each unknown outcome doubles the orders to be searched.
	changesEach = 24
	// topicsKept is how many topics stay for the final look. Each later one is deleted when they have moved on.
	topicsKept = 40
	// groupsUsed is how many groups they go round. Only a group's last commit is looked at, so they move on after changesOfAGroup.
	groupsUsed, changesOfAGroup = 200, 8
	// setting has no effect on an empty topic, and takes any value.
	setting = "retention.bytes"
	// A note is a setting of a group that does not exist. Each is written once in a trial of ordinary length, so no later
	// write can hide its loss.
	noteSetting, notesUsed, leastNote, noteValues = "consumer.session.timeout.ms", 1000, 1000, 50_000
)

var refusals = map[error]history.Refusal{
	kerr.TopicAlreadyExists: history.Exists, kerr.UnknownTopicOrPartition: history.Missing, kerr.InvalidPartitions: history.NoGrowth,
}

// administer changes topics that other clients change too. It keeps to one broker, so that a controller which is cut off
// with that one has a change in hand. It also commits offsets.
func (w *worker) administer(broker int32) {
	client := w.dial(w.fresh(), kgo.SeedBrokers(w.Brokers[broker]))
	defer client.Close()
	for w.pause(50 * time.Millisecond) {
		began := w.Recorder.Now()
		if w.random.IntN(5) < 2 {
			number := w.notes.Add(1)
			w.report(began, w.change(client, history.Change{
				Object: fmt.Sprint(notePrefix, number%notesUsed), Verb: history.Put, Argument: leastNote + number%noteValues,
			}))
			continue
		}
		count := w.changes.Add(1)
		number := count / changesEach
		if old := number - 3; count%changesEach == 0 && old >= topicsKept {
			w.discard(client, fmt.Sprint(topicPrefix, old))
		}
		change := history.Change{Object: fmt.Sprint(topicPrefix, number+w.random.Int64N(2)), Argument: 1 + w.random.Int64N(4)}
		switch change.Verb = pick(w.random, []history.Verb{history.Create, history.Create, history.Grow, history.Delete, history.Set, history.Commit}); change.Verb {
		case history.Commit:
			change.Object, change.Argument = fmt.Sprint(groupPrefix, count/changesOfAGroup%groupsUsed), w.next()
		case history.Set:
			change.Argument = w.next()
		default:
		}
		w.report(began, w.change(client, change))
	}
}

// discard deletes a topic, and tries again until it is known to be gone or the work ends.
func (w *worker) discard(client *kgo.Client, topic string) {
	for w.change(client, history.Change{Object: topic, Verb: history.Delete}) != nil {
		if !w.pause(time.Second) {
			return
		}
	}
}

// change sends a change once, and returns an error unless the answer tells of the object's state.
func (w *worker) change(client *kgo.Client, change history.Change) error {
	broker := client.SeedBrokers()[0]
	var topicID [16]byte
	if change.Verb == history.Commit {
		topic, err := w.describe(broker, plain)
		if err != nil {
			return err
		}
		ctx, cancel := w.step()
		found := kadm.NewClient(client).FindGroupCoordinators(ctx, change.Object)[change.Object]
		if cancel(); found.Err != nil {
			return found.Err
		}
		broker, topicID = client.Broker(int(found.NodeID)), topic.TopicID
	}

	change.Began = w.Recorder.Now()
	response, err := broker.Request(w.life, requestFor(change, topicID))
	if err == nil {
		err = kerr.ErrorForCode(codeOf(response))
	}
	change.Ended, change.Error = w.Recorder.Now(), text(err)
	switch network, _ := errors.AsType[*net.OpError](err); {
	case err == nil:
		change.Outcome = history.Done
	case response != nil && refusals[err] != "" && change.Verb != history.Commit:
		change.Outcome, change.Refusal, err = history.Failed, refusals[err], nil
	case network != nil && network.Op == "dial":
		change.Outcome = history.Failed
	default:
		change.Outcome = history.Unknown
	}
	w.Recorder.With(func(h *history.History) { h.Changes = append(h.Changes, change) })
	return err
}

func requestFor(change history.Change, topicID [16]byte) kmsg.Request {
	name, timeout := change.Object, int32(requestTimeout.Milliseconds())
	switch change.Verb {
	case history.Create:
		return &kmsg.CreateTopicsRequest{TimeoutMillis: timeout, Topics: []kmsg.CreateTopicsRequestTopic{{
			Topic: name, NumPartitions: int32(change.Argument), ReplicationFactor: 3,
		}}}
	case history.Grow:
		return &kmsg.CreatePartitionsRequest{TimeoutMillis: timeout, Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: name, Count: int32(change.Argument)}}}
	case history.Delete:
		return &kmsg.DeleteTopicsRequest{TimeoutMillis: timeout, Topics: []kmsg.DeleteTopicsRequestTopic{{Topic: &name}}}
	case history.Set:
		return setRequest(kmsg.ConfigResourceTypeTopic, setting, change)
	case history.Put:
		return setRequest(kmsg.ConfigResourceTypeGroupConfig, noteSetting, change)
	default:
		return &kmsg.OffsetCommitRequest{Group: name, Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{{
			Topic: plain, TopicID: topicID, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: change.Argument, LeaderEpoch: -1}},
		}}}
	}
}

func setRequest(resourceType kmsg.ConfigResourceType, key string, change history.Change) kmsg.Request {
	return &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: resourceType, ResourceName: change.Object,
		Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: key, Value: new(fmt.Sprint(change.Argument))}},
	}}}
}

func codeOf(response kmsg.Response) int16 {
	switch r := response.(type) {
	case *kmsg.CreateTopicsResponse:
		return r.Topics[0].ErrorCode
	case *kmsg.CreatePartitionsResponse:
		return r.Topics[0].ErrorCode
	case *kmsg.DeleteTopicsResponse:
		return r.Topics[0].ErrorCode
	case *kmsg.IncrementalAlterConfigsResponse:
		return r.Resources[0].ErrorCode
	default:
		return r.(*kmsg.OffsetCommitResponse).Topics[0].Partitions[0].ErrorCode
	}
}

// trim deletes all but the newest records of a topic, so that a replica which was away must begin again.
func (w *worker) trim() {
	const kept = 100
	client := w.dial(w.fresh())
	defer client.Close()
	admin := kadm.NewClient(client)
	admin.SetTimeoutMillis(int32(requestTimeout.Milliseconds()))
	for w.pause(500 * time.Millisecond) {
		trim := history.Trim{Span: history.Span{Began: w.Recorder.Now()}, Partition: history.Partition{Topic: trimmed}, Outcome: history.Unknown}
		ctx, cancel := w.step()
		ends, err := admin.ListEndOffsets(ctx, trimmed)
		if err = errors.Join(err, ends.Error()); err == nil {
			var offsets kadm.Offsets
			trim.Offset = max(0, ends[trimmed][0].Offset-kept)
			offsets.AddOffset(trimmed, 0, trim.Offset, -1)
			var deleted kadm.DeleteRecordsResponses
			deleted, err = admin.DeleteRecords(ctx, offsets)
			if err = errors.Join(err, deleted.Error()); err == nil {
				trim.Outcome = history.Done
			}
			trim.Ended = w.Recorder.Now()
			w.Recorder.With(func(h *history.History) { h.Trims = append(h.Trims, trim) })
		}
		cancel()
		w.report(trim.Began, err)
	}
}
