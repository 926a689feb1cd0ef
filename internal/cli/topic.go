package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/configdef"
	"github.com/balsa/balsa/proto/metadatapb"
)

func topicCommand() *cobra.Command {
	f := new(remoteFlags)
	command := group(&cobra.Command{
		Use:   "topic",
		Short: "Create, list, describe, alter and delete topics",
		Example: `  balsa topic create orders --partitions 6
  balsa topic describe orders`,
	}, topicCreate(f), topicList(f), topicDescribe(f), topicAlter(f), topicDelete(f))
	f.addTo(command)
	return command
}

func topicCreate(f *remoteFlags) *cobra.Command {
	topic := kmsg.NewCreateTopicsRequestTopic()
	var configs []string
	command := &cobra.Command{
		Use:   "create NAME",
		Short: "Create a topic",
		Example: `  balsa topic create orders
  balsa topic create orders --partitions 6 --replication-factor 3 --config min.insync.replicas=2`,
		Args: arguments(1, 1),
		RunE: f.run(func(command *cobra.Command, r remote, args []string) error {
			topic.Topic = args[0]
			for _, pair := range configs {
				key, value, err := splitPair("config", pair)
				if err != nil {
					return err
				}
				topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: &value})
			}
			request := kmsg.NewPtrCreateTopicsRequest()
			request.Topics, request.TimeoutMillis = append(request.Topics, topic), r.timeoutMillis()
			response, err := ask[*kmsg.CreateTopicsResponse](command, r, request)
			if err != nil {
				return err
			}
			created, err := only(response.Topics)
			if err = errors.Join(err, refusal(created.ErrorCode, created.ErrorMessage)); err != nil {
				return err
			}
			if f.json {
				return printJSON(command.OutOrStdout(), topicSummary{
					topic.Topic, metadatapb.UUID(created.TopicID), int(created.NumPartitions), int(created.ReplicationFactor),
				})
			}
			return say(command, "Created topic %s: %s, %s each.", topic.Topic,
				count(int(created.NumPartitions), "partition"), count(int(created.ReplicationFactor), "replica"))
		}),
	}
	flags := command.Flags()
	flags.Int32Var(&topic.NumPartitions, "partitions", -1, "how many partitions; -1 takes the cluster's default")
	flags.Int16Var(&topic.ReplicationFactor, "replication-factor", -1, "how many replicas of each; -1 takes the cluster's default")
	flags.StringArrayVar(&configs, "config", nil, "a topic setting, as `KEY=VALUE`; may be repeated")
	return command
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// alteration is a change to a topic, or to a group's settings.
type alteration struct {
	// kind is what has the settings, and noun the word for it.
	kind       kmsg.ConfigResourceType
	noun       string
	partitions int32
	set, unset []string
}

func topicAlter(f *remoteFlags) *cobra.Command {
	a := alteration{kind: kmsg.ConfigResourceTypeTopic, noun: "topic"}
	command := &cobra.Command{
		Use:   "alter NAME",
		Short: "Add partitions to a topic, or change its settings",
		Example: `  balsa topic alter orders --partitions 12
  balsa topic alter orders --config min.insync.replicas=3 --delete-config retention.ms`,
		Args: arguments(1, 1),
		RunE: f.run(func(command *cobra.Command, r remote, args []string) error {
			if err := a.apply(command, r, args[0]); err != nil {
				return err
			}
			if f.json {
				return showTopic(command, r, args[0])
			}
			return say(command, "Altered topic %s.", args[0])
		}),
	}
	command.Flags().Int32Var(&a.partitions, "partitions", 0, "the new number of partitions, which can only grow")
	a.addSettingsTo(command)
	command.MarkFlagsOneRequired("partitions", "config", "delete-config")
	return command
}

func (a *alteration) addSettingsTo(command *cobra.Command) {
	command.Flags().StringArrayVar(&a.set, "config", nil, "set a "+a.noun+" setting, as `KEY=VALUE`; may be repeated")
	command.Flags().StringArrayVar(&a.unset, "delete-config", nil, "put the setting of this `KEY` back to its default; may be repeated")
}

// apply makes up to two requests. Both are validated first, so that a mistake in one changes nothing.
func (a alteration) apply(command *cobra.Command, r remote, topic string) error {
	var steps []func(*cobra.Command, remote, string, bool) error
	if len(a.set)+len(a.unset) > 0 {
		steps = append(steps, a.changeSettings)
	}
	if command.Flags().Changed("partitions") {
		steps = append(steps, a.grow)
	}
	for _, step := range steps[1:] {
		if err := step(command, r, topic, true); err != nil {
			return err
		}
	}
	for i, step := range steps {
		if err := step(command, r, topic, false); err != nil && i > 0 {
			return fmt.Errorf("the settings were changed, but adding partitions failed: %w", err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (a alteration) changeSettings(command *cobra.Command, r remote, name string, validateOnly bool) error {
	resource := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: a.kind, ResourceName: name}
	for _, pair := range a.set {
		key, value, err := splitPair("config", pair)
		if err != nil {
			return err
		}
		resource.Configs = append(resource.Configs,
			kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: key, Op: kmsg.IncrementalAlterConfigOpSet, Value: &value})
	}
	for _, key := range a.unset {
		// The node takes the deletion of any key, as Kafka does.
		if _, known := configdef.Lookup(image.ResourceType(a.kind), strings.TrimSpace(key)); !known {
			return fmt.Errorf("--delete-config: %ss have no setting %q", a.noun, key)
		}
		resource.Configs = append(resource.Configs,
			kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: strings.TrimSpace(key), Op: kmsg.IncrementalAlterConfigOpDelete})
	}
	request := kmsg.NewPtrIncrementalAlterConfigsRequest()
	request.Resources, request.ValidateOnly = append(request.Resources, resource), validateOnly
	response, err := ask[*kmsg.IncrementalAlterConfigsResponse](command, r, request)
	if err != nil {
		return err
	}
	result, err := only(response.Resources)
	return errors.Join(err, refusal(result.ErrorCode, result.ErrorMessage))
}

func (a alteration) grow(command *cobra.Command, r remote, topic string, validateOnly bool) error {
	request := kmsg.NewPtrCreatePartitionsRequest()
	request.Topics = []kmsg.CreatePartitionsRequestTopic{{Topic: topic, Count: a.partitions}}
	request.TimeoutMillis, request.ValidateOnly = r.timeoutMillis(), validateOnly
	response, err := ask[*kmsg.CreatePartitionsResponse](command, r, request)
	if err != nil {
		return err
	}
	result, err := only(response.Topics)
	return errors.Join(err, refusal(result.ErrorCode, result.ErrorMessage))
}

func topicDelete(f *remoteFlags) *cobra.Command {
	return &cobra.Command{
		Use:     "delete NAME",
		Short:   "Delete a topic",
		Example: `  balsa topic delete orders`,
		Args:    arguments(1, 1),
		RunE: f.run(func(command *cobra.Command, r remote, args []string) error {
			request := kmsg.NewPtrDeleteTopicsRequest()
			request.TopicNames, request.Topics = args, []kmsg.DeleteTopicsRequestTopic{{Topic: &args[0]}}
			request.TimeoutMillis = r.timeoutMillis()
			response, err := ask[*kmsg.DeleteTopicsResponse](command, r, request)
			if err != nil {
				return err
			}
			deleted, err := only(response.Topics)
			if err = errors.Join(err, refusal(deleted.ErrorCode, deleted.ErrorMessage)); err != nil {
				return err
			}
			if f.json {
				return printJSON(command.OutOrStdout(), map[string]any{"name": args[0], "id": metadatapb.UUID(deleted.TopicID)})
			}
			return say(command, "Deleted topic %s.", args[0])
		}),
	}
}
