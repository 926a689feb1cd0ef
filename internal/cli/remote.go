package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/config"
	"github.com/balsa/balsa/internal/inspect"
	"github.com/balsa/balsa/internal/login"
)

const (
	dialTimeout = 5 * time.Second
	// replyAllowance is added to --timeout, so that the node's own account of a timeout arrives.
	replyAllowance = 2 * time.Second
)

// remoteFlags say how to reach a running cluster.
type remoteFlags struct {
	bootstrap string
	timeout   time.Duration
	json      bool
	// client is what --command-config names.
	client config.Client
}

func (f *remoteFlags) addTo(command *cobra.Command) {
	flags := command.PersistentFlags()
	flags.StringVar(&f.bootstrap, "bootstrap", "localhost:9092",
		"any broker or controller, as `HOST:PORT`; of several, with commas, the first that answers")
	flags.DurationVar(&f.timeout, "timeout", 15*time.Second, "how long to wait for the cluster")
	flags.BoolVar(&f.json, "json", false, "print JSON")
	f.addCommandConfig(command)
}

func (f *remoteFlags) addresses() (addresses []string) {
	for address := range strings.SplitSeq(f.bootstrap, ",") {
		addresses = append(addresses, strings.TrimSpace(address))
	}
	return addresses
}

func (f *remoteFlags) checkTimeout() error {
	if f.timeout <= 0 || f.timeout > time.Hour {
		return fmt.Errorf("--timeout is %s, and must be above 0 and at most 1h", f.timeout)
	}
	return nil
}

// firstThatAnswers tries each bootstrap address in turn.
func firstThatAnswers[T any](ctx context.Context, f *remoteFlags, try func(ctx context.Context, address string) (T, error)) (result T, err error) {
	if err := f.checkTimeout(); err != nil {
		return result, err
	}
	var failures []string
	for _, address := range f.addresses() {
		if _, _, err := net.SplitHostPort(address); err != nil {
			return result, fmt.Errorf("--bootstrap takes HOST:PORT, and got %q", address)
		}
		attempt, cancel := context.WithTimeout(ctx, f.timeout)
		result, err = try(attempt, address)
		answered := attempt.Err() == nil
		cancel()
		if err == nil || errors.Is(err, inspect.ErrRefused) || errors.Is(err, inspect.ErrNotCaughtUp) && !strings.Contains(f.bootstrap, ",") {
			return result, err
		}
		if answered && !errors.Is(err, inspect.ErrNotCaughtUp) {
			if mistake := login.Diagnose(ctx, f.client, address); mistake != nil && !strings.Contains(f.bootstrap, ",") {
				return result, fmt.Errorf("%s: %w", address, mistake)
			} else if mistake != nil {
				err = mistake
			}
		}
		failures = append(failures, fmt.Sprintf("%s: %v", address, err))
	}
	return result, fmt.Errorf("no answer from %s; is a node running and ready there? --bootstrap names another",
		strings.Join(failures, ", nor from "))
}

// remote sends Kafka requests to one node. That node passes writes on to the controller, and shows
// them by the time that it replies.
type remote struct {
	flags  *remoteFlags
	client *kgo.Client
}

// run makes a command out of work that needs a node.
func (f *remoteFlags) run(work func(command *cobra.Command, r remote, args []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		client, err := firstThatAnswers(command.Context(), f, f.dialKafka)
		if err != nil {
			return err
		}
		defer client.Close()
		return work(command, remote{f, client}, args)
	}
}

func (f *remoteFlags) dialKafka(ctx context.Context, address string) (*kgo.Client, error) {
	client, err := kgo.NewClient(append(f.kafkaOptions(dialTimeout), kgo.SeedBrokers(address), kgo.ClientID("balsa"),
		kgo.RequestTimeoutOverhead(time.Minute), kgo.BrokerMaxReadBytes(1<<30))...)
	if err != nil {
		return nil, err
	}
	first, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	if _, err = client.SeedBrokers()[0].Request(first, kmsg.NewPtrDescribeClusterRequest()); err == nil {
		return client, nil
	}
	client.Close()
	if dial, ok := errors.AsType[*net.OpError](err); ok && dial.Op == "dial" {
		return nil, dial.Err
	}
	if errors.Is(err, kerr.SaslAuthenticationFailed) {
		return nil, fmt.Errorf("%w: %w", inspect.ErrRefused, err)
	}
	// A node that is not ready hangs up on Kafka clients, and tells the debugger why.
	second, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	if _, why := inspect.FromNode(second, address); why != nil {
		return nil, why
	}
	return nil, err
}

// readyAddress returns the first bootstrap address at which a node serves clients.
func (f *remoteFlags) readyAddress(command *cobra.Command) (string, error) {
	return firstThatAnswers(command.Context(), f, func(ctx context.Context, address string) (string, error) {
		client, err := f.dialKafka(ctx, address)
		if err == nil {
			client.Close()
		}
		return address, err
	})
}

func (f *remoteFlags) timeoutMillis() int64 { return max(f.timeout.Milliseconds(), 1) }

func (r remote) timeoutMillis() int32 { return int32(r.flags.timeoutMillis()) }

// ask sends a request once.
func ask[Response kmsg.Response](command *cobra.Command, r remote, request kmsg.Request) (response Response, err error) {
	ctx, cancel := context.WithTimeout(command.Context(), r.flags.timeout+replyAllowance)
	defer cancel()
	answer, err := r.client.SeedBrokers()[0].Request(ctx, request)
	if err == nil {
		return answer.(Response), nil
	}
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("no reply within %s; is a majority of the controllers up?", r.flags.timeout)
	} else {
		err = fmt.Errorf("the node did not reply: %w", err)
	}
	switch kmsg.Key(request.Key()) {
	case kmsg.CreateTopics, kmsg.DeleteTopics, kmsg.CreatePartitions, kmsg.IncrementalAlterConfigs,
		kmsg.CreateACLs, kmsg.DeleteACLs, kmsg.AlterClientQuotas, kmsg.AlterUserSCRAMCredentials:
		return response, fmt.Errorf("the change may have been made, or may yet be: %w", err)
	default:
		return response, err
	}
}

// only returns the one result of a request that had one item.
func only[T any](results []T) (result T, err error) {
	if len(results) != 1 {
		return result, fmt.Errorf("the node sent %d results, where one was due", len(results))
	}
	return results[0], nil
}

// refusal turns a Kafka error code into an error, in the node's words if it sent any.
func refusal(code int16, message *string) error {
	if code == 0 {
		return nil
	}
	known := kerr.TypedErrorForCode(code)
	text := known.Description
	if message != nil && *message != "" {
		text = *message
	}
	return codedError{fmt.Sprintf("%s (%s)", strings.TrimSuffix(text, "."), known.Message), known}
}

type codedError struct {
	text string
	code *kerr.Error
}

func (e codedError) Error() string { return e.text }

// forbidden reports whether an error is a refusal for the lack of a right to a topic or a group.
func forbidden(err error) bool {
	refused, _ := errors.AsType[codedError](err)
	return refused.code == kerr.TopicAuthorizationFailed || refused.code == kerr.GroupAuthorizationFailed
}
