package cli

import (
	"fmt"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/balsa/balsa/internal/compat"
)

// everyCommand returns a command and all below it.
func everyCommand(command *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{command}
	for _, child := range command.Commands() {
		all = append(all, everyCommand(child)...)
	}
	return all
}

func TestBaselineOfTheCommands(t *testing.T) {
	t.Parallel()
	var facts []string
	for _, command := range everyCommand(newRoot()) {
		path := command.CommandPath()
		facts = append(facts, path)
		for _, alias := range command.Aliases {
			facts = append(facts, path+" is also "+alias)
		}
		for count := range 4 {
			if command.Args != nil && command.ValidateArgs(make([]string, count)) == nil {
				facts = append(facts, fmt.Sprintf("%s takes %d arguments", path, count))
			}
		}
		var required []string
		describe := func(f *pflag.Flag) {
			facts = append(facts, fmt.Sprintf("%s --%s %s default=%q", path, f.Name, f.Value.Type(), f.DefValue))
			if f.Shorthand != "" {
				facts = append(facts, fmt.Sprintf("%s --%s is also -%s", path, f.Name, f.Shorthand))
			}
			if isRequired(f) {
				required = append(required, f.Name)
			}
		}
		command.LocalFlags().VisitAll(describe)
		command.InheritedFlags().VisitAll(describe)
		facts = append(facts, fmt.Sprintf("%s requires no flags but %v", path, required))
	}
	compat.CheckBaseline(t, "cli", facts)
}

func isRequired(f *pflag.Flag) bool { return f.Annotations[cobra.BashCompOneRequiredFlag] != nil }
