package replica

import (
	"bytes"
	"encoding/hex"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/internal/records"
)

var allKinds = []frameKind{frameOpen, frameAccept, frameSubscribe, framePing, frameProgress, frameRecords, frameTruncate, frameRestart, framePaced, frameCredit, frameAsk, frameStarts}

const exampleStanding = "ba000000000000000000000000000001" + "00000002" + "00000003" + "ffffffff" +
	"0000000000000005" + "0000000000000001" + "0000000000000004" + "0000000000000006"

var exampleStandings = []standing{{records.Partition{Topic: orders, Index: 2}, 3, records.EpochEnd{Epoch: -1, Offset: 5}, 1, 4, 6}}

func decodeFrame(r io.Reader, wanted ...frameKind) (frame, error) {
	return (&receiver{source: r, allow: func(int) {}}).receive(wanted...)
}

// examples pins version 1 of the format, which adjacent releases must share.
var examples = map[string]frame{
	"01" + "0000000a" + "0001" + "0000000000000007": {kind: frameOpen, version: 1, brokerEpoch: 7},
	"02" + "00000002" + "0001":                      {kind: frameAccept, version: 1},
	"03" + "0000003c" + exampleStanding:             {kind: frameSubscribe, standings: exampleStandings},
	"04" + "00000000":                               {kind: framePing},
	"05" + "0000003c" + exampleStanding:             {kind: frameProgress, standings: exampleStandings},
	"06" + "0000003e" + exampleStanding + "0809":    {kind: frameRecords, standings: exampleStandings, batches: []byte{8, 9}},
	"07" + "0000003c" + exampleStanding:             {kind: frameTruncate, standings: exampleStandings},
	"09" + "0000003d" + exampleStanding + "08":      {kind: framePaced, standings: exampleStandings, batches: []byte{8}},
	"0b" + "0000003c" + exampleStanding:             {kind: frameAsk, standings: exampleStandings},
	"0c" + "0000003c" + exampleStanding:             {kind: frameStarts, standings: exampleStandings},
	"0a" + "00000000":                               {kind: frameCredit},
	"08" + "0000003c" + exampleStanding:             {kind: frameRestart, standings: exampleStandings},
}

func TestFrameFormat(t *testing.T) {
	for want, f := range examples {
		encoded := f.encode()
		assert.Equal(t, want, hex.EncodeToString(encoded))
		decoded, err := decodeFrame(bytes.NewReader(encoded), allKinds...)
		require.NoError(t, err)
		assert.Equal(t, f, decoded)

		for size := 1; size < len(encoded); size++ {
			_, err := decodeFrame(bytes.NewReader(encoded[:size]), allKinds...)
			require.ErrorIs(t, err, io.ErrUnexpectedEOF)
		}
	}
}

func TestBadSubscriptionsAreRefused(t *testing.T) {
	for _, subscriptions := range [][]standing{
		{{id: records.Partition{Index: -1}}},
		{{leaderEpoch: -2}},
		{{end: records.EpochEnd{Epoch: -2}}},
		{{end: records.EpochEnd{Offset: -1}}},
		{{start: -1}},
		{{safe: -1}},
		{{swept: -1}},
		make([]standing, maxStandings+1),
	} {
		encoded := frame{kind: frameSubscribe, standings: subscriptions}.encode()
		_, err := decodeFrame(bytes.NewReader(encoded), frameSubscribe)
		require.ErrorIs(t, err, errBadFrame)
	}
}

// Whatever is accepted must be exactly the bytes that were read.
func FuzzDecodeFrame(f *testing.F) {
	for _, example := range examples {
		f.Add(example.encode())
	}
	f.Add([]byte{byte(frameSubscribe), 0xff, 0xff, 0xff, 0xfc})
	f.Fuzz(func(t *testing.T, input []byte) {
		r := bytes.NewReader(input)
		if decoded, err := decodeFrame(r, allKinds...); err == nil {
			require.Equal(t, input[:len(input)-r.Len()], decoded.encode())
		}
	})
}

func (f frame) encode() []byte { return f.appendTo(nil, 0) }
