// Package testmain says how many tests run at once, and which need -long.
package testmain

import (
	"flag"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"testing"
)

var long = flag.Bool("long", false, "also run the tests that take 20 s or so")

// NeedsLong skips a test unless the command line has -long. Its name must begin with TestLong, by which .ci/run finds it.
func NeedsLong(t *testing.T, why string) {
	t.Helper()
	if !strings.HasPrefix(t.Name(), "TestLong") {
		t.Fatal("a test that needs -long must have a name that begins with TestLong")
	} else if !*long {
		t.Skip(why + "; give -long")
	}
}

// Overlap is for TestMain, where the tests mostly wait. It lets at least so many run at once, however few the processors.
// It does nothing if the command line has -parallel, or under the race detector, where no test leaves a processor idle.
func Overlap(tests int) {
	flag.Parse()
	given := false
	flag.Visit(func(f *flag.Flag) { given = given || f.Name == "test.parallel" })
	if !given && !racing() {
		_ = flag.Set("test.parallel", strconv.Itoa(max(tests, runtime.GOMAXPROCS(0)))) // a number cannot be refused
	}
}

func racing() bool {
	build, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}
