package decide

import (
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/proto/metadatapb"
)

// producerIDBlock is how many producer ids a broker gets at a time.
const producerIDBlock = 1000

// AllocateProducerIDs gives a broker the next block of producer ids.
func (d *Decider) AllocateProducerIDs(img *image.MetadataImage, id int32, request *nodepb.AllocateProducerIdsRequest) Outcome {
	if _, err := currentBroker(img, id, request.GetBrokerEpoch()); err != nil {
		return refuse(err)
	}
	block, record := nextProducerIDs(img)
	return Outcome{
		Records: []*metadatapb.Record{record},
		Cause:   nodeCause(metadatapb.CauseKind_CAUSE_KIND_PRODUCER_IDS, id, "broker %d took the producer ids %d to %d", id, block.First, block.End-1),
		Reply:   &nodepb.SubmitResponse{Kind: &nodepb.SubmitResponse_AllocateProducerIds{AllocateProducerIds: block}},
	}
}

func nextProducerIDs(img *image.MetadataImage) (*nodepb.ProducerIdBlock, *metadatapb.Record) {
	first := img.ProducerIDs().Next()
	return &nodepb.ProducerIdBlock{First: first, End: first + producerIDBlock}, image.ProducerIDs{Next: first + producerIDBlock}.Record()
}
