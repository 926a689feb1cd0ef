package topics

import (
	"slices"
	"strings"
)

// Route sends the names that a filter matches to a log, which is one of Kafka's topics.
type Route struct{ Filter, Log string }

// Routes gives each name a log: that of the first route which matches, or else the default.
type Routes struct {
	List    []Route
	Default string
}

// LogOf takes a name that has passed its check.
func (r Routes) LogOf(name string) string {
	for _, route := range r.List {
		if Matches(route.Filter, name) {
			return route.Log
		}
	}
	return r.Default
}

// Logs lists each once.
func (r Routes) Logs() []string {
	logs := []string{r.Default}
	for _, route := range r.List {
		if !slices.Contains(logs, route.Log) {
			logs = append(logs, route.Log)
		}
	}
	return logs
}

// LogsFor lists those that may have names which a filter matches.
func (r Routes) LogsFor(filter string) (logs []string) {
	for _, route := range r.List {
		some, all := share(route.Filter, filter)
		if some {
			logs = append(logs, route.Log)
		}
		if all {
			return logs
		}
	}
	return append(logs, r.Default)
}

// share reports whether one filter matches some of the names that another does, and whether it matches all.
func share(filter, other string) (some, all bool) {
	if hidden(filter) != hidden(other) {
		return false, false
	}
	a, b := strings.Split(filter, "/"), strings.Split(other, "/")
	for all = true; ; a, b = a[1:], b[1:] {
		switch {
		case len(a) > 0 && a[0] == rest:
			return true, all
		case len(b) > 0 && b[0] == rest:
			return true, false
		case len(a) == 0 || len(b) == 0:
			return len(a) == len(b), all && len(a) == len(b)
		case a[0] == one:
		case b[0] == one:
			all = false
		case a[0] != b[0]:
			return false, false
		}
	}
}
