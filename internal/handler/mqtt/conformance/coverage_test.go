package conformance

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// numbered has every numbered statement of the OASIS standards, as SECTION-FIRST..LAST. Their misprints, such as MQTT-3.1.2.7
// and MQTT-3-8.3-4 in 3.1.1, are in the usual form here.
var numbered = map[string]string{
	"v311": `1.5.3-1..3 2.2.2-1..2 2.3.1-1..7 3.1.0-1..2 3.1.2-1..24 3.1.3-1..11 3.1.4-1..5 3.2.0-1 3.2.2-1..6 3.3.1-1..12
		3.3.2-1..3 3.3.4-1 3.3.5-1..2 3.6.1-1 3.8.1-1 3.8.3-1..4 3.8.4-1..6 3.9.3-1..2 3.10.1-1 3.10.3-1..2 3.10.4-1..6 3.12.4-1
		3.14.1-1 3.14.4-1..3 4.1.0-1..2 4.3.1-1 4.3.2-1..2 4.3.3-1..2 4.4.0-1 4.5.0-1..2 4.6.0-1..6 4.7.1-1..3 4.7.2-1 4.7.3-1..4
		4.8.0-1..2 6.0.0-1..4 7.0.0-1..2 7.1.1-1 7.1.2-1`,
	"v5": `1.5.4-1..3 1.5.5-1 1.5.7-1 2.1.3-1 2.2.1-2..6 2.2.2-1 3.1.0-1..2 3.1.2-1..30 3.1.3-1..12 3.1.4-1..6 3.2.0-1..2
		3.2.2-1..22 3.3.1-1..13 3.3.2-1..20 3.3.4-1..10 3.4.2-1..3 3.5.2-1..3 3.6.1-1 3.6.2-1..3 3.7.2-1..3 3.8.1-1 3.8.3-1..5
		3.8.4-1..8 3.9.2-1..2 3.9.3-1..2 3.10.1-1 3.10.3-1..2 3.10.4-1..6 3.11.2-1..2 3.11.3-1..2 3.12.4-1 3.14.0-1 3.14.1-1
		3.14.2-1..4 3.14.4-1..3 3.15.1-1 3.15.2-1..3 4.1.0-1..2 4.2.0-1 4.3.1-1 4.3.2-1..5 4.3.3-1..13 4.4.0-1..2 4.5.0-1..2
		4.6.0-1..6 4.7.0-1 4.7.1-1..2 4.7.2-1 4.7.3-1..4 4.8.2-1..6 4.9.0-1..3 4.12.0-1..7 4.12.1-1..2 4.13.1-1 4.13.2-1 6.0.0-1..4`,
}

// untested has the statements that bind a server and have no test, by the reason.
var untested = map[string]map[string]string{
	"v311": {
		"a client cannot cause a passing fault within the server": "4.8.0-2",
		"balsa connects to no other MQTT server":                  "7.0.0-1",
	},
	"v5": {
		"only for a server that lacks a QoS or retained messages": "3.2.2-10 3.2.2-12..13",
		"only for a server that sends a copy for each filter":     "3.3.4-5",
		"balsa has no shared subscriptions":                       "4.8.2-1..6",
		"balsa has no enhanced authentication":                    "3.15.2-1..3 4.12.0-2 4.12.0-5 4.12.1-2",
	},
}

// clientsOwn has the statements that bind only a client, and whose breach no test asks the server to notice.
var clientsOwn = map[string]string{
	"v311": "2.3.1-2..3 3.1.2-23 3.14.4-1..2 4.5.0-2 6.0.0-3 7.1.2-1",
	"v5": `3.1.2-20..21 3.1.2-30 3.2.2-4..5 3.2.2-11 3.2.2-14 3.2.2-18 3.2.2-21 3.3.2-10 3.3.4-8 4.5.0-2 4.6.0-1..4 4.12.0-3
		4.12.1-1 6.0.0-3`,
}

func expand(t *testing.T, ranges ...string) (statements []string) {
	for field := range strings.FieldsSeq(strings.Join(ranges, " ")) {
		section, numbers, _ := strings.Cut(field, "-")
		var first, last int
		n, _ := fmt.Sscanf(numbers, "%d..%d", &first, &last)
		require.NotZero(t, n, field)
		for i := first; i <= max(first, last); i++ {
			statements = append(statements, fmt.Sprintf("MQTT-%s-%d", section, i))
		}
	}
	return statements
}

// named returns the statements that the source's specs name for a version, once each.
func named(t *testing.T, version string) (statements []string) {
	files, err := filepath.Glob("*_test.go")
	require.NoError(t, err)
	label := regexp.MustCompile(`\b` + version + `: +"(MQTT-[^"]*)"`)
	for _, file := range files {
		source, err := os.ReadFile(file)
		require.NoError(t, err)
		for _, match := range label.FindAllSubmatch(source, -1) {
			statements = append(statements, strings.Fields(string(match[1]))...)
		}
	}
	slices.Sort(statements)
	return slices.Compact(statements)
}

// Each numbered statement is tested, or has a reason not to be, or is the client's own, and no other number is named.
func TestCoverage(t *testing.T) {
	for version, ranges := range numbered {
		all, tested := expand(t, ranges), named(t, version)
		excused, clients := expand(t, slices.Collect(maps.Values(untested[version]))...), expand(t, clientsOwn[version])
		require.ElementsMatch(t, all, slices.Concat(tested, excused, clients), version)
		t.Logf("%s: of %d statements, %d are tested, %d are not, and %d are the client's own", version, len(all), len(tested), len(excused), len(clients))
	}
}
