package oracle

import (
	"fmt"
	"slices"
	"strings"
)

// Verdict is the outcome of a comparison.
type Verdict struct {
	// Faults describes each step at which balsa differs in a way that no row of the table allows.
	Faults []string
	// Unused names the rows that claim a difference which no step showed.
	Unused []string
}

// pathsShown bounds what a fault says of one step.
const pathsShown = 8

// Compare holds balsa's answers to Kafka's.
func Compare(cases []Case, kafka, balsa Record) (verdict Verdict) {
	var differences []difference
	for _, s := range sections {
		differences = append(differences, s.rows...)
	}
	used := make([]bool, len(differences))
	for _, c := range cases {
		for i, step := range c.Steps {
			m := mismatch{Step: step, caseName: c.Name, hasRecords: c.hasRecords, kafkaAnswer: kafka[c.Name][i], balsaAnswer: balsa[c.Name][i]}
			if seed := balsa[step.seed]; seed != nil {
				m.seedAnswer = seed[0]
			}
			var lines []string
			for _, m.path = range differingPaths(m.kafkaAnswer, m.balsaAnswer) {
				m.kafka, m.balsa = m.kafkaAnswer.at(m.path), m.balsaAnswer.at(m.path)
				if row := slices.IndexFunc(differences, func(d difference) bool { return d.allows != nil && d.allows(m) }); row >= 0 {
					used[row] = true
				} else {
					lines = append(lines, fmt.Sprintf("\n\t%s: Kafka %s, balsa %s", m.path, brief(m.kafka), brief(m.balsa)))
				}
			}
			if len(lines) > pathsShown {
				lines = append(lines[:pathsShown], fmt.Sprintf("\n\tand %d more", len(lines)-pathsShown))
			}
			if len(lines) > 0 {
				verdict.Faults = append(verdict.Faults, c.title(i)+strings.Join(lines, ""))
			}
		}
	}
	for row, d := range differences {
		if d.allows != nil && !used[row] {
			verdict.Unused = append(verdict.Unused, d.subject)
		}
	}
	return verdict
}

func (c Case) title(step int) string {
	if len(c.Steps) == 1 {
		return c.Name
	}
	return fmt.Sprintf("%s, step %d (%s)", c.Name, step+1, c.Steps[step])
}
