package configdef

import (
	"cmp"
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
	text := map[Type]string{Boolean: "true or false", Double: "a number", List: "a list with no empty member"}[d.Type]
	if d.rule != nil {
		text = d.rule.text
	}
	return cmp.Or(text, "a whole number") + map[Type]string{Int: " (32 bits)", Short: " (16 bits)"}[d.Type]
}

// spell returns the usual spelling of a value, if it is of this type.
func (t Type) spell(value string) (string, bool) {
	switch t {
	case Boolean:
		value = strings.ToLower(value)
		return value, value == "true" || value == "false"
	case Short, Int, Long:
		n, err := strconv.ParseInt(value, 10, map[Type]int{Short: 16, Int: 32, Long: 64}[t])
		return strconv.FormatInt(n, 10), err == nil
	case Double:
		return spellReal(value)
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

var decimal = regexp.MustCompile(`^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$`)

// spellReal takes finite decimal numbers, and spells them as Java does.
func spellReal(value string) (string, bool) {
	x, err := strconv.ParseFloat(value, 64)
	if err != nil || !decimal.MatchString(value) {
		return "", false
	}
	withPoint := func(digits string) string {
		if strings.Contains(digits, ".") {
			return digits
		}
		return digits + ".0"
	}
	if size := math.Abs(x); x == 0 || (1e-3 <= size && size < 1e7) {
		return withPoint(strconv.FormatFloat(x, 'f', -1, 64)), true
	}
	digits, exponent, _ := strings.Cut(strconv.FormatFloat(x, 'e', -1, 64), "e")
	power, _ := strconv.Atoi(exponent)
	return withPoint(digits) + "E" + strconv.Itoa(power), true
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

func realBetween(least, most float64) *rule {
	return &rule{fmt.Sprintf("a number from %g to %g", least, most), func(value string) bool {
		x, err := strconv.ParseFloat(value, 64)
		return err == nil && least <= x && x <= most
	}}
}

func oneOfAnyCase(words ...string) *rule {
	return &rule{oneOf(words...).text, func(value string) bool { return slices.Contains(words, strings.ToLower(value)) }}
}

// notEmpty narrows a rule, which may be nil.
func notEmpty(r *rule) *rule {
	if r == nil {
		return &rule{"a value that is not empty", func(value string) bool { return value != "" }}
	}
	return &rule{r.text + ", with at least one", func(value string) bool { return value != "" && r.allows(value) }}
}

func listOf(words ...string) *rule {
	return &rule{"a list of any of " + strings.Join(words, ", "), func(value string) bool {
		return !slices.ContainsFunc(split(value), func(member string) bool { return !slices.Contains(words, member) })
	}}
}

var (
	gzipLevel = whole("a whole number from 1 to 9, or -1", func(n int64) bool { return n == -1 || (1 <= n && n <= 9) })

	replicaList = &rule{"a list of PARTITION:BROKER pairs, or *",
		regexp.MustCompile(`^(\*|\d+:\d+(,\d+:\d+)*)?$`).MatchString}
)
