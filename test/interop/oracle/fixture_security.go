package oracle

import (
	"fmt"
	"maps"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/test/internal/procs"
)

// securityPrefix begins the paths of the state that are about rules, quotas and credentials.
const securityPrefix = "[security]"

func (r *replayer) securityState() Answer {
	state := Answer{}
	for _, on := range mustAsk[*kmsg.DescribeACLsResponse](r, describeRules(anyRule)).Resources {
		for _, a := range on.ACLs {
			state[fmt.Sprintf("%s.rule %d %d %q %q %q %d %d", securityPrefix, on.ResourceType, on.ResourcePatternType, brief(on.ResourceName),
				brief(a.Principal), brief(a.Host), a.Operation, a.PermissionType)] = "exists"
		}
	}
	for _, request := range []kmsg.Request{describeQuotas(false), describeCredentials()} {
		listed := r.answer(mustAsk[kmsg.Response](r, request))
		maps.DeleteFunc(listed, func(path, _ string) bool { return !strings.Contains(path, "[") })
		state.add(securityPrefix+".", listed)
	}
	return state
}

// restoreSecurity leaves the fixture's rules, and nothing else.
func (r *replayer) restoreSecurity() {
	mustAsk[kmsg.Response](r, deleteRules(anyRule))
	mustAsk[kmsg.Response](r, createRules(fixtureRules...))
	for _, entry := range mustAsk[*kmsg.DescribeClientQuotasResponse](r, describeQuotas(false)).Entries {
		var removal kmsg.AlterClientQuotasRequestEntry
		for _, part := range entry.Entity {
			removal.Entity = append(removal.Entity, kmsg.AlterClientQuotasRequestEntryEntity(part))
		}
		for _, value := range entry.Values {
			removal.Ops = append(removal.Ops, kmsg.AlterClientQuotasRequestEntryOp{Key: value.Key, Remove: true})
		}
		mustAsk[kmsg.Response](r, &kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{removal}})
	}
	for _, user := range mustAsk[*kmsg.DescribeUserSCRAMCredentialsResponse](r, describeCredentials()).Results {
		for _, info := range user.CredentialInfos {
			mustAsk[kmsg.Response](r, removeCredential(user.User, info.Mechanism))
		}
	}
}

// awaitToken waits until the controller knows whether the last token exists, which Kafka's learns only after its reply.
// Nobody can renew the token, so asking changes nothing.
func (r *replayer) awaitToken(exists bool) {
	procs.Eventually(r.t, func() error {
		response, err := ask[*kmsg.RenewDelegationTokenResponse](r.conns, r.address(nobody), &kmsg.RenewDelegationTokenRequest{HMAC: r.hmac})
		if err == nil && exists == (response.ErrorCode == kerr.DelegationTokenNotFound.Code) {
			err = fmt.Errorf("%s: a renewal gives error %d", r.doing, response.ErrorCode)
		}
		return err
	})
}
