package compat

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAdditionsPassAndChangesDoNot(t *testing.T) {
	assert.Empty(t, missing("a int\nc int\n", []string{"a int", "b int", "c int"}))
	assert.Equal(t, []string{"a int", "c int"}, missing("a int\nb int\nc int\n", []string{"a int64", "b int"}))
}
