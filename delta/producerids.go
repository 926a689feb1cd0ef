package delta

import (
	"fmt"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/proto/metadatapb"
)

// ProducerIDsDelta is the first free producer id, before and after.
type ProducerIDsDelta struct {
	Old, New int64
}

// ProducerIDs says how the counter of producer ids moved.
func (d *MetadataDelta) ProducerIDs() ProducerIDsDelta {
	return ProducerIDsDelta{Old: d.base.ProducerIDs().Next(), New: d.next.ProducerIDs().Next()}
}

func (d *MetadataDelta) setProducerIDs(r *metadatapb.ProducerIds) error {
	if current := d.builder.Peek().ProducerIDs().Next(); r.GetNext() <= current {
		return fmt.Errorf("the next producer id is %d, and cannot go to %d", current, r.GetNext())
	}
	d.builder.Put(image.ProducerIDs{Next: r.GetNext()})
	return nil
}
