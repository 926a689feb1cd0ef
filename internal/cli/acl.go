package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/security/acl"
	"github.com/balsa/balsa/internal/table"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/proto/apipb"
)

func aclCommand() *cobra.Command {
	f := new(remoteFlags)
	command := group(&cobra.Command{
		Use:   "acl",
		Short: "Allow and deny access, and ask which rule decides",
		Long: `Allow and deny access, and ask which rule decides. A principal without a type is a user, so alice is User:alice,
and '*' is everyone. Operations are separated by commas.`,
		Example: `  balsa acl allow alice read,write --topic orders
  balsa acl allow alice read --group billing- --prefix
  balsa acl check alice write --topic orders`,
	}, aclAdd(f, "allow", acl.Allow, "Let a principal do something"), aclAdd(f, "deny", acl.Deny, "Forbid something, whatever other rules allow"),
		aclList(f), aclRemove(f), aclCheck(f))
	f.addTo(command)
	return command
}

// ruleView is a rule as it is printed.
type ruleView struct {
	Permission   string `json:"permission"`
	Principal    string `json:"principal"`
	Operation    string `json:"operation"`
	ResourceType string `json:"resource_type"`
	ResourceName string `json:"resource_name"`
	Pattern      string `json:"pattern"`
	Host         string `json:"host"`
}

func viewOf(r image.ACL) ruleView {
	return ruleView{
		kmsg.ACLPermissionType(r.Permission).String(), r.Principal, acl.Operation(r.Operation).String(),
		acl.Kind(r.ResourceType).String(), r.ResourceName, kmsg.ACLResourcePatternType(r.PatternType).String(), r.Host,
	}
}

func printRules(command *cobra.Command, f *remoteFlags, rules []image.ACL) error {
	views := []ruleView{}
	for _, rule := range rules {
		views = append(views, viewOf(rule))
	}
	if f.json {
		return printJSON(command.OutOrStdout(), views)
	}
	t := table.New(command.OutOrStdout(), "PERMISSION", "PRINCIPAL", "OPERATION", "RESOURCE", "NAME", "PATTERN", "HOST")
	for _, v := range views {
		t.Row(v.Permission, v.Principal, v.Operation, v.ResourceType, v.ResourceName, v.Pattern, v.Host)
	}
	return t.Flush()
}

func aclAdd(f *remoteFlags, verb string, permission int32, short string) *cobra.Command {
	var flags ruleFlags
	command := &cobra.Command{
		Use:   verb + " PRINCIPAL OPERATIONS",
		Short: short,
		Example: fmt.Sprintf(`  balsa acl %s alice read,write --topic orders
  balsa acl %[1]s alice all --topic test- --prefix --host 10.0.0.0/8`, verb),
		Args: arguments(2, 2),
		RunE: func(command *cobra.Command, args []string) error {
			rules, err := flags.rules(command, args, permission)
			if err != nil {
				return usageError(command, err)
			}
			request := kmsg.NewPtrCreateACLsRequest()
			for _, r := range rules {
				request.Creations = append(request.Creations, kmsg.CreateACLsRequestCreation{
					ResourceType: kmsg.ACLResourceType(r.ResourceType), ResourceName: r.ResourceName, ResourcePatternType: kmsg.ACLResourcePatternType(r.PatternType),
					Principal: r.Principal, Host: r.Host, Operation: kmsg.ACLOperation(r.Operation), PermissionType: kmsg.ACLPermissionType(r.Permission),
				})
			}
			return f.run(func(command *cobra.Command, r remote, _ []string) error {
				response, err := ask[*kmsg.CreateACLsResponse](command, r, request)
				if err != nil {
					return err
				}
				for _, result := range response.Results {
					if err := refusal(result.ErrorCode, result.ErrorMessage); err != nil {
						return err
					}
				}
				return printRules(command, f, rules)
			})(command, args)
		},
	}
	flags.addTo(command, "only from this IP `ADDRESS` or network", true)
	return command
}

func aclList(f *remoteFlags) *cobra.Command {
	var flags ruleFlags
	command := &cobra.Command{
		Use:   "list [PRINCIPAL [OPERATIONS]]",
		Short: "List the rules",
		Long:  `List the rules. With a resource, list all that cover it, by a prefix or a wildcard too.`,
		Example: `  balsa acl list
  balsa acl list alice --topic orders`,
		Args: arguments(0, 2),
		RunE: func(command *cobra.Command, args []string) error {
			filters, err := flags.filters(command, args, acl.Match)
			if err != nil {
				return usageError(command, err)
			}
			return f.run(func(command *cobra.Command, r remote, _ []string) error {
				var rules []image.ACL
				for _, filter := range filters {
					found, err := findRules(command, r, filter)
					if rules = append(rules, found...); err != nil {
						return err
					}
				}
				return printRules(command, f, rules)
			})(command, args)
		},
	}
	flags.addTo(command, "only the rules with this `HOST`", true)
	return command
}

func findRules(command *cobra.Command, r remote, f kmsg.DeleteACLsRequestFilter) (rules []image.ACL, _ error) {
	response, err := ask[*kmsg.DescribeACLsResponse](command, r, &kmsg.DescribeACLsRequest{
		ResourceType: f.ResourceType, ResourceName: f.ResourceName, ResourcePatternType: f.ResourcePatternType,
		Principal: f.Principal, Host: f.Host, Operation: f.Operation, PermissionType: f.PermissionType,
	})
	if err != nil {
		return nil, err
	}
	for _, on := range response.Resources {
		for _, a := range on.ACLs {
			rules = append(rules, image.ACL{
				ResourceType: int32(on.ResourceType), ResourceName: on.ResourceName, PatternType: int32(on.ResourcePatternType),
				Principal: a.Principal, Host: a.Host, Operation: int32(a.Operation), Permission: int32(a.PermissionType),
			})
		}
	}
	return rules, refusal(response.ErrorCode, response.ErrorMessage)
}

func aclRemove(f *remoteFlags) *cobra.Command {
	var flags ruleFlags
	var deny bool
	command := &cobra.Command{
		Use:   "remove PRINCIPAL [OPERATIONS]",
		Short: "Remove a principal's rules, and list those that went",
		Long: `Remove a principal's rules that allow, or with --deny those that deny, and list those that went. What is left out
stands for any. A resource is taken as it is written, so a rule for a prefix needs --prefix.`,
		Example: `  balsa acl remove alice write --topic orders
  balsa acl remove alice --deny`,
		Args: arguments(1, 2),
		RunE: func(command *cobra.Command, args []string) error {
			filters, err := flags.filters(command, args, acl.Literal)
			if err != nil {
				return usageError(command, err)
			}
			for i := range filters {
				if filters[i].PermissionType = acl.Allow; deny {
					filters[i].PermissionType = acl.Deny
				}
			}
			return f.run(func(command *cobra.Command, r remote, _ []string) error { return removeRules(command, r, filters) })(command, args)
		},
	}
	flags.addTo(command, "only the rules with this `HOST`", true)
	command.Flags().BoolVar(&deny, "deny", false, "remove rules that deny")
	return command
}

func removeRules(command *cobra.Command, r remote, filters []kmsg.DeleteACLsRequestFilter) error {
	response, err := ask[*kmsg.DeleteACLsResponse](command, r, &kmsg.DeleteACLsRequest{Filters: filters})
	if err != nil {
		return err
	}
	var rules []image.ACL
	for _, result := range response.Results {
		if err := refusal(result.ErrorCode, result.ErrorMessage); err != nil {
			return err
		}
		for _, a := range result.MatchingACLs {
			rules = append(rules, image.ACL{
				ResourceType: int32(a.ResourceType), ResourceName: a.ResourceName, PatternType: int32(a.ResourcePatternType),
				Principal: a.Principal, Host: a.Host, Operation: int32(a.Operation), Permission: int32(a.PermissionType),
			})
		}
	}
	if len(rules) == 0 {
		return errors.New(`no rule matches, so nothing has changed; see "balsa acl list"`)
	}
	return printRules(command, r.flags, rules)
}

// verdict is the outcome of one check.
type verdict struct {
	Operation string    `json:"operation"`
	Allowed   bool      `json:"allowed"`
	Reason    string    `json:"reason"`
	Rule      *ruleView `json:"rule"`
}

func aclCheck(f *remoteFlags) *cobra.Command {
	var flags ruleFlags
	command := &cobra.Command{
		Use:   "check PRINCIPAL OPERATIONS",
		Short: "Say whether a principal may do something, and which rule decides",
		Long:  `Say whether the node that is asked would let a principal do something, and which rule decides. It fails if not.`,
		Example: `  balsa acl check alice write --topic orders
  balsa acl check alice all --cluster --host 10.0.0.7`,
		Args: arguments(2, 2),
		RunE: func(command *cobra.Command, args []string) error {
			resource, err := flags.needResource(command)
			if err != nil {
				return usageError(command, err)
			}
			operations, err := parseOperations(args[1], resource.Kind)
			if err != nil {
				return usageError(command, err)
			} else if slices.Contains(operations, acl.All) {
				operations = resource.Kind.Operations()
			}
			question := &apipb.CheckAccessRequest{Principal: principalOf(args[0]), Host: flags.host, ResourceType: int32(resource.Kind), ResourceName: resource.Name}
			verdicts, err := checkAccess(command, f, question, operations)
			if err != nil {
				return err
			}
			return printVerdicts(command, f, verdicts)
		},
	}
	flags.addTo(command, "the IP `ADDRESS` that it calls from; without it, only the rules for every host count", false)
	return command
}

func checkAccess(command *cobra.Command, f *remoteFlags, question *apipb.CheckAccessRequest, operations []acl.Operation) (verdicts []verdict, _ error) {
	address, err := f.readyAddress(command)
	if err != nil {
		return nil, err
	}
	conn, err := transport.DialPublic(command.Context(), address)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(command.Context(), f.timeout)
	defer cancel()
	for _, op := range operations {
		question.Operation = int32(op)
		answer, err := apipb.NewAccessServiceClient(conn).CheckAccess(ctx, question)
		if err != nil {
			return nil, wordsOf(err)
		}
		v := verdict{Operation: op.String(), Allowed: answer.Allowed, Reason: answer.Reason}
		if answer.Rule != nil {
			v.Rule = new(viewOf(acl.FromRecord(answer.Rule)))
		}
		verdicts = append(verdicts, v)
	}
	return verdicts, nil
}

func printVerdicts(command *cobra.Command, f *remoteFlags, verdicts []verdict) (err error) {
	if f.json {
		err = printJSON(command.OutOrStdout(), verdicts)
	}
	denied := 0
	for _, v := range verdicts {
		word := "allowed"
		if !v.Allowed {
			word, denied = "denied", denied+1
		}
		if !f.json {
			err = errors.Join(err, say(command, "%s is %s: %s", v.Operation, word, v.Reason))
		}
	}
	if denied > 0 {
		err = errors.Join(err, fmt.Errorf("%s would be denied", count(denied, "operation")))
	}
	return err
}
