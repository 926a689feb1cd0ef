package configdef

import (
	_ "embed"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

//go:embed broker-keys.txt
var brokerTable string

// brokerKeys is every broker key of Kafka 4.4, by name.
var brokerKeys = sync.OnceValue(func() map[string]Def {
	defs := map[string]Def{}
	for line := range strings.Lines(brokerTable) {
		if !strings.HasPrefix(line, "#") {
			def := parseRow(strings.Fields(line))
			defs[def.Key] = def
		}
	}
	for _, topic := range topicKeys {
		for _, key := range topic.inherits {
			defs[key.key] = key.def(topic)
		}
	}
	return defs
})

// BrokerKeys returns every broker key of Kafka 4.4, by name.
func BrokerKeys() []Def {
	return slices.SortedFunc(maps.Values(brokerKeys()), byKey)
}

func byKey(a, b Def) int { return strings.Compare(a.Key, b.Key) }

var (
	// listenerKey matches a broker key that is given for one listener, and captures the plain key.
	listenerKey = regexp.MustCompile(`^listener\.name\.[^.]+\.(.+)$`)
	// mechanismKey matches the plain keys that a listener can also have for each SASL mechanism.
	mechanismKey = regexp.MustCompile(
		`^[^.]+\.(sasl\.(jaas\.config|login\.class|(login|server)\.callback\.handler\.class)|connections\.max\.reauth\.ms)$`)
)

func lookupBroker(key string) (Def, bool) {
	parts := listenerKey.FindStringSubmatch(key)
	if parts == nil {
		def, found := brokerKeys()[key]
		return def, found
	}
	plain := parts[1]
	if parts = mechanismKey.FindStringSubmatch(plain); parts != nil {
		plain = parts[1]
	}
	def, found := brokerKeys()[plain]
	def.Key, def.plainKey = key, plain
	return def, found
}

var typeNames = map[string]Type{
	"boolean": Boolean, "string": String, "int": Int, "short": Short, "long": Long, "double": Double, "list": List,
	"class": Class, "password": Password,
}

// parseRow reads a line of the table, which a test has shown to be well formed.
func parseRow(columns []string) Def {
	when, _, hidden := strings.Cut(columns[2], ",")
	def := Def{
		Key: columns[0], Type: typeNames[columns[1]], Secret: columns[1] == "password", Dynamic: when != "static",
		perBroker: when == "broker" || when == "listener", perListener: when == "listener",
		runtimeOnly: when == "runtime", hidden: hidden,
	}
	def.rule = parseRule(def.Type, columns[3])
	if columns[4] != "-" {
		def.Default = new(strings.Trim(columns[4], `"`))
	}
	return def
}

func parseRule(t Type, text string) *rule {
	least, most, isRange := strings.Cut(text, "..")
	switch {
	case text == "-" || text == "":
		return nil
	case text[0] == '+':
		return notEmpty(parseRule(t, text[1:]))
	case text[0] == '~':
		return oneOfAnyCase(strings.Split(text[1:], "|")...)
	case isRange && t == Double:
		return realBetween(mustNumber(least), mustNumber(most))
	case isRange && most == "":
		return atLeast(int64(mustNumber(least)))
	case isRange:
		return between(int64(mustNumber(least)), int64(mustNumber(most)))
	case t == List:
		return listOf(strings.Split(text, "|")...)
	}
	return oneOf(strings.Split(text, "|")...)
}

func mustNumber(text string) float64 {
	number, err := strconv.ParseFloat(text, 64)
	if err != nil {
		panic(fmt.Sprintf("the table of broker keys has %q for a number", text))
	}
	return number
}
