// Package kafka gets Apache Kafka's jars, and runs its servers and tools. It needs Java 17 and Maven.
package kafka

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
)

// pinned is the release that pom.xml lists.
const pinned = "4.4.0"

//go:embed pom.xml
var pinnedPOM []byte

// Version is the release of Kafka that is run. The variable BALSA_TEST_KAFKA names another than the pinned
// one, for a test that can do with it.
func Version() string { return cmp.Or(os.Getenv("BALSA_TEST_KAFKA"), pinned) }

func pom() []byte { return bytes.ReplaceAll(pinnedPOM, []byte(pinned), []byte(Version())) }

// CacheDir is for what outlasts a run. It exists after Fetch.
func CacheDir() string {
	cache, err := os.UserCacheDir()
	if err != nil {
		cache = os.TempDir()
	}
	return filepath.Join(cache, "balsa-test")
}

// jars is where Fetch keeps the jars. A change to their list gives a new place.
func jars() string {
	sum := sha256.Sum256(pom())
	return filepath.Join(CacheDir(), fmt.Sprintf("kafka-%x", sum[:6]))
}

// Fetch downloads the jars with Maven, unless an earlier run has.
func Fetch() error {
	if _, err := os.Stat(jars()); err == nil {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(jars()), 0o755); err != nil {
		return err
	}
	work, err := os.MkdirTemp(filepath.Dir(jars()), "fetch-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(work) }() // at worst it stays in the cache
	if err := os.WriteFile(filepath.Join(work, "pom.xml"), pom(), 0o600); err != nil {
		return err
	}
	maven := exec.Command("mvn", "-q", "-B", "dependency:copy-dependencies", "-DoutputDirectory=jars")
	maven.Dir = work
	if output, err := maven.CombinedOutput(); err != nil {
		return fmt.Errorf("getting Kafka's jars with Maven: %w\n%s", err, output)
	}
	if err := os.Rename(filepath.Join(work, "jars"), jars()); !errors.Is(err, fs.ErrExist) { // or another run was quicker
		return err
	}
	return nil
}

// Java returns a command that runs one of Kafka's main classes, or a source file that uses its jars.
// The JVM is set to start soon and stay small, which does not suit a benchmark.
func Java(main string, args ...string) *exec.Cmd {
	return java(filepath.Join(jars(), "*"), main, args)
}

// Classes is a folder for classes that use Kafka's jars.
type Classes string

// Compile adds the classes of a source file.
func (c Classes) Compile(source string) error {
	javac := exec.Command("javac", "-J-XX:TieredStopAtLevel=1", "-J-XX:+UseSerialGC", "-proc:none", "-cp", c.path(), "-d", string(c), source)
	if output, err := javac.CombinedOutput(); err != nil {
		return fmt.Errorf("compiling %s: %w\n%s", source, err, output)
	}
	return nil
}

// Java is [Java] with these classes beside Kafka's.
func (c Classes) Java(main string, args ...string) *exec.Cmd { return java(c.path(), main, args) }

func (c Classes) path() string {
	return filepath.Join(jars(), "*") + string(filepath.ListSeparator) + string(c)
}

func java(classPath, main string, args []string) *exec.Cmd {
	return exec.Command("java", append([]string{"-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", classPath, main}, args...)...)
}
