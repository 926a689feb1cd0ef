package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/balsa/balsa/internal/config"
	"github.com/balsa/balsa/internal/heap"
	"github.com/balsa/balsa/internal/node"
)

const stopHelp = `SIGTERM or Ctrl-C hands over whatever the node leads, and exits. A second one exits at once.`

func serverCommand() *cobra.Command {
	var overrides []string
	command := &cobra.Command{
		Use:   "server [server.properties]",
		Short: "Run a node with any of the roles controller, broker and worker, from Kafka's settings",
		Long: `Run one node from a properties file, KAFKA_* variables and overrides, of which the later win.
With none of them it is a controller and a broker in one, at localhost:9092.

` + stopHelp,
		Example: `  balsa server server.properties
  balsa server server.properties --override node.id=2 --override log.dirs=data/2`,
		Args: arguments(0, 1),
		RunE: func(command *cobra.Command, args []string) error {
			sources := config.Sources{Environ: os.Environ(), Overrides: overrides}
			if len(args) > 0 {
				sources.File = args[0]
			}
			return runNode(command, sources)
		},
	}
	addOverrideFlag(command, &overrides)
	return command
}

func addOverrideFlag(command *cobra.Command, overrides *[]string) {
	command.Flags().StringArrayVar(overrides, "override", nil, "set `KEY=VALUE`, under Kafka's key; may be repeated")
}

// nodeFlags are those that "controller" and "broker" share.
type nodeFlags struct {
	config.Shorthand
	overrides []string
}

func (f *nodeFlags) addTo(command *cobra.Command) {
	flags := command.Flags()
	flags.Int32Var(&f.ID, "id", 0, "this node's `ID`, which no other controller or broker has (required)")
	flags.StringVar(&f.Dir, "dir", "", "its data `DIRECTORY`, which is created if need be (required)")
	flags.StringVar(&f.Quorum, "quorum", "", "all controllers, as `ID@HOST:PORT,...` (required)")
	addOverrideFlag(command, &f.overrides)
	for _, name := range []string{"id", "dir", "quorum"} {
		_ = command.MarkFlagRequired(name) // fails only for a flag that does not exist
	}
}

func (f *nodeFlags) run(command *cobra.Command) error {
	if err := checkDirFlag(f.Dir); err != nil {
		return err
	}
	return runNode(command, config.Sources{Environ: os.Environ(), Flags: &f.Shorthand, Overrides: f.overrides})
}

func (f *nodeFlags) checkAddresses() error {
	var dialled string // the host that others are told of
	for _, flag := range [][2]string{{"listen", f.Listen}, {"advertise", cmp.Or(f.Advertise, f.Listen)}} {
		var err error
		if dialled, _, err = net.SplitHostPort(flag[1]); err != nil || strings.Contains(flag[1], "/") {
			return fmt.Errorf("--%s takes HOST:PORT, such as localhost:9092, and got %q", flag[0], flag[1])
		}
	}
	if net.ParseIP(dialled).IsUnspecified() {
		return fmt.Errorf("others cannot dial %s; give --advertise HOST:PORT with an address of this machine", dialled)
	}
	return nil
}

func checkDirFlag(dir string) error {
	if strings.TrimSpace(dir) == "" || strings.Contains(dir, ",") {
		return fmt.Errorf("--dir takes one directory, with no comma in its path, and got %q", dir)
	}
	return nil
}

func controllerCommand() *cobra.Command {
	var flags nodeFlags
	command := &cobra.Command{
		Use:   "controller --id ID --dir DIRECTORY --quorum ID@HOST:PORT,...",
		Short: "Run a controller",
		Long: `Run one controller, which listens at its own entry in --quorum. Controllers may be started in any
order. A new cluster is founded once all of them are up, with empty directories and the same list.
One that finds a running quorum in which it is no member waits for "balsa quorum add".

` + stopHelp,
		Example: `  balsa controller --id 1 --dir data/1 --quorum 1@localhost:9192,2@localhost:9193,3@localhost:9194`,
		Args:    arguments(0, 0),
		RunE: func(command *cobra.Command, _ []string) error {
			for entry := range strings.SplitSeq(flags.Quorum, ",") {
				if id, address, _ := strings.Cut(strings.TrimSpace(entry), "@"); id == strconv.Itoa(int(flags.ID)) {
					flags.Controller = address
				}
			}
			if flags.Controller == "" {
				return fmt.Errorf("--quorum %q has no entry %d@HOST:PORT for this controller", flags.Quorum, flags.ID)
			}
			return flags.run(command)
		},
	}
	flags.addTo(command)
	return command
}

func brokerCommand() *cobra.Command {
	var flags nodeFlags
	command := &cobra.Command{
		Use:   "broker --id ID --dir DIRECTORY --quorum ID@HOST:PORT,... --listen HOST:PORT",
		Short: "Run a broker",
		Long: `Run one broker. It waits for the controllers, and serves clients once it has caught up with them.

` + stopHelp,
		Example: `  balsa broker --id 4 --dir data/4 --listen localhost:9092 \
    --quorum 1@localhost:9192,2@localhost:9193,3@localhost:9194`,
		Args: arguments(0, 0),
		RunE: func(command *cobra.Command, _ []string) error {
			if flags.Listen == "" {
				return usageError(command, errors.New("--listen HOST:PORT is required"))
			}
			if err := flags.checkAddresses(); err != nil {
				return err
			}
			return flags.run(command)
		},
	}
	flags.addTo(command)
	command.Flags().StringVar(&flags.Listen, "listen", "", "the `HOST:PORT` to listen at, for clients and other nodes (required)")
	command.Flags().StringVar(&flags.Advertise, "advertise", "", "the `HOST:PORT` that others dial, if it is not --listen")
	command.Flags().StringVar(&flags.Rack, "rack", "", "the broker's `RACK`; a partition's replicas are spread over racks")
	return command
}

func runNode(command *cobra.Command, sources config.Sources) error {
	settings, err := config.Load(sources)
	if err != nil {
		return err
	}
	return acrossGenerations(command.Context(), func(life, asked context.Context) error {
		n := node.New(node.Options{Config: settings, Logger: newLogger(command, settings.LogLevel)})
		defer context.AfterFunc(asked, n.Stop)()
		return n.Serve(life)
	})
}

// acrossGenerations is [withSignals] for nodes, which start afresh when their cluster has been recovered.
func acrossGenerations(ctx context.Context, run func(life, asked context.Context) error) error {
	return withSignals(ctx, func(life, asked context.Context) error {
		for {
			if err := run(life, asked); !errors.Is(err, node.ErrRecovered) {
				return err
			} else if asked.Err() != nil {
				return nil
			}
		}
	})
}

func newLogger(command *cobra.Command, level slog.Level) *slog.Logger {
	return slog.New(slog.NewTextHandler(command.ErrOrStderr(), &slog.HandlerOptions{Level: level}))
}

// signalEcho is how soon after the first a signal counts as the same one. A supervisor may send it to
// both the process and its group.
const signalEcho = 250 * time.Millisecond

// withSignals gives run two contexts. Asked ends at the first SIGTERM or SIGINT, or with ctx, and
// life at the second signal.
func withSignals(ctx context.Context, run func(life, asked context.Context) error) error {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	defer signal.Stop(signals)
	signal.Ignore(syscall.SIGPIPE) // a node must not die with the reader of its log

	var listener sync.WaitGroup
	defer listener.Wait()
	asked, ask := context.WithCancel(ctx)
	defer ask()
	life, abort := context.WithCancelCause(context.WithoutCancel(ctx))
	defer abort(nil)
	listener.Go(func() { heap.Tend(life) })
	listener.Go(func() {
		for first := (time.Time{}); ; {
			select {
			case <-signals:
			case <-life.Done():
				return
			}
			if first.IsZero() {
				first = time.Now()
				ask()
			} else if time.Since(first) > signalEcho {
				abort(errors.New("a second signal cut the stop short"))
			}
		}
	})
	return run(life, asked)
}
