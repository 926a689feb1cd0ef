package image

import (
	"cmp"
	"iter"

	"github.com/balsa/balsa/proto/metadatapb"
)

// MetadataVersion names the feature whose level says which records the log may hold. Two releases
// can run together for as long as the level is one that both support.
const MetadataVersion = "balsa.metadata.version"

// FeatureRange is the span of levels of a feature that a node can work at.
type FeatureRange struct {
	Name     string
	Min, Max int32
}

// Contains reports whether the level is in the range.
func (r FeatureRange) Contains(level int32) bool { return r.Min <= level && level <= r.Max }

// SupportedFeatures returns the levels that this build can work at.
func SupportedFeatures() []FeatureRange {
	return []FeatureRange{{Name: MetadataVersion, Min: 1, Max: 1}}
}

// Feature is a feature and the level at which the whole cluster uses it.
type Feature struct {
	Name  string
	Level int32
}

// FeaturesImage holds the features that are switched on.
type FeaturesImage struct {
	levels tree[Feature]
}

// Level returns a feature's level, which is 0 if it is off.
func (f *FeaturesImage) Level(name string) int32 {
	feature, _ := find(f.levels, Feature{Name: name})
	return feature.Level
}

// All yields the features by name.
func (f *FeaturesImage) All() iter.Seq[Feature] { return each(f.levels) }

// Record implements [Entity].
func (f Feature) Record() *metadatapb.Record {
	return &metadatapb.Record{Kind: &metadatapb.Record_FeatureLevel{
		FeatureLevel: &metadatapb.FeatureLevel{Name: f.Name, Level: f.Level},
	}}
}

func (f Feature) hash() uint64 { return newDigest("feature").text(f.Name).number(int64(f.Level)).sum() }

func (f Feature) compare(other Feature) int                { return cmp.Compare(f.Name, other.Name) }
func (f Feature) putInto(m *MetadataImage, e edit)         { put(&m.features.levels, e, f) }
func (f Feature) removeFrom(m *MetadataImage, e edit) bool { return remove(&m.features.levels, e, f) }
