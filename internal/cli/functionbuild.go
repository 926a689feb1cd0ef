package cli

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
)

const sdkModule = "github.com/balsa/balsa"

//go:embed starter
var starter embed.FS

// releaseVersion leaves out those of a build from a checkout, which no proxy has.
var releaseVersion = regexp.MustCompile(`^v\d+\.\d+\.\d+$`)

func initCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "init DIRECTORY",
		Short: "Write a starter function, which upper-cases each value, and its test",
		Example: `  balsa function init upper
  balsa function init upper --sdk ~/src/balsa`,
		Args: arguments(1, 1),
	}
	sdk := command.Flags().String("sdk", "", "a `DIRECTORY` with balsa's source, to use in place of a published release")
	command.RunE = func(_ *cobra.Command, args []string) error {
		dir := args[0]
		if entries, err := os.ReadDir(dir); len(entries) > 0 {
			return fmt.Errorf("%s is not empty", dir)
		} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		requirements, err := starterRequirements(command.Root().Version, *sdk)
		if err == nil {
			err = writeStarter(dir, requirements)
		}
		if err != nil {
			return err
		} else if err := runGo(command, dir, nil, "mod", "tidy"); err != nil {
			return fmt.Errorf(`the starter is in %s, but its SDK could not be fetched (%w); run "go mod tidy" there, or begin anew with --sdk`, dir, err)
		}
		return say(command, "Wrote a function to %s. Change its main.go, and then run \"balsa function build\".", dir)
	}
	return command
}

func starterRequirements(version, sdk string) (string, error) {
	const head = "module function\n\ngo 1.26\n"
	switch {
	case sdk == "" && releaseVersion.MatchString(version):
		return fmt.Sprintf("%s\nrequire %s %s\n", head, sdkModule, version), nil
	case sdk == "":
		return head, nil
	}
	if _, err := os.Stat(filepath.Join(sdk, "function", "function.go")); err != nil {
		return "", fmt.Errorf("--sdk must be the top of balsa's source: %w", err)
	}
	path, err := filepath.Abs(sdk)
	return fmt.Sprintf("%s\nreplace %s => %q\n", head, sdkModule, path), err
}

func writeStarter(dir, requirements string) error {
	err := os.MkdirAll(dir, 0o777)
	for _, name := range []string{"go.mod", "main.go", "main_test.go"} {
		text := []byte(requirements)
		if err == nil && name != "go.mod" {
			text, err = starter.ReadFile("starter/" + name + ".txt")
		}
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, name), text, 0o666)
		}
	}
	return err
}

func buildCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "build DIRECTORY -o FILE",
		Short:   "Compile a function to WebAssembly, with the go command",
		Example: `  balsa function build upper -o upper.wasm`,
		Args:    arguments(1, 1),
	}
	output := command.Flags().StringP("output", "o", "", "the module's `FILE` (default the directory's name with .wasm)")
	command.RunE = func(_ *cobra.Command, args []string) error {
		dir, err := filepath.Abs(args[0])
		if *output == "" {
			*output = filepath.Base(dir) + ".wasm"
		}
		if info, err := os.Stat(dir); err != nil || !info.IsDir() {
			return fmt.Errorf(`%s is no directory; "balsa function init" makes one`, args[0])
		} else if info, err := os.Stat(*output); err == nil && info.IsDir() {
			return fmt.Errorf("--output takes a file, and %s is a directory", *output)
		}
		path, failure := filepath.Abs(*output)
		if err = errors.Join(err, failure); err == nil {
			// With no paths and no commit in it, the same source has the same digest.
			err = runGo(command, dir, []string{"GOOS=wasip1", "GOARCH=wasm"}, "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", path, ".")
		}
		if err == nil {
			_, err = readModule(path) // which it is not if the package is no main
		}
		if err != nil {
			return err
		}
		return say(command, "Built %s.", *output)
	}
	return command
}

// runGo shows what the go command has printed only if it fails.
func runGo(command *cobra.Command, dir string, environ []string, args ...string) error {
	tool := exec.CommandContext(command.Context(), "go", args...)
	tool.Dir, tool.Env = dir, append(os.Environ(), environ...)
	output, err := tool.CombinedOutput()
	if errors.Is(err, exec.ErrNotFound) {
		return errors.New("this needs the go command, of Go 1.26 or later, and that is not on the PATH")
	} else if err != nil {
		return fmt.Errorf("go %s has failed: %w\n%s", args[0], err, strings.TrimSpace(string(output)))
	}
	return nil
}
