package coordination

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestARegexIsBoundedByWhatItCompilesTo(t *testing.T) {
	for regex, want := range map[string]string{
		strings.Repeat("a", 4097):      "may have 4096 bytes",
		strings.Repeat("a{1000}", 100): "more than 10000 parts",
		strings.Repeat(`\pL`, 100):     "more than 10000 parts",
		"a)(b":                         "unexpected )",
	} {
		_, err := CompileWhole(regex)
		assert.ErrorContains(t, err, want)
	}
	compiled, err := CompileWhole(`orders-[a-z0-9._-]{1,249}|b`)
	require.NoError(t, err)
	assert.Equal(t, []bool{true, false}, []bool{compiled.MatchString("orders-1"), compiled.MatchString("ab")})
}
