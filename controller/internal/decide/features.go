package decide

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
)

// UpdateFeatures sets the levels of features, all or none. Every registered broker and every
// controller among the voters must support a level.
func (d *Decider) UpdateFeatures(img *image.MetadataImage, submitted *nodepb.SubmitRequest, voters []int32) Outcome {
	request := submitted.GetUpdateFeatures()
	twice := repeated(request.GetUpdates(), (*nodepb.FeatureUpdate).GetName)
	var (
		out    Outcome
		levels []string
	)
	for _, update := range request.GetUpdates() {
		feature := image.Feature{Name: update.GetName(), Level: update.GetLevel()}
		if twice[feature.Name] {
			return refuse(Errorf(kerr.InvalidRequest, "the request names feature %s more than once", quoted(feature.Name)))
		}
		if why := d.obstacle(img, update, voters); why != "" {
			return refuse(Errorf(kerr.InvalidUpdateVersion,
				"feature %s cannot go to level %d: %s", quoted(feature.Name), feature.Level, why))
		}
		if feature.Level != img.Features().Level(feature.Name) {
			out.Records = append(out.Records, feature.Record())
			levels = append(levels, fmt.Sprintf("%s=%d", feature.Name, feature.Level))
		}
	}
	out.Cause = requestCause(submitted, "set %s", named("feature", levels))
	return d.whole(out, request.GetValidateOnly())
}

// obstacle says why an update cannot be made, or returns "".
func (d *Decider) obstacle(img *image.MetadataImage, update *nodepb.FeatureUpdate, voters []int32) string {
	name, level := update.GetName(), update.GetLevel()
	unsupported := func(role string, id int32, r image.FeatureRange) string {
		return fmt.Sprintf("%s %d supports levels %d to %d", role, id, r.Min, r.Max)
	}
	if !slices.ContainsFunc(d.Features, func(r image.FeatureRange) bool { return r.Name == name }) {
		return fmt.Sprintf("controller %d has no such feature", d.NodeID)
	}
	if r := rangeOf(d.Features, name); !r.Contains(level) {
		return unsupported("controller", d.NodeID, r)
	}
	for _, id := range voters {
		if id == d.NodeID {
			continue
		}
		controller, registered := img.Cluster().Controller(id)
		if !registered {
			return fmt.Sprintf("controller %d has not registered, so what it supports is unknown", id)
		}
		if r := rangeOf(controller.Features, name); !r.Contains(level) {
			return unsupported("controller", id, r)
		}
	}
	for broker := range img.Cluster().Brokers() {
		if r := rangeOf(broker.Features, name); !r.Contains(level) {
			return unsupported("broker", broker.ID, r)
		}
	}
	switch current := img.Features().Level(name); {
	case level >= current:
		return ""
	case !update.GetAllowDowngrade():
		return fmt.Sprintf("it is at level %d, and the request does not allow a downgrade", current)
	case name == image.MetadataVersion:
		return "each of its levels changes the format of the log, so it cannot be lowered"
	}
	return ""
}

// rangeOf finds what a node supports of a feature. A feature that it does not list can only be off.
func rangeOf(supported []image.FeatureRange, name string) image.FeatureRange {
	for _, r := range supported {
		if r.Name == name {
			return r
		}
	}
	return image.FeatureRange{Name: name}
}
