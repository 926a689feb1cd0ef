package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/worker"
	"github.com/balsa/balsa/internal/worker/connector"
	"github.com/balsa/balsa/internal/worker/instance"
	"github.com/balsa/balsa/internal/worker/store"
	"github.com/balsa/balsa/proto/apipb"
	"github.com/balsa/balsa/proto/metadatapb"
)

// localRun is a function that runs in the command's own process, and is not in the metadata.
type localRun struct {
	flags                   *functionFlags
	secretDir, connectorDir string
	plan
}

func (f *functionFlags) localCommand() *cobra.Command {
	l := &localRun{flags: f}
	command := f.specVerb("localrun", "Run a %s here, until Ctrl-C, and print its log", f.sampleOptions)
	command.Long = command.Short + `. It reads and writes the cluster's topics, with your
rights, and may touch any file and host. Each run has a state and a place of its own, which are deleted at its end.`
	command.Flags().StringVar(&l.secretDir, "secrets-dir", ".", "the `DIRECTORY` with the files that --secret names")
	if f.kind != metadatapb.FunctionSpec_KIND_FUNCTION {
		command.Flags().StringVar(&l.connectorDir, "connectors-dir", "", "a `DIRECTORY` with the definitions of your own connectors")
	}
	command.RunE = func(_ *cobra.Command, args []string) (err error) {
		if l.plan, err = f.newPlan(command, args); err != nil {
			return err
		} else if len(l.Workers) > 0 {
			return errors.New("worker is for the cluster, and localrun runs here")
		}
		return f.administer(func(a *admin, _ []string) error {
			return withSignals(command.Context(), func(life, asked context.Context) error { return l.run(life, asked, a) })
		})(command, args)
	}
	return command
}

func (l *localRun) run(life, asked context.Context, a *admin) (err error) {
	dir, err := os.MkdirTemp("", "balsa-localrun-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	module, f := filepath.Join(dir, "module.wasm"), image.Function{FunctionSpec: l.FunctionSpec, ID: metadatapb.NewUUID()}
	config := instance.Config{
		Function: f, Image: image.Empty, Cluster: a.cluster, Connectors: connector.Catalog{Policy: connector.Policy{Everything: true}, Dir: l.connectorDir},
		Secret:  func(file string) (string, error) { return worker.ReadSecret(l.secretDir, file) },
		Module:  func(context.Context, store.Cluster) (string, error) { return module, nil },
		Monitor: &instance.Monitor{Log: func(slog.Level, string) {}},
	}
	if err := os.WriteFile(module, l.module, 0o600); err != nil {
		return err
	} else if err := instance.Check(asked, config); err != nil {
		return wordsOf(err)
	}
	defer func() {
		ctx, cancel := context.WithTimeout(life, l.flags.timeout)
		defer cancel()
		err = errors.Join(err, a.brokers.explain("deleting the state", store.Remove(ctx, a.brokers.Client, f)))
	}()
	if err := prepare(a, f); err != nil {
		return err
	}
	var (
		instances sync.WaitGroup
		printing  sync.Mutex
	)
	for index := range f.Instances() {
		own := config
		own.Instance, own.Monitor = index, &instance.Monitor{Log: func(level slog.Level, text string) {
			printing.Lock()
			defer printing.Unlock()
			line := &apipb.FunctionLogLine{TimeMs: time.Now().UnixMilli(), Worker: -1, Instance: index, Level: level.String(), Text: text}
			_ = l.flags.printLogLine(a.command, line) // which is no reason to stop
		}}
		instances.Go(func() { instance.Run(life, asked, own) })
	}
	instances.Wait()
	return nil
}

func prepare(a *admin, f image.Function) error {
	ctx, cancel := a.step()
	defer cancel()
	created, err := store.Prepare(ctx, a.brokers.Client, f)
	for _, topic := range created {
		_, _ = fmt.Fprintln(a.command.ErrOrStderr(), "balsa: created topic", topic)
	}
	if err == nil && f.FromLatest {
		err = store.SkipToLatest(ctx, a.brokers.Client, f)
	}
	return err
}
