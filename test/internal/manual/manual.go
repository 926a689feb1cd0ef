// Package manual runs the commands of the README and the manual as they are written.
package manual

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/test/internal/procs"
)

// Shell runs lines in a directory, each in a bash of its own.
type Shell struct {
	T   *testing.T
	Dir string
	// Variables are the assignments so far.
	Variables string
	// ran has each line so far.
	ran []string
}

// CopyRepository copies the files that git does not ignore, as they are now, into a directory.
func CopyRepository(t *testing.T, dir string) {
	command := exec.Command("bash", "-c", `git ls-files -z --cached --others --exclude-standard | xargs -0 cp --parents -t "$0"`, dir)
	command.Dir = procs.Repository
	output, err := command.CombinedOutput()
	require.NoError(t, err, "%s", output)
}

// Export sets variables, given as NAME=VALUE, for the later lines.
func (s *Shell) Export(pairs ...string) {
	for _, pair := range pairs {
		s.Variables += "export '" + strings.ReplaceAll(pair, "'", `'\''`) + "'\n"
	}
}

// section returns the text under a heading, up to the next heading.
func (s *Shell) section(path, heading string) string {
	text, err := os.ReadFile(path)
	require.NoError(s.T, err)
	_, section, found := strings.Cut("\n"+string(text), "\n"+heading+"\n")
	require.True(s.T, found, "%s has no heading %q", path, heading)
	section, _, _ = strings.Cut(section, "\n## ")
	return section
}

// Commands returns the lines of the shell blocks under a heading, in a file of the shell's directory.
func (s *Shell) Commands(file, heading string) (lines []string) {
	section := s.section(filepath.Join(s.Dir, file), heading)
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)\n```").FindAllStringSubmatch(section, -1) {
		for line := range strings.Lines(block[1]) {
			if line = uncommented(line); line != "" {
				lines = append(lines, line)
			}
		}
	}
	require.NotEmpty(s.T, lines)
	return lines
}

// Follow does what a section of the manual says. It returns what the commands have printed, and those that still run.
func (s *Shell) Follow(name, heading string) (printed string, running []*procs.Process) {
	section := s.section(filepath.Join(procs.Repository, "docs", name), heading)
	for _, block := range regexp.MustCompile("(?s)(?:`([\\w./]+)`:\n\n)?```(\\w+)\n(.*?\n)```").FindAllStringSubmatch(section, -1) {
		if file := block[1]; block[2] != "sh" {
			require.NoError(s.T, os.WriteFile(filepath.Join(s.Dir, file), []byte(block[3]), 0o600))
			continue
		}
		for line := range strings.Lines(block[3]) {
			if line = strings.TrimSpace(line); !strings.HasSuffix(line, "&") {
				printed += s.Run(line)
				continue
			}
			if running = append(running, s.Spawn(line)); strings.HasPrefix(line, "balsa dev") {
				AwaitOutput(s.T, running[len(running)-1], "The cluster is ready")
			}
		}
	}
	return printed, running
}

func (s *Shell) command(line string) *exec.Cmd {
	command := exec.Command("bash", "-c", s.Variables+line)
	command.Dir = s.Dir
	return command
}

// Try runs a line, and returns what it has printed. So does its error.
func (s *Shell) Try(line string) (string, error) {
	output, err := s.command(line).CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s: %w: %s", line, err, output)
	}
	return string(output), err
}

// Run runs a line that must succeed. An assignment is kept for the later ones.
func (s *Shell) Run(line string) string {
	s.T.Helper()
	s.ran = append(s.ran, line)
	if regexp.MustCompile(`^\w+=\S+$`).MatchString(line) {
		s.Variables += line + "\n"
		return ""
	}
	output, err := s.Try(line)
	require.NoError(s.T, err)
	return output
}

// Spawn runs a line in the background.
func (s *Shell) Spawn(line string) *procs.Process {
	s.ran = append(s.ran, line)
	return procs.Spawn(s.T, s.command("exec "+strings.TrimSuffix(line, "&")))
}

// AwaitOutput waits until a process has printed a text, and fails if it exits first.
func AwaitOutput(t *testing.T, p *procs.Process, text string) {
	t.Helper()
	procs.Eventually(t, func() error {
		running := p.Running()
		if strings.Contains(p.Output(), text) {
			return nil
		}
		require.True(t, running, "it exited without printing %q", text)
		return fmt.Errorf("it has not printed %q", text)
	})
}
