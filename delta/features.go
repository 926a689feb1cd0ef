package delta

import (
	"fmt"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/proto/metadatapb"
)

// FeaturesDelta lists the features whose level changed.
type FeaturesDelta []Change[image.Feature]

// Features says what changed among the features.
func (d *MetadataDelta) Features() FeaturesDelta {
	return changes(d, d.features, func(img *image.MetadataImage, name string) (image.Feature, bool) {
		level := img.Features().Level(name)
		return image.Feature{Name: name, Level: level}, level != 0
	})
}

func (d *MetadataDelta) setFeature(r *metadatapb.FeatureLevel) error {
	feature := image.Feature{Name: r.GetName(), Level: r.GetLevel()}
	for _, supported := range image.SupportedFeatures() {
		if supported.Name == feature.Name && !supported.Contains(feature.Level) {
			return fmt.Errorf("the cluster has %s at level %d, and this release supports %d to %d; "+
				"run a release that supports that level", feature.Name, feature.Level, supported.Min, supported.Max)
		}
	}
	d.features.add(feature.Name)
	if feature.Level == 0 {
		d.builder.Remove(feature)
	} else {
		d.builder.Put(feature)
	}
	return nil
}
