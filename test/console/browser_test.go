// Package console_test drives the web console in headless Chromium, which must be installed. With -screenshots DIR, it
// writes a picture of every page that it visits, in light and in dark.
package console_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var screenshots = flag.String("screenshots", "", "write a picture of every page into this `directory`")

const (
	patience           = time.Minute
	wide, narrow, tall = 1280, 400, 800
)

// browser is a Chromium with one tab. Its test fails on anything that a page logs, and on any request to elsewhere.
type browser struct {
	tb   testing.TB
	ctx  context.Context
	base string

	mu sync.Mutex
	// faults has what went wrong. Failing lists the calls of the API that are meant to fail.
	faults, failing []string
}

func newBrowser(tb testing.TB, address string, failing ...string) *browser {
	path, err := exec.LookPath("chromium")
	require.NoError(tb, err, "these tests need Chromium: apt-get install chromium")
	ctx, stop := chromedp.NewExecAllocator(context.WithoutCancel(tb.Context()), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.StartTimeout(patience), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	tb.Cleanup(stop)
	ctx, closeTab := chromedp.NewContext(ctx)
	tb.Cleanup(closeTab)
	b := &browser{tb: tb, ctx: ctx, base: withoutLogin(address), failing: failing}
	require.NoError(tb, chromedp.Listen(ctx, b.note))
	tb.Cleanup(func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		assert.Empty(tb, b.faults)
	})
	b.do(chromedp.EmulateViewport(wide, tall), chromedp.Navigate(address+"/"))
	return b
}

func withoutLogin(address string) string {
	return regexp.MustCompile(`^http://[^/@]*@`).ReplaceAllString(address, "http://")
}

func (b *browser) note(event any) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch e := event.(type) {
	case *runtime.EventExceptionThrown:
		b.faults = append(b.faults, fmt.Sprintf("thrown: %s %+v", e.ExceptionDetails.Text, e.ExceptionDetails.Exception))
	case *runtime.EventConsoleAPICalled:
		b.faults = append(b.faults, fmt.Sprint("a call of console.", e.Type))
	case *log.EventEntryAdded:
		meant := func(call string) bool { return strings.HasPrefix(e.Entry.URL, b.base+"/console-private/"+call) }
		if e.Entry.Source != "network" || !slices.ContainsFunc(b.failing, meant) {
			b.faults = append(b.faults, fmt.Sprintf("logged: %s %s", e.Entry.Text, e.Entry.URL))
		}
	case *network.EventRequestWillBeSent:
		if !strings.HasPrefix(withoutLogin(e.Request.URL), b.base+"/") {
			b.faults = append(b.faults, "a request to "+e.Request.URL)
		}
	}
}

func (b *browser) expectFailureOf(call string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.failing = append(b.failing, call)
}

func run[T any](b *browser, action chromedp.Action[T]) T {
	b.tb.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	value, err := chromedp.Run(ctx, action)
	require.NoError(b.tb, err)
	return value
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.tb.Helper()
	run(b, chromedp.Steps(steps...))
}

func eval[T any](b *browser, script string) T {
	b.tb.Helper()
	return run(b, chromedp.Evaluate[T](script, chromedp.EvalAwaitPromise))
}

// open goes to a page, and waits until it has all the texts.
func (b *browser) open(page string, texts ...string) {
	b.tb.Helper()
	eval[bool](b, fmt.Sprintf(`new Promise((done) => {
		const before = location.hash;
		addEventListener("hashchange", () => done(true), {once: true});
		location.hash = %q;
		if (location.hash === before) done(true);
	})`, "#/"+page))
	b.await(texts...)
}

func (b *browser) await(texts ...string) {
	b.tb.Helper()
	for began := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		shown := eval[string](b, `document.querySelector("[aria-busy]") ? "" : document.body.innerText.toLowerCase()`)
		missing := slices.IndexFunc(texts, func(text string) bool { return !strings.Contains(shown, strings.ToLower(text)) })
		if shown != "" && missing < 0 {
			return
		}
		require.Less(b.tb, time.Since(began), patience, "the page lacks some of %q:\n%s", texts, shown)
	}
}

// click presses the first link or button that has a text.
func (b *browser) click(text string, then ...string) {
	b.tb.Helper()
	require.True(b.tb, eval[bool](b, fmt.Sprintf(`(() => {
		const found = [...document.querySelectorAll("main a, main button")].find((e) => e.textContent.includes(%s));
		found?.click();
		return !!found;
	})()`, strconv.Quote(text))), "nothing to click has %q", text)
	b.await(then...)
}

// look checks that the page holds no markup of a user's, and fits a wide window and a narrow one. It takes the pictures.
func (b *browser) look(name string) {
	b.tb.Helper()
	assert.Zero(b.tb, eval[int](b, `document.querySelectorAll("main img, main script, main b").length`), name)
	for _, width := range []int64{narrow, wide} {
		b.do(chromedp.EmulateViewport(width, tall))
		assert.LessOrEqual(b.tb, eval[int64](b, painted+`.then(() => document.documentElement.scrollWidth)`), width, name)
		if width == narrow {
			b.shoot(name+"-narrow", "light")
		}
	}
	b.shoot(name+"-dark", "dark")
	b.shoot(name+"-light", "light")
}

// painted is a promise of two frames, after which a map has been drawn for a new size.
const painted = `new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(() => done(true))))`

func (b *browser) shoot(name, scheme string) {
	b.tb.Helper()
	if *screenshots == "" {
		return
	}
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia,
		emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}})
	require.NoError(b.tb, err)
	eval[bool](b, painted)
	require.NoError(b.tb, os.MkdirAll(*screenshots, 0o755))
	require.NoError(b.tb, os.WriteFile(filepath.Join(*screenshots, name+".png"), run(b, chromedp.FullScreenshot(100)), 0o644))
}
