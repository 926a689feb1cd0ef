package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/report"
)

// admin is a command's client of the coordinators and the leaders, wherever they are.
type admin struct {
	remote
	command *cobra.Command
	brokers *brokerClient
	kadm    *kadm.Client
}

// administer makes a command out of work that needs an admin.
func (f *remoteFlags) administer(work func(a *admin, args []string) error) func(*cobra.Command, []string) error {
	return f.run(func(command *cobra.Command, r remote, args []string) error {
		request := kmsg.NewPtrMetadataRequest()
		request.Topics = []kmsg.MetadataRequestTopic{} // nil asks for all
		response, err := ask[*kmsg.MetadataResponse](command, r, request)
		if err != nil {
			return err
		}
		brokers, err := dialBrokers(f, response.Brokers)
		if err != nil {
			return err
		}
		defer brokers.Close()
		return work(&admin{r, command, brokers, kadm.NewClient(brokers.Client)}, args)
	})
}

// step returns the context of one exchange with the cluster.
func (a *admin) step() (context.Context, context.CancelFunc) {
	return context.WithTimeout(a.command.Context(), a.flags.timeout)
}

// explain words the failure of an exchange. It returns nil for nil.
func (c *brokerClient) explain(doing string, err error) error {
	switch _, refused := errors.AsType[*kerr.Error](err); {
	case err == nil:
		return nil
	case refused && !kerr.IsRetriable(err):
		return fmt.Errorf("%s: %w", doing, plainly(err))
	case errors.Is(err, context.DeadlineExceeded):
		err = errors.New("no reply within --timeout")
	}
	return fmt.Errorf(`%w; "balsa doctor" tells more`, c.withUnreachable(fmt.Errorf("%s: %w", doing, plainly(err))))
}

// coordinatorTerms returns the leader epochs of an internal topic, which need not exist. It fails if a partition has
// no leader, since the brokers' lists would then be short without saying so.
func (a *admin) coordinatorTerms(topic string) (epochs []int32, _ error) {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
	response, err := ask[*kmsg.MetadataResponse](a.command, a.remote, request)
	if err != nil {
		return nil, err
	}
	described, err := only(response.Topics)
	for _, p := range described.Partitions {
		if epochs = append(epochs, p.LeaderEpoch); p.Leader < 0 {
			return nil, fmt.Errorf(`partition %d of %s has no leader, so its coordinator cannot be asked; see "balsa partition status %[2]s --troubled"`, p.Partition, topic)
		}
	}
	return epochs, err
}

func setOf(places []report.Place) (set kadm.TopicsSet) {
	for _, p := range places {
		set.Add(p.Topic, p.Partition)
	}
	return set
}

// placesText writes places that are in order as --topic takes them.
func placesText(places []report.Place) string {
	var text strings.Builder
	for i, p := range places {
		if i > 0 && places[i-1].Topic == p.Topic {
			fmt.Fprintf(&text, ",%d", p.Partition)
		} else {
			fmt.Fprintf(&text, " %s:%d", p.Topic, p.Partition)
		}
	}
	return strings.TrimSpace(text.String())
}

func addTopicFlag(command *cobra.Command, topics *[]string, usage string) {
	command.Flags().StringArrayVar(topics, "topic", nil, usage+", as `TOPIC[:N,N]`; may be repeated")
}

// choosePlaces returns the partitions that the values of --topic name, in order. They all exist.
func (a *admin) choosePlaces(topics []string) ([]report.Place, error) {
	var set kadm.TopicsSet
	for _, text := range topics {
		name, list, some := strings.Cut(text, ":")
		var partitions []int32
		for word := range strings.SplitSeq(list, ",") {
			if index, err := strconv.ParseUint(word, 10, 31); err == nil {
				partitions = append(partitions, int32(index))
			} else if some || name == "" {
				return nil, fmt.Errorf("--topic takes TOPIC or TOPIC:N,N, and got %q", text)
			}
		}
		described, _, err := lookUpTopic(a.command, a.remote, name)
		if err == nil {
			partitions, err = (&topicClient{topic: name, partitions: int32(len(described.Partitions))}).choose(partitions)
		}
		if err != nil {
			return nil, err
		}
		set.Add(name, partitions...)
	}
	return report.PlacesOf(set), nil
}

// cell is a value that may be missing, for a table.
func cell[T any](value *T) any {
	if value == nil {
		return ""
	}
	return *value
}
