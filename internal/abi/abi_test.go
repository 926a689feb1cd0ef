package abi

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var records = []Record{
	{Topic: "t", Partition: -1, Offset: 1 << 40, Key: []byte("k"), Value: []byte{}, Time: time.UnixMilli(-1), Headers: []Header{{"a", nil}, {"", []byte{}}}},
	{Topic: "t", Value: []byte{0xff}, Time: time.UnixMilli(0)},
	{},
}

// Modules that have been built depend on these bytes.
func TestTheFormatNeverChanges(t *testing.T) {
	var w Writer
	w.Begin(Setup).Map(map[string]string{"k": "v"}).End()
	w.Begin(Emit).Record(&Record{Topic: "t", Partition: 2, Offset: 3, Value: []byte{}, Headers: []Header{{"h", []byte("x")}}}).End()
	assert.Equal(t, "\x01\x12\x00\x00\x00"+"\x01\x00\x00\x00\x00\x00\x00\x00"+"\x01\x00\x00\x00k"+"\x01\x00\x00\x00v"+
		"\x12\x37\x00\x00\x00"+"\x01\x00\x00\x00t"+"\x02\x00\x00\x00\x00\x00\x00\x00"+"\x03\x00\x00\x00\x00\x00\x00\x00"+
		"\x00\x00\x00\x00\x00\x00\x00\x80"+"\xff\xff\xff\xff"+"\x00\x00\x00\x00"+
		"\x01\x00\x00\x00\x00\x00\x00\x00"+"\x01\x00\x00\x00h"+"\x01\x00\x00\x00x", string(w.Frames))
	assert.Equal(t, []Kind{1, 2, 3, 4, 16, 17, 18, 19, 20, 21, 22, 23, 24},
		[]Kind{Setup, Records, Value, Count, Ready, Done, Emit, Get, Put, Counter, Add, Log, Observe})
}

func TestRecordsComeBackAsTheyWereAndLeaveNothingToTheNext(t *testing.T) {
	var w Writer
	w.Begin(Records)
	for _, record := range records {
		w.Record(&record)
	}
	w.End()
	kind, size := Head(w.Frames)
	r := Reader{Rest: w.Frames[HeadBytes:]}
	require.Equal(t, Records, kind)
	require.Len(t, r.Rest, int(size))

	var got Record
	for _, want := range records {
		r.Record(&got)
		assert.Equal(t, want, got)
		assert.Equal(t, len(got.Key), cap(got.Key), "a function that appends to it must not overwrite the value")
	}
	assert.Equal(t, Reader{Rest: []byte{}}, r)
}

func TestAFrameThatIsCutAnywhereIsBroken(t *testing.T) {
	whole := new(Writer).Map(map[string]string{"k": "v"}).Record(&records[0]).Frames
	for size := range len(whole) + 1 {
		r := Reader{Rest: whole[:size]}
		r.Map()
		r.Record(new(Record))
		assert.Equal(t, size < len(whole), r.Broken, "%d bytes", size)
	}
}

// A module may send any bytes.
func FuzzReader(f *testing.F) {
	for _, record := range records {
		f.Add(new(Writer).Map(map[string]string{"k": "v"}).Record(&record).Frames)
	}
	f.Add(new(Writer).Number(1 << 62).Frames)
	f.Add(new(Writer).Number(0).Text("").Number(0).Number(0).Number(0).Bytes(nil).Bytes(nil).Number(1 << 62).Frames)
	f.Fuzz(func(t *testing.T, fields []byte) {
		var record, again Record
		r := Reader{Rest: fields}
		settings := r.Map()
		r.Record(&record)
		require.LessOrEqual(t, len(settings)+len(record.Headers), len(fields)/8+1, "a count alone must not take memory")
		if r.Broken {
			return
		}
		r = Reader{Rest: new(Writer).Map(settings).Record(&record).Frames}
		require.Equal(t, settings, r.Map())
		r.Record(&again)
		require.True(t, record.Time.Equal(again.Time))
		again.Time = record.Time
		require.Equal(t, record, again)
		require.Equal(t, Reader{Rest: []byte{}}, r)
	})
}
