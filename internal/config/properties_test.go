package config

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
)

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const text = combined + "# Zürich\nbroker.rack=Zürich-\\\n    west\n"
	encodings := map[string]encoding.Encoding{
		"UTF-8": unicode.UTF8, "UTF-8 with a BOM": unicode.UTF8BOM, "Latin-1": charmap.ISO8859_1,
		"UTF-16LE with a BOM": unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16BE with a BOM": unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
		"UTF-16LE":            unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM),
		"UTF-16BE":            unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM),
	}
	for name, enc := range encodings {
		for _, ending := range []string{"\n", "\r\n", "\r", " \t\r\n"} {
			saved, err := enc.NewEncoder().String(strings.ReplaceAll(text, "\n", ending))
			require.NoError(t, err)
			node := load(t, saved)
			assert.Equal(t, "Zürich-west", node.Rack, "%s, %q", name, ending)
			assert.Empty(t, node.Warnings, "%s, %q", name, ending)
		}
	}
}

func TestPropertiesSyntax(t *testing.T) {
	for lines, want := range map[string]string{
		"broker.rack:a":                       "a",
		"  broker.rack  =  a  ":               "a",
		"broker.rack a b":                     "a b",
		"broker.rack\u00a0=\u00a0a":           "a",
		"broker.rack==a:b#c":                  "=a:b#c",
		"broker.rack=a\n!broker.rack=b":       "a",
		"# comment \\\nbroker.rack=a":         "a",
		"broker.\\\n  rack=a,\\\n  #b":        "a,#b",
		"broker.rack=a\\\n\nnum.partitions=1": "a",
		"broker.rack=a\\":                     "a",
		"broker.rack=a\\\\\nnum.partitions=1": `a\`,
		`broker\.rack=a\tb\:\u00e9`:           "a\tb:é",
		`broker.rack=\ud83d\ude00`:            "😀",
		"broker.rack=${HOME}":                 "${HOME}",
		"broker.rack":                         "",
	} {
		node := load(t, combined+lines)
		assert.Equal(t, want, node.Rack, lines)
		assert.Empty(t, node.Warnings, lines)
	}
}

func TestFilesThatCannotBeRead(t *testing.T) {
	refusals(t, map[string]string{
		combined + `log.dirs=C:\users\kafka`:                                 `line 6: log.dirs: \\u must be followed`,
		combined + `broker.rack=\u00`:                                        `line 6`,
		combined + "a=b,\\\r\n c\r\n=d":                                      `line 8: a value has no key`,
		combined + "ssl.keystore.location=certs\\\nssl.key.password=hunter2": `server.properties, line 6: ssl.keystore.location: line 6 ends in a backslash[^2]*$`,
		"PK\x03\x04\x00\x00":                                                 `is not text`,
		"# nothing\n":                                                        `holds none of Kafka's settings`,
		combined + strings.Repeat("\n", maxFileBytes):                        `larger than 4 MiB`,
	})
	var many strings.Builder
	for i := range maxFileKeys {
		fmt.Fprintf(&many, "key.%d=1\n", i)
	}
	assert.Contains(t, refusal(t, combined+many.String()), "more than 2000 keys")
	_, err := Load(Sources{File: filepath.Join(t.TempDir(), "absent.properties")})
	require.ErrorContains(t, err, "absent.properties")
}
