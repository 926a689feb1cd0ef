package node

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/broker/protocol"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/internal/worker"
	"github.com/balsa/balsa/internal/worker/manage"
)

// modulesFolder is in the metadata directory, and hidden so that it counts as no log.
const modulesFolder = ".modules"

// workerRole is the parts that only a worker has.
type workerRole struct {
	*worker.Worker
	node    *Node
	started bool
	// leave ends the heartbeats of one that is no broker, and left is closed when they have.
	leave context.CancelFunc
	left  chan struct{}
}

func newWorkerRole(n *Node) *workerRole {
	return &workerRole{node: n, Worker: worker.New(worker.Config{
		Node: n.config, Image: n.cache.Image, Dial: n.proxies.dial, Dir: filepath.Join(n.config.MetadataDir, modulesFolder), Logger: n.logger, Metrics: n.metrics,
	})}
}

func (n *Node) functions(caller func(context.Context) protocol.Caller) manage.Config {
	functions := manage.Config{
		Image: n.cache.Image, Caller: caller, HangUp: hangUp, Access: n.frontend.Service().Access, Forward: n.forwarder.Forward,
		Dial: n.proxies.dial, Transport: n.transport,
	}
	if n.worker != nil {
		functions.Local = n.worker.Worker
	}
	return functions
}

// answer lets brokers ask. It comes before they can know of the worker.
func (r *workerRole) answer() {
	r.node.serveRPC(nodepb.Channel_CHANNEL_WORKER, func(s *transport.RPCServer) { nodepb.RegisterWorkerServiceServer(s, r.Worker) })
}

// register is for a worker that is no broker. An earlier start that died unnoticed keeps the id until its session runs out.
func (r *workerRole) register(ctx context.Context) error {
	n := r.node
	if err := n.findQuorum(ctx); err != nil {
		return err
	}
	n.phase.Set("registering the worker")
	for began := time.Now(); ; {
		err := r.heartbeat(ctx, false)
		if err == nil {
			break
		} else if !refusedWith(err, kerr.DuplicateBrokerRegistration) || time.Since(began) > 2*n.config.SessionTimeout {
			return fmt.Errorf("registering worker %d: %w", n.config.ID, err)
		}
		_ = notify.Sleep(ctx, 100*time.Millisecond, nil) // the next try looks at ctx
	}
	if err := errors.Join(n.dirs.Format(n.transport.Cluster()), n.dirs.MarkRejoined()); err != nil {
		return err
	}
	if n.follower != nil {
		n.spawn(n.follower.Run)
	}
	var beating context.Context
	beating, r.leave = context.WithCancel(n.life)
	r.left = make(chan struct{})
	n.spawn(func(context.Context) error {
		defer close(r.left)
		for notify.Sleep(beating, n.config.HeartbeatInterval, nil) == nil {
			if err := r.heartbeat(beating, false); refusedWith(err, kerr.DuplicateBrokerRegistration) || refusedWith(err, kerr.InvalidRegistration) {
				return fmt.Errorf("worker %d has lost its id: %w", n.config.ID, err)
			}
		}
		return nil
	})
	return nil
}

func refusedWith(err error, code *kerr.Error) bool {
	refusal, _ := errors.AsType[*nodepb.Error](err)
	return refusal.GetCode() == int32(code.Code)
}

func (r *workerRole) heartbeat(ctx context.Context, leave bool) error {
	n := r.node
	self, _ := image.Broker{Endpoints: n.config.Endpoints(false)}.Endpoint(n.config.InterBrokerListener)
	record := image.Worker{ID: n.config.ID, Incarnation: n.transport.Incarnation(), Host: self.Host, Port: self.Port}.Record()
	_, err := n.forwarder.Submit(ctx, &nodepb.SubmitRequest{Kind: &nodepb.SubmitRequest_WorkerHeartbeat{
		WorkerHeartbeat: &nodepb.WorkerHeartbeatRequest{Worker: record.GetRegisterWorker(), Leave: leave},
	}})
	return err
}

// handOver lets the instances commit while they still have their assignments, and then gives those up. A broker does that by leaving.
func (r *workerRole) handOver(ctx context.Context) (err error) {
	if r.started {
		err = r.Drain(ctx)
	}
	if r.leave != nil {
		r.leave()
		<-r.left
		err = errors.Join(err, r.heartbeat(ctx, true))
	}
	return err
}
