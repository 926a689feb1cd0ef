package recovery

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/datadir"
	"github.com/balsa/balsa/internal/inspect"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/loader"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/raftlog"
)

const (
	// maxProbes bounds the nodes that are dialled at once, and maxFetches the images that are on their way.
	maxProbes  = 64
	maxFetches = 4
)

// The kinds of [Candidate].
const (
	kindJournal = "journal"
	kindStore   = "raft-store"
	kindBackup  = "backup"
	kindRunning = "running-node"
)

// Candidate is one copy of the metadata. Its Image is nil if it cannot be used.
type Candidate struct {
	inspect.View
	// Source is a path or an address.
	Source, Kind string
	Trouble      string
}

// Reach is how far the candidate knows the cluster's history. A generation that has yet to open knows no more than it
// was recovered from.
func (c Candidate) Reach() raftlog.Position {
	if recovery, _ := c.Image.Cluster().Recovery(); closed(c.Image) {
		return recovery.From
	}
	return c.Image.Provenance().Position
}

// IsBackup reports whether the candidate is a file, which may be of any age.
func (c Candidate) IsBackup() bool { return c.Kind == kindBackup }

func (c Candidate) String() string {
	if c.IsBackup() {
		return "the backup " + c.Source
	}
	what := map[string]string{kindJournal: "journal", kindStore: "Raft store", kindRunning: "image"}[c.Kind]
	return fmt.Sprintf("the %s of node %d at %s", what, c.NodeID, c.Source)
}

// survey gathers what is left of one cluster.
type survey struct {
	timeout     time.Duration
	credentials transport.Credentials

	mu         sync.Mutex
	candidates []Candidate
	// history is that of the first source, and generation the highest that anything has shown.
	history     metadatapb.UUID
	firstSource string
	generation  uint32
	// answering has the nodes that have answered a probe, and leader describes a working quorum, if one was found.
	answering map[int32]bool
	leader    string
	// shutOut is set if a node runs and will not say how it stands.
	shutOut error
}

// admit refuses a source of another cluster than the first.
func (s *survey) admit(source string, history metadatapb.UUID, generation uint32) error {
	if s.history.IsZero() {
		s.history, s.firstSource = history, source
	} else if history != s.history {
		return fmt.Errorf("%s and %s belong to different clusters (histories %s and %s); give only those of one",
			s.firstSource, source, s.history, history)
	}
	s.generation = max(s.generation, generation)
	return nil
}

// add shares equal images, since most brokers have the same.
func (s *survey) add(c Candidate) {
	if c.Image != nil {
		s.generation = max(s.generation, c.Image.Provenance().Position.Generation)
		for _, other := range s.usable() {
			if other.Redacted == c.Redacted && other.Image.Provenance() == c.Image.Provenance() && other.Image.Fingerprint() == c.Image.Fingerprint() {
				c.Image = other.Image
			}
		}
	}
	s.candidates = append(s.candidates, c)
}

func (s *survey) usable() []Candidate {
	return slices.DeleteFunc(slices.Clone(s.candidates), func(c Candidate) bool { return c.Image == nil })
}

// read takes in a source that the operator has named. It fails if that is not what it was taken for.
func (s *survey) read(ctx context.Context, source string) error {
	info, err := os.Stat(source)
	c := Candidate{Source: source, Kind: kindBackup}
	switch _, _, notAddress := net.SplitHostPort(source); {
	case err == nil && info.IsDir():
		return s.readDirectory(source)
	case err == nil:
		c.View, err = inspect.FromBackup(source)
	case errors.Is(err, fs.ErrNotExist) && notAddress == nil:
		c.Kind = kindRunning
		if c.View, err = s.fetch(ctx, source); err != nil {
			err = fmt.Errorf("%s is no file or directory, and no node there shows its metadata: %w", source, err)
		}
	}
	if err == nil {
		err = s.admit(source, c.History, 0)
	}
	if err == nil {
		s.add(c)
	}
	return err
}

func (s *survey) fetch(ctx context.Context, address string) (inspect.View, error) {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	return inspect.FromNode(ctx, address)
}

func (s *survey) readDirectory(dir string) error {
	identity, err := datadir.ReadIdentity(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s is not the directory of a balsa node", dir)
	} else if err != nil {
		return err
	}
	if err := s.admit(dir, identity.History, identity.Generation); err != nil {
		return err
	}
	replay := func(kind string, feed func(*loader.MetadataLoader) error) {
		l := loader.New(loader.Config{})
		err := feed(l)
		c := Candidate{View: inspect.View{NodeID: identity.NodeID, History: identity.History}, Source: dir, Kind: kind}
		// A journal is sound up to its damage.
		if l.Image().Provenance().Position != (raftlog.Position{}) && (err == nil || kind == kindJournal && isOnlyDamaged(err)) {
			c.Image = l.Image()
		}
		switch {
		case err != nil:
			c.Trouble = err.Error()
		case c.Image == nil && kind == kindStore:
			return
		case c.Image == nil:
			c.Trouble = "it is empty"
		}
		s.add(c)
	}
	folder := datadir.MetadataFolder(dir)
	replay(kindJournal, func(l *loader.MetadataLoader) error { return raftlog.Replay(folder, l) })
	replay(kindStore, func(l *loader.MetadataLoader) error { return raftlog.ReplayStore(folder, identity.History, l) })

	// A node that has entered a generation which never opened may have nothing else of the one before.
	if view, err := inspect.FromBackup(datadir.PreviousImage(dir)); err == nil && identity.CarriedFrom.Founded() && view.History == identity.History &&
		!slices.ContainsFunc(s.usable(), func(c Candidate) bool { return c.Source == dir && !c.Reach().Before(view.Image.Provenance().Position) }) {
		s.add(Candidate{View: view, Source: datadir.PreviousImage(dir), Kind: kindBackup})
	}
	return nil
}

func isOnlyDamaged(err error) bool {
	return errors.Is(err, raftlog.ErrDamaged) && !errors.Is(err, raftlog.ErrDiverged)
}

// explore asks every node that a candidate knows of, and some further addresses. Those that show their metadata
// become candidates, and may know of more.
func (s *survey) explore(ctx context.Context, further []transport.Peer) {
	asked := map[string]bool{}
	for ctx.Err() == nil {
		for _, c := range s.usable() {
			for _, member := range c.Members() {
				for _, endpoint := range member.Endpoints {
					further = append(further, transport.Peer{ID: member.ID, Address: endpoint.Address()})
				}
			}
		}
		var visits errgroup.Group
		visits.SetLimit(maxProbes)
		fetches, before, known := make(chan struct{}, maxFetches), len(asked), len(s.candidates)
		for _, peer := range further {
			if !asked[peer.Address] {
				asked[peer.Address] = true
				visits.Go(func() error {
					s.visit(ctx, peer.Address, fetches)
					return nil
				})
			}
		}
		_ = visits.Wait() // none returns an error
		slices.SortFunc(s.candidates[known:], func(a, b Candidate) int { return int(a.NodeID) - int(b.NodeID) })
		if further = nil; len(asked) == before {
			return
		}
	}
}

// probe shows the credentials only where they are wanted, since controllers and brokers may differ in that.
func (s *survey) probe(ctx context.Context, address string) (*nodepb.HelloReply, error) {
	t := transport.New(transport.Network{}, transport.AnyID, transport.Cluster{})
	reply, err := t.Probe(ctx, address)
	if refusal, refused := errors.AsType[*transport.RefusedError](err); !refused || !refusal.Unidentified {
		return reply, err
	}
	t.Secure(s.credentials, s.credentials)
	if reply, err = t.Probe(ctx, address); err != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.shutOut = fmt.Errorf("a node runs, and may be part of a working quorum: %w; stop it, or give --command-config with a node's own login or certificate", err)
	}
	return reply, err
}

// visit leaves alone whatever is not a node of this cluster.
func (s *survey) visit(ctx context.Context, address string, fetches chan struct{}) {
	reply, err := s.probe(ctx, address)
	_, forClients := errors.AsType[*transport.RefusedError](err)
	node, quorum := reply.GetReceiver(), reply.GetQuorum()
	if err == nil && transport.ClusterOf(node).History == s.history {
		s.mu.Lock()
		s.generation, s.answering[node.GetNodeId()] = max(s.generation, node.GetGeneration()), true
		if quorum.GetRunning() && quorum.GetLeaderId() != raftlog.NoLeader {
			s.leader = fmt.Sprintf("controller %d at %s knows controller %d as the leader of generation %d",
				node.GetNodeId(), address, quorum.GetLeaderId(), node.GetGeneration())
		}
		s.mu.Unlock()
	} else if !forClients {
		return
	}

	fetches <- struct{}{}
	defer func() { <-fetches }()
	view, err := s.fetch(ctx, address)
	s.mu.Lock()
	defer s.mu.Unlock()
	c := Candidate{View: view, Source: address, Kind: kindRunning}
	switch {
	case err != nil && !forClients:
		c.NodeID, c.Trouble = node.GetNodeId(), err.Error()
	case err != nil || view.History != s.history:
		return
	}
	if !slices.ContainsFunc(s.candidates, func(other Candidate) bool {
		return other.Kind == kindRunning && other.NodeID == c.NodeID && (other.Image != nil || c.Image == nil)
	}) {
		s.answering[c.NodeID] = true
		s.add(c)
	}
}

// dropUncommitted rules out a Raft store whose last batches a later leader has replaced.
func (s *survey) dropUncommitted() {
	for i, c := range s.candidates {
		if c.Kind == kindStore && c.Image != nil && slices.ContainsFunc(s.usable(), func(other Candidate) bool {
			ours, theirs := c.Image.Provenance(), other.Image.Provenance()
			return sameGeneration(c.Image, other.Image) && theirs.Controller.Epoch > ours.Controller.Epoch && !ours.Position.Before(theirs.Position)
		}) {
			s.candidates[i].Image = nil
			s.candidates[i].Trouble = fmt.Sprintf("it ends at %s, with batches that were never committed", c.Image.Provenance().Position)
		}
	}
}

func sameGeneration(a, b *image.MetadataImage) bool {
	ours, _ := a.Cluster().Recovery()
	theirs, _ := b.Cluster().Recovery()
	return ours.ID == theirs.ID
}
