package cli

import (
	"bytes"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/balsatest"
	"github.com/balsa/balsa/internal/inspect"
)

func TestShell(t *testing.T) {
	t.Parallel()
	n := balsatest.New(t, balsatest.Config{}).Node(1)
	succeed(t, "topic create orders", at(n))
	early := offsetOf(n)
	succeed(t, "topic create organs", at(n))
	script := func(lines ...string) (string, error) {
		var out bytes.Buffer
		root := newRoot()
		root.SetArgs([]string{"image", "shell", at(n)})
		root.SetIn(strings.NewReader(strings.Join(lines, "\n")))
		root.SetOut(&out)
		err := root.ExecuteContext(t.Context())
		return out.String(), err
	}

	out, err := script("cd topics/orders", "", "pwd", "cat 0", "why", "at "+early, "ls ..", "at", "ls /topics", "cd", "pwd", "exit", "nonsense")
	require.NoError(t, err)
	assert.Equal(t, "/topics/orders\n"+succeed(t, "image cat /topics/orders/0", at(n))+succeed(t, "image why /topics/orders", at(n))+
		succeed(t, "image ls /topics --at", early, at(n))+succeed(t, "image ls /topics", at(n))+"/\n", out)
	for line, want := range map[string]string{"cd nowhere": `there is no "nowhere" in /`, "rm": `no command "rm"`, "at 99999": "its history runs from"} {
		_, err := script("pwd", line)
		require.ErrorContains(t, err, "line 2: ")
		require.ErrorContains(t, err, want)
	}

	s := shell{view: inspect.View{Image: n.Image()}, folder: "/topics"}
	for typed, want := range map[string]string{
		"tr": "tree ", "cd o": "cd or", "cd ord": "cd orders/", "cat orders/": "cat orders/0", "ls ../clu": "ls ../cluster/", "ls /no/x": "ls /no/x",
	} {
		completed, choices := s.complete(typed)
		assert.Equal(t, want, completed)
		assert.Empty(t, choices, typed)
	}
	_, choices := s.complete("cd or")
	assert.Equal(t, []string{"orders/", "organs/"}, choices)

	for _, source := range []string{at(n), "--dir=" + n.Dir()} {
		offered, _, _ := run(t, "__complete image why", source, "/topics/or")
		assert.Equal(t, "/topics/orders/\n/topics/organs/\n:6\n", offered)
	}
}
