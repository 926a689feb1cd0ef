package compat

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var (
	record  = flag.Bool("record", false, "rewrite the baselines from the code")
	rewrite = flag.Bool("rewrite-manual", false, "rewrite the generated parts of the manual")
)

// CheckBaseline fails unless facts has every line of the baseline with this name. It may have more.
// With -record it makes them the baseline.
func CheckBaseline(t *testing.T, name string, facts []string) {
	t.Helper()
	require.NotEmpty(t, facts)
	facts = slices.Compact(slices.Sorted(slices.Values(facts)))
	path := filepath.Join("internal/compat/testdata", name+".txt")
	if *record {
		require.NoError(t, os.WriteFile(inCheckout(t, path), []byte(strings.Join(facts, "\n")+"\n"), 0o666))
		return
	}
	baseline, err := os.ReadFile(inCheckout(t, path))
	require.NoError(t, err)
	if broken := missing(string(baseline), facts); len(broken) > 0 {
		t.Errorf("programs may rely on these, from %s, and they have been removed or changed:\n\n\t%s\n\n"+
			"Bring them back. Only if no release has had them, run .ci/check-compatible --record.", path, strings.Join(broken, "\n\t"))
	}
}

// missing returns the lines of a baseline that are not among the sorted facts.
func missing(baseline string, facts []string) (lines []string) {
	for line := range strings.Lines(baseline) {
		line = strings.TrimRight(line, "\r\n")
		if _, found := slices.BinarySearch(facts, line); !found {
			lines = append(lines, line)
		}
	}
	return lines
}

// CheckPage fails unless a page of the manual is the text that is generated for it. With -rewrite-manual it writes the page.
func CheckPage(t *testing.T, name, generated string) {
	t.Helper()
	path := inCheckout(t, filepath.Join("docs", name))
	if *rewrite {
		require.NoError(t, os.WriteFile(path, []byte(generated), 0o666))
		return
	}
	page, err := os.ReadFile(path)
	require.NoError(t, err)
	if string(page) != generated {
		want, got := append(strings.Split(generated, "\n"), "(the end)"), append(strings.Split(string(page), "\n"), "(the end)")
		line := 0
		for want[line] == got[line] {
			line++
		}
		t.Errorf("docs/%s is stale; run go generate ./internal/compat\nline %d is:  %s\nthe code has: %s", name, line+1, got[line], want[line])
	}
}

// inCheckout resolves a path from the module's root.
func inCheckout(t *testing.T, path string) string {
	dir, err := os.Getwd()
	require.NoError(t, err)
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return filepath.Join(dir, path)
		}
	}
	t.Fatal("the test does not run in a module")
	return ""
}
