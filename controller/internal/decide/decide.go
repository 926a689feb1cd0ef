// Package decide holds the controller's rules. Each decision takes an image and a request or an
// event, and gives the records to write, their cause, and the reply.
//
// A decision does no I/O, reads no clock and changes no image, so it can be thrown away and made
// again. The same image, request and random numbers give the same records in the same order.
//
// Events that concern a broker scan every partition. Other decisions cost time in proportion to
// what they name or change.
package decide

import (
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"google.golang.org/protobuf/proto"

	"github.com/balsa/balsa/delta"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/proto/metadatapb"
)

// Decider holds what decisions need besides the image. It serves one goroutine.
type Decider struct {
	// NodeID is this controller, and Features is what it supports.
	NodeID   int32
	Features []image.FeatureRange

	// These are the settings of the same names in the controller's Config.
	Partitions, ReplicationFactor int32
	UncleanElection, KeepTopics   bool
	TokenLifetime, TokenPeriod    time.Duration
	InitialUsers                  []image.SCRAMCredential

	// MaxBytes bounds the records of one decision.
	MaxBytes int

	Rand  *rand.Rand
	NewID func() metadatapb.UUID

	// Reports is the one thing that outlasts a decision.
	Reports Reports
}

// Outcome is what was decided.
type Outcome struct {
	Records []*metadatapb.Record
	// Cause is set if there are records.
	Cause *metadatapb.Cause
	// Reply answers a request. If it is nil, the request succeeded and there is no more to say.
	Reply *nodepb.SubmitResponse
	// Unfinished says that [Decider.Resume] must follow. Every decision that may leave a partition
	// unsettled says so.
	Unfinished   bool
	settledBelow metadatapb.UUID
	// sweeps says that the records settle any partition, whatever left it unsettled.
	sweeps bool
	// Again says that the records only prepare for the request, which must be decided once more.
	Again bool
	// Elections counts the leaders that the records elect.
	Elections Elections
}

// stepBytes bounds one step of work that can be continued. It leaves most of a batch to others, and
// keeps short the time for which one batch holds up the log.
func (d *Decider) stepBytes() int { return d.MaxBytes / 4 }

// whole ends the decision of a client's request, which is written in one piece or not at all.
func (d *Decider) whole(out Outcome, validateOnly bool) Outcome {
	switch {
	case proto.Size(&metadatapb.Operation{Records: out.Records}) > d.MaxBytes:
		return d.TooLarge()
	case validateOnly:
		return Outcome{Reply: out.Reply}
	}
	return out
}

// TooLarge refuses a request whose records would not fit one batch.
func (d *Decider) TooLarge() Outcome {
	return refuse(Errorf(kerr.PolicyViolation,
		"the request changes more than fits one metadata batch (%d bytes); split it into smaller requests", d.MaxBytes))
}

func refuse(err *nodepb.Error) Outcome { return Outcome{Reply: &nodepb.SubmitResponse{Error: err}} }

// after returns the image that records lead to, for a decision that builds on its own first steps.
// If they do not replay it returns img, and leaves the fault to the writer, which replays them too.
func after(img *image.MetadataImage, records ...*metadatapb.Record) *image.MetadataImage {
	d := delta.New(img)
	for _, record := range records {
		if d.Replay(record) != nil {
			return img
		}
	}
	return d.Apply(img.Provenance())
}

// repeated returns a map that is true for the keys that more than one item has.
func repeated[T any, K comparable](items []T, key func(T) K) map[K]bool {
	seen := make(map[K]bool, len(items))
	for _, item := range items {
		k := key(item)
		_, again := seen[k]
		seen[k] = again
	}
	return seen
}
