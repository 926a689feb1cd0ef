//go:build !wasip1

package function

import (
	"fmt"
	"os"
)

// Run is a function's main, and never returns. Outside WebAssembly it only says how to build the program.
func Run(f Func) {
	_ = f
	fmt.Fprintln(os.Stderr, `This is a function for balsa. Build it with "balsa function build", and run it with "balsa function create" or "localrun".`)
	os.Exit(2)
}
