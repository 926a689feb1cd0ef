package oracle

import (
	"cmp"
	"fmt"
	"math"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// advertised returns the versions that a cluster's broker lists for an API.
func advertised(record Record, key kmsg.Key) (first, last int, served bool) {
	answer := record[fmt.Sprintf("%s: plain", newest(apiVersions()))][0]
	path := fmt.Sprintf("ApiKeys[%d].", key)
	first, _ = strconv.Atoi(answer[path+"MinVersion"])
	last, err := strconv.Atoi(answer[path+"MaxVersion"])
	return first, last, err == nil
}

// Uncovered lists each API and version that balsa advertises, unless the cases have a seed there that
// both servers answered, and variants of it. Kafka advertises the oldest versions of Produce only to refuse
// them, so there a seed is enough.
func Uncovered(cases []Case, kafka, balsa Record) (missing []string) {
	type versioned struct {
		key     kmsg.Key
		version int
	}
	covered := map[versioned]bool{}
	for _, c := range cases {
		step := c.Steps[0]
		if step.Request == nil || step.to != broker {
			continue
		}
		at := versioned{step.key(), int(step.Request.GetVersion())}
		if step.seed != "" && !kafka[step.seed][0].closed() && !balsa[step.seed][0].closed() ||
			step.seed == "" && at.key == kmsg.Produce && at.version < oldestProduce && kafka[c.Name][0].closed() {
			covered[at] = true
		}
	}
	for key := range kmsg.Key(math.MaxInt16) {
		first, last, served := advertised(balsa, key)
		for version := first; served && version <= last; version++ {
			if !covered[versioned{key, version}] {
				missing = append(missing, fmt.Sprintf("%s (key %d) v%d", key.Name(), key, version))
			}
		}
	}
	return missing
}

// APITable returns the manual's table of what each server advertises.
func APITable(kafka, balsa Record) string {
	versions := func(record Record, key kmsg.Key) string {
		switch first, last, served := advertised(record, key); {
		case !served:
			return ""
		case first == last:
			return fmt.Sprint(first)
		default:
			return fmt.Sprintf("%d-%d", first, last)
		}
	}
	table := "| Key | API | balsa | Kafka 4.4 |\n|---|---|---|---|\n"
	for key := range kmsg.Key(kmsg.MaxKey + 1) {
		if ours, theirs := versions(balsa, key), versions(kafka, key); ours+theirs != "" {
			table += fmt.Sprintf("| %d | %s | %s | %s |\n", key, key.Name(), cmp.Or(ours, "-"), cmp.Or(theirs, "-"))
		}
	}
	return table
}
