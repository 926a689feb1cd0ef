//go:build linux

package rig

import (
	"time"
	"unsafe"
)

// shift moves a time's wall clock reading and leaves its monotonic one, which package time has no way to do. The first
// word of such a time is a flag, 33 bits of seconds since 1885, and 30 bits of nanoseconds.
func shift(t time.Time, seconds int64) time.Time {
	const flag, nanosecondBits, secondBits = 1 << 63, 30, 33
	wall := (*uint64)(unsafe.Pointer(&t))
	if moved := int64(*wall&^flag>>nanosecondBits) + seconds; *wall&flag == 0 || moved>>secondBits != 0 {
		return t.Round(0).Add(time.Duration(seconds) * time.Second) // as in time.Now, such a date has no monotonic reading
	}
	*wall += uint64(seconds) << nanosecondBits
	return t
}
