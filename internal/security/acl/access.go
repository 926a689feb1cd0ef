package acl

import (
	"fmt"
	"iter"
	"net/netip"
	"slices"
	"strings"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
)

// Policy is the part of a decision that comes from a node's own settings. The zero value allows everything.
type Policy struct {
	Enforce    bool
	SuperUsers []string
	// OpenWithoutRules allows what is done to a resource that no rule is about.
	OpenWithoutRules bool
}

// Unbounded reports whether no rule can stop a principal.
func (p Policy) Unbounded(principal string) bool {
	return !p.Enforce || slices.Contains(p.SuperUsers, principal)
}

// Access is what one caller may do, as of one image. The zero value may do everything. It serves one goroutine at a time.
type Access struct {
	// rules is nil for a caller that they do not bind.
	rules     *image.ACLsImage
	open      bool
	principal string
	host      netip.Addr
	// last spares the partitions of a topic a search each.
	last *answer
}

type answer struct {
	op       Operation
	resource Resource
	allowed  bool
}

// For returns the access of a principal that calls from an address, which is an IP address with or without a port.
func (p Policy) For(img *image.MetadataImage, principal, address string) Access {
	if p.Unbounded(principal) {
		return Access{}
	}
	return Access{img.ACLs(), p.OpenWithoutRules, principal, HostOf(address), new(answer)}
}

// HostOf returns the IP address in an address, in the form in which it is compared, or else the zero value.
func HostOf(address string) netip.Addr {
	withPort, err := netip.ParseAddrPort(address)
	host := withPort.Addr()
	if err != nil {
		host, _ = netip.ParseAddr(address)
	}
	return host.Unmap().WithZone("")
}

// Unbounded reports whether the caller may do everything, whatever the rules.
func (a Access) Unbounded() bool { return a.rules == nil }

// Decision is the outcome of a check.
type Decision struct {
	Allowed bool
	// Rule decided, unless it is the zero value.
	Rule image.ACL
	// Governed says that some rule is about the resource.
	Governed bool
}

// Decide lets any rule that denies win, and otherwise needs one that allows.
func (a Access) Decide(op Operation, resource Resource) (d Decision) {
	if a.Unbounded() {
		return Decision{Allowed: true}
	}
	for pattern := range patterns(a.rules, resource) {
		d.Governed = true
		for _, pattern.Principal = range [...]string{a.principal, Everyone} {
			for rule := range a.rules.From(pattern) {
				if !samePattern(rule, pattern) || rule.Principal != pattern.Principal {
					break
				}
				switch {
				case !concerns(rule, op) || !a.from(rule.Host):
				case rule.Permission == Deny:
					return Decision{Rule: rule, Governed: true}
				case !d.Allowed:
					d.Allowed, d.Rule = true, rule
				}
			}
		}
	}
	d.Allowed = d.Allowed || a.open && !d.Governed
	return d
}

// May reports whether the caller may do something.
func (a Access) May(op Operation, resource Resource) bool {
	if a.Unbounded() {
		return true
	}
	if a.last.op != op || a.last.resource != resource {
		*a.last = answer{op, resource, a.Decide(op, resource).Allowed}
	}
	return a.last.allowed
}

// Refusal is nil if the caller may do something, and otherwise has Kafka's code.
func (a Access) Refusal(op Operation, resource Resource) *nodepb.Error {
	if a.May(op, resource) {
		return nil
	}
	return nodepb.Errorf(kinds[resource.Kind].refusal.Code, "%.200s lacks the right to %s on %s", a.principal, op, resource)
}

// Check is Refusal as an error.
func (a Access) Check(op Operation, resource Resource) error {
	if refused := a.Refusal(op, resource); refused != nil {
		return refused
	}
	return nil
}

// Operations returns all that the caller may do to a resource, as a set of bits.
func (a Access) Operations(resource Resource) (bits int32) {
	for _, op := range resource.Kind.Operations() {
		if a.May(op, resource) {
			bits |= 1 << op
		}
	}
	return bits
}

// MayWriteSomeTopic reports whether there is a name of a topic that the caller may write to.
func (a Access) MayWriteSomeTopic() bool {
	// No rule is about a name that ends in a control character, except by its prefix.
	const unnamed = "\x00"
	if a.May(Write, Topic(unnamed)) {
		return true
	}
	for _, principal := range [...]string{a.principal, Everyone} {
		for rule := range a.rules.Of(principal) {
			if Kind(rule.ResourceType) != KindTopic {
				break // topics come first
			}
			if rule.PatternType == Prefixed {
				rule.ResourceName += unnamed
			}
			if rule.Permission == Allow && concerns(rule, Write) && a.May(Write, Topic(rule.ResourceName)) {
				return true
			}
		}
	}
	return false
}

// Explain is Decide, with the reason in a line.
func (p Policy) Explain(img *image.MetadataImage, principal, address string, op Operation, resource Resource) (Decision, string) {
	d := p.For(img, principal, address).Decide(op, resource)
	switch {
	case !p.Enforce:
		return d, "authorizer.class.name is not set, so no rule counts"
	case p.Unbounded(principal):
		return d, "the principal is in super.users"
	case d.Rule != image.ACL{}:
		return d, "by the rule " + Text(d.Rule)
	case d.Governed:
		return d, fmt.Sprintf("none of the rules about %s allows it", resource)
	}
	return d, fmt.Sprintf("no rule is about %s, and allow.everyone.if.no.acl.found is %t", resource, p.OpenWithoutRules)
}

// concerns reports whether a rule speaks of an operation. Only a rule that allows implies others.
func concerns(rule image.ACL, op Operation) bool {
	switch named := Operation(rule.Operation); {
	case named == All || named == op:
		return true
	case rule.Permission != Allow:
		return false
	case op == Describe:
		return named == Read || named == Write || named == Delete || named == Alter
	default:
		return op == DescribeConfigs && named == AlterConfigs
	}
}

// from compares addresses and not their spellings, of which IPv6 has many.
func (a Access) from(host string) bool {
	if host == Wildcard {
		return true
	}
	if strings.Contains(host, "/") {
		network, err := netip.ParsePrefix(host)
		return err == nil && network.Contains(a.host)
	}
	address, err := netip.ParseAddr(host)
	return err == nil && address.Unmap().WithZone("") == a.host
}

func samePattern(a, b image.ACL) bool {
	return a.ResourceType == b.ResourceType && a.PatternType == b.PatternType && a.ResourceName == b.ResourceName
}

// patterns yields those that cover a resource and have rules, as rules with only a pattern's fields.
func patterns(rules *image.ACLsImage, resource Resource) iter.Seq[image.ACL] {
	// next returns the first name from this one on that has rules.
	next := func(pattern image.ACL) (name string, found bool) {
		for rule := range rules.From(pattern) {
			return rule.ResourceName, rule.ResourceType == pattern.ResourceType && rule.PatternType == pattern.PatternType
		}
		return "", false
	}
	return func(yield func(image.ACL) bool) {
		pattern := image.ACL{ResourceType: int32(resource.Kind), PatternType: Literal}
		for _, pattern.ResourceName = range slices.Compact([]string{resource.Name, Wildcard}) {
			if name, found := next(pattern); found && name == pattern.ResourceName && !yield(pattern) {
				return
			}
		}
		// Whatever is found tells how many bytes of the name the next longer prefix must have.
		pattern.PatternType = Prefixed
		for length := 1; length <= len(resource.Name); length++ {
			pattern.ResourceName = resource.Name[:length]
			name, found := next(pattern)
			if !found || !strings.HasPrefix(name, pattern.ResourceName) {
				return
			}
			for length < min(len(name), len(resource.Name)) && name[length] == resource.Name[length] {
				length++
			}
			if pattern.ResourceName = name; length == len(name) && !yield(pattern) {
				return
			}
		}
	}
}
