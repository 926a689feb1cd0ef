package inspect

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/balsa/balsa/image"
)

// conditions holds what Find looks for in a partition that has some min ISR.
var conditions = map[string]func(p image.Partition, minISR func() int) bool{
	"offline":          func(p image.Partition, _ func() int) bool { return p.Leader == image.NoLeader },
	"under-replicated": func(p image.Partition, _ func() int) bool { return p.ISR.Len() < p.Replicas.Len()-p.Adding.Len() },
	"under-min-isr":    func(p image.Partition, minISR func() int) bool { return p.ISR.Len() < minISR() },
	"non-preferred": func(p image.Partition, _ func() int) bool {
		return p.Leader != image.NoLeader && p.Leader != p.Replicas.At(0)
	},
}

// Conditions returns the names of what Find can look for.
func Conditions() []string { return slices.Sorted(maps.Keys(conditions)) }

// Find writes the partitions that are in a condition, as Dump does.
func (v View) Find(w io.Writer, condition string, asJSON bool) error {
	holds, known := conditions[condition]
	if !known {
		return fmt.Errorf("%q is nothing to look for: want one of %s", condition, strings.Join(Conditions(), ", "))
	}
	out := newListing(w, asJSON)
	for t := range v.Image.Topics().All() {
		for index, p := range t.Partitions() {
			if !holds(p, func() int { return v.Image.MinISR(t.Name(), p) }) {
				continue
			}
			entry := partition(v.Image, t.Name(), index, p)
			entry.Path = fmt.Sprintf("/topics/%s/%d", t.Name(), index)
			out.add(entry.Path+" "+pairs(entry.summary()), func(j *jsonWriter) {
				j.members(append([]field{{"path", entry.Path}, {"topic", t.Name()}}, entry.fields...)...)
			})
		}
	}
	return out.finish(nil)
}
