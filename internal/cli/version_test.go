package cli

import (
	"runtime"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestVersionAgreesWithItsFlagAndItsJSON(t *testing.T) {
	t.Parallel()
	flag, told := succeed(t, "--version"), decode[provenance](t, succeed(t, "version --json"))
	assert.Equal(t, "balsa version "+told.Version+"\n", flag)
	assert.True(t, strings.HasPrefix(succeed(t, "version"), flag))
	assert.Equal(t, runtime.Version(), told.Go)
	fail(t, `unexpected argument "now"`, "version now")
}

func TestVersionClaimsOnlyWhatWasRecorded(t *testing.T) {
	t.Parallel()
	assert.Regexp(t, `^balsa version \(devel\)\nbuilt with [^\n]+$`, provenanceOf(new(debug.BuildInfo)).String())
	for modified, want := range map[string]string{"false": "", "true": ", with changes that were not committed"} {
		told := provenanceOf(&debug.BuildInfo{Main: debug.Module{Version: "v1.2.3"}, Settings: []debug.BuildSetting{
			{Key: "vcs.revision", Value: "abc"}, {Key: "vcs.time", Value: "2027-01-15T12:04:31Z"}, {Key: "vcs.modified", Value: modified},
		}})
		assert.Contains(t, told.String(), "balsa version v1.2.3\ncommit abc of 2027-01-15T12:04:31Z"+want+"\nbuilt with ")
	}
}
