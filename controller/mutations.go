package controller

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/controller/internal/decide"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/quota"
	"github.com/balsa/balsa/internal/sift"
	"github.com/balsa/balsa/proto/metadatapb"
)

// mutate decides a request that creates or deletes partitions, under its caller's quota. As in Kafka, a topic is let
// through whatever its size while the caller owes nothing.
func (w *writer) mutate(ctx context.Context, request *nodepb.SubmitRequest) *nodepb.SubmitResponse {
	submit := func(request *nodepb.SubmitRequest) *nodepb.SubmitResponse {
		return w.enqueue(ctx, func(img *image.MetadataImage) decide.Outcome { return w.decide(img, request) })
	}
	img, caller := w.config.Image(), request.GetCaller()
	account := quota.ForClient(img.ClientQuotas(), quota.Mutations, caller.GetPrincipal(), caller.GetClientId())
	if caller == nil || !account.Limited() || request.GetCreateTopics().GetValidateOnly() || request.GetCreatePartitions().GetValidateOnly() {
		return submit(request)
	}

	var costs []float64 // of each item
	charge := func(partitions int32) *nodepb.TopicResult {
		if request.GetMayThrottle() && w.mutations.Spend(account, 0) > 0 {
			costs = append(costs, 0)
			return &nodepb.TopicResult{Error: decide.Errorf(kerr.ThrottlingQuotaExceeded, "the client is over its %s of %g", quota.Mutations, account.Rate)}
		}
		costs = append(costs, float64(max(partitions, 0)))
		w.mutations.Spend(account, costs[len(costs)-1])
		return nil
	}
	size := func(topic *image.TopicImage) int32 {
		if topic == nil {
			return 0
		}
		return topic.PartitionCount()
	}
	sifted := sift.Judge{
		Create: func(t *nodepb.NewTopic) *nodepb.TopicResult {
			if img.Topics().ByName(t.GetName()) != nil {
				costs = append(costs, 0)
				return nil
			}
			return charge(cmp.Or(int32(len(t.GetAssignments())), max(t.GetPartitions(), 0), w.config.Partitions, 1))
		},
		Grow: func(t *nodepb.NewPartitions) *nodepb.TopicResult {
			return charge(max(t.GetCount(), 0) - size(img.Topics().ByName(t.GetName())))
		},
		Delete: func(t *nodepb.TopicRef) *nodepb.TopicResult {
			return charge(size(cmp.Or(img.Topics().ByName(t.GetName()), img.Topics().ByID(metadatapb.UUIDFrom(t.GetId())))))
		},
	}.Sift(request)
	response := sifted.Complete(submit(sifted.Request))

	results := append(append(response.GetCreateTopics().GetResults(), response.GetCreatePartitions().GetResults()...), response.GetDeleteTopics().GetResults()...)
	for i, cost := range costs {
		if i >= len(results) || results[i].GetError() != nil { // what has failed is paid back
			w.mutations.Spend(account, -cost)
		}
	}
	response.ThrottleMs = w.mutations.Spend(account, 0).Milliseconds()
	return response
}
