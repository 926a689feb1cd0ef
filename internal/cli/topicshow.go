package cli

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/table"
	"github.com/balsa/balsa/proto/metadatapb"
)

type topicSummary struct {
	Name              string          `json:"name"`
	ID                metadatapb.UUID `json:"id"`
	PartitionCount    int             `json:"partition_count"`
	ReplicationFactor int             `json:"replication_factor"`
}

func summarize(topic kmsg.MetadataResponseTopic) topicSummary {
	summary := topicSummary{ID: topic.TopicID, PartitionCount: len(topic.Partitions)}
	if topic.Topic != nil {
		summary.Name = *topic.Topic
	}
	if len(topic.Partitions) > 0 {
		summary.ReplicationFactor = len(topic.Partitions[0].Replicas)
	}
	return summary
}

func topicList(f *remoteFlags) *cobra.Command {
	return &cobra.Command{
		Use:   "list",
		Short: "List the topics",
		Example: `  balsa topic list
  balsa topic list --json`,
		Args: arguments(0, 0),
		RunE: f.run(func(command *cobra.Command, r remote, _ []string) error {
			response, err := ask[*kmsg.MetadataResponse](command, r, kmsg.NewPtrMetadataRequest())
			if err != nil {
				return err
			}
			topics := []topicSummary{}
			for _, topic := range response.Topics {
				topics = append(topics, summarize(topic))
			}
			if f.json {
				return printJSON(command.OutOrStdout(), topics)
			}
			t := table.New(command.OutOrStdout(), "NAME", "PARTITIONS", "REPLICAS", "ID")
			for _, topic := range topics {
				t.Row(topic.Name, topic.PartitionCount, topic.ReplicationFactor, topic.ID)
			}
			return t.Flush()
		}),
	}
}

func topicDescribe(f *remoteFlags) *cobra.Command {
	return &cobra.Command{
		Use:     "describe NAME",
		Short:   "Show a topic's partitions, and the settings that it does not take from the defaults",
		Example: `  balsa topic describe orders`,
		Args:    arguments(1, 1),
		RunE:    f.run(func(command *cobra.Command, r remote, args []string) error { return showTopic(command, r, args[0]) }),
	}
}

type topicDescription struct {
	topicSummary
	Configs    map[string]string      `json:"configs"`
	Partitions []partitionDescription `json:"partitions"`
}

type partitionDescription struct {
	Partition   int32   `json:"partition"`
	Leader      int32   `json:"leader"`
	LeaderEpoch int32   `json:"leader_epoch"`
	Replicas    []int32 `json:"replicas"`
	ISR         []int32 `json:"isr"`
	Offline     []int32 `json:"offline"`
}

// lookUpTopic returns a topic that exists, and the brokers that are up.
func lookUpTopic(command *cobra.Command, r remote, name string) (topic kmsg.MetadataResponseTopic, _ []kmsg.MetadataResponseBroker, _ error) {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &name}}
	response, err := ask[*kmsg.MetadataResponse](command, r, request)
	if err != nil {
		return topic, nil, err
	}
	topic, err = only(response.Topics)
	if topic.ErrorCode == kerr.UnknownTopicOrPartition.Code {
		return topic, nil, unknownTopic(name)
	}
	return topic, response.Brokers, errors.Join(err, refusal(topic.ErrorCode, nil))
}

func unknownTopic(name string) error {
	return refusal(kerr.UnknownTopicOrPartition.Code, new(fmt.Sprintf("topic %q does not exist", name)))
}

func showTopic(command *cobra.Command, r remote, name string) error {
	topic, _, err := lookUpTopic(command, r, name)
	if err != nil {
		return err
	}
	description := topicDescription{topicSummary: summarize(topic)}
	list := func(ids []int32) []int32 { return append([]int32{}, ids...) }
	for _, p := range topic.Partitions {
		description.Partitions = append(description.Partitions,
			partitionDescription{p.Partition, p.Leader, p.LeaderEpoch, list(p.Replicas), list(p.ISR), list(p.OfflineReplicas)})
	}
	if description.Configs, err = visibleConfigs(command, r, kmsg.ConfigResourceTypeTopic, name); err != nil {
		return err
	}
	if r.flags.json {
		return printJSON(command.OutOrStdout(), description)
	}
	return description.print(command.OutOrStdout())
}

func configsOf(command *cobra.Command, r remote, kind kmsg.ConfigResourceType, name string) ([]kmsg.DescribeConfigsResponseResourceConfig, error) {
	request := kmsg.NewPtrDescribeConfigsRequest()
	request.Resources = []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: name}}
	response, err := ask[*kmsg.DescribeConfigsResponse](command, r, request)
	if err != nil {
		return nil, err
	}
	resource, err := only(response.Resources)
	return resource.Configs, errors.Join(err, refusal(resource.ErrorCode, resource.ErrorMessage))
}

// ownConfigs returns the settings that a topic or a group does not take from the defaults.
func ownConfigs(command *cobra.Command, r remote, kind kmsg.ConfigResourceType, name string) (map[string]string, error) {
	all, err := configsOf(command, r, kind, name)
	configs := map[string]string{}
	for _, config := range all {
		if (config.Source == kmsg.ConfigSourceDynamicTopicConfig || config.Source == kmsg.ConfigSourceGroupConfig) && config.Value != nil {
			configs[config.Name] = *config.Value
		}
	}
	return configs, err
}

// visibleConfigs is ownConfigs for a description, which is of use without them. It returns nil if they may not be seen.
func visibleConfigs(command *cobra.Command, r remote, kind kmsg.ConfigResourceType, name string) (map[string]string, error) {
	configs, err := ownConfigs(command, r, kind, name)
	if forbidden(err) {
		_, err = fmt.Fprintln(command.ErrOrStderr(), "balsa: the settings are left out:", err)
		return nil, err
	}
	return configs, err
}

func (d topicDescription) print(w io.Writer) error {
	t := table.New(w)
	t.Row("Name", d.Name)
	t.Row("Id", d.ID)
	t.Row("Partitions", d.PartitionCount)
	t.Row("Replicas", d.ReplicationFactor)
	for _, key := range slices.Sorted(maps.Keys(d.Configs)) {
		t.Row("Config", key+"="+d.Configs[key])
	}
	t.Row()
	t.Row("PARTITION", "LEADER", "EPOCH", "REPLICAS", "ISR", "OFFLINE")
	for _, p := range d.Partitions {
		t.Row(p.Partition, leaderText(p.Leader), p.LeaderEpoch, p.Replicas, p.ISR, p.Offline)
	}
	return t.Flush()
}
