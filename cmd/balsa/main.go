// Command balsa runs the nodes of a Kafka-compatible cluster, and administers and inspects one.
package main

import (
	"context"
	"os"

	"github.com/balsa/balsa/internal/cli"
)

func main() {
	os.Exit(cli.Main(context.Background(), os.Args[1:], os.Stdout, os.Stderr))
}
