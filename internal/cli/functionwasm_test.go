package cli

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/internal/testmain"
)

// building keeps builds apart: with Go's cache empty, each would compile the standard library for Wasm.
var building sync.Mutex

func buildModule(t *testing.T, dir string) string {
	building.Lock()
	defer building.Unlock()
	module := filepath.Join(t.TempDir(), "out.wasm")
	succeed(t, "function build -o", module, dir)
	return module
}

// These share a worker, which compiles the module once.
func TestLongModules(t *testing.T) {
	testmain.NeedsLong(t, "it builds a Wasm module, and starts it dozens of times")
	t.Parallel()
	// The menagerie does as each record says.
	module, shared := buildModule(t, "../../function/testdata/menagerie"), newFarm(t, 1)
	create := func(t *testing.T, name, options string) farm {
		f := shared.in(t)
		f.do("topic create " + name)
		f.do(fmt.Sprintf("function create %s --input %[1]s --output %[1]s.out --wasm %s %s", name, module, options))
		return f
	}

	t.Run("one that misbehaves is stopped, and its record is a dead letter", func(t *testing.T) {
		f := create(t, "wild", "--dead-letter failed --retries 1 --backoff 1ms --record-timeout 2s --memory 32MiB")
		complaints := [][2]string{
			{"panic", "panic: on purpose"}, {"loop", "it has taken longer than 2s, and was stopped"}, {"hog", "it has used up its 32 MiB of memory"},
			{"exit", "it has exited with status 3"}, {"flood", "it has used up its 32 MiB of memory"}, {"fail \x1b[2J", `\x1b[2J`},
			{"publish nowhere", "there is no topic nowhere"}, {"publish __consumer_offsets", "that topic is the cluster's own"},
			{"future", "later than the message.timestamp.after.max.ms of wild.out allows"},
		}
		for _, c := range complaints {
			f.refuse(c[1], "function trigger wild --timeout 1m", c[0])
			assert.Contains(t, f.do("function status wild"), c[1])
			assert.Contains(t, f.do("function logs wild"), c[1])
		}
		assert.Contains(t, f.do("function logs wild"), "main.obey", "the stack of the panic")

		// In the midst of a batch, too, the blame falls on the right record.
		f.produce("wild", "a\nb\npanic\nc\nexit\nflaky\nd\nloop\ne\n")
		f.await("^a\nb\nc\nat last\nd\ne\n$", "consume wild.out")
		assert.Regexp(t, "^panic\nloop\nhog\n(?s:.*)\npanic\nexit\nloop\n$", f.do("consume failed"))
		assert.Regexp(t, `orders +counter +- +6\n`, f.do("function state wild"), "a failure leaves no trace in the state")
		now := f.status("function wild").Instances[0]
		assert.Equal(t, []any{"running", int64(len(complaints) + 3), int64(0)}, []any{now.Status, now.DeadLetters, now.Restarts})
		assert.NotContains(t, f.Log(), "level=ERROR")
	})

	t.Run("without a dead-letter topic a record holds up the rest, until an update", func(t *testing.T) {
		f := create(t, "patient", "--backoff 1ms")
		f.produce("patient", "a\nfail never\nb\n")
		f.await("(?s)failing.*offset 1 of patient/0 has failed, at attempt ([4-9]|\\d\\d+): never", "function status patient")
		assert.Equal(t, "a\n", f.do("consume patient.out"))
		f.do("function update patient --config mode=pass")
		f.await("^a\nfail never\nb\n$", "consume patient.out")
	})

	t.Run("at most once a record is dropped", func(t *testing.T) {
		f := create(t, "hasty", "--guarantee at-most-once")
		f.produce("hasty", "flaky\nb\n")
		f.await("^b\n$", "consume hasty.out")
		assert.EqualValues(t, 1, f.status("function hasty").Instances[0].Dropped)
	})

	t.Run("the context", func(t *testing.T) {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		defer listener.Close()
		secret := shared.in(t).write("ANONYMOUS/token", "hunter2\n")
		f := create(t, "tame", "--guarantee effectively-once --secret token=token --config colour=red --config address="+listener.Addr().String())
		assert.Equal(t, "tame 0/1 red hunter2\n", f.do("function trigger tame", "context here"))
		assert.Regexp(t, `WARN +\[0\] noted text=here`, f.do("function logs tame"))
		assert.Contains(t, f.do("function status tame"), "has observed size: count 1, sum 2.5, last 2.5")
		assert.NotContains(t, f.do("image dump")+f.do("function status tame"), "hunter2")
		assert.Equal(t, "true true 0\n", f.do("function trigger tame", "reach "+secret), "no files, network or environment")

		f.do("topic create aside")
		f.produce("tame", "k:publish aside\nk:put apple\nj:put pear\nj:delete\n", "--key-separator=:")
		f.await("^published\n$", "consume aside")
		f.await(`^KEY.*\nk +value +0 +apple\norders +counter +- +6\n$`, "function state tame")
		f.do("function stop tame")
		f.do("function start tame")
		assert.Equal(t, "apple\n", f.do("function trigger tame get --key k"))
		assert.JSONEq(t, `[{"kind":"counter","key":"orders","value":null,"count":7}]`, f.do("function state tame orders --json"))
		f.refuse(`has nothing under the key "j"`, "function state tame j")
	})

	t.Run("the state follows its partitions to other instances", func(t *testing.T) {
		f := shared.in(t)
		f.do("topic create text --partitions 3")
		f.do("function create count --input text --output counts --guarantee effectively-once --config mode=count --wasm", module)
		for round, parallelism := range []string{"3", "2", "1"} {
			for partition := range 3 {
				f.produce("text", "to be or not to be\n", fmt.Sprint("--partition=", partition))
			}
			f.do("function update count --parallelism", parallelism)
			f.await(fmt.Sprintf(`be +counter +- +%d\n`, 6*(round+1)), "function state count be")
		}
		f.await(`^(\d\n){54}$`, "consume counts --isolation read_committed")
	})

	t.Run("a connector carries a function", func(t *testing.T) {
		f := shared.in(t)
		f.write("text.log", "a b a\n")
		f.do("source create words --connector file --option path=text.log --output words --config mode=count --wasm", module)
		f.do("sink create tally --connector file --option path=tally.log --input words --config mode=count --wasm", module)
		f.await(`\n1 +counter +- +2\n2 +counter +- +1\n`, "sink state tally")
		text, err := os.ReadFile(filepath.Join(f.dir, "tally.log"))
		require.NoError(t, err)
		assert.Equal(t, "1\n2\n1\n", string(text))
	})
}

func TestLongTheStarterPassesItsTestAndBuilds(t *testing.T) {
	testmain.NeedsLong(t, "it builds a Wasm module")
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "my function")
	fail(t, "--sdk must be the top of balsa's source", "function init --sdk .", dir)
	succeed(t, "function init --sdk ../..", dir)
	fail(t, "is not empty", "function init", dir)
	output, err := exec.Command("go", "-C", dir, "test").CombinedOutput()
	require.NoError(t, err, "%s", output)
	buildModule(t, dir)

	require.NoError(t, os.WriteFile(filepath.Join(dir, "more.go"), []byte("package main\nvar x int = nil\n"), 0o600))
	fail(t, "more.go:2", "function build -o", filepath.Join(dir, "out.wasm"), dir)
	fail(t, "is no directory", "function build", filepath.Join(dir, "nope"))
	pinned, err := starterRequirements("v1.2.3", "")
	require.NoError(t, err)
	assert.True(t, strings.HasSuffix(pinned, "balsa v1.2.3\n"), pinned)
}
