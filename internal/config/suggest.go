package config

import (
	"slices"
	"strings"
	"sync"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/configdef"
)

// suggestion returns the key that an unknown one was probably meant to be, or "". It is never applied.
func (s *settings) suggestion(key string) string {
	if why, _ := s.whyIgnored(key); why != unknownKey || s.malformed(key) {
		return ""
	}
	prefix := listenerPrefix.FindString(key)
	if meant := nearestKey(key[len(prefix):]); meant != "" {
		return prefix + meant
	}
	return ""
}

// blameMisspellings adds to a refusal the unknown keys that may be its cause. The keys that are read
// together can be at fault because one of them is missing.
func (s *settings) blameMisspellings() {
	if !slices.ContainsFunc(s.faults, func(f fault) bool { return readWithOthers(f.key) }) {
		return
	}
	for _, key := range s.sortedKeys() {
		if meant := s.suggestion(key); readWithOthers(meant) && !s.has(meant) {
			s.note(s.errorf(key, "this key is unknown, and is ignored: did you mean %s?", meant))
		}
	}
}

// knownKeys has the honoured keys first, so that they win a tie.
var knownKeys = sync.OnceValue(func() (names []string) {
	for _, def := range slices.Concat(Honoured(), configdef.BrokerKeys()) {
		if !slices.Contains(names, def.Key) {
			names = append(names, def.Key)
		}
	}
	return names
})

// topicDefaults gives, for a topic's key, the strongest broker key that sets its default.
var topicDefaults = sync.OnceValue(func() map[string]string {
	everything := configdef.Resolver{Configs: image.Empty().Configs(), Static: map[string]string{}}
	for _, key := range knownKeys() {
		everything.Static[key] = "1"
	}
	defaults := map[string]string{}
	for _, entry := range everything.Topic(nil, 1) {
		if len(entry.Synonyms) > 0 {
			defaults[entry.Key] = entry.Synonyms[0].Key
		}
	}
	return defaults
})

// nearestKey looks past case, separators and a variable's prefix. It then tries a topic's key, a few
// slips of the hand, and words that are out of order, left out or one too many.
func nearestKey(key string) string {
	words := strings.FieldsFunc(strings.ToLower(key), func(r rune) bool { return strings.ContainsRune("._-", r) })
	key = strings.Join(words, ".")
	if meant, found := topicDefaults()[key]; found {
		return meant
	}
	if bare := strings.TrimPrefix(strings.TrimPrefix(key, "kafka."), "cfg."); slices.Contains(knownKeys(), bare) {
		return bare
	}

	nearest, least := "", min(3, len(key)/4)+1
	for _, known := range knownKeys() {
		if max(len(key)-len(known), len(known)-len(key)) < least {
			if d := slips(key, known); d < least {
				nearest, least = known, d
			}
		}
	}
	if nearest != "" || len(words) < 2 {
		return nearest
	}

	var longer []string
	for _, known := range knownKeys() {
		switch theirs := strings.Split(known, "."); {
		case len(theirs) == len(words) && hasAll(theirs, words), key == ownPrefix+known:
			return known
		case len(theirs) == len(words)+1 && hasAll(theirs, words):
			longer = append(longer, known)
		}
	}
	if len(longer) == 1 {
		return longer[0]
	}
	return ""
}

// hasAll reports whether each of the words is in a list, as often as it is among them.
func hasAll(list, words []string) bool {
	list = slices.Clone(list)
	for _, word := range words {
		i := slices.Index(list, word)
		if i < 0 {
			return false
		}
		list[i] = ""
	}
	return true
}

// slips counts the bytes that must be added, dropped, changed or swapped with a neighbour to turn a
// into b.
func slips(a, b string) int {
	// These are the rows of the usual table for the last three prefixes of a.
	older, old, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		older, old, row = old, row, older
		row[0] = i + 1
		for j := range len(b) {
			row[j+1] = min(old[j+1], row[j], old[j]) + 1
			if a[i] == b[j] {
				row[j+1] = old[j]
			} else if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
	}
	return row[len(b)]
}
