package jaas

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const file = `/* the users */ KafkaServer {
  a.Plain required // its own login
    username="admin" password='p"w' user_alice = "a;b=\"c\" // d\\" user_bob=bare;
  a.Scram OPTIONAL;
};
"Client" { };`

func TestAFileWithCommentsQuotesAndEscapes(t *testing.T) {
	sections, err := ParseFile(file)
	require.NoError(t, err)
	assert.Equal(t, map[string][]Module{
		"KafkaServer": {
			{"a.Plain", map[string]string{"username": "admin", "password": `p"w`, "user_alice": `a;b="c" // d\`, "user_bob": "bare"}},
			{"a.Scram", map[string]string{}},
		},
		"Client": nil,
	}, sections)
	for _, lineEnd := range []string{"\r\n", "\r"} {
		same, err := ParseFile(strings.ReplaceAll(file, "\n", lineEnd))
		require.NoError(t, err)
		assert.Equal(t, sections, same)
	}
}

func TestAFaultNamesItsLineAndQuotesNothing(t *testing.T) {
	for text, want := range map[string]string{
		`a required password="hunter2"`:      `line 1 .*";" after the last option`,
		"a required\npassword=\"hunter2;":    `line 2 .*quotation mark`,
		`a password="hunter2";`:              `"required"`,
		`a required password=hunter2 two;`:   `"=" after the name`,
		`a required password=“hunter2”;`:     `straight quotation marks`,
		`a required; /* password="hunter2";`: `to end the comment`,
		"# hunter2\na required;":             `line 1 .*"//" to begin a comment`,
		`a required; } hunter2`:              `the name of a login module`,
	} {
		_, err := ParseModules(text)
		require.Error(t, err, text)
		assert.Regexp(t, want, err.Error())
		assert.NotContains(t, err.Error(), "hunter2")
	}
	_, err := ParseFile("A { }; A { };")
	assert.ErrorContains(t, err, "whose name no other has")
}

func FuzzParse(f *testing.F) {
	f.Add(file)
	f.Add("a #")
	f.Add(`a required b="\`)
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := ParseFile(text); err != nil {
			assert.Less(t, len(err.Error()), 120)
		}
		if modules, err := ParseModules(text); err == nil {
			assert.LessOrEqual(t, len(modules), len(text)/10)
		}
	})
}
