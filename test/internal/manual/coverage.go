package manual

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/text"
)

// commandsOf returns all of a page that could be a command: each line of each block of code, and each piece of code
// in the text that has several words. Only a block with no language, straight after one of sh, is taken for output.
func commandsOf(page []byte) (commands []string, err error) {
	isShell := func(node ast.Node) bool {
		block, fenced := node.(*ast.FencedCodeBlock)
		return fenced && string(block.Language(page)) == "sh"
	}
	err = ast.Walk(goldmark.DefaultParser().Parse(text.NewReader(page)), func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		if block, fenced := node.(*ast.FencedCodeBlock); !entering || fenced && block.Info == nil && isShell(node.PreviousSibling()) {
			return ast.WalkSkipChildren, nil
		}
		switch node.Kind() {
		case ast.KindFencedCodeBlock, ast.KindCodeBlock:
			for line := range strings.Lines(string(node.Lines().Value(page))) {
				if line = uncommented(line); line != "" {
					commands = append(commands, line)
				}
			}
		case ast.KindCodeSpan:
			var words []string
			for part := node.FirstChild(); part != nil; part = part.NextSibling() {
				words = append(words, strings.Fields(string(part.(*ast.Text).Value(page)))...)
			}
			if len(words) > 1 {
				commands = append(commands, strings.Join(words, " "))
			}
		}
		return ast.WalkContinue, nil
	})
	return commands, err
}

func uncommented(line string) string {
	line, _, _ = strings.Cut(" "+line, " #")
	return strings.TrimSpace(line)
}

// notRun returns what a page has more often than the shell has run it.
func (s *Shell) notRun(file string) (missed []string) {
	page, err := os.ReadFile(filepath.Join(s.Dir, file))
	require.NoError(s.T, err)
	commands, err := commandsOf(page)
	require.NoError(s.T, err)
	ran := slices.Clone(s.ran)
	for _, command := range commands {
		if i := slices.Index(ran, command); i >= 0 {
			ran = slices.Delete(ran, i, i+1)
		} else {
			missed = append(missed, command)
		}
	}
	return missed
}

// WantAllRun fails if a page in the shell's directory has a command that the shell has not run, but for those excused.
// Where the text only names one of balsa's commands, that must exist.
func (s *Shell) WantAllRun(file string, excused ...string) {
	s.T.Helper()
	page, err := os.ReadFile(filepath.Join(s.Dir, file))
	require.NoError(s.T, err)
	for _, command := range s.notRun(file) {
		switch {
		case slices.Contains(excused, command):
		case regexp.MustCompile(`^balsa( [a-z][a-z-]*)+$`).MatchString(command) && !regexp.MustCompile(`(?m)^\s*`+command+`\s*(#.*)?$`).Match(page):
			assert.Regexp(s.T, `Usage:\n +`+command+`\s`, s.Run(command+" --help"), "%s names no command of balsa's, and no test runs it", command)
		default:
			assert.Fail(s.T, "a command is not tested", "%s has %q, which this test must run", file, command)
		}
	}
}
