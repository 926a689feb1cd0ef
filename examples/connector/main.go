// Command balsa-sample is a connector for balsa: a source that counts, and a sink that keeps a file for each key.
package main

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/balsa/balsa/function"
	"github.com/balsa/balsa/function/plugin"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "This is a connector for balsa. Install it with sample.yaml, whose args must be one folder for the sink to write in.")
		os.Exit(2)
	}
	plugin.Serve(plugin.Connectors{Source: new(counter), Sink: &folder{top: os.Args[1]}})
}

// refuseOthers fails for an option that is not among those known, which is likely a misspelling.
func refuseOthers(setup function.Setup, known ...string) error {
	for key := range setup.Options {
		if !slices.Contains(known, key) {
			return fmt.Errorf("it has no option %.100q; it has %s", key, strings.Join(known, ", "))
		}
	}
	return nil
}
