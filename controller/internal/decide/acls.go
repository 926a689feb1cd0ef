package decide

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/security/acl"
	"github.com/balsa/balsa/proto/metadatapb"
)

const (
	// maxRulesScanned bounds the time for which one deletion holds up the controller.
	maxRulesScanned = 10_000_000
	// maxRulesListed bounds a deletion's reply.
	maxRulesListed = 100_000
)

// itemsOutcome answers a request whose items are decided one by one.
func itemsOutcome[T any](items []T, decide func(T) ([]*metadatapb.Record, *nodepb.Error)) (out Outcome) {
	response := new(nodepb.ItemResults)
	for _, item := range items {
		records, err := decide(item)
		out.Records, response.Results = append(out.Records, records...), append(response.Results, &nodepb.ResourceResult{Error: err})
	}
	out.Reply = &nodepb.SubmitResponse{Kind: &nodepb.SubmitResponse_Items{Items: response}}
	return out
}

// CreateACLs adds the rules that do not exist yet.
func (d *Decider) CreateACLs(img *image.MetadataImage, submitted *nodepb.SubmitRequest) Outcome {
	var texts []string
	added := map[image.ACL]bool{}
	out := itemsOutcome(submitted.GetCreateAcls().GetRules(), func(wanted *metadatapb.Acl) ([]*metadatapb.Record, *nodepb.Error) {
		rule := acl.FromRecord(wanted)
		if err := acl.CheckRule(rule); err != nil {
			return nil, Errorf(kerr.InvalidRequest, "%v", err)
		}
		if added[rule] || holdsRule(img, rule) {
			return nil, nil
		}
		added[rule], texts = true, append(texts, acl.Text(rule))
		rule.ID = d.NewID()
		return []*metadatapb.Record{rule.Record()}, nil
	})
	out.Cause = requestCause(submitted, "added %s", named("rule", texts))
	return d.whole(out, false)
}

func holdsRule(img *image.MetadataImage, rule image.ACL) bool {
	for next := range img.ACLs().From(rule) {
		next.ID = rule.ID
		return next == rule
	}
	return false
}

// DeleteACLs removes the rules that any filter picks. A rule is listed for each filter that does.
func (d *Decider) DeleteACLs(img *image.MetadataImage, submitted *nodepb.SubmitRequest) (out Outcome) {
	var (
		response        = new(nodepb.DeleteAclsResponse)
		removed         = map[metadatapb.UUID]bool{}
		texts           []string
		scanned, listed int
	)
	for _, filter := range submitted.GetDeleteAcls().GetFilters() {
		result := new(nodepb.DeletedAcls)
		response.Results = append(response.Results, result)
		if err := acl.CheckFilter(filter); err != nil {
			result.Error = Errorf(kerr.InvalidRequest, "%v", err)
			continue
		}
		for rule := range acl.Find(img.ACLs(), filter, &scanned) {
			if listed++; listed > maxRulesListed {
				return d.TooLarge()
			}
			if result.Rules = append(result.Rules, rule.Record().GetAcl()); !removed[rule.ID] {
				removed[rule.ID], texts = true, append(texts, acl.Text(rule))
				out.Records = append(out.Records, &metadatapb.Record{Kind: &metadatapb.Record_RemoveAcl{RemoveAcl: &metadatapb.RemoveAcl{Id: rule.ID.Bytes()}}})
			}
		}
		if scanned > maxRulesScanned {
			return refuse(Errorf(kerr.PolicyViolation, "the filters would have the controller look at more than %d rules; send fewer at a time", maxRulesScanned))
		}
	}
	out.Cause = requestCause(submitted, "removed %s", named("rule", texts))
	out.Reply = &nodepb.SubmitResponse{Kind: &nodepb.SubmitResponse_DeleteAcls{DeleteAcls: response}}
	return d.whole(out, false)
}
