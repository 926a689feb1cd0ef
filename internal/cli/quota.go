package cli

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/quota"
	"github.com/balsa/balsa/internal/table"
)

// defaultEntity stands for everyone who has no quota of their own.
const defaultEntity = "*"

var (
	entityTypes = []string{"user", "client-id", "ip"}
	quotaKeys   = []string{quota.ProducedBytes, quota.FetchedBytes, quota.RequestTime, quota.Mutations, quota.Connections}
)

func quotaCommand() *cobra.Command {
	f := new(remoteFlags)
	command := group(&cobra.Command{
		Use:   "quota",
		Short: "Set, list and remove the quotas of users, clients and addresses",
		Long: `Set, list and remove quotas. A user, a client id, or both can have producer_byte_rate, consumer_byte_rate,
request_percentage and controller_mutation_rate. An IP address can have connection_creation_rate. The name '*' is the
default, which applies to each that has no quota of its own.`,
		Example: `  balsa quota set --user alice producer_byte_rate=1048576
  balsa quota list`,
	}, quotaChange(f, &cobra.Command{
		Use:   "set KEY=VALUE...",
		Short: "Set quotas",
		Example: `  balsa quota set --user alice producer_byte_rate=1048576 consumer_byte_rate=2097152
  balsa quota set --ip '*' connection_creation_rate=50`,
	}, false), quotaList(f), quotaChange(f, &cobra.Command{
		Use:     "remove KEY...",
		Short:   "Remove quotas",
		Example: `  balsa quota remove --user alice producer_byte_rate`,
	}, true))
	f.addTo(command)
	for _, kind := range entityTypes {
		command.PersistentFlags().String(kind, "", "the "+kind+"'s `NAME`, or '*' for the default")
	}
	return command
}

// entityOf returns the parts that the flags name.
func entityOf(command *cobra.Command) (parts []kmsg.AlterClientQuotasRequestEntryEntity, _ error) {
	for _, kind := range entityTypes {
		switch name := command.Flag(kind).Value.String(); {
		case !command.Flags().Changed(kind):
		case name == "":
			return nil, usageError(command, fmt.Errorf("--%s is empty", kind))
		case name == defaultEntity:
			parts = append(parts, kmsg.AlterClientQuotasRequestEntryEntity{Type: kind})
		case kind == "user":
			parts = append(parts, kmsg.AlterClientQuotasRequestEntryEntity{Type: kind, Name: new(userName(name))})
		default:
			parts = append(parts, kmsg.AlterClientQuotasRequestEntryEntity{Type: kind, Name: &name})
		}
	}
	return parts, nil
}

func quotaOps(args []string, remove bool) (ops []kmsg.AlterClientQuotasRequestEntryOp, _ error) {
	for _, arg := range args {
		op, value := kmsg.AlterClientQuotasRequestEntryOp{Key: arg, Remove: remove}, "0"
		if !remove {
			op.Key, value, _ = strings.Cut(arg, "=")
		}
		var err error
		if !slices.Contains(quotaKeys, op.Key) {
			return nil, fmt.Errorf("%q is no quota: want one of %s", op.Key, strings.Join(quotaKeys, ", "))
		} else if op.Value, err = strconv.ParseFloat(value, 64); err != nil {
			return nil, fmt.Errorf("want %s=NUMBER, without a unit, and got %q", op.Key, arg)
		}
		ops = append(ops, op)
	}
	return ops, nil
}

// quotaChange prints what the entity has afterwards.
func quotaChange(f *remoteFlags, command *cobra.Command, remove bool) *cobra.Command {
	command.Args = arguments(1, math.MaxInt)
	command.RunE = func(command *cobra.Command, args []string) (err error) {
		var entry kmsg.AlterClientQuotasRequestEntry
		if entry.Entity, err = entityOf(command); err != nil {
			return err
		} else if len(entry.Entity) == 0 {
			return usageError(command, errors.New("say whose quota it is: --user, --client-id or both, or --ip"))
		}
		if entry.Ops, err = quotaOps(args, remove); err != nil {
			return usageError(command, err)
		}
		return f.run(func(command *cobra.Command, r remote, _ []string) error {
			response, err := ask[*kmsg.AlterClientQuotasResponse](command, r, &kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{entry}})
			if err != nil {
				return err
			}
			result, err := only(response.Entries)
			if err == nil {
				err = refusal(result.ErrorCode, result.ErrorMessage)
			}
			if err != nil {
				return err
			}
			return listQuotas(command, r, entry.Entity, true)
		})(command, args)
	}
	return command
}

func quotaList(f *remoteFlags) *cobra.Command {
	return &cobra.Command{
		Use:   "list",
		Short: "List the quotas that are set",
		Example: `  balsa quota list
  balsa quota list --user alice`,
		Args: arguments(0, 0),
		RunE: f.run(func(command *cobra.Command, r remote, _ []string) error {
			entity, err := entityOf(command)
			if err != nil {
				return err
			}
			return listQuotas(command, r, entity, false)
		}),
	}
}

// quotaView is a quota as it is printed.
type quotaView struct {
	// Entity has a name for each type that is part of it.
	Entity map[string]string `json:"entity"`
	Key    string            `json:"key"`
	Value  float64           `json:"value"`
}

func listQuotas(command *cobra.Command, r remote, entity []kmsg.AlterClientQuotasRequestEntryEntity, strict bool) error {
	request := &kmsg.DescribeClientQuotasRequest{Strict: strict}
	for _, part := range entity {
		component := kmsg.DescribeClientQuotasRequestComponent{EntityType: part.Type, Match: part.Name}
		if part.Name == nil {
			component.MatchType = kmsg.QuotasMatchTypeDefault
		}
		request.Components = append(request.Components, component)
	}
	response, err := ask[*kmsg.DescribeClientQuotasResponse](command, r, request)
	if err == nil {
		err = refusal(response.ErrorCode, response.ErrorMessage)
	}
	if err != nil {
		return err
	}
	views := []quotaView{}
	for _, entry := range response.Entries {
		names := map[string]string{}
		for _, part := range entry.Entity {
			if names[part.Type] = defaultEntity; part.Name != nil {
				names[part.Type] = *part.Name
			}
		}
		for _, value := range entry.Values {
			views = append(views, quotaView{names, value.Key, value.Value})
		}
	}
	if r.flags.json {
		return printJSON(command.OutOrStdout(), views)
	}
	t := table.New(command.OutOrStdout(), "USER", "CLIENT", "IP", "QUOTA", "VALUE")
	for _, v := range views {
		t.Row(v.Entity["user"], v.Entity["client-id"], v.Entity["ip"], v.Key, strconv.FormatFloat(v.Value, 'f', -1, 64))
	}
	return t.Flush()
}
