package batch

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/pb/nodepb"
)

// Which error each bad batch gets is held to Kafka by the oracle test.

func lax() *Rules {
	return &Rules{MaxBytes: math.MaxInt32, MaxRecordBytes: math.MaxInt32, BeforeMs: math.MaxInt64, AfterMs: math.MaxInt64}
}

func codeOf(t testing.TB, err error) *kerr.Error {
	refusal, ok := errors.AsType[*nodepb.Error](err)
	require.True(t, ok, "%v has none of Kafka's codes", err)
	return kerr.TypedErrorForCode(int16(refusal.GetCode()))
}

func TestAGoodBatchIsKeptAsItCame(t *testing.T) {
	for _, codec := range codecs {
		b := sent(t, codec, sample()...)
		original := bytes.Clone(b)
		admitted, err := lax().Admit(b, now)
		require.NoError(t, err)
		assert.True(t, bytes.Equal(original, admitted), codec)
		assert.Same(t, &b[0], &admitted[0], "it is not copied")
	}
}

func TestATopicsCodecAndTimeAreImposed(t *testing.T) {
	for _, from := range codecs {
		for _, to := range codecs {
			rules := lax()
			rules.Compression, rules.LogAppendTime = &Compression{Codec: to}, true
			admitted, err := rules.Admit(sent(t, from, sample()...), now+500)
			require.NoError(t, err)
			assert.Equal(t, Attributes(to)|LogAppendTime, admitted.Header().Attributes)
			assert.EqualValues(t, now+500, admitted.Header().MaxTimestamp)
			assert.True(t, bytes.Equal(encoded(sample()...), received(t, admitted)), "%s to %s", from, to)
		}
	}
}

func TestAnyChangedOrMissingByteIsNoticed(t *testing.T) {
	good := sent(t, Uncompressed, sample()[:3]...)
	for i := range good {
		_, err := lax().Admit(bytes.Clone(good[:i]), now)
		require.Error(t, err, "cut to %d bytes", i)
		_, _, err = Cut(good[:i])
		require.ErrorIs(t, err, ErrCorrupt)

		changed := bytes.Clone(good)
		changed[i] ^= 0x10
		_, err = lax().Admit(changed, now)
		assert.Equal(t, atLeaderEpoch <= i && i < atMagic, err == nil, "byte %d: only the leader epoch is the broker's to set", i)
	}
}

func TestTimestampsAtTheLimits(t *testing.T) {
	rules := lax()
	rules.BeforeMs, rules.AfterMs = 100, 200
	for timestamp, taken := range map[int64]bool{
		now - 101: false, now - 100: true, now + 200: true, now + 201: false, NoTimestamp: true, math.MinInt64: false, math.MaxInt64: false,
	} {
		_, err := rules.Admit(wrapped(Uncompressed, 1, encoded(kmsg.Record{}), func(b *kmsg.RecordBatch) { b.FirstTimestamp = timestamp }), now)
		if assert.Equal(t, taken, err == nil, timestamp); !taken {
			assert.Equal(t, kerr.InvalidTimestamp, codeOf(t, err))
		}
	}
}

func TestOnlySoManyBadRecordsAreNamed(t *testing.T) {
	rules := lax()
	rules.NeedKeys = true
	_, err := rules.Admit(sent(t, LZ4, slices.Repeat([]kmsg.Record{{Key: []byte{}}, {}}, 2*maxFaults)...), now)
	require.ErrorContains(t, err, "record 1: it has no key")
	faulty, ok := errors.AsType[*FaultsError](err)
	require.True(t, ok)
	require.Len(t, faulty.Faults, maxFaults)
	assert.EqualValues(t, 2*maxFaults-1, faulty.Faults[maxFaults-1].Index)
}

func TestSequencesWrap(t *testing.T) {
	assert.EqualValues(t, 1, Header{BaseSequence: math.MaxInt32 - 1, LastDelta: 3}.LastSequence())
}

// FuzzAdmit mends the checksum, which would otherwise stop nearly everything.
func FuzzAdmit(fuzz *testing.F) {
	for _, codec := range codecs {
		fuzz.Add([]byte(sent(fuzz, codec, sample()[:3]...)), uint8(codec)+1)
		fuzz.Add([]byte(sent(fuzz, codec, sample()[0])), uint8(0x80))
	}
	fuzz.Fuzz(func(t *testing.T, input []byte, topic uint8) {
		b, rules := bytes.Clone(input), lax()
		if len(b) >= HeaderSize {
			be.PutUint32(b[atChecksum:], Checksum(0, b[ChecksumFrom:]))
		}
		if rules.LogAppendTime = topic&0x80 != 0; topic&7 < uint8(len(codecs)) {
			rules.Compression = &Compression{Codec: Codec(topic & 7)}
		}
		admitted, err := rules.Admit(b, now)
		if err != nil {
			require.NotEqual(t, kerr.UnknownServerError, codeOf(t, err))
			return
		}
		// Whatever is let in, a consumer can read.
		h, rest := admitted.Header(), received(t, admitted)
		for i := range h.Count {
			var r kmsg.Record
			require.NoError(t, r.ReadFrom(rest))
			require.Equal(t, i, r.OffsetDelta)
			require.True(t, rules.LogAppendTime || h.FirstTimestamp+r.TimestampDelta64 <= h.MaxTimestamp)
			all := reader{rest: rest}
			all.bytes(false)
			rest = all.rest
		}
		require.Empty(t, rest)
	})
}
