package config

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// maxFaults is how many a refusal lists.
const maxFaults = 50

// fault is one reason not to start. Its text is one line, and safe to print.
type fault struct {
	// key is the key at fault, or "" if no single one is.
	key string
	err error
}

func (f fault) Error() string { return printable(f.err.Error()) }
func (f fault) Unwrap() error { return f.err }

// errorf describes a fault in a key.
func (s *settings) errorf(key, format string, args ...any) error {
	err := fmt.Errorf("%s: %w", s.name(key), fmt.Errorf(format, args...))
	if why := s.given[key].unresolved; why != "" {
		err = fmt.Errorf("%w (%s)", err, why)
	}
	return fault{key, err}
}

// invalid describes a value, or one member of a list, that a key does not take.
func (s *settings) invalid(key, value, want string) error {
	if s.confidential(key) {
		return s.errorf(key, "the value is not allowed: want %s", want)
	}
	return s.errorf(key, "%.200q is not allowed: want %s%s", value, want, syntaxHint(value))
}

// syntaxHint explains a habit from other formats that a value shows.
func syntaxHint(value string) string {
	switch {
	case strings.Contains(value, " #") || strings.Contains(value, "\t#"):
		return " (a comment needs a line of its own)"
	case strings.Trim(value, `"'“”‘’`) != value:
		return " (quotation marks count as part of a value)"
	}
	return ""
}

// note keeps an error, which may be nil, for the refusal. Of a key's faults only the first is kept,
// since the others tend to follow from it.
func (s *settings) note(err error) {
	f, ok := errors.AsType[fault](err)
	if !ok {
		f.err = err
	}
	if err != nil && len(s.faults) <= maxFaults && (f.key == "" || s.sound(f.key)) {
		s.faults = append(s.faults, f)
	}
}

// sound reports whether no fault has been noted in any of the keys.
func (s *settings) sound(keys ...string) bool {
	return !slices.ContainsFunc(s.faults, func(f fault) bool { return slices.Contains(keys, f.key) })
}

func (s *settings) refusal() error {
	var errs []error
	for _, f := range s.faults {
		errs = append(errs, f)
	}
	if len(errs) > maxFaults {
		errs[maxFaults] = fmt.Errorf("there are more faults than these %d", maxFaults)
	}
	return errors.Join(errs...)
}

// printable escapes whatever could upset a terminal, or begin a new line.
func printable(text string) string {
	var safe strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) {
			safe.WriteRune(r)
		} else {
			safe.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return safe.String()
}
