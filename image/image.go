// Package image holds the cluster's metadata as one immutable value, the [MetadataImage].
//
// An image never changes, so any number of goroutines may read it without a lock. A new image is
// derived from an old one with a [Builder], at a cost in proportion to the change; what is
// untouched is shared. Slices inside the values that an image returns are shared too: do not
// write to them.
//
// The package knows how to write an image out as records, but not what a record means. That is
// package delta's job.
package image

import (
	"iter"
	"time"

	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/raftlog"
)

// MetadataProvenance describes the last batch that an image contains.
type MetadataProvenance struct {
	Position raftlog.Position
	// Time is that of the batch's last operation. It is zero for the empty image.
	Time time.Time
	// Controller is the controller that wrote the batch.
	Controller raftlog.Leader
}

// MetadataImage is all the metadata of a cluster at one position of the log.
type MetadataImage struct {
	provenance  MetadataProvenance
	features    FeaturesImage
	cluster     ClusterImage
	topics      TopicsImage
	configs     ConfigsImage
	quotas      ClientQuotasImage
	producerIDs ProducerIDsImage
	acls        ACLsImage
	scram       SCRAMImage
	tokens      DelegationTokensImage
	functions   FunctionsImage
}

// Empty returns the image of a log that holds nothing.
func Empty() *MetadataImage {
	return &MetadataImage{provenance: MetadataProvenance{Controller: raftlog.Leader{ID: raftlog.NoLeader}}}
}

// Provenance says where in the log the image stands.
func (m *MetadataImage) Provenance() MetadataProvenance { return m.provenance }

// Features returns the levels of the cluster's features.
func (m *MetadataImage) Features() *FeaturesImage { return &m.features }

// Cluster returns the cluster's identity, brokers and controllers.
func (m *MetadataImage) Cluster() *ClusterImage { return &m.cluster }

// Topics returns the topics and their partitions.
func (m *MetadataImage) Topics() *TopicsImage { return &m.topics }

// Configs returns the settings that were changed at run time.
func (m *MetadataImage) Configs() *ConfigsImage { return &m.configs }

// ClientQuotas returns the quotas.
func (m *MetadataImage) ClientQuotas() *ClientQuotasImage { return &m.quotas }

// ProducerIDs returns the counter of producer ids.
func (m *MetadataImage) ProducerIDs() *ProducerIDsImage { return &m.producerIDs }

// ACLs returns the access rules.
func (m *MetadataImage) ACLs() *ACLsImage { return &m.acls }

// SCRAM returns the SCRAM credentials.
func (m *MetadataImage) SCRAM() *SCRAMImage { return &m.scram }

// DelegationTokens returns the delegation tokens.
func (m *MetadataImage) DelegationTokens() *DelegationTokensImage { return &m.tokens }

// Functions returns the functions, sources and sinks.
func (m *MetadataImage) Functions() *FunctionsImage { return &m.functions }

// Records yields records that rebuild the image from nothing, secrets included. Equal images
// yield equal records in the same order. Records of partitions share their replica sets.
func (m *MetadataImage) Records() iter.Seq[*metadatapb.Record] {
	parts := []iter.Seq[*metadatapb.Record]{
		recordsOf(m.features.levels), // first, because it says how to read the rest
		recordsOf(m.cluster.identity),
		recordsOf(m.cluster.recovery),
		recordsOf(m.cluster.brokers),
		recordsOf(m.cluster.controllers),
		m.topics.records(),
		recordsOf(m.configs.values),
		recordsOf(m.quotas.values),
		recordsOf(m.producerIDs.counter),
		recordsOf(m.acls.rules),
		recordsOf(m.scram.credentials),
		recordsOf(m.tokens.tokens),
		recordsOf(m.functions.workers),
		recordsOf(m.functions.functions),
		recordsOf(m.functions.assignments),
	}
	return func(yield func(*metadatapb.Record) bool) {
		for _, part := range parts {
			for record := range part {
				if !yield(record) {
					return
				}
			}
		}
	}
}

// Snapshot returns the image in the form in which the log stores and sends it.
func (m *MetadataImage) Snapshot() raftlog.Snapshot {
	header := &metadatapb.SnapshotHeader{
		Position:        m.provenance.Position.Proto(),
		ControllerId:    m.provenance.Controller.ID,
		ControllerEpoch: m.provenance.Controller.Epoch,
		Fingerprint:     m.Fingerprint().Sums(),
	}
	if !m.provenance.Time.IsZero() {
		header.TimeMs = m.provenance.Time.UnixMilli()
	}
	return raftlog.Snapshot{Header: header, Records: func(yield func(*metadatapb.Record, error) bool) {
		for record := range m.Records() {
			if !yield(record, nil) {
				return
			}
		}
	}}
}
