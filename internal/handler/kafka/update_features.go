package kafka

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
)

var updateFeaturesAPI = api{
	key: kmsg.UpdateFeatures, minVersion: 0, maxVersion: 2, answer: typed(updateFeatures),
	layout: structure(
		int32Field, // timeout
		array(structure(stringField, int16Field, versions(0, 0, boolField), since(1, int8Field))), // name, level, direction
		since(1, boolField), // validate only
	),
}

// kafkaFeatures are the levels of Kafka's features at which balsa behaves. Tools read them to
// learn what a cluster can do. They cannot be changed.
var kafkaFeatures = []image.Feature{
	{Name: "eligible.leader.replicas.version", Level: 1},
	{Name: "group.version", Level: 1},
	{Name: "kraft.version", Level: 1},     // the voters can change
	{Name: "metadata.version", Level: 33}, // 4.4-IV2
	{Name: "transaction.version", Level: 2},
}

// The directions in which a request lets a level move.
const (
	upgradeOnly     = 1
	unsafeDowngrade = 3
)

func updateFeatures(
	ctx context.Context, c *call, request *kmsg.UpdateFeaturesRequest, response *kmsg.UpdateFeaturesResponse,
) error {
	update, refused := featureUpdates(request)
	if refused == nil {
		_, refused = c.submit(ctx, request.TimeoutMillis,
			&nodepb.SubmitRequest{Kind: &nodepb.SubmitRequest_UpdateFeatures{UpdateFeatures: update}})
	}
	response.ErrorCode, response.ErrorMessage = errorFields(refused)
	if refused == nil {
		for _, asked := range request.FeatureUpdates {
			response.Results = append(response.Results, kmsg.UpdateFeaturesResponseResult{Feature: asked.Feature})
		}
	}
	return nil
}

// featureUpdates returns what is for the controller to decide: all but Kafka's features.
func featureUpdates(request *kmsg.UpdateFeaturesRequest) (*nodepb.UpdateFeaturesRequest, *nodepb.Error) {
	update := &nodepb.UpdateFeaturesRequest{ValidateOnly: request.ValidateOnly}
	lastFirst := slices.Clone(request.FeatureUpdates)
	slices.Reverse(lastFirst) // of two updates of a feature, the later counts
	for _, asked := range onceEach(lastFirst, func(u kmsg.UpdateFeaturesRequestFeatureUpdate) string { return u.Feature }) {
		level := int32(asked.MaxVersionLevel)
		fixed := slices.IndexFunc(kafkaFeatures, func(f image.Feature) bool { return f.Name == asked.Feature })
		switch {
		case request.Version > 0 && (asked.UpgradeType < upgradeOnly || asked.UpgradeType > unsafeDowngrade):
			return nil, refusal(kerr.InvalidUpdateVersion, "the type of upgrade is %d: want 1, 2 or 3", asked.UpgradeType)
		case fixed < 0:
			update.Updates = append(update.Updates, &nodepb.FeatureUpdate{
				Name: asked.Feature, Level: level, AllowDowngrade: asked.AllowDowngrade || asked.UpgradeType > upgradeOnly,
			})
		case level != kafkaFeatures[fixed].Level:
			return nil, refusal(kerr.InvalidUpdateVersion, "feature %s cannot go to level %d: balsa has it only at level %d",
				asked.Feature, level, kafkaFeatures[fixed].Level)
		}
	}
	return update, nil
}
