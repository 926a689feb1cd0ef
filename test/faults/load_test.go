// Package faults kills, freezes and wipes real processes under a stream of admin writes, and checks
// that no acknowledged write is lost.
package faults

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/kafkatest"
	"github.com/balsa/balsa/test/internal/procs"
)

// maxTopicsPerWriter bounds one stretch of a writer's work.
const maxTopicsPerWriter = 20000

// promise is what the cluster has acknowledged of one topic, which is created, configured, and
// perhaps deleted. A step that fails ends the story, and leaves its own outcome open.
type promise struct {
	retention          string
	maybeGone, deleted bool
}

// load has one writer for each of some nodes, which sends its writes through that node.
type load struct {
	t      *testing.T
	admins []*kafkatest.Admin

	mu       sync.Mutex
	names    int
	acks     int
	promises map[string]promise
}

func newLoad(t *testing.T, through []*procs.Node) *load {
	l := &load{t: t, promises: map[string]promise{}}
	for _, n := range through {
		a := kafkatest.Dial(t, n.Address())
		a.Timeout = 5 * time.Second
		l.admins = append(l.admins, a)
	}
	return l
}

// during writes before, while and after a fault happens.
func (l *load) during(fault func()) {
	ctx, stop := context.WithCancel(l.t.Context())
	var writers sync.WaitGroup
	defer writers.Wait()
	defer stop()
	for _, a := range l.admins {
		writers.Go(func() {
			for i := 0; i < maxTopicsPerWriter && ctx.Err() == nil; i++ {
				err := l.tell(l.t.Context(), a)
				// Every name is new, so these could only come from a write made twice, or from one lost.
				if errors.Is(err, kerr.TopicAlreadyExists) || errors.Is(err, kerr.UnknownTopicOrPartition) {
					assert.NoError(l.t, err)
				}
				if err != nil {
					time.Sleep(20 * time.Millisecond)
				}
			}
		})
	}
	l.awaitProgress()
	fault()
	l.awaitProgress()
}

// tell takes one new topic through its story.
func (l *load) tell(ctx context.Context, a *kafkatest.Admin) error {
	l.mu.Lock()
	l.names++
	number := l.names
	l.mu.Unlock()
	name, retention := fmt.Sprint("topic-", number), strconv.Itoa(number)

	if err := a.CreateTopic(ctx, name, 2, int16(1+number%3)); err != nil {
		return err
	}
	l.note(name, promise{})
	if err := a.SetConfig(ctx, name, "retention.ms", retention); err != nil {
		return err
	}
	l.note(name, promise{retention: retention, maybeGone: number%4 > 0})
	if number%4 == 0 {
		return nil
	}
	if err := a.DeleteTopic(ctx, name); err != nil {
		return err
	}
	l.note(name, promise{deleted: true})
	return nil
}

func (l *load) note(name string, p promise) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.promises[name] = p
	l.acks++
}

func (l *load) acknowledged() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.acks
}

// awaitProgress waits until a good many more writes have been acknowledged.
func (l *load) awaitProgress() {
	l.t.Helper()
	want := l.acknowledged() + 150
	procs.Eventually(l.t, func() error {
		if l.acknowledged() < want {
			return errors.New("writes do not get through")
		}
		return nil
	})
}

// check holds an image to every promise.
func (l *load) check(img *image.MetadataImage) {
	l.t.Helper()
	for name, p := range l.promises {
		exists := img.Topics().ByName(name) != nil
		retention, _ := img.Configs().Get(image.TopicResource(name), "retention.ms")
		switch {
		case p.deleted:
			require.False(l.t, exists, "the deletion of %s was lost", name)
		case !exists:
			require.True(l.t, p.maybeGone, "the creation of %s was lost", name)
		case p.retention != "":
			require.Equal(l.t, p.retention, retention.Value, "the setting of %s was lost", name)
		}
	}
	l.t.Logf("%d acknowledged writes hold at %s, fingerprint %s", l.acks, img.Provenance().Position, img.Fingerprint())
}
