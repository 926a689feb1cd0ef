package interop

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/internal/configdef"
	"github.com/balsa/balsa/test/internal/kafka"
	"github.com/balsa/balsa/test/interop/oracle"
)

// No request can show which values a key takes at the start, so this asks Kafka's classes.
func TestBrokerKeysTakeKafkasValues(t *testing.T) {
	// The manual has these: balsa loads no classes, reads the quorum's keys by itself, holds the defaults
	// of topics to the topic keys' ranges as Kafka does later, and reads only decimal fractions.
	otherwise := regexp.MustCompile(`^controller\.quorum\.(voters|bootstrap\.servers)=|^log\.roll\..*ms=|=(NaN|Infinity|0\.5d|0x1p-1)$`)
	var pairs, ours []string
	for _, def := range configdef.BrokerKeys() {
		for _, value := range oracle.Values(def.Type, true) {
			if pair := def.Key + "=" + value; def.Type != configdef.Class && !def.RuntimeOnly() && !otherwise.MatchString(pair) {
				_, err := def.Parse(value)
				pairs, ours = append(pairs, pair), append(ours, fmt.Sprint(err == nil))
			}
		}
	}

	probe := kafka.Java("testdata/ValueProbe.java")
	probe.Stdin = strings.NewReader(strings.Join(pairs, "\n"))
	output, err := probe.Output()
	require.NoError(t, err)
	theirs := strings.Fields(string(output))
	require.Len(t, theirs, len(pairs))
	for i, pair := range pairs {
		assert.Equal(t, theirs[i], ours[i], "whether %q is taken", pair)
	}
}
