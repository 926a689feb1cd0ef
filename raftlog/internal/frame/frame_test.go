package frame

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/balsa/balsa/proto/metadatapb"
)

var history = metadatapb.UUID{1, 2, 3}

func named(name string) *metadatapb.Record {
	return &metadatapb.Record{Kind: &metadatapb.Record_FeatureLevel{FeatureLevel: &metadatapb.FeatureLevel{Name: name}}}
}

func encode(records ...*metadatapb.Record) ([]byte, error) {
	var encoded bytes.Buffer
	header := &metadatapb.SnapshotHeader{Position: &metadatapb.Position{Generation: 1, Offset: 7}}
	err := WriteSnapshot(&encoded, history, header, func(yield func(*metadatapb.Record, error) bool) {
		for _, record := range records {
			if !yield(record, nil) {
				return
			}
		}
	})
	return encoded.Bytes(), err
}

func decode(encoded []byte) (names []string, err error) {
	_, records, err := ReadSnapshot(bytes.NewReader(encoded), history)
	if err != nil {
		return nil, err
	}
	for record, err := range records {
		if err != nil {
			return names, err
		}
		names = append(names, record.GetFeatureLevel().GetName())
	}
	return names, nil
}

func sample(t testing.TB) []byte {
	encoded, err := encode(named("a"), named("b"))
	require.NoError(t, err)
	return encoded
}

func TestFramesRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		payloads := rapid.SliceOf(rapid.SliceOf(rapid.Byte())).Draw(t, "payloads")
		var encoded []byte
		for _, payload := range payloads {
			encoded = Append(encoded, payload[:len(payload)/2], payload[len(payload)/2:])
		}
		r := bytes.NewReader(encoded)
		for _, want := range payloads {
			got, err := Read(r)
			require.NoError(t, err)
			require.Equal(t, string(want), string(got))
		}
		_, err := Read(r)
		require.ErrorIs(t, err, io.EOF)
	})
}

func TestStoredForm(t *testing.T) {
	assert.EqualValues(t, 0xe3069283, Checksum([]byte("1234"), []byte("56789")), "the check value of CRC-32C")
	const golden = "" +
		"62616c7361534e500000000101020300000000000000000000000000094e6d03" +
		"00000006b4ef1e14f6f1eb410a0408011007" +
		"000000056524cf1b9b78b6eb0a030a0161" +
		"0000000576743cefe3700d310a030a0162" +
		"00000000000000008c28b28a"
	assert.Equal(t, golden, hex.EncodeToString(sample(t)))
	names, err := decode(sample(t))
	require.NoError(t, err)
	assert.Equal(t, []string{"a", "b"}, names)
}

func TestEveryFlipAndCutIsNoticed(t *testing.T) {
	sound := sample(t)
	check := func(encoded []byte, torn bool) {
		names, err := decode(encoded)
		assert.Equal(t, strings.Join(names, ""), "ab"[:len(names)])
		_, checked := CheckSnapshot(bytes.NewReader(encoded), history)
		for _, err := range []error{err, checked} {
			require.ErrorIs(t, err, ErrDamaged)
			require.Equal(t, torn, strings.Contains(err.Error(), ErrTorn.Error()))
		}
	}
	for bit := range 8 * len(sound) {
		flipped := slices.Clone(sound)
		flipped[bit/8] ^= 1 << (bit % 8)
		check(flipped, false)
		check(sound[:bit/8], true)
	}
}

func TestForeignHeaders(t *testing.T) {
	read := func(header []byte, history metadatapb.UUID) error {
		return ReadHeader(bytes.NewReader(header), Segment, history)
	}
	later := Header(Segment, history)
	later[11] = 2
	binary.BigEndian.PutUint32(later[28:], Checksum(later[:28]))
	for text, err := range map[string]error{
		"format version 2": read(later, history),
		"another cluster":  read(Header(Segment, history), metadatapb.UUID{9}),
	} {
		assert.ErrorContains(t, err, text)
		assert.NotErrorIs(t, err, ErrDamaged)
	}
	assert.NoError(t, read(Header(Segment, history), metadatapb.UUID{}))
	assert.ErrorIs(t, read(Header(Snapshot, history), history), ErrDamaged)
}

func TestWhatCouldNotBeReadIsNotWritten(t *testing.T) {
	_, err := encode(named("a"), new(metadatapb.Record), named("b"))
	assert.ErrorContains(t, err, "a record is empty")
	_, err = encode(named(strings.Repeat("x", maxPayloadBytes)))
	assert.ErrorContains(t, err, "limit")
	_, err = Read(bytes.NewReader(Append(nil, make([]byte, maxPayloadBytes+1))))
	assert.ErrorContains(t, err, "length is wrong")
}

func FuzzRead(f *testing.F) {
	f.Add(Append(nil, []byte("payload")))
	f.Fuzz(func(t *testing.T, data []byte) {
		if payload, err := MustRead(bytes.NewReader(data)); err != nil {
			assert.ErrorIs(t, err, ErrDamaged)
		} else {
			assert.True(t, bytes.HasPrefix(data, Append(nil, payload)))
		}
	})
}

func FuzzSnapshot(f *testing.F) {
	f.Add(sample(f))
	f.Fuzz(func(t *testing.T, data []byte) {
		// Also inside sound frames, or nothing would get past the checksums.
		for _, encoded := range [][]byte{data, Append(Append(Append(Header(Snapshot, history), data), data))} {
			if _, err := decode(encoded); err == nil {
				_, err = CheckSnapshot(bytes.NewReader(encoded), history)
				assert.NoError(t, err)
			}
		}
	})
}
