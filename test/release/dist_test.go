package release

import (
	"debug/buildinfo"
	"debug/elf"
	"debug/macho"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/test/internal/manual"
)

func TestDistBuildsEveryTarget(t *testing.T) {
	s := repository(t)
	s.Run("make dist")
	assert.Empty(t, s.Run("git status --porcelain"))
	assert.Equal(t, 4, strings.Count(s.Run("cd dist && sha256sum --check --strict SHA256SUMS"), ": OK\n"))

	for target, machine := range map[string]any{
		"linux_amd64": elf.EM_X86_64, "linux_arm64": elf.EM_AARCH64, "darwin_amd64": macho.CpuAmd64, "darwin_arm64": macho.CpuArm64,
	} {
		name := "balsa_" + tag + "_" + target
		s.Run("cd dist && tar -xzf " + name + ".tar.gz")
		assert.Equal(t, []string{"LICENSE", "README.md", "balsa", "licenses"}, strings.Fields(s.Run("LC_ALL=C ls dist/"+name)))
		dir := filepath.Join(s.Dir, "dist", name)
		assert.Equal(t, machine, machineOf(t, filepath.Join(dir, "balsa")))

		build, err := buildinfo.ReadFile(filepath.Join(dir, "balsa"))
		require.NoError(t, err)
		assert.Equal(t, tag, build.Main.Version)
		assert.FileExists(t, filepath.Join(dir, "licenses/go/LICENSE"))
		require.NotEmpty(t, build.Deps)
		for _, linked := range build.Deps {
			assert.Contains(t, read(t, dir, "licenses/README"), "\n"+linked.Path+"@"+linked.Version+"\n")
			terms, err := filepath.Glob(filepath.Join(dir, "licenses", linked.Path, "[LC][IO][CP]*"))
			require.NoError(t, err)
			assert.NotEmpty(t, terms, "%s has no LICENSE or COPYING", linked.Path)
		}
	}
}

// machineOf returns the processor that a program is for, and insists that it needs no library but macOS's own.
func machineOf(t *testing.T, path string) any {
	if program, err := elf.Open(path); err == nil {
		defer program.Close()
		for _, segment := range program.Progs {
			assert.NotContains(t, []elf.ProgType{elf.PT_INTERP, elf.PT_DYNAMIC}, segment.Type)
		}
		return program.Machine
	}
	program, err := macho.Open(path)
	require.NoError(t, err)
	defer program.Close()
	libraries, err := program.ImportedLibraries()
	require.NoError(t, err)
	for _, library := range libraries {
		assert.Regexp(t, `^/(usr/lib|System/Library)/`, library)
	}
	return program.Cpu
}

func TestDistIsReproducible(t *testing.T) {
	first, second := repository(t), &manual.Shell{T: t, Dir: t.TempDir()}
	const build = "make dist TARGETS=linux/amd64"
	first.Run(build)
	second.Export("TZ=Asia/Tokyo", "GOFLAGS=-tags=faults -buildvcs=false")
	second.Run("umask 077 && git clone -q '" + first.Dir + "' . && " + build)
	assert.Contains(t, read(t, first.Dir, "dist/SHA256SUMS"), "  balsa_"+tag+"_linux_amd64.tar.gz\n")
	assert.Equal(t, read(t, first.Dir, "dist/SHA256SUMS"), read(t, second.Dir, "dist/SHA256SUMS"))

	second.Run("echo >> README.md && " + build)
	assert.Equal(t, []string{"SHA256SUMS", "balsa_" + tag + "+dirty_linux_amd64.tar.gz"}, strings.Fields(second.Run("LC_ALL=C ls dist")))
}
