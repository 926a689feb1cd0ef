package cli

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/spf13/cobra"

	"github.com/balsa/balsa/internal/config"
	"github.com/balsa/balsa/internal/datadir"
	"github.com/balsa/balsa/internal/node"
	"github.com/balsa/balsa/internal/table"
)

func configCommand() *cobra.Command {
	return group(&cobra.Command{
		Use:     "config",
		Short:   "Check a node's settings without starting it",
		Example: "  balsa config check server.properties",
	}, configCheckCommand())
}

// configReport is what "config check" prints.
type configReport struct {
	Settings []config.Effective `json:"settings"`
	Warnings []string           `json:"warnings"`
}

func configCheckCommand() *cobra.Command {
	var overrides []string
	var all, asJSON bool
	command := &cobra.Command{
		Use:   "check [server.properties]",
		Short: "Show each setting, where it comes from and whether balsa honours it",
		Long: `Read the settings as "balsa server" does, from a properties file, KAFKA_* variables and overrides.
Show what was given and the defaults of the keys that balsa honours, and then the warnings that the
start would log. If the start would refuse the settings, print its errors and exit with status 1.

Nothing is bound, dialled, written or run, so a loaded handler's own keys are not checked.
The values of passwords and of unknown keys are never shown.`,
		Example: `  balsa config check server.properties
  balsa config check server.properties --override node.id=2 --all --json`,
		Args: arguments(0, 1),
		RunE: func(command *cobra.Command, args []string) error {
			sources := config.Sources{Environ: os.Environ(), Overrides: overrides}
			if len(args) > 0 {
				sources.File = args[0]
			}
			given, settings, err := config.Explain(sources, all)
			if err == nil {
				err = node.CheckHandlers(given)
			}
			if err != nil {
				return err
			}
			report := configReport{settings, append(append([]string{}, given.Warnings...), given.Exposures()...)}
			write := report.writeTable
			if asJSON {
				write = report.writeJSON
			}
			if err := write(command.OutOrStdout()); err != nil {
				return err
			}
			return checkNotKafkas(given)
		},
	}
	addOverrideFlag(command, &overrides)
	command.Flags().BoolVar(&all, "all", false, "also show the defaults of Kafka's keys that balsa does not honour")
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

// checkNotKafkas foresees the refusal that a file taken from a running Kafka is most likely to meet.
func checkNotKafkas(given *config.Node) error {
	for _, dir := range slices.Concat([]string{given.MetadataDir}, given.LogDirs) {
		if err := datadir.CheckNotKafka(dir); err != nil {
			return err
		}
	}
	return nil
}

// writeTable puts the values last, so that a long one widens no other row.
func (r configReport) writeTable(w io.Writer) error {
	rows := table.New(w, "KEY", "SOURCE", "HONOURED", "VALUE")
	for _, setting := range r.Settings {
		verdict, value := "yes", ""
		if !setting.Honoured {
			verdict = "no: " + setting.Note
		}
		switch {
		case setting.Suggestion != "":
			value = "(hidden; did you mean " + setting.Suggestion + "?)"
		case setting.Hidden:
			value = "(hidden)"
		case setting.Value != nil:
			value = *setting.Value
		case setting.Honoured && setting.Note != "":
			value = "(" + setting.Note + ")"
		}
		rows.Row(setting.Key, setting.Source, verdict, value)
	}
	if err := rows.Flush(); err != nil || len(r.Warnings) == 0 {
		return err
	}
	_, err := fmt.Fprintf(w, "\nWarning: %s\n", strings.Join(r.Warnings, "\nWarning: "))
	return err
}

// writeJSON also escapes the control characters that JSON allows and a terminal obeys.
func (r configReport) writeJSON(w io.Writer) error {
	var plain, safe bytes.Buffer
	if err := printJSON(&plain, r); err != nil {
		return err
	}
	for _, char := range plain.String() {
		if char == '\n' || unicode.IsPrint(char) {
			safe.WriteRune(char)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, char) {
			fmt.Fprintf(&safe, `\u%04x`, unit)
		}
	}
	_, err := safe.WriteTo(w)
	return err
}
