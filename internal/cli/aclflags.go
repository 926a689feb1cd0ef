package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/security/acl"
)

// ruleFlags say which resource and which host a rule is about.
type ruleFlags struct {
	cluster, prefix bool
	host            string
}

var resourceFlags = []struct {
	name, usage string
	kind        acl.Kind
}{
	{"topic", "the topic's `NAME`, or '*'", acl.KindTopic},
	{"group", "the group's `ID`, or '*'", acl.KindGroup},
	{"transactional-id", "the transactional `ID`, or '*'", acl.KindTransactionalID},
	{"token", "the delegation token's `ID`, or '*'", acl.KindToken},
	{"tokens-of", "the `PRINCIPAL` whose delegation tokens are meant, or '*'", acl.KindUser},
}

func (f *ruleFlags) addTo(command *cobra.Command, hostUsage string, withPrefix bool) {
	for _, r := range resourceFlags {
		command.Flags().StringArray(r.name, nil, r.usage)
	}
	command.Flags().BoolVar(&f.cluster, "cluster", false, "the cluster")
	command.Flags().StringVar(&f.host, "host", "", hostUsage)
	if withPrefix {
		command.Flags().BoolVar(&f.prefix, "prefix", false, "every resource whose name begins so")
	}
}

// resource returns the zero value if none is named.
func (f *ruleFlags) resource(command *cobra.Command) (none acl.Resource, _ error) {
	var named []acl.Resource
	if f.cluster {
		named = append(named, acl.Cluster)
	}
	for _, r := range resourceFlags {
		for _, name := range command.Flags().Lookup(r.name).Value.(interface{ GetSlice() []string }).GetSlice() {
			if name == "" {
				return none, fmt.Errorf("--%s is empty", r.name)
			} else if r.kind == acl.KindUser && name != acl.Wildcard {
				name = principalOf(name)
			}
			named = append(named, acl.Resource{Kind: r.kind, Name: name})
		}
	}
	switch {
	case len(named) > 1:
		return none, errors.New("name one resource at a time")
	case f.prefix && (len(named) == 0 || f.cluster):
		return none, errors.New("--prefix needs a resource that has a name")
	case command.Flags().Changed("host") && f.host == "":
		return none, errors.New("--host is empty")
	}
	return cmp.Or(named...), nil
}

func (f *ruleFlags) needResource(command *cobra.Command) (acl.Resource, error) {
	resource, err := f.resource(command)
	if err == nil && resource.Kind == 0 {
		err = errors.New("name a resource: --topic, --group, --transactional-id, --cluster, --token or --tokens-of")
	}
	return resource, err
}

func principalOf(name string) string {
	if strings.Contains(name, ":") {
		return name
	}
	return "User:" + name
}

// parseOperations takes those of a kind of resource, or of any if that is 0.
func parseOperations(list string, kind acl.Kind) (operations []acl.Operation, _ error) {
	known := []acl.Operation{acl.All}
	for k := acl.KindTopic; k <= acl.KindUser; k++ {
		if kind == 0 || kind == k {
			known = append(known, k.Operations()...)
		}
	}
	slices.Sort(known)
	known = slices.Compact(known)
	spelling := func(text string) string {
		return strings.ReplaceAll(strings.ToLower(strings.TrimSpace(text)), "_", "-")
	}
	var names []string
	for _, op := range known {
		names = append(names, spelling(op.String()))
	}
	for name := range strings.SplitSeq(list, ",") {
		i := slices.IndexFunc(names, func(known string) bool {
			return strings.ReplaceAll(known, "-", "") == strings.ReplaceAll(spelling(name), "-", "")
		})
		if i < 0 {
			return nil, fmt.Errorf("%q is no operation here: want some of %s", name, strings.Join(names, ", "))
		}
		if !slices.Contains(operations, known[i]) {
			operations = append(operations, known[i])
		}
	}
	return operations, nil
}

// rules takes a principal and operations. It refuses rules that could never apply, though Kafka's protocol would not.
func (f *ruleFlags) rules(command *cobra.Command, args []string, permission int32) (rules []image.ACL, _ error) {
	resource, err := f.needResource(command)
	if err != nil {
		return nil, err
	}
	rule := image.ACL{
		ResourceType: int32(resource.Kind), ResourceName: resource.Name, PatternType: acl.Literal,
		Principal: principalOf(args[0]), Host: cmp.Or(f.host, acl.Wildcard), Permission: permission,
	}
	if f.prefix {
		rule.PatternType = acl.Prefixed
	}
	_, noNetwork := netip.ParsePrefix(rule.Host)
	_, noAddress := netip.ParseAddr(rule.Host)
	switch {
	case !strings.HasPrefix(rule.Principal, "User:") || rule.Principal == "User:":
		return nil, fmt.Errorf("no client can be %q: want NAME or User:NAME", rule.Principal)
	case rule.Host != acl.Wildcard && noNetwork != nil && noAddress != nil:
		return nil, fmt.Errorf("--host takes an IP address or a network such as 10.0.0.0/8, and got %q", rule.Host)
	case resource.Kind == acl.KindTopic && strings.Contains(resource.Name, acl.Wildcard) && (f.prefix || resource.Name != acl.Wildcard):
		return nil, errors.New("'*' stands for every topic only when it stands alone; for the topics that begin alike, use --prefix without it")
	}
	operations, err := parseOperations(args[1], resource.Kind)
	for _, op := range operations {
		rule.Operation = int32(op)
		rules = append(rules, rule)
	}
	return rules, err
}

// filters takes, at most, a principal and operations. The pattern is for a resource without --prefix.
func (f *ruleFlags) filters(command *cobra.Command, args []string, pattern kmsg.ACLResourcePatternType) (filters []kmsg.DeleteACLsRequestFilter, _ error) {
	resource, err := f.resource(command)
	if err != nil {
		return nil, err
	}
	filter := kmsg.DeleteACLsRequestFilter{ResourceType: acl.Any, ResourcePatternType: acl.Any, PermissionType: acl.Any}
	if resource.Kind != 0 {
		filter.ResourceType, filter.ResourceName, filter.ResourcePatternType = kmsg.ACLResourceType(resource.Kind), &resource.Name, pattern
	}
	if f.prefix {
		filter.ResourcePatternType = acl.Prefixed
	}
	if f.host != "" {
		filter.Host = &f.host
	}
	if len(args) > 0 {
		filter.Principal = new(principalOf(args[0]))
	}
	operations := []acl.Operation{acl.Any}
	if len(args) > 1 {
		operations, err = parseOperations(args[1], 0)
	}
	for _, op := range operations {
		filter.Operation = kmsg.ACLOperation(op)
		filters = append(filters, filter)
	}
	return filters, err
}
