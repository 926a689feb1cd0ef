// Package sift takes items out of a request to the controller, and puts their refusals into its response.
package sift

import "github.com/balsa/balsa/internal/pb/nodepb"

// Judge has a function for each kind of item. One returns the item's result if it is refused, and otherwise nil. Items
// that have no function pass.
type Judge struct {
	Create    func(*nodepb.NewTopic) *nodepb.TopicResult
	Delete    func(*nodepb.TopicRef) *nodepb.TopicResult
	Grow      func(*nodepb.NewPartitions) *nodepb.TopicResult
	Configure func(*nodepb.ResourceChange) *nodepb.ResourceResult
}

// Sifted is a request without the items that were refused.
type Sifted struct {
	Request *nodepb.SubmitRequest
	// Futile says that items were refused and none is left, so that the request need not be sent.
	Futile bool
	merge  func(*nodepb.SubmitResponse)
}

// Complete adds the refusals to the response, unless that has failed as a whole. That of a futile request is empty.
func (s Sifted) Complete(response *nodepb.SubmitResponse) *nodepb.SubmitResponse {
	if s.merge != nil && response.GetError() == nil {
		s.merge(response)
	}
	return response
}

// Sift leaves the request as it is.
func (j Judge) Sift(request *nodepb.SubmitRequest) Sifted {
	r := &nodepb.SubmitRequest{
		NodeId: request.NodeId, ControllerEpoch: request.ControllerEpoch, RequestId: request.RequestId, Caller: request.Caller,
		MayThrottle: request.MayThrottle, Kind: request.Kind,
	}
	s := Sifted{Request: r}
	switch kind := request.Kind.(type) {
	case *nodepb.SubmitRequest_CreateTopics:
		kept, merge := split(&s, kind.CreateTopics.Topics, j.Create)
		r.Kind = &nodepb.SubmitRequest_CreateTopics{CreateTopics: &nodepb.CreateTopicsRequest{Topics: kept, ValidateOnly: kind.CreateTopics.ValidateOnly}}
		s.merge = func(r *nodepb.SubmitResponse) {
			r.Kind = &nodepb.SubmitResponse_CreateTopics{CreateTopics: &nodepb.CreateTopicsResponse{Results: merge(r.GetCreateTopics().GetResults())}}
		}
	case *nodepb.SubmitRequest_DeleteTopics:
		kept, merge := split(&s, kind.DeleteTopics.Topics, j.Delete)
		r.Kind = &nodepb.SubmitRequest_DeleteTopics{DeleteTopics: &nodepb.DeleteTopicsRequest{Topics: kept}}
		s.merge = func(r *nodepb.SubmitResponse) {
			r.Kind = &nodepb.SubmitResponse_DeleteTopics{DeleteTopics: &nodepb.DeleteTopicsResponse{Results: merge(r.GetDeleteTopics().GetResults())}}
		}
	case *nodepb.SubmitRequest_CreatePartitions:
		kept, merge := split(&s, kind.CreatePartitions.Topics, j.Grow)
		r.Kind = &nodepb.SubmitRequest_CreatePartitions{
			CreatePartitions: &nodepb.CreatePartitionsRequest{Topics: kept, ValidateOnly: kind.CreatePartitions.ValidateOnly},
		}
		s.merge = func(r *nodepb.SubmitResponse) {
			r.Kind = &nodepb.SubmitResponse_CreatePartitions{
				CreatePartitions: &nodepb.CreatePartitionsResponse{Results: merge(r.GetCreatePartitions().GetResults())},
			}
		}
	case *nodepb.SubmitRequest_AlterConfigs:
		kept, merge := split(&s, kind.AlterConfigs.Resources, j.Configure)
		r.Kind = &nodepb.SubmitRequest_AlterConfigs{
			AlterConfigs: &nodepb.AlterConfigsRequest{Resources: kept, ValidateOnly: kind.AlterConfigs.ValidateOnly, Replace: kind.AlterConfigs.Replace},
		}
		s.merge = func(r *nodepb.SubmitResponse) {
			r.Kind = &nodepb.SubmitResponse_AlterConfigs{AlterConfigs: &nodepb.AlterConfigsResponse{Results: merge(r.GetAlterConfigs().GetResults())}}
		}
	}
	return s
}

// split returns the items that pass, and a function that takes their results and returns those of all.
func split[I, R any](s *Sifted, items []*I, judge func(*I) *R) (kept []*I, merge func([]*R) []*R) {
	all := make([]*R, len(items))
	for i, item := range items {
		if judge != nil {
			all[i] = judge(item)
		}
		if all[i] == nil {
			kept = append(kept, item)
		}
	}
	s.Futile = len(kept) == 0 && len(items) > 0
	return kept, func(results []*R) []*R {
		if len(results) != len(kept) {
			return nil // which the caller notices as it would have
		}
		for i := range all {
			if all[i] == nil {
				all[i], results = results[0], results[1:]
			}
		}
		return all
	}
}
