package image

import "github.com/balsa/balsa/proto/metadatapb"

// ProducerIDs is the counter from which producer ids are given out.
type ProducerIDs struct {
	// Next is the first id that has not been given out.
	Next int64
}

// ProducerIDsImage holds the counter of producer ids.
type ProducerIDsImage struct {
	counter tree[ProducerIDs]
}

// Next returns the first producer id that has not been given out.
func (p *ProducerIDsImage) Next() int64 {
	counter, _ := find(p.counter, ProducerIDs{})
	return counter.Next
}

// Record implements [Entity].
func (p ProducerIDs) Record() *metadatapb.Record {
	return &metadatapb.Record{Kind: &metadatapb.Record_ProducerIds{ProducerIds: &metadatapb.ProducerIds{Next: p.Next}}}
}

func (p ProducerIDs) hash() uint64 { return newDigest("producer-ids").number(p.Next).sum() }

func (ProducerIDs) compare(ProducerIDs) int            { return 0 }
func (p ProducerIDs) putInto(m *MetadataImage, e edit) { put(&m.producerIDs.counter, e, p) }
func (p ProducerIDs) removeFrom(m *MetadataImage, e edit) bool {
	return remove(&m.producerIDs.counter, e, p)
}
