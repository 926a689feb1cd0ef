package session

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/broker/internal/coordinator/machine"
	"github.com/balsa/balsa/broker/internal/coordinator/machinetest"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/pb/sessionpb"
)

// rig is a machine with the session "d", and a log that is always compacted.
type rig struct {
	*Machine
	t   *testing.T
	log map[string][]byte
}

func newRig(t *testing.T) *rig {
	r := &rig{New(), t, map[string][]byte{}}
	r.Now = time.Unix(1000, 0)
	r.register(1)
	return r
}

func (r *rig) register(epoch int64) {
	b := image.NewBuilder(image.Empty())
	b.Put(image.Broker{ID: 1, Epoch: epoch})
	r.Image = b.Build(image.MetadataProvenance{})
}

func (r *rig) failOver() {
	for _, record := range slices.Concat(r.Take()...) {
		if r.log[string(record.Key)] = record.Value; record.Value == nil {
			delete(r.log, string(record.Key))
		}
	}
	next := New()
	next.Now, next.Image = r.Now, r.Image
	for _, key := range slices.Backward(slices.Sorted(maps.Keys(r.log))) {
		require.NoError(r.t, next.Replay(machine.Record{Key: []byte(key), Value: r.log[key]}, -1))
	}
	require.Equal(r.t, r.bytes, next.bytes)
	r.Machine = next
	r.Loaded()
}

func (r *rig) pass(seconds int) {
	r.Now = r.Now.Add(time.Duration(seconds) * time.Second)
	r.Tick()
}

func (r *rig) claim(lease uint64, expiry, willDelay uint32, clean bool) string {
	response, err := r.Claim(&nodepb.ClaimSessionRequest{Id: "d", Clean: clean, Head: &sessionpb.Head{
		Lease: lease, Broker: 1, BrokerEpoch: 1, ExpirySeconds: expiry, Will: &sessionpb.Will{DelaySeconds: willDelay},
	}})
	switch {
	case err != nil:
		return machinetest.Code(err)
	case response.Holder != nil:
		return fmt.Sprint("held by ", response.Holder.Lease)
	}
	return fmt.Sprintf("%t %s", response.Resumed, response.Progress)
}

func (r *rig) store(lease, revision uint64, progress string) error {
	return r.Store(&nodepb.StoreSessionRequest{Id: "d", Lease: lease, Revision: revision, Progress: []byte(progress)})
}

func (r *rig) leave(lease uint64, expiry uint32) {
	require.NoError(r.t, r.Store(&nodepb.StoreSessionRequest{Id: "d", Lease: lease, Revision: math.MaxUint64, Release: true, ExpirySeconds: expiry}))
}

func TestOnlyTheHolderStoresAndOnlyForwards(t *testing.T) {
	r := newRig(t)
	assert.Equal(t, "false ", r.claim(1, 60, 10, false))
	assert.Equal(t, "false ", r.claim(1, 60, 10, false), "a repeat")
	require.NoError(t, r.store(1, 2, "new"))
	require.NoError(t, r.store(1, 1, "late"))
	r.failOver()
	assert.Equal(t, "held by 1", r.claim(2, 60, 10, false))
	r.leave(1, 60)
	assert.Equal(t, "true new", r.claim(2, 60, 10, false))
	require.ErrorIs(t, r.store(1, 3, "stale"), errOver)
	r.pass(100)
	assert.Empty(t, r.TakeWills(), "it came back within the delay")
}

func TestAWillAndAnExpiryOutlastTheirCoordinator(t *testing.T) {
	r := newRig(t)
	r.claim(1, 60, 10, false)
	require.NoError(t, r.store(1, 1, "x"))
	r.register(2)
	r.failOver()
	r.pass(9)
	r.failOver()
	assert.Empty(t, r.TakeWills())
	r.pass(1)
	assert.Len(t, r.TakeWills(), 1)
	r.failOver()
	require.Len(t, r.TakeWills(), 1, "it was not seen to be written")
	r.Fired("d")
	r.pass(49)
	r.failOver()
	assert.Empty(t, r.TakeWills())
	assert.Len(t, r.log, 2)
	r.pass(1)
	r.failOver()
	assert.Empty(t, r.log)
}

func TestACleanStartWaitsForTheWill(t *testing.T) {
	r := newRig(t)
	r.claim(1, math.MaxUint32, 3600, false)
	require.NoError(t, r.store(1, 1, "x"))
	r.leave(1, math.MaxUint32)
	assert.Equal(t, "CONCURRENT_TRANSACTIONS", r.claim(2, 0, 0, true))
	require.Len(t, r.TakeWills(), 1)
	r.Fired("d")
	assert.Equal(t, "false ", r.claim(2, 0, 0, true))
}

func TestThereIsRoomForSoManySessions(t *testing.T) {
	r := newRig(t)
	for i := range machine.MaxIDs {
		r.sessions[fmt.Sprint(i)] = nil
	}
	assert.Equal(t, "POLICY_VIOLATION", r.claim(1, 0, 0, false))
}

func FuzzReplay(f *testing.F) {
	f.Add([]byte("\x01\x00d"), []byte("\x09\x01\x00\x00\x00\x00\x00\x00\x00"))
	f.Add([]byte("\x01\x02d"), []byte("no head"))
	f.Add([]byte("\x02\x00d"), []byte{})
	f.Fuzz(func(t *testing.T, key, value []byte) {
		r := newRig(t)
		if r.Replay(machine.Record{Key: key, Value: value}, -1) == nil {
			require.EqualValues(t, formatVersion, key[0])
			r.Loaded()
			r.pass(1000)
		}
	})
}

func TestAFullCoordinatorKeepsItsSessionsWorking(t *testing.T) {
	r := newRig(t)
	r.claim(1, 60, 60, false)
	r.bytes = maxBytes
	_, err := r.Claim(&nodepb.ClaimSessionRequest{Id: "new", Head: &sessionpb.Head{Lease: 2, Broker: 1, BrokerEpoch: 1}})
	require.ErrorIs(t, err, errFull)
	require.ErrorIs(t, r.Store(&nodepb.StoreSessionRequest{Id: "d", Lease: 1, Revision: 1, Subscriptions: []byte("more")}), errFull)
	require.ErrorIs(t, r.store(1, 2, strings.Repeat("x", usualProgressBytes+1)), errFull)
	require.NoError(t, r.store(1, 3, strings.Repeat("x", usualProgressBytes)))
	r.leave(1, 60)
	resumed, err := r.Claim(&nodepb.ClaimSessionRequest{Id: "d", Head: &sessionpb.Head{Lease: 3, Broker: 1, BrokerEpoch: 1}})
	require.NoError(t, err)
	require.True(t, resumed.Resumed)
}

func TestAKeyOfALaterReleaseIsRefused(t *testing.T) {
	for _, key := range []string{"\x02\x00d", "\x01\x03d"} {
		require.ErrorContains(t, New().Replay(machine.Record{Key: []byte(key), Value: []byte{}}, -1), "no format that this release knows")
	}
}
