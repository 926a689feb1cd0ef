package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/balsa/balsa/internal/report"
	"github.com/balsa/balsa/internal/table"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/proto/apipb"
	"github.com/balsa/balsa/proto/metadatapb"
)

const (
	newcomerHelp = `First start the new controller, with an empty directory and a list of controllers that names at least
one present member. It then waits to be added.`
	resumeHelp = `If the time runs out, the same command goes on where this one stopped.`
)

// quorumReply is the response to any change of the quorum.
type quorumReply interface{ GetQuorum() *apipb.Quorum }

// quorumCall is one request to change the quorum.
type quorumCall func(context.Context, apipb.QuorumServiceClient) (quorumReply, error)

func quorumAddCommand(f *remoteFlags) *cobra.Command {
	return &cobra.Command{
		Use:   "add ID@HOST:PORT",
		Short: "Add a controller to the quorum",
		Long: `Add a controller, which gets its vote once it has caught up.

` + newcomerHelp + "\n" + resumeHelp,
		Example: `  balsa quorum add 7@localhost:9195
  balsa quorum add 7@localhost:9195 --bootstrap localhost:9192 --timeout 10m`,
		Args: arguments(1, 1),
		RunE: func(command *cobra.Command, args []string) error {
			id, address, err := parseController(args[0])
			if err != nil {
				return usageError(command, err)
			}
			return f.changeQuorum(command, fmt.Sprintf("Added controller %d.", id),
				func(ctx context.Context, c apipb.QuorumServiceClient) (quorumReply, error) {
					return c.AddController(ctx, &apipb.AddControllerRequest{TimeoutMs: f.timeoutMillis(), Id: id, Address: address})
				})
		},
	}
}

func quorumRemoveCommand(f *remoteFlags) *cobra.Command {
	return &cobra.Command{
		Use:   "remove ID",
		Short: "Remove a controller from the quorum",
		Long: `Remove a controller, and unregister it. If it leads, it hands over first; if it runs, it then stops.
This is refused if the voters that are left would have no majority that is up and has caught up.`,
		Example: `  balsa quorum remove 3`,
		Args:    arguments(1, 1),
		RunE: func(command *cobra.Command, args []string) error {
			id, err := parseControllerID(args[0])
			if err != nil {
				return usageError(command, err)
			}
			return f.changeQuorum(command, fmt.Sprintf("Removed controller %d.", id),
				func(ctx context.Context, c apipb.QuorumServiceClient) (quorumReply, error) {
					return c.RemoveController(ctx, &apipb.RemoveControllerRequest{TimeoutMs: f.timeoutMillis(), Id: id})
				})
		},
	}
}

func quorumReplaceCommand(f *remoteFlags) *cobra.Command {
	return &cobra.Command{
		Use:   "replace OLD_ID ID@HOST:PORT",
		Short: "Replace a controller with a new one",
		Long: `Add a controller, and remove another once the new one votes. If the old one is down, the new one may
have its id.

` + newcomerHelp + "\n" + resumeHelp,
		Example: `  balsa quorum replace 3 7@localhost:9195`,
		Args:    arguments(2, 2),
		RunE: func(command *cobra.Command, args []string) error {
			old, oldErr := parseControllerID(args[0])
			id, address, err := parseController(args[1])
			if err := errors.Join(oldErr, err); err != nil {
				return usageError(command, err)
			}
			return f.changeQuorum(command, fmt.Sprintf("Replaced controller %d with %d@%s.", old, id, address),
				func(ctx context.Context, c apipb.QuorumServiceClient) (quorumReply, error) {
					return c.ReplaceController(ctx, &apipb.ReplaceControllerRequest{TimeoutMs: f.timeoutMillis(), OldId: old, NewId: id, NewAddress: address})
				})
		},
	}
}

func quorumSetAddressCommand(f *remoteFlags) *cobra.Command {
	return &cobra.Command{
		Use:   "set-address ID@HOST:PORT",
		Short: "Tell the quorum where a controller has moved to",
		Long: `Record a member's new address. First start it there, with its own directory. The other nodes follow
without a restart.`,
		Example: `  balsa quorum set-address 3@localhost:9195`,
		Args:    arguments(1, 1),
		RunE: func(command *cobra.Command, args []string) error {
			id, address, err := parseController(args[0])
			if err != nil {
				return usageError(command, err)
			}
			return f.changeQuorum(command, fmt.Sprintf("Controller %d is now at %s.", id, address),
				func(ctx context.Context, c apipb.QuorumServiceClient) (quorumReply, error) {
					return c.SetControllerAddress(ctx, &apipb.SetControllerAddressRequest{TimeoutMs: f.timeoutMillis(), Id: id, Address: address})
				})
		},
	}
}

func quorumTransferCommand(f *remoteFlags) *cobra.Command {
	return &cobra.Command{
		Use:   "transfer [ID]",
		Short: "Make another controller the leader",
		Long: `Hand the leadership to a voter, or without an id to the one with the best log. Changes to the cluster
wait meanwhile.`,
		Example: `  balsa quorum transfer
  balsa quorum transfer 2`,
		Args: arguments(0, 1),
		RunE: func(command *cobra.Command, args []string) error {
			request, done := &apipb.TransferLeadershipRequest{TimeoutMs: f.timeoutMillis()}, "Transferred the leadership."
			if len(args) > 0 {
				id, err := parseControllerID(args[0])
				if err != nil {
					return usageError(command, err)
				}
				request.Id, done = &id, fmt.Sprintf("Controller %d leads.", id)
			}
			return f.changeQuorum(command, done, func(ctx context.Context, c apipb.QuorumServiceClient) (quorumReply, error) {
				return c.TransferLeadership(ctx, request)
			})
		},
	}
}

func parseControllerID(text string) (int32, error) {
	id, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return 0, fmt.Errorf("a controller's id is a whole number of at least 0, and got %q", text)
	}
	return int32(id), nil
}

func parseController(text string) (id int32, address string, err error) {
	idText, address, _ := strings.Cut(text, "@")
	host, port, _ := net.SplitHostPort(address)
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 || host == "" {
		return 0, "", fmt.Errorf("a controller is written ID@HOST:PORT, such as 7@localhost:9195, and got %q", text)
	}
	id, err = parseControllerID(idText)
	return id, address, err
}

// changeQuorum sends a change to the first node that is ready, and prints the quorum that it leaves.
func (f *remoteFlags) changeQuorum(command *cobra.Command, done string, call quorumCall) error {
	address, err := f.readyAddress(command)
	if err != nil {
		return err
	}
	conn, err := transport.DialPublic(command.Context(), address, grpc.WithUserAgent("balsa"))
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(command.Context(), f.timeout+replyAllowance)
	defer cancel()
	response, err := call(ctx, apipb.NewQuorumServiceClient(conn))
	switch failure := status.Convert(err); {
	case err == nil:
		return f.printQuorum(command, done, response.GetQuorum())
	case ctx.Err() != nil || failure.Code() == codes.Unavailable:
		return fmt.Errorf("the change may have been made, or may yet be: the node did not reply: %s", failure.Message())
	default:
		return errors.New(failure.Message())
	}
}

// changedQuorum is the quorum after a change.
type changedQuorum struct {
	Leader      int32          `json:"leader"`
	LeaderEpoch int64          `json:"leader_epoch"`
	Members     []quorumMember `json:"members"`
}

type quorumMember struct {
	ID        int32           `json:"id"`
	Role      string          `json:"role"`
	Address   string          `json:"address"`
	Directory metadatapb.UUID `json:"directory_id"`
}

func (f *remoteFlags) printQuorum(command *cobra.Command, done string, response *apipb.Quorum) error {
	quorum := changedQuorum{Leader: response.GetLeaderId(), LeaderEpoch: response.GetLeaderEpoch()}
	for _, m := range response.GetMembers() {
		quorum.Members = append(quorum.Members, quorumMember{m.Id, report.QuorumRole(m.Voter, m.Id == quorum.Leader), m.Address, metadatapb.UUIDFrom(m.DirectoryId)})
	}
	if f.json {
		return printJSON(command.OutOrStdout(), quorum)
	}
	t := table.New(command.OutOrStdout())
	t.Row(done)
	t.Row()
	t.Row("NODE", "ROLE", "ADDRESS", "DIRECTORY")
	for _, m := range quorum.Members {
		t.Row(m.ID, m.Role, m.Address, m.Directory)
	}
	return t.Flush()
}
