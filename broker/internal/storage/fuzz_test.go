package storage

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzLists(f *testing.F) {
	f.Add(appendList(nil, []abort{{}, {}}))
	f.Add([]byte{0xff, 0xff, 0xff, 0xff})
	f.Fuzz(func(t *testing.T, content []byte) {
		readProducers(&body{rest: content})
		aborts := &body{rest: content}
		if list := readList[abort](aborts); aborts.err == nil {
			require.Equal(t, content[:len(content)-len(aborts.rest)], appendList(nil, list))
		}
	})
}
