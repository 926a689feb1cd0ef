package storage

import (
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlyAnUnreadLogLeavesMemoryAndIsThenVerified(t *testing.T) {
	for _, read := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t)
			defer r.stop()
			for range 10 {
				r.add(plain(1, "key="+strings.Repeat("v", keptBytes/8)))
			}
			if read {
				r.all()
			}
			r.writeBack()
			r.flip(r.segmentPath(0, ".log"), 1000, 1)
			_, err := r.Read(0, 1, 1, true)
			if read {
				require.NoError(t, err, "what is fresh is trusted")
			} else {
				assert.ErrorAs(t, err, new(*damageError))
			}
		})
	}
}
