package client

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/balsa/balsa/proto/apipb"
)

// follow runs while there are topics. A broker that has no news may be cut off from it, so the next is asked then.
func (l *lookupService) follow() {
	var (
		version  string
		failures int
		pause    backoff
	)
	for {
		ctx, parts, unseen := l.beginRound()
		if parts == nil {
			return
		}
		var err error
		known, address := version, l.anyBroker(failures)
		if len(parts) == 1 && !unseen && version != "" {
			version, err = l.awaitNews(ctx, address, parts[0], version)
		} else {
			version, err = l.lookAtAll(ctx, address, parts)
		}
		switch {
		case errors.Is(err, errDoubted) || err == nil && version == known && !unseen:
			l.passTurn(1)
		case err == nil:
			l.passTurn(failures)
		case ctx.Err() == nil:
			if failures++; failures > 1 { // the first may be the death of that broker, which is news
				_ = sleep(ctx, pause.next(), nil)
			}
			continue
		}
		failures, pause = 0, backoff{}
	}
}

// lookAtAll is not interrupted, or a stream of new topics could keep it from ending. Several parts have no version.
func (l *lookupService) lookAtAll(ctx context.Context, address string, parts [][]string) (version string, err error) {
	for _, names := range parts {
		if version, err = l.look(l.client.ctx, address, &apipb.LookupRequest{Topics: names}); err != nil || len(parts) == 1 {
			return version, err
		}
	}
	_ = sleep(ctx, lookupRound, nil)
	return "", nil
}

func (l *lookupService) passTurn(by int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.turn += by
}

// beginRound returns the names to ask for, or nil if following is over.
func (l *lookupService) beginRound() (ctx context.Context, parts [][]string, unseen bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.interrupt()
	if len(l.topics) == 0 || l.client.ctx.Err() != nil {
		l.interrupt = nil
		return nil, nil, false
	}
	ctx, l.interrupt = context.WithCancel(l.client.ctx)
	room := 0
	for _, name := range slices.Sorted(maps.Keys(l.topics)) {
		if room -= len(name) + 3; room < 0 {
			parts, room = append(parts, nil), lookupBytes
		}
		parts[len(parts)-1] = append(parts[len(parts)-1], name)
	}
	unseen, l.unseen, l.doubted = l.unseen, false, false
	return ctx, parts, unseen
}

var errDoubted = errors.New("a leader has failed, and the broker that was asked has no news of that")

// awaitNews returns the version that the client now has.
func (l *lookupService) awaitNews(ctx context.Context, address string, names []string, version string) (string, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer cancel(nil)
	watcher.Go(func() {
		for sleep(ctx, doubtPause, nil) == nil {
			l.mu.Lock()
			if l.doubted {
				cancel(errDoubted)
			}
			l.mu.Unlock()
		}
	})
	return l.look(ctx, address, &apipb.LookupRequest{Topics: names, KnownVersion: version, WaitMs: int32(lookupWait.Milliseconds())})
}

// look makes one request, and takes its answer in.
func (l *lookupService) look(ctx context.Context, address string, request *apipb.LookupRequest) (version string, _ error) {
	patience := lookupGrace + time.Duration(request.WaitMs)*time.Millisecond
	bounded, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("the broker at %s has not answered in %s", address, patience))
	defer cancel()
	response, err := l.ask(bounded, address, request)
	if ctx.Err() != nil {
		return "", context.Cause(ctx)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	defer l.ended.raise()
	if err == nil && older(response, l.newest) {
		err = fmt.Errorf("the broker at %s is behind", address)
	}
	if l.failure = err; err == nil && response.Version != request.KnownVersion {
		l.apply(response)
	}
	if err != nil {
		return "", err
	}
	return response.Version, nil
}
