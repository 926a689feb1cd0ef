// Package kafka gets Apache Kafka's jars, and runs its servers and tools. It needs Java 17 and Maven.
package kafka

import (
	"crypto/sha256"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

//go:embed pom.xml
var pom []byte

// jars is where Fetch keeps the jars. A change to their list gives a new place.
func jars() string {
	cache, err := os.UserCacheDir()
	if err != nil {
		cache = os.TempDir()
	}
	sum := sha256.Sum256(pom)
	return filepath.Join(cache, "balsa-test", fmt.Sprintf("kafka-%x", sum[:6]))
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
	if err := os.WriteFile(filepath.Join(work, "pom.xml"), pom, 0o600); err != nil {
		return err
	}
	maven := exec.Command("mvn", "-q", "-B", "dependency:copy-dependencies", "-DoutputDirectory=jars")
	maven.Dir = work
	if output, err := maven.CombinedOutput(); err != nil {
		return fmt.Errorf("getting Kafka's jars with Maven: %w\n%s", err, output)
	}
	return os.Rename(filepath.Join(work, "jars"), jars())
}

// Java returns a command that runs one of Kafka's main classes, or a source file that uses its jars.
// The JVM is set to start soon and stay small, which does not suit a benchmark.
func Java(main string, args ...string) *exec.Cmd {
	return exec.Command("java", append([]string{
		"-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", filepath.Join(jars(), "*"), main,
	}, args...)...)
}
