package manual

import (
	"fmt"
	"io"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/test/internal/procs"
)

// Terminal is one bash for many lines, so that a line can refer to the jobs of those before it.
type Terminal struct {
	*procs.Process
	shell *Shell
	keys  io.Writer
	typed int
}

// Open starts a terminal. It and its jobs are killed when the test ends.
func (s *Shell) Open() *Terminal {
	command := s.command("exec bash -e")
	keys, err := command.StdinPipe()
	require.NoError(s.T, err)
	return &Terminal{Process: procs.Spawn(s.T, command), shell: s, keys: keys}
}

// Type runs a line that must succeed, and returns what it and the jobs have printed meanwhile.
func (t *Terminal) Type(line string) string {
	t.shell.T.Helper()
	t.shell.ran = append(t.shell.ran, line)
	t.typed++
	before, prompt := len(t.Output()), fmt.Sprintf("[line %d is done]", t.typed)
	_, err := fmt.Fprintf(t.keys, "%s\necho '%s'\n", line, prompt)
	require.NoError(t.shell.T, err)
	AwaitOutput(t.shell.T, t.Process, prompt)
	printed, _, _ := strings.Cut(t.Output()[before:], prompt)
	return printed
}
