package coordination

import (
	"regexp"
	"regexp/syntax"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/internal/pb/nodepb"
)

// A short expression can compile to a large program, so both are bounded.
const (
	maxRegexBytes = 4096
	maxRegexSteps = 10_000
)

// CompileWhole compiles a client's regular expression, in RE2's syntax, so that it must match the whole of a name.
func CompileWhole(regex string) (*regexp.Regexp, error) {
	refuse := func(format string, args ...any) error {
		return nodepb.Errorf(kerr.InvalidRegularExpression.Code, format, args...)
	}
	if len(regex) > maxRegexBytes {
		return nil, refuse("a regular expression may have %d bytes, and this has %d", maxRegexBytes, len(regex))
	}
	parsed, err := syntax.Parse(regex, syntax.Perl) // alone first, or it could close the brackets put around it
	if err != nil {
		return nil, refuse("%.300v", err)
	} else if steps(parsed) > maxRegexSteps {
		return nil, refuse("with its repetitions written out, the regular expression has more than %d parts", maxRegexSteps)
	}
	compiled, err := regexp.Compile(`^(?:` + regex + `)$`)
	if err != nil {
		return nil, refuse("%.300v", err)
	}
	return compiled, nil
}

// steps estimates the size of an expression's program. The parser has bounded its nested repetitions.
func steps(part *syntax.Regexp) int {
	size := 1 + len(part.Rune)
	for _, sub := range part.Sub {
		size += steps(sub) * max(part.Min, part.Max, 1)
	}
	return size
}
