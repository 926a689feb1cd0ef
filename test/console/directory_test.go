package console_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/cli"
	"github.com/balsa/balsa/internal/console"
	"github.com/balsa/balsa/internal/inspect"
	"github.com/balsa/balsa/proto/metadatapb"
)

func TestKafkasDirectory(t *testing.T) {
	t.Parallel()
	ctx, stop := context.WithCancel(context.WithoutCancel(t.Context()))
	said, out := io.Pipe()
	var serving sync.WaitGroup
	serving.Go(func() {
		defer out.Close()
		assert.Zero(t, cli.Main(ctx, []string{"image", "serve", "--dir", "../../internal/kraft/testdata/4.4.0"}, out, t.Output()))
	})
	t.Cleanup(serving.Wait)
	t.Cleanup(stop)
	line, err := bufio.NewReader(said).ReadString('\n')
	require.NoError(t, err)

	b := newBrowser(t, regexp.MustCompile(`http://127.0.0.1:\d+`).FindString(line))
	b.await("Throughput and lag need a running cluster", "broker 1")
	b.look("directory-overview")
	b.open("timeline", "batch: ", "The latest image")
	b.look("directory-timeline")
	calls := func(name string) int {
		return eval[int](b, fmt.Sprintf(`performance.getEntriesByName(location.origin + "/console-private/%s").length`, name))
	}
	eval[bool](b, `performance.clearResourceTimings(), true`)
	b.click("Show", "The latest image")
	require.Eventually(t, func() bool { return calls("image") > 0 }, patience, 20*time.Millisecond)
	assert.Zero(t, calls("map"), "the metadata has not changed")
	for _, page := range []string{"functions", "records?name=x", "groups"} {
		b.open(page, "this needs a running cluster")
	}
	b.look("directory-groups")
}

// largeConsole shows 100 topics of 1,000 partitions on 6 brokers. The last partition is offline, and broker 3 lags in one topic.
func largeConsole(tb testing.TB) *browser {
	builder := image.NewBuilder(image.Empty())
	for id := range int32(6) {
		builder.Put(image.Broker{ID: id})
	}
	for topic := range 100 {
		id := metadatapb.UUID{1, byte(topic)}
		require.NoError(tb, builder.AddTopic(id, fmt.Sprintf("topic-%02d", topic)))
		require.NoError(tb, builder.SetPartitions(id, 0, 1000, func(i int) (p image.Partition) {
			p.Leader = int32(i % 6)
			p.Replicas = image.BrokerListOf(p.Leader, (p.Leader+1)%6, (p.Leader+2)%6)
			p.ISR = p.Replicas.Filter(func(id int32) bool { return topic != 40 || id != 3 || id == p.Leader })
			if topic == 99 && i == 999 {
				p.Leader = image.NoLeader
			}
			return p
		}))
	}
	server := httptest.NewServer(console.ForDir("made up", inspect.View{Image: builder.Build(image.MetadataProvenance{})}))
	tb.Cleanup(server.Close)
	b := newBrowser(tb, server.URL)
	b.await("of 100,000 in 100 topics", "1 offline")
	return b
}

func TestOnePartitionIsFoundAmong100000(t *testing.T) {
	t.Parallel()
	b := largeConsole(t)
	b.look("large-overview")
	assert.Less(t, eval[int](b, `document.querySelector(".map").offsetHeight`), tall)
	b.click("1 offline", "1 partition")
	at := eval[[]float64](b, `(() => {
		const canvas = document.querySelector('canvas[tabindex="0"]');
		canvas.scrollIntoView();
		return [canvas.getBoundingClientRect().x, canvas.getBoundingClientRect().y];
	})()`)
	b.do(chromedp.MouseEvent("mouseMoved", at[0]+5, at[1]+5))
	b.await("topic-99/999 · offline")
	b.expectFailureOf("timeline") // since the image has no directory
	b.do(chromedp.MouseClickXY(at[0]+5, at[1]+5))
	b.await("why /topics/topic-99/999", "partition_epoch")
}

func TestAnOverviewThatFailsDoesNotDenyThePartitions(t *testing.T) {
	t.Parallel()
	pages := console.ForDir("made up", inspect.View{Image: image.Empty()})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/map") {
			http.Error(w, "too busy", http.StatusTooManyRequests)
		} else {
			pages.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	b := newBrowser(t, server.URL, "map")
	b.await("too busy")
	assert.NotContains(t, eval[string](b, `document.body.innerText`), "no partitions")
}

// BenchmarkMap is the browser's part at 100,000 partitions: to decode the map and to draw it.
func BenchmarkMap(bench *testing.B) {
	b := largeConsole(bench)
	eval[bool](b, `import("./map.js").then(async ({PartitionMap}) => {
		const map = new PartitionMap(new AbortController().signal), {data} = await (await fetch("console-private/map")).json();
		document.querySelector(".map").replaceWith(map.element);
		globalThis.redraw = () => {
			map.show(data);
			for (const canvas of map.element.querySelectorAll("canvas")) createImageBitmap(canvas).then((drawn) => drawn.close());
			return true;
		};
		return true;
	})`)
	for bench.Loop() {
		eval[bool](b, `redraw()`)
	}
}
