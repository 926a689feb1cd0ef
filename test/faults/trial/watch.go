package trial

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/raftlog"
	"github.com/balsa/balsa/test/faults/check"
)

// restartPause is the least time between two starts of a node that stops by itself.
const restartPause = 500 * time.Millisecond

// observe asks the nodes for their images in turn, so that faults can be aimed.
func (c *cluster) observe(ctx context.Context) {
	for turn := 0; notify.Sleep(ctx, 200*time.Millisecond, nil) == nil; turn++ {
		nodes := c.all()
		n := nodes[turn%len(nodes)]
		if img, err := n.image(ctx); err == nil {
			c.see(n, img)
		}
	}
}

func (c *cluster) see(n *node, img *image.MetadataImage) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch at, newest := img.Provenance().Position, c.newest.Provenance().Position; {
	case newest.Before(at):
		c.newest = img
	case newest == at && img.Fingerprint() != c.newest.Fingerprint():
		c.violations.Add(check.SameMetadata, c.Now(), "at %s, %s has another fingerprint than a node had before", at, n)
	}
}

// supervise starts each node again that stops by itself.
func (c *cluster) supervise(ctx context.Context) error {
	for notify.Sleep(ctx, 50*time.Millisecond, nil) == nil {
		for _, n := range c.all() {
			if err := n.revive(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (n *node) revive() error {
	if !n.hands.TryLock() {
		return nil
	}
	defer n.hands.Unlock()
	s := n.state()
	if s.process.Running() || time.Since(s.started) < restartPause {
		return nil
	}
	n.judgeExit()
	if s.harmed && !s.sawBadDisk && !s.leaving {
		if n.update(func(s *nodeState) { s.refusals++ }); s.refusals > 0 {
			n.cluster.Note("%s refuses its damaged files again, and is wiped", n)
			if err := n.wipe(); err != nil {
				return err
			}
		}
	}
	return n.start()
}

var (
	crash = regexp.MustCompile(`(?m)^(panic: |fatal error: |WARNING: DATA RACE).*`)
	// divergent is a batch that yields another fingerprint than it carries, or does not fit the image at all.
	divergent = regexp.MustCompile(regexp.QuoteMeta(raftlog.ErrDiverged.Error()) + `.*|the batch at \d+:\d+: replaying .*`)
)

// judgeLog looks through all the node's starts for divergence, which a broker lives with, and no fault excuses.
func (n *node) judgeLog() error {
	log, err := os.ReadFile(filepath.Join(n.home, "log"))
	if line := divergent.Find(log); line != nil {
		n.cluster.violate(check.SameMetadata, "%s said: %s", n, line)
	}
	return err
}

// judgeExit looks into an end of the process that nobody asked for. It needs hands.
func (n *node) judgeExit() {
	s := n.state()
	output := strings.TrimSpace(s.process.Output())
	last := output[strings.LastIndexByte(output, '\n')+1:]
	n.cluster.Note("%s has stopped by itself: %s", n, last)
	switch {
	case crash.MatchString(output):
		n.cluster.violate(check.NoCrashes, "%s crashed: %s", n, crash.FindString(output))
	case divergent.MatchString(last): // for judgeLog to report
	case !s.sawBadDisk && !s.harmed && (!s.leaving || s.process.Wait() != nil):
		n.cluster.violate(check.NoCrashes, "%s stopped: %s", n, last)
	}
}

// kill needs hands.
func (n *node) kill() {
	if process := n.state().process; process.Running() {
		process.Kill()
	} else {
		n.judgeExit()
	}
}
