package kafka

import (
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"reflect"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/image"
)

// everyVersion yields, for each API at each version, a request that has something in every field.
func everyVersion() iter.Seq2[api, kmsg.Request] {
	return func(yield func(api, kmsg.Request) bool) {
		for _, api := range apis {
			for version := api.minVersion; version <= api.maxVersion; version++ {
				request := api.key.Request()
				fill(reflect.ValueOf(request).Elem())
				request.SetVersion(version)
				if fetch, ok := request.(*kmsg.FetchRequest); ok {
					dropLaterTags(fetch)
				}
				if !yield(api, request) {
					return
				}
			}
		}
	}
}

// dropLaterTags is needed because kmsg writes a tagged field at every version that has any.
func dropLaterTags(request *kmsg.FetchRequest) {
	if request.Version < 15 {
		request.ReplicaState = kmsg.NewFetchRequestReplicaState()
	}
	for _, topic := range request.Topics {
		for i := range topic.Partitions {
			if request.Version < 17 {
				topic.Partitions[i].ReplicaDirectoryID = [16]byte{}
			}
			if request.Version < 18 {
				topic.Partitions[i].HighWatermark = kmsg.NewFetchRequestTopicPartition().HighWatermark
			}
		}
	}
}

func fill(v reflect.Value) {
	if tags, ok := v.Addr().Interface().(*kmsg.Tags); ok {
		tags.Set(99, []byte("tagged"))
		return
	}
	switch v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			fill(v.Field(i))
		}
	case reflect.Slice, reflect.Array:
		if v.Kind() == reflect.Slice {
			v.Set(reflect.MakeSlice(v.Type(), 3, 3))
		}
		for i := range v.Len() {
			fill(v.Index(i))
		}
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem())
	case reflect.String:
		v.SetString("orders")
	case reflect.Bool:
		v.SetBool(true)
	default:
		v.Set(reflect.ValueOf(0x55).Convert(v.Type()))
	}
}

func nameOf(request kmsg.Request) string {
	return fmt.Sprintf("%s v%d", kmsg.NameForKey(request.Key()), request.GetVersion())
}

func TestLayoutsAgreeWithKmsg(t *testing.T) {
	for api, request := range everyVersion() {
		walk := func(body []byte) *walker {
			w := &walker{rest: body, version: request.GetVersion(), flexible: request.IsFlexible()}
			api.layout(w)
			return w
		}
		body := request.AppendTo(nil)
		w := walk(body)
		require.NoError(t, w.err, nameOf(request))
		assert.Empty(t, w.rest, nameOf(request))
		for cut := range body {
			require.Error(t, walk(body[:cut]).err, "%s cut to %d bytes", nameOf(request), cut)
		}
	}
}

func TestEveryVersionIsAnswered(t *testing.T) {
	c := start(t, nil).dial("EXTERNAL")
	for api, request := range everyVersion() {
		assert.Equal(t, api.key.Int16(), c.ask(request).Key(), nameOf(request))
	}
}

// withHeader makes a frame of a body, with no client id.
func withHeader(key kmsg.Key, version int16, body ...[]byte) []byte {
	header := []byte{0, byte(key), 0, byte(version), 0, 0, 0, 1, 0xff, 0xff}
	return sized(append(header, slices.Concat(body...)...))
}

func allocatedBy(work func()) int64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return int64(after.TotalAlloc - before.TotalAlloc)
}

func TestCountsAreCheckedBeforeAnythingIsAllocated(t *testing.T) {
	const million = 1_000_000
	noTags, uvarint := []byte{0}, func(n uint64) []byte { return binary.AppendUvarint(nil, n) }
	for name, test := range map[string]struct {
		frame []byte
		why   reason
	}{
		"a count with nothing behind it": {withHeader(kmsg.Metadata, 1, []byte{0x7f, 0xff, 0xff, 0xff}), malformed},
		"two billion tags in the header": {withHeader(kmsg.Metadata, 9, uvarint(1<<31-1)), malformed},
		"a count beyond 32 bits":         {withHeader(kmsg.Metadata, 9, noTags, uvarint(1<<32+2), make([]byte, 9)), malformed},
		"null where there cannot be": {
			withHeader(kmsg.DeleteTopics, 1, []byte{0xff, 0xff, 0xff, 0xff, 0, 0, 0, 0}), malformed},
		"a string that no answer could echo": {
			withHeader(kmsg.DeleteTopics, 4, noTags, uvarint(2), uvarint(40_001), make([]byte, 40_005)), malformed},
		"a million names of one byte each": {
			withHeader(kmsg.DeleteTopics, 4, noTags, uvarint(million+1),
				slices.Repeat([]byte{1}, million), make([]byte, 5)), tooLarge},
		"a map for every four bytes": {
			withHeader(kmsg.Metadata, 9, noTags, uvarint(300_001),
				slices.Repeat([]byte{1, 1, 9, 0}, 300_000), make([]byte, 4)), tooLarge},
		"a million tags inside a tag": {
			withHeader(kmsg.Fetch, 15, noTags, make([]byte, 21), []byte{1, 1, 1}, []byte{1, 1}, uvarint(15+2*million),
				make([]byte, 12), uvarint(million), make([]byte, 2*million)), tooLarge},
		"a million topics to create": {
			frameOf(&kmsg.CreateTopicsRequest{Version: 7, Topics: make([]kmsg.CreateTopicsRequestTopic, million)}, 1), tooLarge},
	} {
		t.Run(name, func(t *testing.T) {
			f := start(t, nil)
			c := f.dial("EXTERNAL")
			assert.Less(t, allocatedBy(func() { c.refused(test.frame) }), int64(4*len(test.frame)+1<<20))
			assert.Equal(t, 1, f.badFrames(test.why))
		})
	}
}

// The budget is only as good as its estimates.
func TestClaimsCoverWhatRequestsAllocate(t *testing.T) {
	const n = 5000
	f := start(t, nil)
	f.addTopic("wide", [16]byte{3}, slices.Repeat([]image.Partition{partition(1, 1, 2, 4)}, n)...)
	tagged := kmsg.MetadataRequestTopic{Topic: new("")}
	tagged.UnknownTags.Set(9, nil)
	orders := kmsg.DescribeConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: "orders"}
	for _, request := range []kmsg.Request{
		&kmsg.MetadataRequest{Version: 12},
		&kmsg.MetadataRequest{Version: 9, Topics: slices.Repeat([]kmsg.MetadataRequestTopic{tagged}, n)},
		&kmsg.CreateTopicsRequest{Version: 7, Topics: make([]kmsg.CreateTopicsRequestTopic, n)},
		&kmsg.DeleteTopicsRequest{Version: 4, TopicNames: make([]string, n)},
		&kmsg.DescribeConfigsRequest{Version: 4, IncludeSynonyms: true, IncludeDocumentation: true,
			Resources: slices.Repeat([]kmsg.DescribeConfigsRequestResource{orders}, 100)},
	} {
		c := &call{server: f.server, claim: claim{budget: f.memory}, login: new(login)}
		frame := frameOf(request, 1)[4:]
		allocated := allocatedBy(func() {
			require.NoError(t, c.respond(t.Context(), frame))
			_, err := c.encode(make([]byte, usualReplyBytes))
			require.NoError(t, err)
		})
		// What was allocated includes the garbage of growing slices, which is not held.
		assert.Less(t, allocated, 4*c.claim.bytes, nameOf(request))
		c.claim.shrinkTo(0)
	}
}

// FuzzRespond calls below the connection's recover, so that a panic shows.
func FuzzRespond(fuzz *testing.F) {
	for _, request := range everyVersion() {
		fuzz.Add(frameOf(request, 1)[4:])
	}
	f := start(fuzz, nil)
	fuzz.Fuzz(func(t *testing.T, frame []byte) {
		if len(frame) < fixedHeaderBytes {
			return
		}
		c := &call{server: f.server, claim: claim{budget: f.memory}, login: new(login)}
		c.caller.Listener = "EXTERNAL"
		defer c.claim.shrinkTo(0)
		if err := c.respond(t.Context(), frame); err != nil || c.silent {
			_, bad := errors.AsType[*badFrameError](err)
			require.True(t, bad || c.silent, "%v", err)
			return
		}
		if c.finish != nil {
			c.finish(t.Context())
		}
		encoded, err := c.encode(make([]byte, usualReplyBytes))
		require.NoError(t, err)
		reply := encoded.pieces[0]
		require.Equal(t, frame[4:8], reply[4:8], "the correlation id")
		key, version, body := kmsg.Key(binary.BigEndian.Uint16(frame)), int16(binary.BigEndian.Uint16(frame[2:])), reply[8:]
		response := key.Response()
		if api, _ := f.findAPI(key); api.serves(version) {
			response.SetVersion(version)
		}
		if response.IsFlexible() && key != kmsg.ApiVersions {
			body = body[1:]
		}
		require.NoError(t, response.ReadFrom(body))
	})
}
