package interop

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// kraftState is what Kafka's admin API can tell of its metadata: for each path of balsa's image, the fields.
// An ACL, whose id that API does not tell, is under a name that is made of its fields.
type kraftState map[string]kraftFields

type kraftFields map[string]any

func aclPath(acl kraftFields) string { return fmt.Sprint("/acls/", acl) }

// describe asks Kafka for everything.
func (c *kraftCluster) describe() (kraftState, error) {
	state := kraftState{}
	for _, ask := range []func(kraftState) error{
		c.describeCluster, c.describeTopics, c.describeConfigs, c.describeACLs, c.describeQuotas, c.describeCredentials,
	} {
		if err := ask(state); err != nil {
			return nil, err
		}
	}
	// By way of JSON, so that values have the types of those that balsa printed.
	encoded, err := json.Marshal(state)
	state = nil
	return state, errors.Join(err, json.Unmarshal(encoded, &state))
}

// askKRaft passes the answer to a request on, unless there is an error.
func askKRaft[R kmsg.Response](c *kraftCluster, request kmsg.Request, use func(R)) error {
	response, err := c.request(request)
	if err != nil {
		return fmt.Errorf("%s: %w", kmsg.NameForKey(request.Key()), err)
	}
	use(response.(R))
	return nil
}

func (c *kraftCluster) describeCluster(state kraftState) error {
	versions := kmsg.NewPtrApiVersionsRequest()
	versions.ClientSoftwareName, versions.ClientSoftwareVersion = "test", "1"
	return errors.Join(
		askKRaft(c, &kmsg.DescribeClusterRequest{EndpointType: 1, IncludeFencedBrokers: c.modern}, func(r *kmsg.DescribeClusterResponse) {
			state["/cluster"] = kraftFields{"id": r.ClusterID}
			for _, b := range r.Brokers {
				state[fmt.Sprint("/cluster/brokers/", b.NodeID)] = kraftFields{"rack": b.Rack, "fenced": b.IsFenced, "endpoints": []string{
					fmt.Sprintf("CLIENTS://%s:%d", b.Host, b.Port), fmt.Sprintf("INSIDE://%s:%d", b.Host, b.Port-10),
				}}
			}
		}),
		askKRaft(c, versions, func(r *kmsg.ApiVersionsResponse) {
			for _, feature := range r.FinalizedFeatures {
				state["/features/"+feature.Name] = kraftFields{"level": feature.MaxVersionLevel}
			}
		}),
	)
}

func (c *kraftCluster) describeTopics(state kraftState) error {
	list := func(ids []int32) []int32 { return append([]int32{}, ids...) }
	return errors.Join(
		askKRaft(c, kmsg.NewPtrDescribeTopicPartitionsRequest(), func(r *kmsg.DescribeTopicPartitionsResponse) {
			for _, topic := range r.Topics {
				path := "/topics/" + *topic.Topic
				state[path] = kraftFields{"id": base64.RawURLEncoding.EncodeToString(topic.TopicID[:]), "partition_count": len(topic.Partitions)}
				for _, p := range topic.Partitions {
					state[fmt.Sprint(path, "/", p.Partition)] = kraftFields{
						"leader": p.LeaderID, "leader_epoch": p.LeaderEpoch, "replicas": p.Replicas, "isr": list(p.ISR),
						"elr": list(p.EligibleLeaderReplicas), "last_known": list(p.LastKnownELR), "adding": list(nil), "removing": list(nil),
					}
				}
			}
		}),
		askKRaft(c, kmsg.NewPtrListPartitionReassignmentsRequest(), func(r *kmsg.ListPartitionReassignmentsResponse) {
			for _, topic := range r.Topics {
				for _, p := range topic.Partitions {
					if fields := state[fmt.Sprint("/topics/", topic.Topic, "/", p.Partition)]; fields != nil {
						fields["adding"], fields["removing"] = list(p.AddingReplicas), list(p.RemovingReplicas)
					}
				}
			}
		}),
	)
}

func (c *kraftCluster) describeConfigs(state kraftState) error {
	var failures []error
	ask := func(folder string, kind kmsg.ConfigResourceType, name string, own kmsg.ConfigSource) {
		request := &kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: name}}}
		failures = append(failures, askKRaft(c, request, func(r *kmsg.DescribeConfigsResponse) {
			fields := kraftFields{}
			for _, config := range r.Resources[0].Configs {
				if config.Source != own {
					continue
				}
				if fields[config.Name] = config.Value; config.IsSensitive {
					fields[config.Name] = "[redacted]"
				}
				state["/configs/"+folder+"/"+cmp.Or(name, "@default")] = fields
			}
		}))
	}
	for path := range maps.Clone(state) {
		if name, found := strings.CutPrefix(path, "/topics/"); found && !strings.Contains(name, "/") {
			ask("topic", kmsg.ConfigResourceTypeTopic, name, kmsg.ConfigSourceDynamicTopicConfig)
		}
	}
	ask("broker", kmsg.ConfigResourceTypeBroker, "", kmsg.ConfigSourceDynamicDefaultBrokerConfig)
	ask("broker", kmsg.ConfigResourceTypeBroker, "1", kmsg.ConfigSourceDynamicBrokerConfig)
	ask("client-metrics", kmsg.ConfigResourceTypeClientMetrics, "slow", kmsg.ConfigSourceClientMetricsConfig)
	if c.modern {
		ask("group", kmsg.ConfigResourceTypeGroupConfig, "billing", kmsg.ConfigSourceGroupConfig)
	}
	return errors.Join(failures...)
}

func (c *kraftCluster) describeACLs(state kraftState) error {
	return askKRaft(c, &kmsg.DescribeACLsRequest{
		ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
		Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}, func(r *kmsg.DescribeACLsResponse) {
		for _, resource := range r.Resources {
			for _, acl := range resource.ACLs {
				fields := kraftFields{
					"principal": acl.Principal, "host": acl.Host, "permission": acl.PermissionType.String(), "operation": acl.Operation.String(),
					"resource_type": resource.ResourceType.String(), "pattern_type": resource.ResourcePatternType.String(),
					"resource_name": resource.ResourceName,
				}
				state[aclPath(fields)] = fields
			}
		}
	})
}

func (c *kraftCluster) describeQuotas(state kraftState) error {
	return askKRaft(c, &kmsg.DescribeClientQuotasRequest{}, func(r *kmsg.DescribeClientQuotasResponse) {
		for _, entry := range r.Entries {
			var parts []string
			for _, part := range entry.Entity {
				parts = append(parts, part.Type+"="+url.PathEscape(*cmp.Or(part.Name, new("@default"))))
			}
			slices.Sort(parts)
			slices.Reverse(parts) // the user comes before the client id
			fields := kraftFields{}
			for _, quota := range entry.Values {
				fields[quota.Key] = quota.Value
			}
			state["/quotas/"+strings.Join(parts, ",")] = fields
		}
	})
}

func (c *kraftCluster) describeCredentials(state kraftState) error {
	timeText := func(ms int64) string { return time.UnixMilli(ms).UTC().Format("2006-01-02T15:04:05.000Z") }
	return errors.Join(
		askKRaft(c, &kmsg.DescribeUserSCRAMCredentialsRequest{}, func(r *kmsg.DescribeUserSCRAMCredentialsResponse) {
			for _, user := range r.Results {
				for _, credential := range user.CredentialInfos {
					state[fmt.Sprintf("/scram/%s/SCRAM-SHA-%d", user.User, 256*int(credential.Mechanism))] = kraftFields{"iterations": credential.Iterations}
				}
			}
		}),
		askKRaft(c, &kmsg.DescribeDelegationTokenRequest{}, func(r *kmsg.DescribeDelegationTokenResponse) {
			for _, token := range r.TokenDetails {
				var renewers []string
				for _, renewer := range token.Renewers {
					renewers = append(renewers, renewer.PrincipalType+":"+renewer.PrincipalName)
				}
				state["/tokens/"+token.TokenID] = kraftFields{
					"owner":     token.PrincipalType + ":" + token.PrincipalName,
					"requester": token.TokenRequesterPrincipalType + ":" + token.TokenRequesterPrincipalName, "renewers": renewers,
					"issued": timeText(token.IssueTimestamp), "expires": timeText(token.ExpiryTimestamp), "max_expires": timeText(token.MaxTimestamp),
				}
			}
		}),
	)
}

// untold lists, for the top folders of balsa's image, the fields of which the admin API says nothing.
var untold = map[string][]string{
	"cluster": {"epoch", "shutting_down", "inter_broker_listener", "incarnation", "directories", "protocols", "worker", "features"},
	"topics":  {"name", "partition", "partition_epoch", "min_isr", "recovering"},
	"scram":   {"keys"},
	"acls":    {"id"},
	"tokens":  {"id"},
}

// add takes in what "balsa image dump --json" printed at a path, apart from what the admin API cannot tell.
func (state kraftState) add(path string, entry map[string]any, withFenced bool) {
	top, _, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	if top == "provenance" || top == "producer-ids" || path == "/cluster/controllers" || entry["fenced"] == true && !withFenced {
		return
	}
	fields := kraftFields{}
	for name, value := range entry {
		switch below, isEntry := value.(map[string]any); {
		case isEntry:
			state.add(path+"/"+strings.ReplaceAll(url.PathEscape(name), "%2C", ","), below, withFenced)
		case name == "partitions":
			for i, partition := range value.([]any) {
				state.add(fmt.Sprint(path, "/", i), partition.(map[string]any), withFenced)
			}
		case !slices.Contains(untold[top], name) && (name != "id" || !strings.HasPrefix(path, "/cluster/")):
			fields[name] = value
		}
	}
	if top == "acls" {
		path = aclPath(fields)
	}
	if len(fields) > 0 {
		state[path] = fields
	}
}
