package coordination

import (
	"regexp"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/proto/nodepb"
)

// CompileWhole compiles a client's regular expression, in RE2's syntax, so that it must match the whole of a name.
func CompileWhole(regex string) (*regexp.Regexp, error) {
	compiled, err := regexp.Compile(regex) // alone first, or it could close the brackets put around it
	if err == nil {
		compiled, err = regexp.Compile(`^(?:` + regex + `)$`)
	}
	if err != nil {
		return nil, nodepb.Errorf(kerr.InvalidRegularExpression.Code, "%.300v", err)
	}
	return compiled, nil
}
