package raftlog

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"time"

	"google.golang.org/grpc"
	grpcstatus "google.golang.org/grpc/status"

	"github.com/balsa/balsa/internal/logpart"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/proto/apipb"
	"github.com/balsa/balsa/proto/metadatapb"
)

const (
	// observerPatience is how long a node may be silent before an observer turns to another.
	observerPatience = 5 * standingInterval
	observerBackoff  = 100 * time.Millisecond
)

// ObserverConfig says whom [Observe] follows.
type ObserverConfig struct {
	// Bootstrap has one or more listeners of brokers or controllers, as HOST:PORT.
	Bootstrap []string
	// After is the last batch that the feed already has, if any.
	After Position
	// Timeout is how long to go on trying while no node answers. The default is a minute.
	Timeout time.Duration
	// DialOptions are applied after the defaults, which dial in plain text and through no proxy.
	DialOptions []grpc.DialOption
}

// Observe follows a cluster's metadata from outside: it feeds a snapshot, and then every batch as it
// commits, without the secrets. If its node fails, it resumes with another, so that no batch comes twice
// and none is left out, unless a snapshot takes its place. A feed that is a [StateMachine] also learns the
// high watermark, and the controller that wrote the last batch.
//
// It returns when ctx ends, the feed fails, no node has answered for the timeout, or a node turns out to
// belong to another cluster. The error is never nil.
func Observe(ctx context.Context, config ObserverConfig, feed Feed) error {
	if len(config.Bootstrap) == 0 {
		return errors.New("there is no bootstrap address to follow")
	}
	o := &observer{config: config, feed: feed, at: config.After}
	o.machine, _ = feed.(StateMachine)
	timeout, failures := cmp.Or(config.Timeout, time.Minute), make([]error, len(config.Bootstrap))
	for lastHeard := time.Now(); ; {
		for i, address := range config.Bootstrap {
			o.heard = false
			err := o.follow(ctx, address)
			if fatal, ok := errors.AsType[fatalError](err); ok {
				return fatal.error
			}
			if failures[i] = fmt.Errorf("%s: %w", address, err); o.heard {
				lastHeard = time.Now()
			}
		}
		if err := notify.Sleep(ctx, observerBackoff, nil); err != nil {
			return err
		}
		if time.Since(lastHeard) > timeout {
			return fmt.Errorf("no node could be followed for %s: %w", timeout, errors.Join(failures...))
		}
	}
}

type observer struct {
	config  ObserverConfig
	feed    Feed
	machine StateMachine // nil for a plain feed
	at      Position
	history []byte
	// heard is set once the present stream has brought more than its greeting.
	heard bool
}

// follow reads one stream to its end.
func (o *observer) follow(ctx context.Context, address string) error {
	conn, err := transport.DialPublic(ctx, address, append([]grpc.DialOption{
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(transport.MaxRPCBytes)),
	}, o.config.DialOptions...)...)
	if err != nil {
		return fatalError{err}
	}
	defer conn.Close()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(observerPatience, func() { cancel(fmt.Errorf("it has sent nothing for %s", observerPatience)) })
	defer silence.Stop()
	plain := func(err error) error {
		if errors.Is(err, io.EOF) {
			return errors.New("it ended the stream")
		}
		return cmp.Or(context.Cause(ctx), errors.New(grpcstatus.Convert(err).Message()))
	}

	stream, err := apipb.NewImageServiceClient(conn).Follow(ctx, &apipb.FollowRequest{After: o.at.Proto()})
	if err != nil {
		return plain(err)
	}
	greeted := false
	var broken error // why the stream ended, if it was not the feed that failed
	err = logpart.Sink{Snapshot: o.restore, Batch: o.commit}.Receive(func() (*apipb.LogPart, error) {
		silence.Reset(observerPatience)
		defer silence.Stop() // the feed may take its time
		message, err := stream.Recv()
		if err != nil {
			broken = plain(err)
			return nil, broken
		}
		o.heard, greeted = greeted, true
		return message.GetPart(), o.note(address, message.GetStanding())
	})
	return cmp.Or[error](broken, fatalError{err})
}

func (o *observer) note(address string, standing *apipb.Standing) error {
	switch {
	case standing == nil:
	case o.history == nil:
		if o.history = standing.GetHistoryId(); o.machine != nil {
			o.machine.SetHighWatermark(PositionFrom(standing.GetPosition()))
		}
	case !bytes.Equal(o.history, standing.GetHistoryId()):
		return fmt.Errorf("node %d at %s belongs to another cluster than the one followed so far", standing.GetNodeId(), address)
	}
	return nil
}

func (o *observer) restore(header *metadatapb.SnapshotHeader, records iter.Seq2[*metadatapb.Record, error]) error {
	if err := o.feed.Restore(Snapshot{Header: header, Records: records}); err != nil {
		return err
	}
	o.reach(header.GetPosition(), Leader{ID: header.GetControllerId(), Epoch: header.GetControllerEpoch()})
	return nil
}

func (o *observer) commit(at *metadatapb.Position, batch *metadatapb.Batch) error {
	if err := o.feed.Commit(PositionFrom(at), batch); err != nil {
		return err
	}
	o.reach(at, Leader{ID: batch.GetControllerId(), Epoch: batch.GetControllerEpoch()})
	return nil
}

func (o *observer) reach(at *metadatapb.Position, writer Leader) {
	if o.at = PositionFrom(at); o.machine != nil {
		o.machine.SetLeader(writer)
	}
}
