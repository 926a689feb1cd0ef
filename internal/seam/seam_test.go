package seam_test

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAnOrdinaryBuildHasNoRig(t *testing.T) {
	const module = "github.com/balsa/balsa"
	linked, err := exec.CommandContext(t.Context(), "go", "list", "-tags=", "-deps", module+"/cmd/balsa").CombinedOutput()
	require.NoError(t, err, string(linked))
	assert.Contains(t, string(linked), module+"/internal/seam\n")
	assert.NotContains(t, string(linked), module+"/internal/seam/rig")
}
