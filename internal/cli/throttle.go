package cli

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/rebalance"
)

// imposeThrottle sets Kafka's throttles for some moves, if that was asked for. It returns what puts those
// settings back as they were, which is to be called even after an error.
func (m *mover) imposeThrottle(moves []rebalance.Move) (lift func() error, err error) {
	var imposed, former []kmsg.IncrementalAlterConfigsRequestResource
	seen := map[image.ConfigResource]bool{}
	set := func(resource image.ConfigResource, what, value string) {
		if seen[resource] || m.flags.throttle == 0 {
			return
		}
		seen[resource] = true
		next := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kmsg.ConfigResourceType(resource.Type), ResourceName: resource.Name}
		old := next
		for _, side := range []string{"leader", "follower"} {
			key := side + ".replication.throttled." + what
			undo := kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: key, Op: kmsg.IncrementalAlterConfigOpDelete}
			if config, found := m.image.Configs().Get(resource, key); found {
				undo.Op, undo.Value = kmsg.IncrementalAlterConfigOpSet, &config.Value
			}
			next.Configs = append(next.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: key, Value: &value})
			old.Configs = append(old.Configs, undo)
		}
		imposed, former = append(imposed, next), append(former, old)
	}
	set(image.ClusterResource(), "rate", strconv.FormatInt(m.flags.throttle, 10))
	for _, move := range moves {
		if len(move.Added()) > 0 {
			set(image.TopicResource(move.Topic), "replicas", "*")
		}
	}
	return func() error {
		if err := m.alter(former); err != nil {
			return fmt.Errorf("the throttle is still on, in the settings *.replication.throttled.* of the cluster and the topics: %w", err)
		}
		return nil
	}, m.alter(imposed)
}

func (m *mover) alter(resources []kmsg.IncrementalAlterConfigsRequestResource) error {
	for some := range slices.Chunk(resources, maxMovesPerRequest) {
		response, err := ask[*kmsg.IncrementalAlterConfigsResponse](m.command, m.remote, &kmsg.IncrementalAlterConfigsRequest{Resources: some})
		if err != nil {
			return err
		}
		for _, result := range response.Resources {
			if result.ErrorCode != kerr.UnknownTopicOrPartition.Code {
				if err := refusal(result.ErrorCode, result.ErrorMessage); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
