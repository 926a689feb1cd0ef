package cli

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
)

// provenance is what the go command has recorded of a build. No linker flag sets any of it, so it cannot
// disagree with "go version -m".
type provenance struct {
	Version string `json:"version"`
	// Commit, CommitTime and Modified are known only of a build in a clone.
	Commit     string `json:"commit,omitempty"`
	CommitTime string `json:"commit_time,omitempty"`
	Modified   *bool  `json:"modified,omitempty"`
	Go         string `json:"go"`
	Platform   string `json:"platform"`
}

func thisBuild() provenance {
	build, ok := debug.ReadBuildInfo()
	if !ok {
		build = new(debug.BuildInfo)
	}
	return provenanceOf(build)
}

func provenanceOf(build *debug.BuildInfo) provenance {
	p := provenance{Version: cmp.Or(build.Main.Version, "(devel)"), Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	for _, setting := range build.Settings {
		switch setting.Key {
		case "vcs.revision":
			p.Commit = setting.Value
		case "vcs.time":
			p.CommitTime = setting.Value
		case "vcs.modified":
			p.Modified = new(setting.Value == "true")
		}
	}
	return p
}

// String begins with the line that --version prints.
func (p provenance) String() string {
	lines := []string{"balsa version " + p.Version}
	if p.Commit != "" {
		commit := fmt.Sprintf("commit %s of %s", p.Commit, p.CommitTime)
		if p.Modified != nil && *p.Modified {
			commit += ", with changes that were not committed"
		}
		lines = append(lines, commit)
	}
	return strings.Join(append(lines, fmt.Sprintf("built with %s for %s", p.Go, p.Platform)), "\n")
}

func versionCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "version",
		Short: "Show what this program was built from",
		Long: `Show this program's version, and its commit if it was built in a clone. It asks no cluster.

The version is a tag, or else Go's pseudo-version of the commit. It ends in "+dirty" if the clone had other
changes, and is "(devel)" if the go command recorded none, as with "go run" or -buildvcs=false.`,
		Example: `  balsa version
  balsa version --json`,
		Args:              arguments(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	asJSON := command.Flags().Bool("json", false, "print JSON")
	command.RunE = func(*cobra.Command, []string) error {
		if *asJSON {
			return printJSON(command.OutOrStdout(), thisBuild())
		}
		return say(command, "%s", thisBuild())
	}
	return command
}
