package manual

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNoCommandOfAPageIsMissed(t *testing.T) {
	s := &Shell{T: t, Dir: t.TempDir()}
	page := strings.ReplaceAll(`# Page

'''sh
# a comment
true # another
echo twice
echo twice
'''
'''
its output
'''

Text with a 'name', and 'echo in
the text'.

'''
echo no language
'''

    echo indented

- In a list:
  '''bash
  echo listed
  '''
`, "'", "`")
	require.NoError(t, os.WriteFile(filepath.Join(s.Dir, "page.md"), []byte(page), 0o600))
	s.Run("true")
	s.Run("echo twice")
	assert.Equal(t, []string{"echo twice", "echo in the text", "echo no language", "echo indented", "echo listed"}, s.notRun("page.md"))
}
