package connector_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/function"
)

func TestFileSinkAppendsALineForEachValue(t *testing.T) {
	path := newLog(t)
	appendTo(t, path, "torn")
	sink := openSink(t, beside(path), "file", with(texts{"path": "log"}))
	writeAll(t, sink, append(values("one", ""), function.Record{})...)
	written, err := sink.Write(t.Context(), values("two", "line\nbreak", "never"))
	assert.Equal(t, 1, written)
	assert.ErrorIs(t, err, function.ErrBadRecord)
	assert.ErrorContains(t, err, "format=json")
	rename(t, path)
	writeAll(t, sink, values("three")...)
	assert.Equal(t, "torn\none\n\n\ntwo\n", content(t, path+".1"))
	copyTruncate(t, path)
	writeAll(t, sink, values("four")...)
	assert.Equal(t, "three\n", content(t, path+".1"))
	assert.Equal(t, "four\n", content(t, path))
}

func TestFileSinkTakesAnyRecordAsJSON(t *testing.T) {
	path := newLog(t)
	writeAll(t, openSink(t, beside(path), "file", with(texts{"path": path, "format": "json"})),
		function.Record{Topic: "t", Partition: 1, Offset: 2, Key: []byte{}, Value: []byte("a\n\"b"), Time: time.UnixMilli(3), Headers: []function.Header{{Key: "h"}, {Key: "h", Value: []byte("v")}}},
		function.Record{Key: []byte{0xff}})
	lines := strings.Split(content(t, path), "\n")
	require.Len(t, lines, 3)
	assert.JSONEq(t, `{"topic":"t","partition":1,"offset":2,"timestamp":3,"key":"","value":"a\n\"b","headers":[{"key":"h","value":null},{"key":"h","value":"v"}]}`, lines[0])
	assert.JSONEq(t, `{"topic":"","partition":0,"offset":0,"key_base64":"/w==","value":null}`, lines[1])
}
