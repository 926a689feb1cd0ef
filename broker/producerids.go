package broker

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/pb/nodepb"
)

// producerIDs hands out the ids that the controller has given this start of the broker.
type producerIDs struct {
	// ready has room for a block. Once half of the first is used, begun rings, and it is kept full from then on.
	ready chan int64
	begun notify.Bell
}

func (p *producerIDs) fill(block *nodepb.ProducerIdBlock) {
	p.ready, p.begun = make(chan int64, max(block.GetEnd()-block.GetFirst(), 1)), notify.NewBell()
	for id := block.GetFirst(); id < block.GetEnd(); id++ {
		p.ready <- id
	}
}

// atHand does not wait.
func (p *producerIDs) atHand() (int64, bool) {
	if len(p.ready) <= cap(p.ready)/2 {
		p.begun.Ring()
	}
	select {
	case id := <-p.ready:
		return id, true
	default:
		return -1, false
	}
}

func (p *producerIDs) next(ctx context.Context) (int64, error) {
	if id, found := p.atHand(); found {
		return id, nil
	}
	select {
	case id := <-p.ready:
		return id, nil
	case <-ctx.Done():
		return -1, nodepb.Errorf(kerr.CoordinatorLoadInProgress.Code, "this broker has run out of producer ids, and no controller has given it more")
	}
}

// refillProducerIDs runs until ctx ends.
func (b *broker) refillProducerIDs(ctx context.Context) {
	request := &nodepb.SubmitRequest{Kind: &nodepb.SubmitRequest_AllocateProducerIds{
		AllocateProducerIds: &nodepb.AllocateProducerIdsRequest{BrokerEpoch: b.epoch},
	}}
	select {
	case <-b.producerIDs.begun:
	case <-ctx.Done():
	}
	for ctx.Err() == nil {
		response, err := b.config.Controller.Submit(ctx, request)
		if err != nil {
			_ = notify.Sleep(ctx, time.Second, nil) // the loop looks at ctx
		}
		block := response.GetAllocateProducerIds()
		for id := block.GetFirst(); id < block.GetEnd() && ctx.Err() == nil; id++ {
			select {
			case b.producerIDs.ready <- id:
			case <-ctx.Done():
			}
		}
	}
}
