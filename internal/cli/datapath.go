package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/term"
)

const (
	// retryPause is how soon a client tries again, and looks for a new leader.
	retryPause = 100 * time.Millisecond
	// unknownTopicTries gives every broker the time to hear of a new topic, before it counts as deleted.
	unknownTopicTries = 30
)

// topicClient is a client of the brokers that lead one topic's partitions.
type topicClient struct {
	*brokerClient
	topic string
	// partitions is how many the topic had at first.
	partitions int32
	// stable makes a partition end at its last stable offset.
	stable bool
}

// brokerClient is a client of all brokers.
type brokerClient struct {
	*kgo.Client
	seeds []kmsg.MetadataResponseBroker

	mu sync.Mutex
	// unreachable has the last failure of each broker that has not been connected to since. The client
	// retries in silence, so this is all that can explain a timeout.
	unreachable map[int32]error
}

// dialTopic fails unless the topic exists, and has these partitions. It never creates one.
func dialTopic(command *cobra.Command, r remote, topic string, partitions []int32, options ...kgo.Opt) (*topicClient, error) {
	described, brokers, err := lookUpTopic(command, r, topic)
	if err != nil {
		return nil, err
	}
	c := &topicClient{topic: topic, partitions: int32(len(described.Partitions))}
	if _, err := c.choose(partitions); err != nil {
		return nil, err
	}
	c.brokerClient, err = dialBrokers(r.flags, brokers, options...)
	return c, err
}

// choose returns some partitions in order, or all if none is named.
func (c *topicClient) choose(partitions []int32) (chosen []int32, _ error) {
	for _, index := range partitions {
		if index < 0 || index >= c.partitions {
			return nil, noSuchPartition(c.topic, index, c.partitions)
		}
	}
	for index := int32(0); len(partitions) == 0 && index < c.partitions; index++ {
		chosen = append(chosen, index)
	}
	return append(chosen, slices.Compact(slices.Sorted(slices.Values(partitions)))...), nil
}

func dialBrokers(f *remoteFlags, brokers []kmsg.MetadataResponseBroker, options ...kgo.Opt) (_ *brokerClient, err error) {
	c := &brokerClient{seeds: brokers, unreachable: map[int32]error{}}
	var seeds []string // the node that was asked may be a controller
	for _, b := range brokers {
		seeds = append(seeds, net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port))))
	}
	if len(seeds) == 0 {
		return nil, errors.New(`no broker is up; "balsa doctor" tells more`)
	}
	c.Client, err = kgo.NewClient(append(append(options, f.kafkaOptions(min(dialTimeout, f.timeout))...), kgo.SeedBrokers(seeds...), kgo.ClientID("balsa"), kgo.WithHooks(c),
		kgo.BrokerMaxReadBytes(1<<30), kgo.DisableClientMetrics(),
		kgo.AlwaysRetryEOF(), // or a broker that dies during a connection's first request is taken for one that wants SASL
		kgo.MetadataMinAge(retryPause), kgo.RetryBackoffFn(func(int) time.Duration { return retryPause }))...)
	return c, err
}

func noSuchPartition(topic string, index, partitions int32) error {
	return fmt.Errorf("topic %q has no partition %d; its last is %d", topic, index, partitions-1)
}

// OnBrokerConnect implements [kgo.HookBrokerConnect].
func (c *brokerClient) OnBrokerConnect(broker kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case err == nil:
		delete(c.unreachable, broker.NodeID)
	case broker.NodeID >= 0 && !errors.Is(err, context.Canceled): // a seed has no id
		c.unreachable[broker.NodeID] = err
	}
}

// stuck explains a wait that ran out.
func (c *topicClient) stuck(format string, args ...any) error {
	return fmt.Errorf(`%w; see "balsa partition status %s"`, c.withUnreachable(fmt.Errorf(format, args...)), c.topic)
}

func (c *brokerClient) withUnreachable(err error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, id := range slices.Sorted(maps.Keys(c.unreachable)) {
		err = fmt.Errorf("%w; broker %d cannot be reached (%w)", err, id, c.unreachable[id])
	}
	return err
}

func (c *topicClient) deleted() error { return fmt.Errorf("topic %q has been deleted", c.topic) }

// plainly words a Kafka error as [refusal] does.
func plainly(err error) error {
	if known, ok := errors.AsType[*kerr.Error](err); ok {
		return refusal(known.Code, nil)
	}
	return err
}

func isTerminal(stream any) bool {
	file, isFile := stream.(*os.File)
	return isFile && term.IsTerminal(int(file.Fd()))
}

// completeTopic completes a first argument.
func (f *remoteFlags) completeTopic(command *cobra.Command, args []string, typed string) (names []string, _ cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	f.timeout = min(f.timeout, completionTimeout)
	// Without a node there is nothing to offer.
	_ = f.run(func(command *cobra.Command, r remote, _ []string) error {
		response, err := ask[*kmsg.MetadataResponse](command, r, kmsg.NewPtrMetadataRequest())
		if err != nil {
			return err
		}
		for _, topic := range response.Topics {
			if name := summarize(topic).Name; strings.HasPrefix(name, typed) && len(names) < maxCompletions {
				names = append(names, name)
			}
		}
		return nil
	})(command, nil)
	return names, cobra.ShellCompDirectiveNoFileComp
}

// offer completes a flag with fixed words.
func offer(command *cobra.Command, flag string, words ...string) {
	// This fails only for a flag that does not exist.
	_ = command.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp))
}
