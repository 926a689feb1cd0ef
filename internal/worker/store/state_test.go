package store

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAKeyOfALaterReleaseIsRefused(t *testing.T) {
	var seen []Key
	visit := func(key Key, _ []byte) error {
		seen = append(seen, key)
		return nil
	}
	key := Key{Counter, 3, "orders"}
	record := key.Record("state", CountBytes(1))
	require.NoError(t, visitRecord(record, visit))
	record.Key[0]++
	require.ErrorContains(t, visitRecord(record, visit), "partition 3 of state is in no format that this release knows")
	assert.Equal(t, []Key{key}, seen)
}
