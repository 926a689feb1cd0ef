package recovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/datadir"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/internal/wiring/logwiring"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/raftlog"
)

// Request is what an operator asks for.
type Request struct {
	// NodeID and Dir are those of the controller that will be the first of the new quorum, and Quorum has them all.
	NodeID int32
	Dir    string
	Quorum []transport.Peer
	// Sources are directories, backups and addresses. Dir and the nodes that they know of are tried besides.
	Sources []string
	// Use is the source to take, or "" for the latest.
	Use string
	// AllowOlder goes ahead though another candidate is later, and opens the cluster though a broker turns out to be.
	AllowOlder bool
	// DropSecrets goes ahead without the secrets that only running nodes have.
	DropSecrets bool
	Margin      int32
	DryRun      bool
	// Timeout bounds the fetching of one image.
	Timeout time.Duration
	// Credentials must be a node's, if the nodes' listeners are secured.
	Credentials transport.Credentials
}

// Report is what was found, and what was done or would be. A refusal leaves only Candidates set.
type Report struct {
	Candidates []Candidate
	Chosen     Candidate
	// Image is the first of the new generation.
	Image *image.MetadataImage
	// Silent has the awaited brokers that did not answer.
	Silent []int32
	// AlsoBroker is set if the founder's id has been only a broker's.
	AlsoBroker bool
	// Unknown has the topics that a later candidate has, or has more partitions of.
	Unknown        []string
	DroppedSecrets []string
	// KeptIn is where the directory's old Raft store went, if it had one.
	KeptIn string
}

// Recover founds the next generation in a controller's directory, unless that is refused or it is a dry run. It may
// be run again after any failure.
func Recover(ctx context.Context, request Request) (report Report, err error) {
	self, listed := transport.FindPeer(request.Quorum, request.NodeID)
	if !listed {
		return report, fmt.Errorf("--quorum has no entry %d@HOST:PORT for this controller", request.NodeID)
	}
	dirs, err := openTarget(request)
	if err != nil {
		return report, err
	}
	if dirs != nil {
		defer dirs.Close()
	}
	s, err := gather(ctx, request)
	if err != nil {
		return report, err
	}
	report.Candidates = s.candidates
	chosen, err := s.choose(request)
	if err != nil {
		return report, err
	}
	source, lacking := withSecrets(chosen.View, s.donors())
	if len(lacking) > 0 && !request.DropSecrets {
		return report, fmt.Errorf("%s is the latest, but running nodes do not give out their secrets, and no other candidate has %s; "+
			"give the directory of a node as well, or --drop-secrets", chosen, strings.Join(lacking, ", "))
	}
	cluster := transport.Cluster{
		History: s.history, Generation: s.generation + 1, Recovery: metadatapb.NewUUID(), ID: source.Cluster().Identity().ID,
	}
	next, err := s.nextGeneration(chosen, source, cluster, request)
	if err != nil {
		return report, err
	}
	recovery, _ := next.Cluster().Recovery()
	report.Chosen, report.Image, report.DroppedSecrets, report.Unknown = chosen, next, lacking, s.unknownTo(chosen)
	report.Silent = recovery.Awaited.Filter(func(id int32) bool { return !s.answering[id] }).Slice()
	_, wasBroker := source.Cluster().Broker(self.ID)
	_, wasController := source.Cluster().Controller(self.ID)
	report.AlsoBroker = wasBroker && !wasController
	if request.DryRun {
		return report, nil
	}

	quorum := logwiring.Refounding{
		Cluster: cluster, Founder: self,
		Others: slices.DeleteFunc(slices.Clone(request.Quorum), func(p transport.Peer) bool { return p.ID == self.ID }),
	}
	var recovered func() raftlog.Snapshot
	if len(lacking) == 0 { // or it would not be what the other nodes have at that position
		recovered = source.Snapshot
	}
	if report.KeptIn, err = install(dirs, request.Dir, quorum, recovered, next.Snapshot); err != nil {
		return Report{Candidates: s.candidates}, fmt.Errorf("%w; once that is mended, run the same command again", err)
	}
	return report, nil
}

// openTarget locks the directory, so that its store stays as it is read. A dry run only looks at whose it is.
func openTarget(request Request) (*datadir.Set, error) {
	if !request.DryRun {
		return datadir.Open(request.NodeID, "", request.Dir, nil)
	}
	owner, err := datadir.ReadIdentity(request.Dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, datadir.CheckEmpty(request.Dir)
	case err == nil && owner.NodeID != request.NodeID:
		return nil, fmt.Errorf("%s belongs to node %d, and --id is %d", request.Dir, owner.NodeID, request.NodeID)
	}
	return nil, err
}

// install marks the directory first. From then on its old store cannot be started, so a recovery that is cut short
// leaves nothing that could be taken for either generation.
func install(dirs *datadir.Set, dir string, quorum logwiring.Refounding, source, state func() raftlog.Snapshot) (keptIn string, err error) {
	if err := dirs.Claim(); err != nil {
		return "", err
	}
	if err := CarryOver(dirs, dir, quorum.Cluster); err != nil {
		return "", err
	}
	return raftlog.Refound(datadir.MetadataFolder(dir), quorum, source, state)
}

func gather(ctx context.Context, request Request) (*survey, error) {
	s := &survey{timeout: request.Timeout, credentials: request.Credentials, answering: map[int32]bool{}}
	sources := request.Sources
	if _, err := datadir.ReadIdentity(request.Dir); err == nil {
		sources = append([]string{request.Dir}, sources...)
	}
	for i, source := range sources {
		if slices.ContainsFunc(sources[:i], func(earlier string) bool { return sameSource(earlier, source) }) {
			continue
		}
		if err := s.read(ctx, source); err != nil {
			return nil, err
		}
	}
	if s.history.IsZero() {
		return nil, fmt.Errorf("%s holds no metadata; name what to recover from: a node's directory, a backup, or a running broker", request.Dir)
	}
	s.explore(ctx, request.Quorum)
	s.dropUncommitted()
	return s, cmp.Or(context.Cause(ctx), s.shutOut)
}

func sameSource(a, b string) bool { return filepath.Clean(a) == filepath.Clean(b) }

// better orders candidates by their reach. Of two that are as far, the better has its secrets.
func better(a, b Candidate) int {
	order := func(a, b raftlog.Position) int {
		return cmp.Or(cmp.Compare(a.Generation, b.Generation), cmp.Compare(a.Offset, b.Offset))
	}
	whole := map[bool]int{false: 1}
	return cmp.Or(order(a.Reach(), b.Reach()), cmp.Compare(whole[a.Redacted], whole[b.Redacted]),
		order(a.Image.Provenance().Position, b.Image.Provenance().Position))
}

func (s *survey) choose(request Request) (Candidate, error) {
	usable := s.usable()
	switch {
	case s.leader != "":
		return Candidate{}, fmt.Errorf("the quorum is working: %s. A recovery would split the cluster; "+
			"if you do mean to replace that quorum, stop its controllers first", s.leader)
	case len(usable) == 0:
		return Candidate{}, errors.New("no candidate holds metadata that can be used; name another directory, a backup, or a running broker")
	}
	latest := slices.MaxFunc(usable, better)
	if request.Use == "" {
		return latest, checkAgreement(usable)
	}
	named := slices.DeleteFunc(usable, func(c Candidate) bool { return !sameSource(c.Source, request.Use) })
	if len(named) == 0 {
		return Candidate{}, fmt.Errorf("--use is %q, which is not the source of a candidate that can be used", request.Use)
	}
	chosen := slices.MaxFunc(named, better)
	if chosen.Reach().Before(latest.Reach()) && !request.AllowOlder {
		return Candidate{}, fmt.Errorf("%s has reached %s, and %s only %s; leave --use out to take the latest, "+
			"or give --allow-older to do without what has changed since", latest, latest.Reach(), chosen, chosen.Reach())
	}
	return chosen, nil
}

// checkAgreement fails if the candidates cannot all be of one line of history.
func checkAgreement(candidates []Candidate) error {
	for i, a := range candidates {
		for _, b := range candidates[:i] {
			ours, theirs := a.Image.Provenance().Position, b.Image.Provenance().Position
			switch same := sameGeneration(a.Image, b.Image); {
			case ours.Generation == theirs.Generation && !same && !closed(a.Image) && !closed(b.Image):
				return fmt.Errorf("%s and %s come from different recoveries, which both made a generation %d; choose one with --use", b, a, ours.Generation)
			case ours == theirs && same && a.Image.Fingerprint() != b.Image.Fingerprint():
				return fmt.Errorf(`%s and %s differ at %s; "balsa image verify" tells which is right, and --use chooses it`, b, a, ours)
			}
		}
	}
	return nil
}

// donors returns the images that have their secrets.
func (s *survey) donors() (images []*image.MetadataImage) {
	for _, c := range s.usable() {
		if !c.Redacted {
			images = append(images, c.Image)
		}
	}
	return images
}

func (s *survey) unknownTo(chosen Candidate) []string {
	names := map[string]bool{}
	for _, c := range s.usable() {
		if !chosen.Reach().Before(c.Reach()) {
			continue
		}
		for topic := range c.Image.Topics().All() {
			if known := chosen.Image.Topics().ByID(topic.ID()); known == nil || known.PartitionCount() < topic.PartitionCount() {
				names[topic.Name()] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(names))
}
