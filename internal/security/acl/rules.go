package acl

import (
	"errors"
	"fmt"
	"iter"
	"net/netip"
	"strings"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
)

// CheckRule says why a rule cannot be stored.
func CheckRule(rule image.ACL) error {
	_, known := kinds[Kind(rule.ResourceType)]
	switch {
	case !known:
		return fmt.Errorf("%d is no type of resource", rule.ResourceType)
	case rule.PatternType != Literal && rule.PatternType != Prefixed:
		return errors.New("the pattern must be literal or prefixed")
	case Operation(rule.Operation) < All || Operation(rule.Operation) > twoPhaseCommit:
		return fmt.Errorf("%d is no operation", rule.Operation)
	case rule.Permission != Allow && rule.Permission != Deny:
		return errors.New("a rule must allow or deny")
	case rule.ResourceName == "":
		return errors.New("the resource has no name")
	case Kind(rule.ResourceType) == KindCluster && rule.ResourceName != Cluster.Name:
		return fmt.Errorf("the cluster's name in a rule is %s", Cluster.Name)
	case !strings.Contains(rule.Principal, ":"):
		return fmt.Errorf("the principal %.200q has no type: want, say, User:alice", rule.Principal)
	case rule.Host == "":
		return errors.New("the host is empty: want an IP address, a network such as 10.0.0.0/8, or *")
	}
	if _, err := netip.ParsePrefix(rule.Host); err != nil && strings.Contains(rule.Host, "/") {
		return fmt.Errorf("the host %.200q is no network: want, say, 10.0.0.0/8", rule.Host)
	}
	return nil
}

// CheckFilter says why a filter makes no sense.
func CheckFilter(f *nodepb.AclFilter) error {
	within := func(number, last int32) bool { return Any <= number && number <= last }
	if within(f.GetResourceType(), int32(KindUser)) && within(f.GetPatternType(), Prefixed) &&
		within(f.GetOperation(), int32(twoPhaseCommit)) && within(f.GetPermission(), Allow) {
		return nil
	}
	return errors.New("the filter has an unknown type of resource, pattern, operation or permission")
}

// Find yields the rules that a filter picks, by resource, and counts those that it looks at. That is all of them, unless
// the filter names one pattern or one principal.
func Find(rules *image.ACLsImage, f *nodepb.AclFilter, looked *int) iter.Seq[image.ACL] {
	return func(yield func(image.ACL) bool) {
		pattern := image.ACL{ResourceType: f.ResourceType, PatternType: f.PatternType, ResourceName: f.GetResourceName()}
		candidates, onePattern := rules.From(image.ACL{}), namesOnePattern(f)
		if onePattern {
			pattern.Principal = f.GetPrincipal()
			candidates = rules.From(pattern)
		} else if f.Principal != nil {
			candidates = rules.Of(*f.Principal)
		}
		for rule := range candidates {
			if *looked++; onePattern && (!samePattern(rule, pattern) || !sameText(f.Principal, rule.Principal)) || picks(f, rule) && !yield(rule) {
				return
			}
		}
	}
}

func namesOnePattern(f *nodepb.AclFilter) bool {
	return f.ResourceType != Any && f.ResourceName != nil && f.PatternType >= Literal
}

func sameText(wanted *string, text string) bool { return wanted == nil || *wanted == text }

func picks(f *nodepb.AclFilter, rule image.ACL) bool {
	same := func(wanted, number int32) bool { return wanted == Any || wanted == number }
	named := sameText(f.ResourceName, rule.ResourceName)
	switch {
	case f.PatternType != Match:
		named = named && same(f.PatternType, rule.PatternType)
	case rule.PatternType == Prefixed:
		named = named || strings.HasPrefix(f.GetResourceName(), rule.ResourceName)
	default:
		named = named || rule.ResourceName == Wildcard
	}
	return named && same(f.ResourceType, rule.ResourceType) && same(f.Operation, rule.Operation) && same(f.Permission, rule.Permission) &&
		sameText(f.Principal, rule.Principal) && sameText(f.Host, rule.Host)
}
