package cli

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/report"
	"github.com/balsa/balsa/internal/spec"
	"github.com/balsa/balsa/proto/apipb"
)

// modulePieceBytes is below what a node takes in one message.
const modulePieceBytes = 48 << 10

// plan is a spec that has been checked, and its module if that was named.
type plan struct {
	image.FunctionSpec
	module []byte
	// takeOver lets it replace another's.
	takeOver bool
}

// specVerb returns a command that takes the options of a spec.
func (f *functionFlags) specVerb(name, short string, examples ...string) *cobra.Command {
	command := f.verb(name+" NAME", short, examples...)
	command.Args = arguments(0, 1)
	command.Flags().StringP("file", "f", "", "a YAML `FILE` that has the name and any of these options; flags win over it")
	for _, option := range spec.Options(f.kind) {
		command.Flags().StringArray(option.Name, nil, option.Usage)
	}
	offer(command, "guarantee", "at-most-once", "at-least-once", "effectively-once")
	return command
}

// draft returns what the arguments and the file say.
func (f *functionFlags) draft(command *cobra.Command, args []string) (spec.Draft, error) {
	d := spec.Draft{FunctionSpec: image.FunctionSpec{Kind: f.kind}}
	if file := command.Flag("file"); file.Changed {
		if err := d.ReadFile(file.Value.String()); err != nil {
			return d, err
		}
	}
	switch {
	case len(args) == 0 && d.Name == "":
		return d, usageError(command, errors.New("give a name, as an argument or in --file"))
	case len(args) > 0 && d.Name != "" && d.Name != args[0]:
		return d, fmt.Errorf("the name is %q here, and %q in the file", args[0], d.Name)
	case len(args) > 0:
		d.Name = args[0]
	}
	return d, nil
}

// finish lays the flags over a draft.
func finish(command *cobra.Command, d spec.Draft) (p plan, err error) {
	for _, option := range spec.Options(d.Kind) {
		if flag := command.Flag(option.Name); flag.Changed {
			if err := option.Set(&d, flag.Value.(interface{ GetSlice() []string }).GetSlice()...); err != nil {
				return p, fmt.Errorf("--%w", err)
			}
		}
	}
	if d.WasmFile != "" {
		if p.module, err = readModule(d.WasmFile); err != nil {
			return p, err
		}
		digest := sha256.Sum256(p.module)
		d.Wasm = hex.EncodeToString(digest[:])
	}
	p.FunctionSpec = d.FunctionSpec
	return p, spec.Check(p.FunctionSpec)
}

// newPlan is for what does not exist yet, and needs no cluster.
func (f *functionFlags) newPlan(command *cobra.Command, args []string) (plan, error) {
	d, err := f.draft(command, args)
	if err != nil {
		return plan{}, err
	}
	return finish(command, d)
}

func readModule(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("wasm: %w", err)
	}
	defer file.Close()
	switch module, err := io.ReadAll(io.LimitReader(file, spec.MaxWasmBytes+1)); {
	case err != nil:
		return nil, fmt.Errorf("wasm: %w", err)
	case !bytes.HasPrefix(module, []byte("\x00asm")):
		return nil, fmt.Errorf(`wasm: %s is no WebAssembly module; "balsa function build" makes one`, path)
	case len(module) > spec.MaxWasmBytes:
		return nil, fmt.Errorf("wasm: %s has more than %d MiB", path, spec.MaxWasmBytes>>20)
	default:
		return module, nil
	}
}

func (f *functionFlags) createCommand() *cobra.Command {
	command := f.specVerb("create", "Create a %s, and start it", f.sampleOptions, "--file "+f.sampleName+".yaml")
	command.RunE = func(_ *cobra.Command, args []string) error {
		p, err := f.newPlan(command, args)
		if err != nil {
			return err
		}
		return f.manage(func(a *functionAdmin, _ []string) error { return a.put("Created", p, image.Function{}) })(command, args)
	}
	return command
}

func (f *functionFlags) updateCommand() *cobra.Command {
	command := f.specVerb("update", "Change a %s, and keep its state and its position", "--dead-letter failed --retries 5", "--file "+f.sampleName+".yaml")
	command.Long = command.Short + `. Its instances restart.
Flags change only what they name: an empty value is the default again, and KEY= removes a key. A file replaces all options.`
	takeOver := command.Flags().Bool("take-over", false, "become the owner of another's, which then has your rights and secrets")
	command.RunE = func(_ *cobra.Command, args []string) error {
		d, err := f.draft(command, args)
		if err != nil {
			return err
		}
		replace := command.Flag("file").Changed
		if !replace && !*takeOver && !slices.ContainsFunc(spec.Options(f.kind), func(o spec.Option) bool { return command.Flag(o.Name).Changed }) {
			return usageError(command, errors.New("say what is to change, with flags or --file"))
		}
		return f.manage(func(a *functionAdmin, _ []string) error {
			old, err := a.find(d.Name)
			if err != nil {
				return err
			} else if !replace {
				d.FunctionSpec = old.FunctionSpec
			}
			p, err := finish(command, d)
			if err != nil {
				return err
			}
			p.takeOver = *takeOver
			return a.put("Updated", p, old.Function)
		})(command, args)
	}
	return command
}

// put creates a function, or replaces the old one.
func (a *functionAdmin) put(done string, p plan, old image.Function) error {
	ctx, cancel := a.longStep()
	defer cancel()
	stream, err := a.service.PutFunction(ctx)
	if err != nil {
		return wordsOf(err)
	}
	if p.Wasm == old.Wasm {
		p.module = nil
	}
	next := image.Function{FunctionSpec: p.FunctionSpec, ID: old.ID}.Record().GetFunction()
	err = stream.Send(&apipb.PutFunctionRequest{Spec: next.Spec, Id: next.Id, Revision: old.Revision, TakeOver: p.takeOver})
	for piece := range slices.Chunk(p.module, modulePieceBytes) {
		if err == nil { // or else the answer says why
			err = stream.Send(&apipb.PutFunctionRequest{Wasm: piece})
		}
	}
	response, err := stream.CloseAndRecv()
	if err != nil {
		return outcomeOf(err)
	}
	return a.report(done, p.Name, response.CreatedTopics)
}

// report follows a change. It waits for the instances to start, so that it can warn of one that cannot.
func (a *functionAdmin) report(done, name string, createdTopics []string) error {
	starting := func(in *apipb.InstanceStatus) bool { return in.Phase == apipb.InstanceStatus_PHASE_STARTING }
	now, err := a.find(name)
	for began := time.Now(); err == nil && slices.ContainsFunc(now.instances, starting) && time.Since(began) < a.flags.timeout; {
		if err = notify.Sleep(a.command.Context(), retryPause/4, nil); err == nil {
			now, err = a.find(name)
		}
	}
	if err != nil {
		return fmt.Errorf("the change is made, but its status cannot be had: %w", err)
	}
	for _, in := range now.instances {
		if in.Phase != apipb.InstanceStatus_PHASE_RUNNING && in.Failures == 0 {
			_, _ = fmt.Fprintf(a.command.ErrOrStderr(), "balsa: instance %d is %s: %s\n",
				in.Instance, report.PhaseOf(in), cmp.Or(printable(in.LastError), fmt.Sprintf(`see "balsa %s status %s"`, spec.KindName(a.kind), name)))
			break
		}
	}
	if a.flags.json {
		described := now.describe()
		described.CreatedTopics = createdTopics
		return printJSON(a.command.OutOrStdout(), described)
	}
	for _, topic := range createdTopics {
		_ = say(a.command, "Created topic %s.", topic) // the next line would fail too
	}
	return say(a.command, "%s %s.", done, spec.Title(now.FunctionSpec))
}
