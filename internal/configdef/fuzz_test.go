package configdef

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzValues(f *testing.F) {
	for _, value := range []string{"TRUE", " -1", "1e3", "0:1, 2:3", "compact,delete", "*"} {
		f.Add(value)
	}
	defs := slices.Concat(TopicKeys(), BrokerKeys())
	f.Fuzz(func(t *testing.T, value string) {
		for _, def := range defs {
			if usual, err := def.Parse(value); err == nil {
				_, err = def.Parse(usual)
				require.NoError(t, err, "%s does not take its own spelling", def.Key)
			}
		}
	})
}
