package broker

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/balsa/balsa/broker/internal/storage"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/configdef"
	"github.com/balsa/balsa/internal/datadir"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/records"
	"github.com/balsa/balsa/proto/metadatapb"
)

// maxPerRejoin bounds the partitions, and the resources' settings, in one request.
const maxPerRejoin = 2048

// rejoin tells the controller of a recovered cluster what this broker brings from an earlier generation, and waits until
// the others have too.
func (b *broker) rejoin(ctx context.Context) error {
	if b.config.Transport.Cluster().Generation <= 1 {
		return nil
	}
	if carried := b.config.Dirs.Carried(); len(carried) > 0 {
		if err := b.reportPast(ctx, carried); err != nil {
			return err
		}
	}
	pause, nextWarning := notify.NewPace(500*time.Millisecond), time.Now().Add(time.Second)
	for {
		response, err := b.submitRejoin(ctx, &nodepb.RejoinRequest{Complete: true})
		if err != nil || len(response.GetAwaited())+len(response.GetLater()) == 0 {
			return err
		}
		waiting := fmt.Sprintf("waiting for brokers %v to rejoin the recovered cluster", response.GetAwaited())
		remedy := `start them, or run "balsa quorum give-up" for one that is stopped and will stay so`
		if later := response.GetLater(); len(later) > 0 {
			waiting = fmt.Sprintf("waiting for the cluster to be recovered again, as brokers %v have later metadata, and logs that the recovered one lacks", later)
			remedy = `"balsa doctor", given a controller's address, says how`
		}
		if b.config.Waiting(waiting); time.Now().After(nextWarning) {
			nextWarning = time.Now().Add(10 * time.Second)
			b.config.Logger.Warn(waiting + "; " + remedy)
		}
		if err := pause.Sleep(ctx, nil); err != nil {
			return fmt.Errorf("%w: it was %s", err, waiting)
		}
	}
}

func (b *broker) submitRejoin(ctx context.Context, request *nodepb.RejoinRequest) (*nodepb.RejoinResponse, error) {
	response, err := b.config.Controller.Submit(ctx, &nodepb.SubmitRequest{Kind: &nodepb.SubmitRequest_Rejoin{Rejoin: request}})
	if err != nil {
		return nil, fmt.Errorf("rejoining the recovered cluster: %w", err)
	}
	return response.GetRejoin(), nil
}

// reportPast sends the logs in some directories, with what the broker's last image knew.
func (b *broker) reportPast(ctx context.Context, carried []datadir.Carried) error {
	previous := b.config.Previous()
	head := &nodepb.RejoinRequest{
		Position:        previous.Provenance().Position.Proto(),
		LastBrokerEpoch: previous.Cluster().Identity().LastBrokerEpoch,
		NextProducerId:  previous.ProducerIDs().Next(),
	}
	for broker := range previous.Cluster().Brokers() {
		head.Brokers = append(head.Brokers, broker.ID)
	}
	for _, dir := range carried {
		head.Directories = append(head.Directories, dir.ID.Bytes())
		if head.Generation == 0 || dir.From.Generation < head.Generation {
			head.Generation, head.RecoveryId = dir.From.Generation, dir.From.Recovery.Bytes()
		}
	}
	first, err := b.submitRejoin(ctx, head)
	if err != nil {
		return err
	}

	request := proto.CloneOf(head)
	flush := func(complete bool) error {
		if request.Complete = complete; !complete && len(request.Partitions)+len(request.Settings) < maxPerRejoin {
			return nil
		}
		defer func() { request = proto.CloneOf(head) }()
		return b.sendPast(ctx, request)
	}
	logs := b.replicas.Inventory()
	maps.DeleteFunc(logs, func(_ records.Partition, log storage.Found) bool {
		return !slices.ContainsFunc(carried, func(dir datadir.Carried) bool { return dir.Path == log.Directory })
	})
	if first.GetLatest() {
		for settings := range formerSettings(previous) {
			request.Settings = append(request.Settings, settings)
			if err := flush(false); err != nil {
				return err
			}
		}
	}
	for partition := range formerPartitions(previous, logs, b.config.Node.ID, first.GetLatest()) {
		request.Partitions = append(request.Partitions, partition)
		if err := flush(false); err != nil {
			return err
		}
	}
	return flush(true)
}

func (b *broker) sendPast(ctx context.Context, request *nodepb.RejoinRequest) error {
	response, err := b.submitRejoin(ctx, request)
	if err != nil || len(response.GetSetAside()) == 0 {
		return err
	}
	var late []records.Partition
	for _, i := range response.GetSetAside() {
		if int(i) >= len(request.Partitions) {
			return fmt.Errorf("the controller named log %d of %d", i, len(request.Partitions))
		}
		late = append(late, records.Partition{Topic: metadatapb.UUIDFrom(request.Partitions[i].TopicId), Index: request.Partitions[i].Partition})
	}
	b.config.Logger.Warn("the recovered cluster has gone on without some of this broker's logs, which may hold records that it lacks; "+
		"setting them aside", "logs", len(late))
	return b.replicas.SetAside(late)
}

// formerPartitions yields those that a broker has a log or a replica of, or all with their sets. It empties logs.
func formerPartitions(previous *image.MetadataImage, logs map[records.Partition]storage.Found, self int32, all bool) iter.Seq[*nodepb.FormerPartition] {
	describe := func(id records.Partition, leaderEpoch int32) *nodepb.FormerPartition {
		former := &nodepb.FormerPartition{TopicId: id.Topic.Bytes(), Partition: id.Index, LeaderEpoch: leaderEpoch}
		if log, found := logs[id]; found {
			former.Folder, former.Ahead, former.LeaderEpoch = log.Folder, log.LastEpoch > leaderEpoch, max(leaderEpoch, log.LastEpoch)
			delete(logs, id)
		}
		return former
	}
	return func(yield func(*nodepb.FormerPartition) bool) {
		for topic := range previous.Topics().All() {
			for index, p := range topic.Partitions() {
				former := describe(records.Partition{Topic: topic.ID(), Index: index}, p.LeaderEpoch)
				if all {
					former.Sets = &metadatapb.ReplicaSets{
						Replicas: p.Replicas.Slice(), Isr: p.ISR.Slice(), Elr: p.ELR.Slice(), LastKnown: p.LastKnown.Slice(),
						Adding: p.Adding.Slice(), Removing: p.Removing.Slice(),
					}
				}
				if (all || former.Folder != "" || p.Replicas.Contains(self)) && !yield(former) {
					return
				}
			}
		}
		for _, id := range slices.SortedFunc(maps.Keys(logs), records.Partition.Compare) {
			if !yield(describe(id, records.NoEpoch)) {
				return
			}
		}
	}
}

// formerSettings yields how long the cluster, each broker and each topic kept records.
func formerSettings(previous *image.MetadataImage) iter.Seq[*nodepb.FormerSettings] {
	values := func(resource image.ConfigResource) map[string]string {
		set := map[string]string{}
		for _, key := range configdef.KeepingKeys(resource.Type) {
			if config, found := previous.Configs().Get(resource, key); found {
				set[key] = config.Value
			}
		}
		return set
	}
	return func(yield func(*nodepb.FormerSettings) bool) {
		names := []string{""}
		for broker := range previous.Cluster().Brokers() {
			names = append(names, strconv.Itoa(int(broker.ID)))
		}
		for _, name := range names {
			resource := image.ConfigResource{Type: image.ResourceBroker, Name: name}
			if !yield(&nodepb.FormerSettings{Resource: &nodepb.FormerSettings_Broker{Broker: name}, Values: values(resource)}) {
				return
			}
		}
		for topic := range previous.Topics().All() {
			id := &nodepb.FormerSettings_TopicId{TopicId: topic.ID().Bytes()}
			if !yield(&nodepb.FormerSettings{Resource: id, Values: values(image.TopicResource(topic.Name()))}) {
				return
			}
		}
	}
}
