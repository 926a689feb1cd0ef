package oracle

import (
	"regexp"
	"slices"
)

// mismatch is one path at which balsa's answer to a step is not Kafka's.
type mismatch struct {
	Step
	caseName     string
	hasRecords   bool
	path         string
	kafka, balsa string
	// The whole answers, and balsa's to the step's seed.
	kafkaAnswer, balsaAnswer, seedAnswer Answer
}

// asItsSeed reports whether balsa says here what it says to the step's seed, which is in turn held
// to Kafka.
func (m mismatch) asItsSeed() bool { return m.seedAnswer != nil && m.seedAnswer.at(m.path) == m.balsa }

// predicate recognizes some mismatches.
type predicate func(m mismatch) bool

// values recognizes a mismatch by patterns for its path, and for the whole of each value.
func values(path, kafka, balsa string) predicate {
	at, k, b := regexp.MustCompile(path), regexp.MustCompile(`^(`+kafka+`)$`), regexp.MustCompile(`^(`+balsa+`)$`)
	return func(m mismatch) bool {
		return at.MatchString(m.path) && k.MatchString(m.kafka) && b.MatchString(m.balsa)
	}
}

func codes(kafka, balsa string) predicate { return values(`ErrorCode$`, kafka, balsa) }

func named(part string) predicate { return matching(regexp.QuoteMeta(part)) }

func matching(name string) predicate {
	pattern := regexp.MustCompile(name)
	return func(m mismatch) bool { return pattern.MatchString(m.caseName) }
}

func (p predicate) unless(path string) predicate {
	except := regexp.MustCompile(path)
	return func(m mismatch) bool { return p(m) && !except.MatchString(m.path) }
}

func both(a, b predicate) predicate { return func(m mismatch) bool { return a(m) && b(m) } }

func either(all ...predicate) predicate {
	return func(m mismatch) bool { return slices.ContainsFunc(all, func(p predicate) bool { return p(m) }) }
}
