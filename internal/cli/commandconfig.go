package cli

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/balsa/balsa/internal/config"
	"github.com/balsa/balsa/internal/login"
	"github.com/balsa/balsa/internal/transport"
)

// addCommandConfig gives a command, and those under it, the flag that says how to connect to a secured cluster.
func (f *remoteFlags) addCommandConfig(command *cobra.Command) {
	const flag = "command-config"
	path := command.PersistentFlags().String(flag, "", "a Kafka client's properties `FILE`, for TLS and SASL")
	earlier := command.PersistentPreRunE
	command.PersistentPreRunE = func(command *cobra.Command, args []string) (err error) {
		if earlier != nil {
			err = earlier(command, args)
		}
		if err != nil || !command.Flags().Changed(flag) {
			return err
		}
		if *path == "" {
			return usageError(command, errors.New("--"+flag+" is empty"))
		}
		if f.client, err = config.LoadClient(*path, os.Environ()); err != nil {
			return err
		}
		for _, warning := range f.client.Warnings {
			_, _ = fmt.Fprintf(command.ErrOrStderr(), "balsa: %s: %s\n", *path, warning)
		}
		command.SetContext(transport.WithDialOptions(command.Context(), login.GRPC(f.client)...))
		return nil
	}
}

func (f *remoteFlags) kafkaOptions(dialTimeout time.Duration) []kgo.Opt {
	return login.Kafka(f.client, dialTimeout)
}
