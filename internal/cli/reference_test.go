package cli

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/balsa/balsa/internal/compat"
)

const referenceHead = `# Command reference

Every command and flag. [Using the command line](commands.md) is the guide, and ` + "`--help`" + ` has an example of each command.
` + "`go generate ./internal/compat`" + ` writes this page from the code.

## Common flags

A command that lists *common* takes all of these.
`

// commonUses is how many top-level commands must have a flag for it to be described once for all.
const commonUses = 6

func TestTheReferenceIsCurrent(t *testing.T) {
	t.Parallel()
	root := newRoot()
	uses := map[flagEntry]int{}
	for _, top := range root.Commands() {
		entries, _ := flagsBelow(top)
		for _, entry := range entries {
			uses[entry]++
		}
	}
	var common []flagEntry
	for entry, count := range uses {
		if count >= commonUses {
			common = append(common, entry)
		}
	}
	slices.SortFunc(common, byName)
	var page strings.Builder
	page.WriteString(referenceHead)
	flagTable(&page, common)
	for _, top := range root.Commands() {
		fmt.Fprintf(&page, "\n## %s\n\n| Command | Does | Flags |\n|---|---|---|\n", top.CommandPath())
		for _, command := range shown(top) {
			usage := command.Parent().CommandPath() + " " + command.Use
			fmt.Fprintf(&page, "| `%s` | %s | %s |\n", strings.ReplaceAll(usage, "|", `\|`), inTable(command.Short), flagNames(flagsOf(command), common))
		}
		entries, users := flagsBelow(top)
		var own []flagEntry
		for _, entry := range entries {
			if uses[entry] >= commonUses {
				continue
			}
			if slices.ContainsFunc(entries, func(other flagEntry) bool { return other.name == entry.name && other != entry }) {
				entry.spelling += " (" + strings.Join(users[entry], ", ") + ")"
			}
			own = append(own, entry)
		}
		flagTable(&page, own)
	}
	compat.CheckPage(t, "cli.md", page.String())
}

// flagEntry is a row of the reference. Flags with equal entries share it.
type flagEntry struct{ name, spelling, fallback, meaning string }

func byName(a, b flagEntry) int {
	return strings.Compare(strings.Trim(a.name, "`"), strings.Trim(b.name, "`"))
}

func flagNames(entries, common []flagEntry) string {
	var own, all []string
	for _, entry := range entries {
		if all = append(all, entry.name); !slices.Contains(common, entry) {
			own = append(own, entry.name)
		}
	}
	if len(all)-len(own) == len(common) {
		return strings.Join(append(own, "*common*"), " ")
	}
	return strings.Join(all, " ")
}

// shown leaves out the commands that only hold others.
func shown(top *cobra.Command) []*cobra.Command {
	return slices.DeleteFunc(everyCommand(top), func(c *cobra.Command) bool { return c.Hidden || c.HasSubCommands() })
}

func flagsOf(command *cobra.Command) (entries []flagEntry) {
	add := func(f *pflag.Flag) {
		value, meaning := pflag.UnquoteUsage(f)
		entry := flagEntry{name: "`--" + f.Name + "`", spelling: "`" + strings.TrimSpace("--"+f.Name+" "+value) + "`", meaning: inTable(meaning)}
		if f.Shorthand != "" {
			entry.spelling += ", `-" + f.Shorthand + "`"
		}
		if rest, said := strings.CutSuffix(entry.meaning, " (required)"); said || isRequired(f) {
			entry.fallback, entry.meaning = "required", rest
		} else if !slices.Contains([]string{"", "0", "0s", "[]", "false"}, f.DefValue) {
			entry.fallback = "`" + f.DefValue + "`"
		}
		if !f.Hidden {
			entries = append(entries, entry)
		}
	}
	command.LocalFlags().VisitAll(add)
	command.InheritedFlags().VisitAll(add)
	return entries
}

// flagsBelow returns the flags of a top-level command's verbs by name, and the verbs that have each.
func flagsBelow(top *cobra.Command) (entries []flagEntry, users map[flagEntry][]string) {
	users = map[flagEntry][]string{}
	for _, command := range shown(top) {
		for _, entry := range flagsOf(command) {
			if users[entry] = append(users[entry], command.Name()); len(users[entry]) == 1 {
				entries = append(entries, entry)
			}
		}
	}
	slices.SortStableFunc(entries, byName)
	return entries, users
}

func flagTable(page *strings.Builder, entries []flagEntry) {
	if len(entries) > 0 {
		page.WriteString("\n| Flag | Default | Meaning |\n|---|---|---|\n")
	}
	for _, entry := range entries {
		fmt.Fprintf(page, "| %s | %s | %s |\n", entry.spelling, entry.fallback, entry.meaning)
	}
}

var inTable = strings.NewReplacer("|", `\|`, "\n", " ", "*", `\*`, "<", `\<`, "_", `\_`).Replace
