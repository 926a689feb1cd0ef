package decide

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
)

func featureUpdate(updates ...*nodepb.FeatureUpdate) *nodepb.SubmitRequest {
	return &nodepb.SubmitRequest{Kind: &nodepb.SubmitRequest_UpdateFeatures{
		UpdateFeatures: &nodepb.UpdateFeaturesRequest{Updates: updates},
	}}
}

func TestUpdateFeatures(t *testing.T) {
	c := newCluster(t, 0)
	supporting := func(level int32) []image.FeatureRange {
		return []image.FeatureRange{{Name: image.MetadataVersion, Max: 1}, {Name: "extra", Max: level}}
	}
	update := func(updates ...*nodepb.FeatureUpdate) *nodepb.Error {
		return c.apply(c.UpdateFeatures(c.img, featureUpdate(updates...), []int32{c.NodeID, 101})).Reply.GetError()
	}
	refused := func(why string, updates ...*nodepb.FeatureUpdate) {
		t.Helper()
		before, err := c.img, update(updates...)
		wantCode(t, kerr.InvalidUpdateVersion, err)
		assert.Contains(t, err.GetMessage(), why)
		assert.Same(t, before, c.img)
	}
	extra := func(level int32) *nodepb.FeatureUpdate { return &nodepb.FeatureUpdate{Name: "extra", Level: level} }

	c.Features = supporting(2)
	c.restart(1, unclean) // fenced, and it counts
	c.Features = supporting(4)
	refused("controller 101 has not registered", extra(1))
	c.apply(c.RegisterController(c.img, c.controllerRegistration(101, supporting(3))))
	refused("controller 100 supports levels 0 to 4", extra(5))
	refused("controller 100 supports levels 0 to 4", extra(-1))
	refused("controller 101 supports levels 0 to 3", extra(4))
	refused("broker 1 supports levels 0 to 2", extra(3))
	refused("has no such feature", extra(2), &nodepb.FeatureUpdate{Name: "unknown", Level: 1})
	wantCode(t, kerr.InvalidRequest, update(extra(1), extra(2)))

	dryRun := featureUpdate(extra(2))
	dryRun.GetUpdateFeatures().ValidateOnly = true
	assert.Equal(t, Outcome{}, c.UpdateFeatures(c.img, dryRun, nil))
	wantCode(t, nil, update(extra(2)))
	assert.EqualValues(t, 2, c.img.Features().Level("extra"))
	assert.Empty(t, c.UpdateFeatures(c.img, featureUpdate(extra(2)), nil).Records)

	refused("does not allow a downgrade", extra(1))
	refused("cannot be lowered", &nodepb.FeatureUpdate{Name: image.MetadataVersion, AllowDowngrade: true})
	wantCode(t, nil, update(&nodepb.FeatureUpdate{Name: "extra", AllowDowngrade: true}))
	assert.Zero(t, c.img.Features().Level("extra"))
}

func TestFoundingDrawsAClusterID(t *testing.T) {
	out := newCluster(t, 0).TakeOver(image.Empty(), "", 1)
	require.Len(t, out.Records, 2)
	assert.Equal(t, image.MetadataVersion, out.Records[0].GetFeatureLevel().GetName())
	assert.Len(t, out.Records[1].GetCluster().GetClusterId(), 22)
}
