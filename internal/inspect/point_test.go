package inspect

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPoints(t *testing.T) {
	now := time.Date(2027, 1, 15, 23, 30, 0, 0, time.FixedZone("", -3600)) // already the 16th in UTC
	for text, want := range map[string]string{
		"0":                         "offset 0",
		" 120 ":                     "offset 120",
		"-10m":                      "2027-01-16T00:20:00.000Z",
		"00:04:31":                  "2027-01-16T00:04:31.000Z",
		"00:04":                     "2027-01-16T00:04:00.000Z",
		"2027-01-15":                "2027-01-15T00:00:00.000Z",
		"2027-01-15 12:04:31":       "2027-01-15T12:04:31.000Z",
		"2027-01-15T12:04:31.038Z":  "2027-01-15T12:04:31.038Z",
		"2027-01-15T12:04:31+02:00": "2027-01-15T10:04:31.000Z",
	} {
		point, err := ParsePoint(text, now)
		require.NoError(t, err)
		assert.Equal(t, want, point.String(), text)
	}
	for _, text := range []string{"", "-5", "10m", "yesterday", "25:00", "0001-01-01"} {
		_, err := ParsePoint(text, now)
		assert.ErrorContains(t, err, "want an offset", text)
	}
}
