// Package heap fits the garbage collector to a node's life, which is bursts of work and long rests.
// It acts on the whole process, so only a command may use it, and no library.
package heap

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/balsa/balsa/internal/notify"
)

const (
	// gcPercent is twice Go's. A failover copies much of the image, and should not wait for the collector.
	gcPercent = 200
	// headroomBytes is added to the live heap. That is often a few megabytes, and a busy node would then
	// collect dozens of times a second.
	headroomBytes = 8 << 20
	// A process is at rest if it allocates less than restBytes in a restInterval.
	restInterval = 5 * time.Second
	restBytes    = 1 << 20
	// minGainBytes is the least that is worth a collection.
	minGainBytes = 2 << 20
)

// Tend gives the collector headroom, and returns unused memory to the system whenever the process comes to
// rest, until ctx ends. It does nothing if GOGC or GOMEMLIMIT is set.
func Tend(ctx context.Context) {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	defer debug.SetGCPercent(debug.SetGCPercent(gcPercent))
	ballast := make([]byte, headroomBytes) // never touched, so it takes no memory, but it counts as live
	defer runtime.KeepAlive(ballast)
	var watch watch
	for notify.Sleep(ctx, notify.UntilBeat(restInterval), nil) == nil {
		samples := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/live:bytes"}}
		metrics.Read(samples)
		if watch.due(samples[0].Value.Uint64(), max(samples[1].Value.Uint64(), headroomBytes)-headroomBytes) {
			debug.FreeOSMemory()
		}
	}
}

// watch remembers how many bytes the process had allocated at the last look, and at the last release.
type watch struct{ looked, released uint64 }

// due reports whether to release memory now. A collection costs time in proportion to the live heap, so a
// large one must have more to gain.
func (w *watch) due(allocated, live uint64) bool {
	resting := allocated-w.looked < restBytes
	w.looked = allocated
	if !resting || allocated-w.released < max(minGainBytes, live/4) {
		return false
	}
	w.released = allocated
	return true
}
