// Command dist builds the archives of a release, and their checksums. Run it at the top of a clone:
//
//	go run ./deploy/dist -o dist linux/amd64 darwin/arm64
//
// The same commit and the same release of Go give the same bytes, on any machine and in any directory.
package main

import (
	"crypto/sha256"
	"debug/buildinfo"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

func main() {
	log.SetFlags(0)
	out := flag.String("o", "dist", "the `DIRECTORY` for the archives")
	flag.Parse()
	if err := run(*out, flag.Args()); err != nil {
		log.Fatal("dist: ", err)
	}
}

func run(out string, targets []string) error {
	if len(targets) == 0 {
		return errors.New("name at least one target, such as linux/amd64")
	}
	scratch, err := os.MkdirTemp("", "balsa-dist-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(scratch) }()

	// Nothing is written until all are built, since a new file in the clone would make the later ones dirty.
	archives := map[string][]byte{}
	var sums []byte
	for _, text := range targets {
		system, arch, found := strings.Cut(text, "/")
		if !found {
			return fmt.Errorf("a target is SYSTEM/ARCHITECTURE, such as linux/amd64, and got %q", text)
		}
		name, archive, err := target{system, arch}.build(filepath.Join(scratch, "balsa"))
		if err != nil {
			return fmt.Errorf("%s: %w", text, err)
		}
		log.Print("built ", name)
		archives[name], sums = archive, fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(archive), name)
	}
	archives["SHA256SUMS"] = sums
	if err := os.MkdirAll(out, 0o777); err != nil {
		return err
	}
	for name, content := range archives {
		if err := os.WriteFile(filepath.Join(out, name), content, 0o666); err != nil {
			return err
		}
	}
	return nil
}

const mainPackage = "./cmd/balsa"

type target struct{ system, arch string }

// goCommand runs the go command with each setting fixed by which a caller's environment could change the program.
// GOFLAGS is not empty, because an empty variable yields to what "go env -w" has stored.
func (t target) goCommand(args ...string) (string, error) {
	command := exec.Command("go", args...)
	command.Env = append(os.Environ(), "GOOS="+t.system, "GOARCH="+t.arch, "CGO_ENABLED=0",
		"GOAMD64=v1", "GOARM64=v8.0", "GOFIPS140=off", "GOEXPERIMENT=", "GOWORK=off", "GOFLAGS=-mod=readonly")
	command.Stderr = os.Stderr
	output, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("go %s: %w", args[0], err)
	}
	return strings.TrimSpace(string(output)), nil
}

func (t target) build(binary string) (name string, archive []byte, err error) {
	if _, err := t.goCommand("build", "-trimpath", "-buildvcs=true", "-ldflags=-s -w", "-o", binary, mainPackage); err != nil {
		return "", nil, err
	}
	version, committed, err := stamp(binary)
	if err != nil {
		return "", nil, err
	}
	files, err := t.licences()
	if err != nil {
		return "", nil, err
	}
	for name, path := range map[string]string{"balsa": binary, "LICENSE": "LICENSE", "README.md": "README.md"} {
		if files[name], err = os.ReadFile(path); err != nil {
			return "", nil, err
		}
	}
	top := strings.Join([]string{"balsa", version, t.system, t.arch}, "_")
	archive, err = pack(top, files, committed)
	return top + ".tar.gz", archive, err
}

// stamp returns the version that a program will report, so that its archive cannot be named otherwise.
func stamp(binary string) (version string, committed time.Time, err error) {
	build, err := buildinfo.ReadFile(binary)
	if err != nil {
		return "", time.Time{}, err
	}
	for _, setting := range build.Settings {
		if setting.Key == "vcs.time" {
			committed, err = time.Parse(time.RFC3339, setting.Value)
			return build.Main.Version, committed, err
		}
	}
	return "", time.Time{}, errors.New("the go command found no commit to take the version from; build in a git clone")
}
