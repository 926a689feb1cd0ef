package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
)

// This file reads Java's properties format. The usual library, magiconair/properties, does not say
// which line a key is on, and ends a value at a backslash that is followed by CRLF.

const (
	maxFileBytes = 4 << 20
	maxFileKeys  = 2000
	// blanks are Java's, and the no-break space that comes with text copied from a web page.
	blanks = " \t\f\u00a0"
)

// readFile fails only if the file cannot be read at all. The faults of its lines are noted.
func (s *settings) readFile(path string) error {
	text, err := readText(path)
	if err != nil {
		return fmt.Errorf("reading the properties file: %w", err)
	}
	for p := range properties(text) {
		origin := fmt.Sprintf("%s, line %d", path, p.line)
		switch {
		case p.err == nil:
			s.set(p.key, p.value, origin)
		case plainKey.MatchString(p.key):
			s.note(fault{p.key, fmt.Errorf("%s: %s: %w", origin, p.key, p.err)})
		default:
			s.note(fmt.Errorf("%s: %w", origin, p.err))
		}
		if len(s.given) > maxFileKeys {
			return fmt.Errorf("%s has more than %d keys: is it a properties file?", path, maxFileKeys)
		}
	}
	return nil
}

// property is one entry of a file. If it is malformed, err says how, without quoting it.
type property struct {
	key, value string
	line       int
	err        error
}

func properties(text string) iter.Seq[property] {
	return func(yield func(property) bool) {
		lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n")
		for next := 0; next < len(lines); {
			p := property{line: next + 1}
			entry, used := joinContinued(lines[next:])
			next += used
			if entry == "" {
				continue
			}
			p.key, p.value, p.err = splitEntry(entry)
			if i := slices.IndexFunc(lines[p.line:next], setsAKey); i >= 0 {
				p.err = fmt.Errorf(`line %d ends in a backslash, so the setting on the next line would become part of this `+
					`value; remove it, or write a backslash as \\`, p.line+i)
			}
			if !yield(p) {
				return
			}
		}
	}
}

// readText reads a file that is in UTF-8, UTF-16 or, failing those, Latin-1.
func readText(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }() // it was only read
	raw, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return "", err
	}
	if len(raw) > maxFileBytes {
		return "", fmt.Errorf("%s is larger than %d MiB", path, maxFileBytes>>20)
	}
	raw = bytes.TrimPrefix(raw, []byte("\ufeff"))
	text, err := encodingOf(raw).NewDecoder().Bytes(raw)
	if err != nil || bytes.IndexByte(text, 0) >= 0 {
		return "", fmt.Errorf("%s is not text in UTF-8, UTF-16 or Latin-1", path)
	}
	// Files that were joined together have a byte order mark where each began.
	return strings.ReplaceAll(string(text), "\ufeff", ""), nil
}

func encodingOf(raw []byte) encoding.Encoding {
	switch {
	case len(raw) >= 2 && (raw[0] == 0 || string(raw[:2]) == "\xfe\xff"):
		return unicode.UTF16(unicode.BigEndian, unicode.UseBOM)
	case len(raw) >= 2 && (raw[1] == 0 || string(raw[:2]) == "\xff\xfe"):
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	case utf8.Valid(raw):
		return encoding.Nop
	}
	return charmap.ISO8859_1
}

// joinContinued returns the entry that begins on the first line, or "" for a comment or an empty
// line, and the number of lines that it takes.
func joinContinued(lines []string) (entry string, used int) {
	var joined strings.Builder
	for _, line := range lines {
		used++
		// Unlike Java, this overlooks blanks after the backslash, which nobody can see.
		line = strings.Trim(line, blanks)
		if used == 1 && (strings.HasPrefix(line, "#") || strings.HasPrefix(line, "!")) {
			break
		}
		if backslashes := len(line) - len(strings.TrimRight(line, `\`)); backslashes%2 == 0 {
			joined.WriteString(line)
			break
		}
		joined.WriteString(line[:len(line)-1])
	}
	return joined.String(), used
}

// setsAKey reports whether a line begins with one of Kafka's keys and an equals sign.
func setsAKey(line string) bool {
	key, _, found := strings.Cut(line, "=")
	_, known := kafkaDef(strings.Trim(key, blanks))
	return found && known
}

// splitEntry parts key from value at the first blank, colon or equals sign that is not escaped.
func splitEntry(entry string) (key, value string, err error) {
	end, escaped := len(entry), false
	for i, r := range entry {
		if !escaped && strings.ContainsRune(blanks+"=:", r) {
			end = i
			break
		}
		escaped = !escaped && r == '\\'
	}
	if end == 0 {
		return "", "", errors.New("a value has no key: want key=value")
	}
	rest := strings.TrimLeft(entry[end:], blanks)
	if strings.HasPrefix(rest, "=") || strings.HasPrefix(rest, ":") {
		rest = rest[1:]
	}
	if key, err = unescape(entry[:end]); err != nil {
		return "", "", err
	}
	value, err = unescape(rest)
	return key, value, err
}

func unescape(text string) (string, error) {
	var units []uint16 // two \u escapes may make one character
	for runes := []rune(text); len(runes) > 0; runes = runes[1:] {
		r := runes[0]
		if r == '\\' && len(runes) > 1 {
			runes = runes[1:]
			r = runes[0]
			if i := strings.IndexRune("tnrf", r); i >= 0 {
				r = rune("\t\n\r\f"[i])
			} else if r == 'u' {
				unit, err := strconv.ParseUint(string(runes[1:min(5, len(runes))]), 16, 16)
				if err != nil || len(runes) < 5 {
					return "", errors.New(`\u must be followed by four hexadecimal digits; write a backslash as \\`)
				}
				units, runes = append(units, uint16(unit)), runes[4:]
				continue
			}
		}
		units = utf16.AppendRune(units, r)
	}
	return string(utf16.Decode(units)), nil
}
