package configdef

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// maxValueBytes is the longest text that Kafka's older request versions can carry.
const maxValueBytes = math.MaxInt16

// Parse checks a value, and returns it in its usual spelling: without blanks, with booleans in lower
// case, and with each member of a list once. The error says what is allowed.
func (d Def) Parse(value string) (string, error) {
	if len(value) > maxValueBytes {
		return "", fmt.Errorf("the value has %d bytes, and the most allowed is %d", len(value), maxValueBytes)
	}
	usual, ok := d.Type.spell(strings.TrimSpace(value))
	if !ok || (d.rule != nil && !d.rule.allows(usual)) {
		if d.Secret {
			return "", fmt.Errorf("the value is not allowed: want %s", d.allowed())
		}
		return "", fmt.Errorf("%.100q is not allowed: want %s", value, d.allowed())
	}
	if d.lacks != "" && usual == "true" {
		return "", fmt.Errorf("true is not allowed, because balsa has no %s: want false", d.lacks)
	}
	return usual, nil
}

func (d Def) allowed() string {
	switch {
	case d.rule != nil && d.Type == Int:
		return d.rule.text + " (32 bits)"
	case d.rule != nil:
		return d.rule.text
	case d.Type == Boolean:
		return "true or false"
	case d.Type == Int:
		return "a whole number (32 bits)"
	}
	return "a whole number"
}

// spell returns the usual spelling of a value, if it is of this type.
func (t Type) spell(value string) (string, bool) {
	switch t {
	case Boolean:
		value = strings.ToLower(value)
		return value, value == "true" || value == "false"
	case Int, Long:
		n, err := strconv.ParseInt(value, 10, 64)
		return strconv.FormatInt(n, 10), err == nil && (t == Long || int64(int32(n)) == n)
	case Double:
		x, err := strconv.ParseFloat(value, 64)
		if x == math.Trunc(x) {
			return strconv.FormatFloat(x, 'f', 1, 64), err == nil
		}
		return strconv.FormatFloat(x, 'g', -1, 64), err == nil
	case List:
		var members []string
		seen := map[string]bool{}
		for _, member := range split(value) {
			if member = strings.TrimSpace(member); member == "" {
				return "", false
			} else if !seen[member] {
				seen[member] = true
				members = append(members, member)
			}
		}
		return strings.Join(members, ","), true
	}
	return value, true
}

func split(list string) []string {
	if list == "" {
		return nil
	}
	return strings.Split(list, ",")
}

// rule is a condition on a value that is of the right type, and in its usual spelling.
type rule struct {
	text   string
	allows func(value string) bool
}

func whole(text string, allows func(n int64) bool) *rule {
	return &rule{text, func(value string) bool {
		n, err := strconv.ParseInt(value, 10, 64)
		return err == nil && allows(n)
	}}
}

func atLeast(least int64) *rule {
	return whole(fmt.Sprintf("a whole number of at least %d", least), func(n int64) bool { return n >= least })
}

func between(least, most int64) *rule {
	return whole(fmt.Sprintf("a whole number from %d to %d", least, most),
		func(n int64) bool { return least <= n && n <= most })
}

func oneOf(words ...string) *rule {
	return &rule{"one of " + strings.Join(words, ", "), func(value string) bool { return slices.Contains(words, value) }}
}

func listOf(words ...string) *rule {
	return &rule{"a list of any of " + strings.Join(words, ", "), func(value string) bool {
		return !slices.ContainsFunc(split(value), func(member string) bool { return !slices.Contains(words, member) })
	}}
}

var (
	gzipLevel = whole("a whole number from 1 to 9, or -1", func(n int64) bool { return n == -1 || (1 <= n && n <= 9) })

	fraction = &rule{"a number from 0 to 1", func(value string) bool {
		x, err := strconv.ParseFloat(value, 64)
		return err == nil && 0 <= x && x <= 1
	}}

	replicaList = &rule{"a list of PARTITION:BROKER pairs, or *",
		regexp.MustCompile(`^(\*|\d+:\d+(,\d+:\d+)*)?$`).MatchString}
)
