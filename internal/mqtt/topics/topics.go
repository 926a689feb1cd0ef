// Package topics has MQTT's rules for topic names and filters, and a tree that finds either by the other.
package topics

import (
	"errors"
	"fmt"
	"strings"
)

// MaxLevels bounds a name or a filter, and so the depth of a tree.
const MaxLevels = 200

// The wildcards: for one level, and for its parent and all below that.
const (
	one  = "+"
	rest = "#"
)

// Levels counts those of a name or a filter.
func Levels(text string) int { return strings.Count(text, "/") + 1 }

func checkLevels(text string) error {
	if text == "" {
		return errors.New("it is empty")
	} else if Levels(text) > MaxLevels {
		return fmt.Errorf("it has more than %d levels", MaxLevels)
	}
	return nil
}

// CheckName says why a text cannot be published to.
func CheckName(name string) error {
	if strings.ContainsAny(name, one+rest) {
		return errors.New("it has a wildcard")
	}
	return checkLevels(name)
}

// CheckFilter says why a text cannot be subscribed to.
func CheckFilter(filter string) error {
	for level := range strings.SplitSeq(filter, "/") {
		if len(level) > 1 && strings.ContainsAny(level, one+rest) {
			return errors.New("a wildcard must be a whole level")
		}
	}
	if at := strings.Index(filter, rest); at >= 0 && at < len(filter)-1 {
		return errors.New("# must be its last level")
	}
	return checkLevels(filter)
}

// hidden reports whether a name, or its first level, is one that no filter with a leading wildcard matches.
func hidden(name string) bool { return strings.HasPrefix(name, "$") }

// Matches takes a filter and a name that have passed their checks.
func Matches(filter, name string) bool {
	if hidden(name) && !hidden(filter) {
		return false
	}
	for moreFilter, moreName := true, true; moreFilter || moreName; {
		if !moreFilter || !moreName || filter == rest {
			return moreFilter && filter == rest
		}
		var want, level string
		want, filter, moreFilter = strings.Cut(filter, "/")
		if level, name, moreName = strings.Cut(name, "/"); want != one && want != level {
			return false
		}
	}
	return true
}
