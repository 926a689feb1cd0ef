package inspect

import (
	"fmt"
	"io"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/balsa/balsa/image"
)

const underMinISR = "under-min-isr"

// conditions holds what Find looks for in a partition that has some min ISR.
var conditions = map[string]func(p image.Partition, minISR func() int) bool{
	"offline":          func(p image.Partition, _ func() int) bool { return p.Leader == image.NoLeader },
	"under-replicated": func(p image.Partition, _ func() int) bool { return p.ISR.Len() < p.Replicas.Len()-p.Adding.Len() },
	underMinISR:        func(p image.Partition, minISR func() int) bool { return p.ISR.Len() < minISR() },
	"non-preferred": func(p image.Partition, _ func() int) bool {
		return p.Leader != image.NoLeader && p.Replicas.Len() > 0 && p.Leader != p.Replicas.At(0)
	},
}

// Conditions returns the names of what Find can look for.
func Conditions() []string { return slices.Sorted(maps.Keys(conditions)) }

// Find writes the partitions that are in a condition, as Dump does.
func (v View) Find(w io.Writer, condition string, asJSON bool) error {
	if _, known := conditions[condition]; !known {
		return fmt.Errorf("%q is nothing to look for: want one of %s", condition, strings.Join(Conditions(), ", "))
	}
	out := newListing(w, asJSON)
	for topic, entry := range v.Partitions(condition) {
		out.add(entry.Path+" "+pairs(entry.summary()), func(j *jsonWriter) {
			j.members(append([]field{{"path", entry.Path}, {"topic", topic}}, entry.fields...)...)
		})
	}
	return out.finish(nil)
}

// Partitions yields the partitions that are in one of the [Conditions], each with the name of its topic.
func (v View) Partitions(condition string) iter.Seq2[string, Entry] {
	holds := conditions[condition]
	return func(yield func(string, Entry) bool) {
		for t := range v.Image.Topics().All() {
			for index, p := range t.Partitions() {
				if !holds(p, func() int {
					least, _ := minISR(v.Image, t.Name(), p)
					return least
				}) {
					continue
				}
				entry := partition(v.Image, t.Name(), index, p)
				if entry.Path = fmt.Sprintf("/topics/%s/%d", t.Name(), index); !yield(t.Name(), entry) {
					return
				}
			}
		}
	}
}
