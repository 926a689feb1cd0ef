// Package interop tries balsa with real peers. It runs the commands of the README and the manual as
// they are written, compares balsa's answers with Apache Kafka's, and administers a cluster with
// Kafka's tools and four clients. It needs kcat, curl, openssl, PostgreSQL, a JDK (17 or later), Maven, and Python with venv.
package interop

import (
	"errors"
	"testing"

	"github.com/balsa/balsa/test/internal/kafka"
	"github.com/balsa/balsa/test/internal/netns"
	"github.com/balsa/balsa/test/internal/python"
)

// TestMain runs the tests where the README's ports are free.
func TestMain(m *testing.M) {
	netns.Main(m, func() error { return errors.Join(kafka.Fetch(), python.Fetch(), fetchExampleModules()) })
}
