package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/spec"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/proto/apipb"
	"github.com/balsa/balsa/proto/metadatapb"
)

// changeAllowance is added to --timeout for a change, since a module is compiled and instances finish what they have read.
const changeAllowance = time.Minute

// functionFlags are those of the commands for one kind. Its sample has the name and the options of the examples.
type functionFlags struct {
	remoteFlags
	kind                      metadatapb.FunctionSpec_Kind
	sampleName, sampleOptions string
}

func functionCommands() []*cobra.Command {
	function := &functionFlags{kind: spec.Function, sampleName: "upper", sampleOptions: "--wasm upper.wasm --input words --output loud"}
	source := &functionFlags{kind: spec.Source, sampleName: "tail", sampleOptions: "--connector file --option path=app.log --output lines"}
	sink := &functionFlags{kind: spec.Sink, sampleName: "hook", sampleOptions: "--connector http --option url=http://localhost:8000/in --input orders"}
	return []*cobra.Command{
		function.command("Run functions, which turn the records of topics into others",
			`A function is Go code, built for WebAssembly. "init" writes a starter.`, initCommand(), buildCommand()),
		source.command("Run sources, which bring records in", `These connectors are built in, with these options:

  file    path
  kafka   brokers, topics, prefix, tls, mechanism, user; and the secrets password and ca`),
		sink.command("Run sinks, which take records out", `These connectors are built in, with these options:

  file      path, format
  http      url, method, content-type; and the secrets authorization and ca
  postgres  host, user, database, table, key, value, tls; and the secrets password and ca`),
	}
}

func (f *functionFlags) command(short, more string, verbs ...*cobra.Command) *cobra.Command {
	name := spec.KindName(f.kind)
	remote := []*cobra.Command{
		f.createCommand(), f.updateCommand(), f.listCommand(), f.statusCommand(), f.logsCommand(), f.stateCommand(), f.triggerCommand(), f.localCommand(),
		f.setStateCommand("start", "Start a %s that was stopped", "Started", apipb.SetFunctionStateRequest_STATE_STARTED),
		f.setStateCommand("stop", "Stop a %s, and keep its state and its position", "Stopped", apipb.SetFunctionStateRequest_STATE_STOPPED),
		f.setStateCommand("delete", "Delete a %s, with its state and its position; your topics stay", "Deleted", apipb.SetFunctionStateRequest_STATE_DELETED),
	}
	for _, verb := range remote {
		f.addTo(verb)
	}
	return group(&cobra.Command{
		Use: name, Short: short, Long: short + ". " + more,
		Example: fmt.Sprintf("  balsa %s create %s %s\n  balsa %[1]s status %[2]s", name, f.sampleName, f.sampleOptions),
	}, append(verbs, remote...)...)
}

// verb returns a command that takes a name. Short has a %s for the kind, and each example is what follows the name.
func (f *functionFlags) verb(use, short string, examples ...string) *cobra.Command {
	command := &cobra.Command{Use: use, Short: fmt.Sprintf(short, spec.KindName(f.kind)), Args: arguments(1, 1)}
	for i, example := range examples {
		examples[i] = strings.TrimRight(fmt.Sprintf("  balsa %s %s %s %s", spec.KindName(f.kind), command.Name(), f.sampleName, example), " ")
	}
	command.Example = strings.Join(examples, "\n")
	return command
}

// functionAdmin is an admin that also has a broker's service for functions.
type functionAdmin struct {
	*admin
	service apipb.FunctionServiceClient
	kind    metadatapb.FunctionSpec_Kind
}

// manage makes a command out of work that needs one. It keeps to the node that --bootstrap names if that is a broker.
func (f *functionFlags) manage(work func(a *functionAdmin, args []string) error) func(*cobra.Command, []string) error {
	return f.administer(func(a *admin, args []string) (failure error) {
		a.command.SetContext(metadata.AppendToOutgoingContext(a.command.Context(), apipb.ClientIDHeader, "balsa"))
		addresses := slices.Clone(a.client.OptValue(kgo.SeedBrokers).([]string))
		for _, b := range a.brokers.seeds {
			addresses = append(addresses, net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port))))
		}
		for _, address := range addresses {
			conn, err := transport.DialPublic(a.command.Context(), address)
			if err != nil {
				return err
			}
			defer conn.Close()
			service := apipb.NewFunctionServiceClient(conn)
			ctx, cancel := a.step()
			_, failure = service.GetFunctionLogs(ctx, new(apipb.GetFunctionLogsRequest))
			if cancel(); status.Code(failure) == codes.NotFound {
				return work(&functionAdmin{a, service, f.kind}, args)
			}
		}
		return fmt.Errorf("no broker serves functions: %w", wordsOf(failure))
	})
}

// wordsOf drops gRPC's framing. It returns nil for nil.
func wordsOf(err error) error {
	if err == nil {
		return nil
	}
	return errors.New(printable(status.Convert(err).Message()))
}

// outcomeOf is wordsOf for a change.
func outcomeOf(err error) error {
	if code := status.Code(err); code == codes.DeadlineExceeded || code == codes.Canceled {
		return fmt.Errorf("the change may have been made, or may yet be: %w", wordsOf(err))
	}
	return wordsOf(err)
}

// printable escapes what could drive a terminal or pass for another line, as a function's words may come from any record.
func printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if r != '\t' && !strconv.IsGraphic(r) {
			quoted := strconv.QuoteRuneToGraphic(r)
			out.WriteString(quoted[1 : len(quoted)-1])
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

func (a *functionAdmin) longStep() (context.Context, context.CancelFunc) {
	return context.WithTimeout(a.command.Context(), a.flags.timeout+changeAllowance)
}

// running is a function with its instances.
type running struct {
	image.Function
	instances []*apipb.InstanceStatus
}

// list returns the one that is named, or with "" all of the kind.
func (a *functionAdmin) list(name string) (all []running, _ error) {
	ctx, cancel := a.step()
	defer cancel()
	stream, err := a.service.ListFunctions(ctx, &apipb.ListFunctionsRequest{Name: name, Kind: a.kind})
	for err == nil {
		var response *apipb.ListFunctionsResponse
		if response, err = stream.Recv(); err == nil {
			all = append(all, running{image.FunctionFrom(response.Function), response.Instances})
		}
	}
	if errors.Is(err, io.EOF) {
		return all, nil
	}
	return nil, wordsOf(err)
}

func (a *functionAdmin) find(name string) (running, error) {
	all, err := a.list(cmp.Or(name, " "))
	if err != nil || len(all) == 0 {
		return running{}, cmp.Or(err, fmt.Errorf("%s has been deleted", name))
	}
	return all[0], nil
}

func (f *functionFlags) setStateCommand(verb, short, done string, state apipb.SetFunctionStateRequest_State) *cobra.Command {
	command := f.verb(verb+" NAME", short, "")
	command.RunE = f.manage(func(a *functionAdmin, args []string) error {
		ctx, cancel := a.longStep()
		defer cancel()
		switch _, err := a.service.SetFunctionState(ctx, &apipb.SetFunctionStateRequest{Name: args[0], Kind: f.kind, State: state}); {
		case err != nil:
			return outcomeOf(err)
		case state == apipb.SetFunctionStateRequest_STATE_DELETED && f.json:
			return printJSON(command.OutOrStdout(), map[string]string{"deleted": args[0]})
		case state == apipb.SetFunctionStateRequest_STATE_DELETED:
			return say(command, "%s %s %s.", done, spec.KindName(f.kind), args[0])
		}
		return a.report(done, args[0], nil)
	})
	return command
}
