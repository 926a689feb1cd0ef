// Package report describes what only a running cluster knows: its quorum, its groups with their lag, and its functions'
// instances. The commands and the console show the same values, and their JSON is that of the commands.
package report

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
)

// Place is a partition of a topic.
type Place struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
}

func (p Place) String() string { return fmt.Sprintf("%s/%d", p.Topic, p.Partition) }

// Compare orders by topic, and then by partition.
func (p Place) Compare(other Place) int {
	return cmp.Or(cmp.Compare(p.Topic, other.Topic), cmp.Compare(p.Partition, other.Partition))
}

// PlacesOf is in order, and never nil.
func PlacesOf(set kadm.TopicsSet) []Place {
	places := []Place{}
	set.Each(func(topic string, index int32) { places = append(places, Place{topic, index}) })
	slices.SortFunc(places, Place.Compare)
	return places
}
