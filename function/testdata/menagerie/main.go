// Command menagerie is the tests' function. A value is an order and its argument. With the config "mode" it counts words, or changes nothing.
package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"github.com/balsa/balsa/function"
)

var (
	hoard [][]byte
	tries = map[int64]int{}
)

func countWords(ctx *function.Context) error {
	for word := range strings.FieldsSeq(string(ctx.Record().Value)) {
		ctx.Add(word, 1)
		ctx.Emit(function.Record{Key: fmt.Appendf(nil, "%d/%s", ctx.Record().Partition, word), Value: fmt.Append(nil, ctx.Counter(word))})
	}
	return nil
}

func obey(ctx *function.Context) error {
	record := ctx.Record()
	order, argument, _ := strings.Cut(string(record.Value), " ")
	say := func(values ...any) { ctx.Emit(function.Record{Key: record.Key, Value: fmt.Append(nil, values...)}) }
	ctx.Add("orders", 1)
	switch order {
	case "panic":
		say("never seen")
		panic("on purpose")
	case "loop":
		for {
		}
	case "hog":
		for {
			hoard = append(hoard, make([]byte, 1<<20))
		}
	case "flood":
		for {
			say(strings.Repeat("x", 1000))
		}
	case "exit":
		os.Exit(3)
	case "fail":
		return errors.New(argument)
	case "flaky":
		if tries[record.Offset]++; tries[record.Offset] < 2 {
			return errors.New("not yet")
		}
		say("at last")
	case "reach":
		_, noFile := os.ReadFile(argument)
		_, noNetwork := net.Dial("tcp", ctx.Config("address"))
		say(noFile != nil, noNetwork != nil, len(os.Environ()))
	case "context":
		index, count := ctx.Instance()
		ctx.Logger().Warn("noted", "text", argument)
		ctx.Observe("size", 2.5)
		say(fmt.Sprintf("%s %d/%d %s %s", ctx.Name(), index, count, ctx.Config("colour"), ctx.Secret("token")))
	case "publish":
		ctx.Publish(argument, function.Record{Value: []byte("published")})
	case "future":
		ctx.Emit(function.Record{Time: time.Now().Add(48 * time.Hour)})
	case "put":
		ctx.Put(string(record.Key), []byte(argument))
	case "get":
		say(string(ctx.Get(string(record.Key))))
	case "delete":
		ctx.Delete(string(record.Key))
	default:
		ctx.Emit(record)
	}
	return nil
}

func main() {
	function.Run(func(ctx *function.Context) error {
		switch ctx.Config("mode") {
		case "count":
			return countWords(ctx)
		case "pass":
			ctx.Emit(ctx.Record())
			return nil
		}
		return obey(ctx)
	})
}
