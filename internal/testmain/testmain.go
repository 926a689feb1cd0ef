// Package testmain is the TestMain of the packages whose tests mostly wait for a cluster.
package testmain

import (
	"flag"
	"runtime"
	"strconv"
	"testing"
)

// Overlap lets at least so many parallel tests run at once, however few the processors. It does nothing if the
// command line has -parallel, or -short, which is for the race detector: under that no test leaves a processor idle.
func Overlap(tests int) {
	flag.Parse()
	given := false
	flag.Visit(func(f *flag.Flag) { given = given || f.Name == "test.parallel" })
	if !given && !testing.Short() {
		_ = flag.Set("test.parallel", strconv.Itoa(max(tests, runtime.GOMAXPROCS(0)))) // a number cannot be refused
	}
}
