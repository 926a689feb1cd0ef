package store

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func residentKiB(t *testing.T, s *Store) int {
	maps, err := os.ReadFile("/proc/self/smaps")
	require.NoError(t, err)
	found := regexp.MustCompile(`(?s)` + regexp.QuoteMeta(filepath.Join(s.dir, dbName)) + `\n.*?\nRss: +(\d+)`).FindSubmatch(maps)
	require.NotNil(t, found)
	size, err := strconv.Atoi(string(found[1]))
	require.NoError(t, err)
	return size
}

func TestOldEntriesDoNotStayResident(t *testing.T) {
	s := create(t)
	fill(t, s, 1, 64, 1, 64<<10)
	readAll := func() {
		for index := range uint64(63) {
			require.NoError(t, s.GetLog(index+2, new(raft.Log)))
		}
	}
	readAll()
	require.Greater(t, residentKiB(t, s), 4000)
	require.NoError(t, s.DeleteRange(1, 1))
	assert.Less(t, residentKiB(t, s), 100)
	readAll()
}
