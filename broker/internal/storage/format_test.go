package storage

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/internal/batch"
)

// dump has a line for each file under a folder, with its bytes.
func (r *rig) dump(folder string) string {
	var lines strings.Builder
	for _, entry := range must(r.disk.List(folder)) {
		if path := filepath.Join(folder, entry.Name); entry.IsDir {
			lines.WriteString(r.dump(path))
		} else {
			fmt.Fprintf(&lines, "%s %x\n", filepath.ToSlash(path), r.content(path))
		}
	}
	return lines.String()
}

// If this fails, the format has changed. Raise its version, and keep a test that these files are still read.
func TestVersion1IsPinned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // for its clock
		r := newRig(t, compacted, func(s *Settings) { s.IndexInterval = 0 })
		r.commit("a=1", "a=2")
		r.lead(4)
		r.add(sequenced(7, 1, 5, "a=3", "b"))
		r.enlist(8, "d=1")
		r.finish(8, batch.Aborted)
		r.commit("c=1")
		r.configure(merging)
		r.compact()
		require.NoError(t, r.MoveStart(4, 1))
		r.configure(compacted)
		r.enlist(8, "e=1")
		r.finish(8, batch.Aborted)
		r.enlist(9, "f=1")
		r.configure(merging)
		r.finish(9, batch.Aborted)
		r.commitAll()
		r.reopen()
		require.Equal(t, string(must(os.ReadFile("testdata/version1.txt"))), r.dump(dataDir))
		require.Equal(t, []string{"a=3", "b=", "c=1"}, r.readCommitted(1, 1000))
	})
}
