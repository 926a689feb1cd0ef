package controller

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/controller/internal/decide"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/wiring/logwiring"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/raftlog"
)

// faultPause keeps a fencing that cannot be written, which is a bug, from being retried without rest.
const faultPause = time.Second

var errDeposed = errors.New("this node no longer leads the quorum")

// writer is the active controller for one term. After any failure it is dropped with all that it
// knows, and the next one starts from the committed image.
type writer struct {
	*controller
	epoch    int64
	deposed  <-chan struct{}
	sessions *sessions
	queue    chan *request
	// closed says that no more requests will be answered.
	closed chan struct{}

	// The rest belongs to the write loop.
	term    logwiring.Term
	decider *decide.Decider
	// taken has the requests that left the queue and are still to be decided, in order.
	taken []*request
	// unfinished is the last decision that left reconciling to be done, if any remains.
	unfinished *decide.Outcome
	// unplaced is the last event that changed the workers or their load, if instances have not been placed since.
	unplaced *metadatapb.Cause
	// restUntil delays the next round that no request asks for.
	restUntil time.Time
}

func newWriter(c *controller, term logwiring.Term) *writer {
	return &writer{
		controller: c,
		epoch:      term.Epoch(),
		deposed:    term.Done(),
		sessions:   newSessions(c.config.SessionTimeout, c.watches),
		queue:      make(chan *request, maxQueued),
		closed:     make(chan struct{}),
		term:       term,
		decider: &decide.Decider{
			NodeID:            c.config.NodeID,
			Features:          image.SupportedFeatures(),
			Partitions:        c.config.Partitions,
			ReplicationFactor: c.config.ReplicationFactor,
			UncleanElection:   c.config.UncleanElection,
			KeepTopics:        c.config.KeepTopics,
			TokenLifetime:     c.config.TokenLifetime,
			TokenPeriod:       c.config.TokenPeriod,
			InitialUsers:      c.config.InitialUsers,
			MaxBytes:          c.maxBatchBytes - batchFrameBytes - operationFrameBytes - decide.MaxCauseBytes,
			Rand:              rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())),
			NewID:             metadatapb.NewUUID,
		},
	}
}

// leads may be called on nil.
func (w *writer) leads() bool { return w != nil && !isClosed(w.deposed) }

// takeOver writes the first batch of the term. That shows every node that the epoch has begun, and
// already fences the brokers that this node knows to be gone.
func (w *writer) takeOver(ctx context.Context) error {
	b := newBatch(w.config.Image(), w.maxBatchBytes)
	if err := w.add(b, w.decider.TakeOver(b.image, w.config.ClusterID, w.epoch)); err != nil {
		return err
	}
	w.unplaced = b.operations[0].GetCause() // the last controller may have left some
	w.decideEvents(b)
	w.placeInstances(b)
	return w.commit(ctx, b)
}

// run is the write loop. Each round makes one batch, and waits for its commit.
func (w *writer) run(ctx context.Context) error {
	w.sessions.restart()
	for {
		if err := w.awaitWork(ctx); err != nil {
			return err
		}
		b := newBatch(w.config.Image(), w.maxBatchBytes)
		w.decideEvents(b)
		// A lost worker's runs must end before a request can bring its id back, or its last start and its next would share them.
		if w.placeInstances(b); w.unplaced == nil {
			w.decideRequests(b)
			w.placeInstances(b)
		}
		if err := w.commit(ctx, b); err != nil {
			return err
		}
	}
}

// close answers the requests that are left.
func (w *writer) close() {
	for _, r := range w.taken {
		r.reply <- r.failure(errDeposed)
	}
	close(w.closed)
}

// awaitWork returns when there may be something to decide. While brokers send their heartbeats and
// nobody asks for anything, that is about once in a session timeout.
func (w *writer) awaitWork(ctx context.Context) error {
	if len(w.taken) == 0 && w.unfinished == nil && w.unplaced == nil {
		var lapse <-chan time.Time
		if at, watched := w.sessions.nextLapse(w.config.Image()); watched {
			timer := time.NewTimer(max(time.Until(at), time.Until(w.restUntil)))
			defer timer.Stop()
			lapse = timer.C
		}
		select {
		case r := <-w.queue:
			w.taken = append(w.taken, r)
		case <-lapse:
		case <-w.watches.verdicts:
		case <-w.deposed:
		case <-ctx.Done():
		}
	}
	if !w.leads() {
		return errDeposed
	}
	return context.Cause(ctx)
}

// decideEvents does the controller's own work, which goes ahead of requests because partitions may
// be without a leader until it is done. What does not fit is found again in the next round.
func (w *writer) decideEvents(b *batch) {
	for broker := range b.base.Cluster().Brokers() {
		if reason := w.sessions.lapsed(broker); reason != "" {
			if err := w.add(b, w.decider.Fence(b.image, broker, reason)); errors.Is(err, errBatchFull) {
				return
			} else if err != nil {
				w.restUntil = time.Now().Add(faultPause)
			}
		}
	}
	w.dropLapsedWorkers(b)
	if last := w.unfinished; last != nil {
		w.unfinished = nil
		if out := w.decider.Resume(b.image, *last); len(out.Records) > 0 && errors.Is(w.add(b, out), errBatchFull) {
			w.unfinished = last
		}
	}
}

// decideRequests decides the waiting requests in order, for as long as they fit.
func (w *writer) decideRequests(b *batch) {
	for len(w.taken) < maxQueued && len(w.queue) > 0 {
		w.taken = append(w.taken, <-w.queue)
	}
	for len(w.taken) > 0 {
		if r := w.taken[0]; !isClosed(r.gone) && !w.decideRequest(b, r) {
			return
		}
		w.taken[0] = nil
		w.taken = w.taken[1:]
	}
}

// decideRequest reports false if the request must be decided again in the next round.
func (w *writer) decideRequest(b *batch, r *request) bool {
	for {
		out := r.decide(b.image)
		if len(out.Records) > 0 {
			switch err := w.add(b, out); {
			case err == nil:
				b.authors = append(b.authors, r)
			case errors.Is(err, errBatchFull):
				return false
			case errors.Is(err, errTooLarge):
				out = w.decider.TooLarge()
			case errors.Is(err, errNotText):
				out = decide.Outcome{Reply: refusal(kerr.InvalidRequest, "%v", err)}
			default:
				out = decide.Outcome{Reply: refusal(kerr.UnknownServerError, "a fault in the controller: %v", err)}
			}
		}
		if !out.Again {
			b.answers = append(b.answers, answer{r, out.Reply})
			return true
		}
	}
}

// add puts a decision into the batch, or leaves the batch as it was.
func (w *writer) add(b *batch, out decide.Outcome) error {
	if w.unfinished != nil {
		out = out.Overtaking(*w.unfinished)
	}
	change, err := b.add(out)
	switch {
	case err == nil:
		w.decider.Reports.Forget(change)
		if mayMoveInstances(change) {
			w.unplaced = out.Cause
		}
		if out.Unfinished {
			w.unfinished = new(out)
		}
	case !errors.Is(err, errBatchFull):
		w.metrics.rejected.Inc()
		w.config.Logger.Error("a decision could not be written", "cause", out.Cause.GetSummary(), "error", err)
	}
	return err
}

// commit writes the batch and answers its requests. Even an answer that wrote nothing waits, because
// it may rest on an earlier operation of the batch, or on an image that a new leader has left behind.
func (w *writer) commit(ctx context.Context, b *batch) error {
	position := b.base.Provenance().Position
	var err error
	switch started := time.Now(); {
	case len(b.operations) > 0:
		var appended *metadatapb.Position
		appended, err = w.term.Append(ctx, b.proto())
		if position = raftlog.PositionFrom(appended); err == nil {
			w.metrics.committed(b, time.Since(started))
			w.logEvents(b)
		}
	case len(b.answers) > 0:
		err = w.term.Confirm(ctx)
	}

	if !errors.Is(err, logwiring.ErrNotAppended) {
		for _, r := range b.authors {
			r.written = true
		}
	}
	if err == nil && w.unfinished == nil {
		w.sessions.settled(b.image, position)
	}
	for _, a := range b.answers {
		a.send(position, err)
	}
	return err
}

// logEvents logs what happened to nodes. Requests and ISR changes are too many, and in the journal.
func (w *writer) logEvents(b *batch) {
	for _, operation := range b.operations {
		cause := operation.GetCause()
		if kind := cause.GetKind(); kind != metadatapb.CauseKind_CAUSE_KIND_REQUEST &&
			kind != metadatapb.CauseKind_CAUSE_KIND_ISR_CHANGE {
			w.config.Logger.Info(cause.GetSummary(), "records", len(operation.GetRecords()))
		}
	}
	if count := b.elections[decide.UncleanElection]; count > 0 {
		w.config.Logger.Warn("unclean elections may have lost committed records", "partitions", count)
	}
}
