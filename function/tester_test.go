package function_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/function"
)

func ExampleTester() {
	countWords := func(ctx *function.Context) error {
		for word := range strings.FieldsSeq(string(ctx.Record().Value)) {
			ctx.Add(word, 1)
			ctx.Emit(function.Record{Key: []byte(word), Value: fmt.Append(nil, ctx.Counter(word))})
		}
		return nil
	}

	var tester function.Tester
	emitted, err := tester.Process(countWords, function.Record{Value: []byte("row row boat")})
	for _, record := range emitted {
		fmt.Printf("%s %s\n", record.Key, record.Value)
	}
	fmt.Println(tester.Counters, err)
	// Output:
	// row 1
	// row 2
	// boat 1
	// map[boat:1 row:2] <nil>
}

func TestTesterCopiesWhatIsEmitted(t *testing.T) {
	tester := function.Tester{Config: map[string]string{"to": "other"}, Secrets: map[string]string{"token": "x"}}
	emitted, err := tester.Process(func(ctx *function.Context) error {
		record := ctx.Record()
		ctx.Emit(record)
		record.Value[0], record.Headers[0].Value[0] = '!', '!'
		ctx.Publish(ctx.Config("to"), function.Record{Key: []byte(ctx.Secret("token"))})
		ctx.Observe("size", 2)
		return nil
	}, function.Record{Topic: "in", Offset: 7, Key: []byte{}, Value: []byte("a"), Headers: []function.Header{{Key: "h", Value: []byte("b")}}, Time: time.UnixMilli(5)})
	require.NoError(t, err)
	assert.Equal(t, []function.Record{
		{Key: []byte{}, Value: []byte("a"), Headers: []function.Header{{Key: "h", Value: []byte("b")}}, Time: time.UnixMilli(5)},
		{Topic: "other", Key: []byte("x"), Time: time.UnixMilli(5)},
	}, emitted)
	assert.Equal(t, map[string][]float64{"size": {2}}, tester.Metrics)
}

func TestTesterChangesTheStateOnlyOnSuccess(t *testing.T) {
	tester := function.Tester{Values: map[string][]byte{"old": []byte("a")}, Counters: map[string]int64{"old": 1}}
	change := func(outcome func() error) ([]function.Record, error) {
		return tester.Process(func(ctx *function.Context) error {
			ctx.Get("old")[0] = '!'
			ctx.Delete("old")
			assert.Nil(t, ctx.Get("old"))
			ctx.Put("empty", nil)
			ctx.Add("old", -1)
			ctx.Add("new", 2)
			ctx.Emit(function.Record{})
			return outcome()
		}, function.Record{})
	}
	emitted, err := change(func() error { return errors.ErrUnsupported })
	assert.ErrorIs(t, err, errors.ErrUnsupported)
	assert.Empty(t, emitted)
	assert.PanicsWithValue(t, "oops", func() { _, _ = change(func() error { panic("oops") }) })
	assert.Equal(t, map[string][]byte{"old": []byte("a")}, tester.Values)
	assert.Equal(t, map[string]int64{"old": 1}, tester.Counters)

	emitted, err = change(func() error { return nil })
	require.NoError(t, err)
	assert.Len(t, emitted, 1)
	assert.Equal(t, map[string][]byte{"empty": {}}, tester.Values)
	assert.Equal(t, map[string]int64{"new": 2}, tester.Counters)
}
