package trial

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/test/faults/check"
	"github.com/balsa/balsa/test/internal/netns"
	"github.com/balsa/balsa/test/internal/procs"
)

var (
	firstSeed = flag.Uint64("seed", 0, "the first seed; 0 draws one")
	seedCount = flag.Uint64("seeds", 3, "how many seeds in a row to try")
	jobs      = flag.Int("jobs", 3, "how many trials run at once, up to 200")
	only      = flag.String("faults", "", "use these faults, with commas between, in place of each seed's own")
	keep      = flag.Bool("keep", false, "keep the files of a clean trial too")
)

func TestMain(m *testing.M) { netns.Main(m, procs.FetchModules) }

func startingSeed() uint64 { return cmp.Or(*firstSeed, 1+rand.Uint64N(1_000_000_000)) }

func TestSeeds(t *testing.T) {
	require.True(t, *jobs >= 1 && *jobs <= 200, "-jobs must be from 1 to 200")
	first, chosen := startingSeed(), faultsNamed(t, *only)
	binary, subnets := procs.Build(t, "-tags=faults"), make(chan byte, *jobs)
	for subnet := range *jobs {
		subnets <- byte(subnet)
	}
	var trials sync.WaitGroup
	for seed := first; seed < first+*seedCount; seed++ {
		p, subnet := newPlan(seed), <-subnets
		if chosen != nil {
			p = p.with(chosen...)
		}
		trials.Go(func() {
			defer func() { subnets <- subnet }()
			t.Run(fmt.Sprint(seed), func(t *testing.T) { requireClean(t, binary, subnet, p, once) })
		})
	}
	trials.Wait()
}

func faultsNamed(t *testing.T, list string) (chosen []*fault) {
	var names []string
	for _, f := range faults {
		names = append(names, f.name)
	}
	for name := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' }) {
		i := slices.Index(names, name)
		require.GreaterOrEqual(t, i, 0, "-faults has %q, which is none of %s", name, strings.Join(names, ", "))
		chosen = append(chosen, faults[i])
	}
	return chosen
}

// try runs a trial, and returns the folder that has all of it, with the account of what it broke.
func try(t *testing.T, binary string, subnet byte, p plan, play func(context.Context, *trial) error) (dir, text string, broken []check.Violation) {
	t.Log(p)
	dir, err := os.MkdirTemp("", fmt.Sprintf("balsa-trial-%d-", p.seed)) //nolint:usetesting // it outlasts a test that fails
	require.NoError(t, err)
	h, broken, err := run(stage{t, binary, dir, subnet}, p, play)
	if h != nil {
		t.Log(tally(h))
		if len(broken) > 0 {
			text = account(p, h, broken)
		}
		require.NoError(t, preserve(dir, h, text))
	}
	require.NoError(t, err, "the trial itself has failed; see %s", dir)
	return dir, text, broken
}

func requireClean(t *testing.T, binary string, subnet byte, p plan, play func(context.Context, *trial) error) {
	dir, text, broken := try(t, binary, subnet, p, play)
	if len(broken) > 0 {
		t.Fatalf("%s\nThe history, the logs and the disks are in %s.", text, dir)
	}
	discard(t, dir)
}

func discard(t *testing.T, dir string) {
	if *keep {
		t.Log("its files are in", dir)
	} else {
		require.NoError(t, os.RemoveAll(dir))
	}
}
