// Package delta replays records over an image. It is the only code that knows what a record
// means: controllers, brokers and the debugger all go through it.
//
// A [MetadataDelta] yields the next image, and says what differs from the image that it began
// with. That is a net change: what was added and removed again does not show, and a leader that
// went from A to B and back shows only as a higher leader epoch.
package delta

import (
	"errors"
	"fmt"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/proto/metadatapb"
)

// MetadataDelta is the way from one image to a later one.
//
// Replay and Apply serve one goroutine. The methods that say what changed describe the image of
// the last Apply; they cost time in proportion to the change, and may be called from several
// goroutines once the replaying is over.
type MetadataDelta struct {
	base, next *image.MetadataImage
	builder    *image.Builder

	// The keys that records have touched. Whether anything changed is found out by looking each up
	// in both images, so no record's effect is described twice.
	features    keySet[string]
	brokers     keySet[int32]
	controllers keySet[int32]
	topics      keySet[metadatapb.UUID]
	configs     keySet[configKey]
	quotas      keySet[quotaKey]
	acls        keySet[metadatapb.UUID]
	scram       keySet[scramKey]
	tokens      keySet[string]
	functions   keySet[string]
	assignments keySet[instanceKey]
	workers     keySet[int32]
}

// New begins a delta that changes nothing yet.
func New(base *image.MetadataImage) *MetadataDelta {
	return &MetadataDelta{base: base, next: base, builder: image.NewBuilder(base)}
}

// Between returns the delta from one image to any other, as if next had just been applied. This is
// how a snapshot is published: whatever next lacks shows as deleted, and whatever is the same does
// not show. It costs time in proportion to both images.
func Between(base, next *image.MetadataImage) *MetadataDelta {
	d := New(next)
	d.base = base
	for _, img := range [...]*image.MetadataImage{base, next} {
		addKeys(&d.features, img.Features().All(), func(f image.Feature) string { return f.Name })
		addKeys(&d.brokers, img.Cluster().Brokers(), func(b image.Broker) int32 { return b.ID })
		addKeys(&d.controllers, img.Cluster().Controllers(), func(c image.Controller) int32 { return c.ID })
		addKeys(&d.topics, img.Topics().FromID(metadatapb.UUID{}), (*image.TopicImage).ID)
		addKeys(&d.configs, img.Configs().All(), configKeyOf)
		addKeys(&d.quotas, img.ClientQuotas().All(), quotaKeyOf)
		addKeys(&d.acls, img.ACLs().All(), func(a image.ACL) metadatapb.UUID { return a.ID })
		addKeys(&d.scram, img.SCRAM().All(), scramKeyOf)
		addKeys(&d.tokens, img.DelegationTokens().All(), func(t image.DelegationToken) string { return t.ID })
		addKeys(&d.functions, img.Functions().All(), func(f image.Function) string { return f.Name })
		addKeys(&d.assignments, img.Functions().Assignments(), instanceKeyOf)
		addKeys(&d.workers, img.Functions().Workers(), func(w image.Worker) int32 { return w.ID })
	}
	return d
}

// Base returns the image that the delta began with.
func (d *MetadataDelta) Base() *image.MetadataImage { return d.base }

// Apply returns the image that the records so far lead to. More records may be replayed
// afterwards; the image stays as it is.
func (d *MetadataDelta) Apply(provenance image.MetadataProvenance) *image.MetadataImage {
	d.next = d.builder.Build(provenance)
	return d.next
}

// Replay takes in one record, and keeps no reference to it. An error means that the record does
// not fit the image, which a correct log never causes; do not Apply the delta after one.
func (d *MetadataDelta) Replay(record *metadatapb.Record) error {
	if record.GetKind() == nil {
		return errors.New("a record is of a kind that this release does not know; upgrade this node")
	}
	if err := d.replay(record); err != nil {
		message := record.ProtoReflect()
		kind := message.WhichOneof(message.Descriptor().Oneofs().Get(0)).Name()
		return fmt.Errorf("replaying a %s record: %w", kind, err)
	}
	return nil
}

func (d *MetadataDelta) replay(record *metadatapb.Record) error {
	if record.GetFeatureLevel() == nil && d.builder.Peek().Features().Level(image.MetadataVersion) == 0 {
		return fmt.Errorf("%s has not been set", image.MetadataVersion)
	}
	switch r := record.Kind.(type) {
	case *metadatapb.Record_FeatureLevel:
		return d.setFeature(r.FeatureLevel)
	case *metadatapb.Record_Cluster:
		return d.setCluster(r.Cluster)
	case *metadatapb.Record_Recovery:
		d.setRecovery(r.Recovery)
	case *metadatapb.Record_RegisterBroker:
		d.registerBroker(r.RegisterBroker)
	case *metadatapb.Record_ChangeBroker:
		return d.changeBroker(r.ChangeBroker)
	case *metadatapb.Record_UnregisterBroker:
		return d.unregisterBroker(r.UnregisterBroker)
	case *metadatapb.Record_RegisterController:
		d.registerController(r.RegisterController)
	case *metadatapb.Record_UnregisterController:
		return d.unregisterController(r.UnregisterController)
	case *metadatapb.Record_Topic:
		return d.addTopic(r.Topic)
	case *metadatapb.Record_RemoveTopic:
		return d.removeTopic(r.RemoveTopic)
	case *metadatapb.Record_Partitions:
		return d.setPartitions(r.Partitions)
	case *metadatapb.Record_PartitionChanges:
		return d.changePartitions(r.PartitionChanges)
	case *metadatapb.Record_Config:
		d.setConfig(r.Config)
	case *metadatapb.Record_ClientQuota:
		d.setQuota(r.ClientQuota)
	case *metadatapb.Record_ProducerIds:
		return d.setProducerIDs(r.ProducerIds)
	case *metadatapb.Record_Acl:
		return d.addACL(r.Acl)
	case *metadatapb.Record_RemoveAcl:
		return d.removeACL(r.RemoveAcl)
	case *metadatapb.Record_ScramCredential:
		d.setCredential(r.ScramCredential)
	case *metadatapb.Record_RemoveScramCredential:
		d.removeCredential(r.RemoveScramCredential)
	case *metadatapb.Record_DelegationToken:
		d.setToken(r.DelegationToken)
	case *metadatapb.Record_RemoveDelegationToken:
		d.removeToken(r.RemoveDelegationToken)
	case *metadatapb.Record_Function:
		d.setFunction(r.Function)
	case *metadatapb.Record_RemoveFunction:
		return d.removeFunction(r.RemoveFunction)
	case *metadatapb.Record_Assignment:
		return d.assign(r.Assignment)
	case *metadatapb.Record_RemoveAssignment:
		d.removeAssignment(r.RemoveAssignment)
	case *metadatapb.Record_RegisterWorker:
		d.registerWorker(r.RegisterWorker)
	case *metadatapb.Record_UnregisterWorker:
		d.unregisterWorker(r.UnregisterWorker)
	default:
		return errors.New("it is in the schema, but replay does not handle it")
	}
	return nil
}
