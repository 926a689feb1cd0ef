package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/balsa/balsa/internal/inspect"
	"github.com/balsa/balsa/internal/table"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/proto/apipb"
)

func quorumGiveUpCommand(f *remoteFlags) *cobra.Command {
	return &cobra.Command{
		Use:   "give-up BROKER",
		Short: "Let a recovered cluster open without a broker",
		Long: `Stop a recovered cluster from waiting for a broker. First make sure that the broker is not running.

Its partitions elect the best of the other logs, if one of those was in sync. The rest go on waiting for it. If it comes
back later, it sets aside the logs of the partitions that have gone on without it, and copies them afresh.`,
		Example: `  balsa quorum give-up 6 --bootstrap localhost:9192`,
		Args:    arguments(1, 1),
		RunE: func(command *cobra.Command, args []string) error {
			id, err := strconv.ParseUint(args[0], 10, 31)
			if err != nil {
				return usageError(command, fmt.Errorf("a broker's id is a whole number of at least 0, and got %q", args[0]))
			}
			awaited, err := giveUp(command.Context(), f, int32(id))
			switch {
			case err != nil:
				return err
			case f.json:
				return printJSON(command.OutOrStdout(), map[string]any{"broker": id, "awaited": append([]int32{}, awaited...)})
			case len(awaited) > 0:
				return say(command, "Gave up broker %d. The cluster still waits for: %s.", id, table.Text(awaited))
			}
			return say(command, "Gave up broker %d. The cluster opens.", id)
		},
	}
}

func giveUp(ctx context.Context, f *remoteFlags, id int32) (awaited []int32, err error) {
	address, err := firstThatAnswers(ctx, f, func(ctx context.Context, address string) (string, error) {
		if _, err := inspect.JournalOnNode(ctx, address, f.timeout); !errors.Is(err, inspect.ErrNotCaughtUp) { // as no broker has yet
			return address, err
		}
		return address, nil
	})
	if err != nil {
		return nil, err
	}
	conn, err := transport.DialPublic(ctx, address, grpc.WithUserAgent("balsa"))
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, f.timeout+replyAllowance)
	defer cancel()
	response, err := apipb.NewQuorumServiceClient(conn).GiveUpBroker(ctx, &apipb.GiveUpBrokerRequest{TimeoutMs: f.timeoutMillis(), Id: id})
	if err != nil {
		return nil, wordsOf(err)
	}
	return response.GetAwaited(), nil
}
