// Package jaas reads Java's login configuration, which is where Kafka's settings hold users and passwords. Its errors
// quote nothing of the text.
package jaas

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Module is one entry, such as `PlainLoginModule required username="a" password="b";`.
type Module struct {
	Class   string
	Options map[string]string
}

// ParseModules reads the value of sasl.jaas.config.
func ParseModules(text string) ([]Module, error) {
	s := newScanner(text)
	modules := s.modules()
	if s.kind != end {
		s.fail("the name of a login module")
	}
	return modules, s.err
}

// ParseFile reads a file of named sections, such as `KafkaServer { ... };`.
func ParseFile(text string) (map[string][]Module, error) {
	s, sections := newScanner(text), map[string][]Module{}
	for s.kind != end {
		name := s.take(word, "the name of a section")
		s.take('{', `"{"`)
		if _, again := sections[name]; again {
			s.fail("a section whose name no other has")
		}
		sections[name] = s.modules()
		s.take('}', `"}" or the name of a login module`)
		s.take(';', `";" after "}"`)
	}
	return sections, s.err
}

// The kinds of token, besides the punctuation marks, which stand for themselves.
const (
	end = -iota
	word
)

// scanner stands at a token. After a fault that is the end.
type scanner struct {
	rest  string
	line  int
	kind  rune
	token string
	err   error
}

func newScanner(text string) *scanner {
	s := &scanner{rest: strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), line: 1}
	s.advance()
	return s
}

func (s *scanner) modules() (modules []Module) {
	for s.kind == word {
		module := Module{Class: s.take(word, ""), Options: map[string]string{}}
		if !slices.Contains([]string{"required", "requisite", "sufficient", "optional"}, strings.ToLower(s.token)) {
			s.fail(`"required" after the name of the login module`)
		}
		for s.advance(); s.kind == word; {
			key := s.take(word, "")
			s.take('=', `"=" after the name of an option, or ";"`)
			module.Options[key] = s.take(word, "the value of an option")
		}
		s.take(';', `";" after the last option`)
		modules = append(modules, module)
	}
	return modules
}

func (s *scanner) take(kind rune, want string) string {
	if s.kind != kind {
		s.fail(want)
	}
	defer s.advance()
	return s.token
}

func (s *scanner) fail(want string) {
	if s.err == nil {
		s.err = fmt.Errorf("line %d of the JAAS text is malformed: want %s", s.line, want)
	}
	s.rest, s.kind, s.token = "", end, ""
}

func (s *scanner) skip(bytes int) {
	s.line += strings.Count(s.rest[:bytes], "\n")
	s.rest = s.rest[bytes:]
}

// skipPast skips to the end of the text if the mark is not in it.
func (s *scanner) skipPast(mark string) (found bool) {
	_, after, found := strings.Cut(s.rest, mark)
	s.skip(len(s.rest) - len(after))
	return found
}

const marks = "{};="

func (s *scanner) advance() {
	for {
		first, size := utf8.DecodeRuneInString(s.rest)
		switch {
		case size == 0:
			s.kind, s.token = end, ""
		case unicode.IsSpace(first):
			s.skip(size)
			continue
		case strings.HasPrefix(s.rest, "//"):
			s.skipPast("\n")
			continue
		case strings.HasPrefix(s.rest, "/*"):
			if s.skip(2); !s.skipPast("*/") {
				s.fail(`"*/" to end the comment`)
			}
			continue
		case strings.ContainsRune(marks, first):
			s.kind, s.token, s.rest = first, "", s.rest[1:]
		case first == '"' || first == '\'':
			s.quoted()
		case strings.ContainsRune("“”‘’", first):
			s.fail("straight quotation marks")
		case first == '#':
			s.fail(`"//" to begin a comment, or quotes around a value that begins with "#"`)
		default:
			length := strings.IndexFunc(s.rest+" ", func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(marks+`"'`, r) })
			s.kind, s.token, s.rest = word, s.rest[:length], s.rest[length:]
		}
		return
	}
}

func (s *scanner) quoted() {
	var text []byte
	for i := 1; i < len(s.rest) && s.rest[i] != '\n'; i++ {
		b := s.rest[i]
		if b == s.rest[0] {
			s.kind, s.token, s.rest = word, string(text), s.rest[i+1:]
			return
		}
		if b == '\\' && i+1 < len(s.rest) {
			i++
			if b = s.rest[i]; strings.IndexByte("abfnrtv", b) >= 0 {
				b = "\a\b\f\n\r\t\v"[strings.IndexByte("abfnrtv", b)]
			}
		}
		text = append(text, b)
	}
	s.fail("a quotation mark to end the value")
}
