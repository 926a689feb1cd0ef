package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/balsa/balsa/internal/inspect"
)

const shellHelp = `  cd [PATH]     go to a path, or to the top
  pwd           print where that is
  ls [PATH]     list what is under a path; cat, tree and dump are as in "balsa image" too
  why [PATH]    tell what happened there, and why
  at [POINT]    go to a point in the history, or to the present
  help, exit`

var errExit = errors.New("the shell was told to exit")

func (f *imageFlags) shellCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "shell",
		Short: "Walk through the image with cd, ls and cat",
		Long: `Walk through one image, which stays as it is until "at" fetches another. Tab completes commands and paths.

` + shellHelp + `

If the input is no terminal, its lines are run, and the first that fails ends the shell with status 1.`,
		Example: `  balsa image shell
  echo 'cat /topics/orders/0' | balsa image shell --dir data/1`,
		Args: arguments(0, 0),
		RunE: func(command *cobra.Command, _ []string) (err error) {
			s := &shell{flags: *f, command: command, folder: "/"}
			if s.view, err = f.view(command); err != nil {
				return err
			}
			if in, isFile := command.InOrStdin().(*os.File); isFile && term.IsTerminal(int(in.Fd())) {
				err = s.converse(in)
			} else {
				err = s.runScript(command.InOrStdin())
			}
			if errors.Is(err, errExit) || errors.Is(err, io.EOF) {
				return nil
			}
			return err
		},
	}
}

type shell struct {
	flags   imageFlags
	command *cobra.Command
	view    inspect.View
	folder  string
}

func (s *shell) runScript(in io.Reader) error {
	lines := bufio.NewScanner(in)
	for number := 1; lines.Scan(); number++ {
		if err := s.run(lines.Text()); err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
	}
	return lines.Err()
}

func (s *shell) converse(in *os.File) error {
	terminal := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{in, s.command.OutOrStdout()}, "")
	terminal.AutoCompleteCallback = func(line string, cursor int, key rune) (string, int, bool) {
		if key != '\t' {
			return "", 0, false
		}
		completed, choices := s.complete(line[:cursor])
		if len(choices) > 0 {
			_, _ = fmt.Fprintln(terminal, strings.Join(choices, "  "))
		}
		return completed + line[cursor:], len(completed), true
	}
	for s.command.Context().Err() == nil {
		if width, height, err := term.GetSize(int(in.Fd())); err == nil && width > 0 {
			_ = terminal.SetSize(width, height) // a failed write shows in ReadLine
		}
		terminal.SetPrompt(fmt.Sprintf("node %d @%d %s> ", s.view.NodeID, s.view.Image.Provenance().Position.Offset, s.folder))
		// The terminal is raw only while a line is typed, so that Ctrl-C can end a long command.
		cooked, err := term.MakeRaw(int(in.Fd()))
		if err != nil {
			return err
		}
		line, err := terminal.ReadLine()
		if err = errors.Join(err, term.Restore(int(in.Fd()), cooked)); err != nil {
			return err
		}
		if err := s.run(line); errors.Is(err, errExit) {
			return err
		} else if err != nil {
			_, _ = fmt.Fprintln(s.command.ErrOrStderr(), err)
		}
	}
	return context.Cause(s.command.Context())
}

func (s *shell) run(line string) error {
	words := strings.Fields(line)
	if len(words) == 0 {
		return nil
	}
	verb, argument := words[0], strings.Join(words[1:], " ")
	path := inspect.Resolve(s.folder, argument)
	switch verb {
	case "exit":
		return errExit
	case "help":
		return say(s.command, shellHelp)
	case "pwd":
		return say(s.command, "%s", s.folder)
	case "at":
		return s.travel(argument)
	case "cd":
		if argument == "" {
			path = "/"
		}
		entry, err := s.view.Root().Find(path)
		if err == nil {
			s.folder = entry.Path
		}
		return err
	case "why":
		journal, err := s.flags.journal(s.command)
		if err != nil {
			return err
		}
		return journal.Why(s.command.Context(), s.command.OutOrStdout(), path, inspect.Span{Until: s.flags.at.point}, s.flags.json)
	}
	if _, known := views[verb]; !known {
		return fmt.Errorf("there is no command %q; \"help\" lists them", verb)
	}
	return s.flags.show(s.command, s.view, verb, path)
}

// travel fetches the image at a point, or the present one. If that fails, the shell stays where it is.
func (s *shell) travel(text string) error {
	flags := s.flags
	if flags.at.point = nil; text != "" {
		point, err := inspect.ParsePoint(text, time.Now())
		if err != nil {
			return err
		}
		flags.at.point = &point
	}
	view, err := flags.view(s.command)
	if err == nil {
		s.flags, s.view = flags, view
	}
	return err
}

// complete extends a line as far as is certain. If that is not at all, it returns the choices.
func (s *shell) complete(line string) (completed string, choices []string) {
	start := strings.LastIndexByte(line, ' ') + 1
	typed := line[start:]
	if strings.TrimSpace(line[:start]) != "" {
		choices = s.view.Root().Completions(s.folder, typed, maxCompletions)
	} else {
		for _, verb := range slices.AppendSeq([]string{"at", "cd", "exit", "help", "pwd", "why"}, maps.Keys(views)) {
			if strings.HasPrefix(verb, typed) {
				choices = append(choices, verb+" ")
			}
		}
		slices.Sort(choices)
	}
	if len(choices) == 0 || len(choices) == maxCompletions { // those that were left out may begin otherwise
		return line, choices
	}
	common := []rune(choices[0])
	for _, choice := range choices {
		for !strings.HasPrefix(choice, string(common)) {
			common = common[:len(common)-1]
		}
	}
	if len(choices) == 1 || string(common) != typed {
		return line[:start] + string(common), nil
	}
	return line, choices
}
