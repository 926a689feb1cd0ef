package interop

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"os/exec"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/test/internal/procs"
)

// output returns the standard output of a command that must succeed in time.
func output(t *testing.T, command *exec.Cmd) []byte {
	t.Helper()
	var stdout, stderr bytes.Buffer
	command.Stdout, command.Stderr = &stdout, &stderr
	require.NoError(t, command.Start())
	defer time.AfterFunc(2*procs.Patience, func() { _ = command.Process.Kill() }).Stop()
	require.NoError(t, command.Wait(), "%s: %.3000s", command, &stderr)
	return stdout.Bytes()
}

func kcat(ctx context.Context, topic string, partition int, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, "kcat", append([]string{"-b", bootstrap, "-t", topic, "-p", strconv.Itoa(partition)}, args...)...)
}

// writeWithKcat runs it once for each stretch of messages that need the same flags: headers are flags, and so is
// whether an empty field stands for null.
func writeWithKcat(ctx context.Context, t *testing.T, topic string, partition int, messages []message) {
	const keyEnd, messageEnd = "<key ends>", "<message ends>"
	for len(messages) > 0 {
		first := messages[0]
		args := []string{"-P", "-z", codecs[partition], "-K", keyEnd, "-D", messageEnd}
		if first.Value == nil {
			args = append(args, "-Z")
		}
		for _, h := range first.Headers {
			if h.Value == nil {
				args = append(args, "-H", h.Key)
			} else {
				args = append(args, "-H", h.Key+"="+string(h.Value))
			}
		}
		var input bytes.Buffer
		for len(messages) > 0 && reflect.DeepEqual(messages[0].Headers, first.Headers) && (messages[0].Value == nil) == (first.Value == nil) {
			if m := messages[0]; m.Key == nil && m.Value != nil {
				fmt.Fprintf(&input, "%s%s", m.Value, messageEnd)
			} else {
				fmt.Fprintf(&input, "%s%s%s%s", m.Key, keyEnd, m.Value, messageEnd)
			}
			messages = messages[1:]
		}
		command := kcat(ctx, topic, partition, args...)
		command.Stdin = &input
		output(t, command)
	}
}

func readWithKcat(ctx context.Context, t *testing.T, topic string, partition, _ int) (messages []message) {
	printed := bufio.NewReader(bytes.NewReader(output(t,
		kcat(ctx, topic, partition, "-C", "-e", "-X", "fetch.wait.max.ms=10", "-f", `%K %S\n%k%s%h\n`))))
	field := func(size int) []byte {
		if size < 0 {
			return nil
		}
		b := make([]byte, size)
		_, err := io.ReadFull(printed, b)
		require.NoError(t, err)
		return b
	}
	for _, err := printed.Peek(1); err == nil; _, err = printed.Peek(1) {
		var keySize, valueSize int
		_, err := fmt.Fscanln(printed, &keySize, &valueSize)
		require.NoError(t, err)
		m := message{Key: field(keySize), Value: field(valueSize)}
		headers, err := printed.ReadString('\n')
		require.NoError(t, err)
		for pair := range strings.FieldsFuncSeq(headers, func(r rune) bool { return r == ',' || r == '\n' }) {
			if key, value, _ := strings.Cut(pair, "="); value == "NULL" {
				m.Headers = append(m.Headers, header{key, nil})
			} else {
				m.Headers = append(m.Headers, header{key, []byte(value)})
			}
		}
		messages = append(messages, m)
	}
	return messages
}
