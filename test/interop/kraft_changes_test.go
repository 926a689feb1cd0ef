package interop

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/test/internal/procs"
)

// This file has what TestKafkaMetadata does to Kafka.

const (
	kraftTimeoutMs = 15000
	// kraftSecret is the value of a password, which nothing may print.
	kraftSecret    = "not-to-be-shown"
	kraftSecretKey = "listener.name.clients.ssl.key.password"
)

func (c *kraftCluster) createTopic(name string, assignment ...[]int32) {
	topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: -1, ReplicationFactor: -1,
		Configs: []kmsg.CreateTopicsRequestTopicConfig{{Name: "cleanup.policy", Value: new("compact")}}}
	for i, replicas := range assignment {
		topic.ReplicaAssignment = append(topic.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(i), Replicas: replicas})
	}
	c.must(&kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{topic}, TimeoutMillis: kraftTimeoutMs})
}

func (c *kraftCluster) changeTopics() {
	c.createTopic("orders", []int32{1, 2, 3}, []int32{2, 3, 1}, []int32{3, 1, 2})
	c.createTopic("payments.eu", []int32{2, 3}, []int32{3, 1})
	c.createTopic("solo", []int32{3})
	c.createTopic("scratch", []int32{1})
	c.createTopic("gone", []int32{2})
	c.must(&kmsg.CreatePartitionsRequest{Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: "orders", Count: 5}}, TimeoutMillis: kraftTimeoutMs})
	// A node of Kafka's that takes in a topic's creation and its deletion at once keeps its settings, and writes
	// them to its snapshots. Its folder would then rightly differ from the others'.
	for _, id := range kraftNodeIDs {
		procs.Eventually(c.t, func() error {
			answer, err := (&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: new("gone")}}}).RequestWith(c.t.Context(), c.client.Broker(int(id)))
			if err != nil {
				return err
			}
			return kerr.ErrorForCode(answer.Topics[0].ErrorCode)
		})
	}
	c.must(&kmsg.DeleteTopicsRequest{Topics: []kmsg.DeleteTopicsRequestTopic{{Topic: new("scratch")}, {Topic: new("gone")}}, TimeoutMillis: kraftTimeoutMs})
	c.createTopic("scratch", []int32{2, 1})
}

// configure sets a key, or deletes it if the value is empty.
func (c *kraftCluster) configure(kind kmsg.ConfigResourceType, name, key, value string) {
	config := kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: key, Op: kmsg.IncrementalAlterConfigOpSet, Value: &value}
	if value == "" {
		config.Op = kmsg.IncrementalAlterConfigOpDelete
	}
	c.must(&kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{
		{ResourceType: kind, ResourceName: name, Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{config}},
	}})
}

func (c *kraftCluster) changeConfigs() {
	c.configure(kmsg.ConfigResourceTypeTopic, "orders", "retention.ms", "600000")
	c.configure(kmsg.ConfigResourceTypeTopic, "orders", "retention.ms", "900000")
	c.configure(kmsg.ConfigResourceTypeTopic, "scratch", "cleanup.policy", "")
	c.configure(kmsg.ConfigResourceTypeTopic, "payments.eu", "min.insync.replicas", "2")
	c.configure(kmsg.ConfigResourceTypeBroker, "", "log.retention.ms", "86400000")
	c.configure(kmsg.ConfigResourceTypeBroker, "1", "max.connections", "5000")
	c.configure(kmsg.ConfigResourceTypeBroker, "1", kraftSecretKey, kraftSecret)
	c.configure(kmsg.ConfigResourceTypeClientMetrics, "slow", "interval.ms", "60000")
	if c.modern {
		c.configure(kmsg.ConfigResourceTypeGroupConfig, "billing", "consumer.session.timeout.ms", "50000")
	} else {
		c.configure(kmsg.ConfigResourceTypeTopic, "solo", "message.downconversion.enable", "false") // which Kafka 4 lacks
	}
}

func (c *kraftCluster) changeACLs() {
	rule := func(principal, host string, kind kmsg.ACLResourceType, pattern kmsg.ACLResourcePatternType, name string,
		operation kmsg.ACLOperation, permission kmsg.ACLPermissionType) kmsg.CreateACLsRequestCreation {
		return kmsg.CreateACLsRequestCreation{Principal: principal, Host: host, ResourceType: kind, ResourcePatternType: pattern,
			ResourceName: name, Operation: operation, PermissionType: permission}
	}
	const literal, prefixed = kmsg.ACLResourcePatternTypeLiteral, kmsg.ACLResourcePatternTypePrefixed
	c.must(&kmsg.CreateACLsRequest{Creations: []kmsg.CreateACLsRequestCreation{
		rule("User:alice", "*", kmsg.ACLResourceTypeTopic, literal, "orders", kmsg.ACLOperationRead, kmsg.ACLPermissionTypeAllow),
		rule("User:bob", "10.0.0.7", kmsg.ACLResourceTypeGroup, prefixed, "bill", kmsg.ACLOperationDescribe, kmsg.ACLPermissionTypeDeny),
		rule("User:carol", "*", kmsg.ACLResourceTypeTopic, literal, "solo", kmsg.ACLOperationWrite, kmsg.ACLPermissionTypeAllow),
	}})
	c.must(&kmsg.DeleteACLsRequest{Filters: []kmsg.DeleteACLsRequestFilter{{
		Principal: new("User:carol"), ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
		Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}}})
}

func (c *kraftCluster) changeQuotas() {
	type part = kmsg.AlterClientQuotasRequestEntryEntity
	// A limit of 0 removes the quota.
	set := func(key string, limit float64, entity ...part) {
		c.must(&kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{
			{Entity: entity, Ops: []kmsg.AlterClientQuotasRequestEntryOp{{Key: key, Value: limit, Remove: limit == 0}}},
		}})
	}
	alice := part{Type: "user", Name: new("alice")}
	set("producer_byte_rate", 1e6, alice)
	set("consumer_byte_rate", 2e6, alice)
	set("consumer_byte_rate", 0, alice)
	set("request_percentage", 12.5, alice, part{Type: "client-id", Name: new("web shop/1")})
	set("consumer_byte_rate", 5e8, part{Type: "user"})
	set("connection_creation_rate", 40, part{Type: "ip", Name: new("10.0.0.7")})
}

func (c *kraftCluster) changeCredentials() {
	upsert := func(user string, mechanism int8, iterations int32) {
		c.must(&kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{{
			Name: user, Mechanism: mechanism, Iterations: iterations,
			Salt: []byte(kraftSecret), SaltedPassword: bytes.Repeat([]byte{1}, 32*int(mechanism)),
		}}})
	}
	upsert("alice", 1, 4096)
	upsert("alice", 2, 8192)
	upsert("bob", 1, 5000)
	c.must(&kmsg.AlterUserSCRAMCredentialsRequest{Deletions: []kmsg.AlterUserSCRAMCredentialsRequestDeletion{{Name: "bob", Mechanism: 1}}})

	for _, expiryMs := range []int64{3_600_000, -1} { // the second ends at once
		token := c.must(&kmsg.CreateDelegationTokenRequest{
			OwnerPrincipalType: new("User"), OwnerPrincipalName: new("alice"), MaxLifetimeMillis: -1,
			Renewers: []kmsg.CreateDelegationTokenRequestRenewer{{PrincipalType: "User", PrincipalName: "admin"}},
		}).(*kmsg.CreateDelegationTokenResponse)
		procs.Eventually(c.t, func() error { // the controller finds a token only once it has published it
			_, err := c.request(&kmsg.ExpireDelegationTokenRequest{HMAC: token.HMAC, ExpiryPeriodMillis: expiryMs})
			return err
		})
	}
	procs.Eventually(c.t, func() error { // a broker's first answer is that it has asked for a block of ids
		_, err := c.request(&kmsg.InitProducerIDRequest{ProducerID: -1, ProducerEpoch: -1})
		return err
	})
}

func (c *kraftCluster) reassign(topic string, partition int32, replicas ...int32) {
	request := kmsg.NewPtrAlterPartitionAssignmentsRequest()
	request.Topics = []kmsg.AlterPartitionAssignmentsRequestTopic{
		{Topic: topic, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Partition: partition, Replicas: replicas}}},
	}
	c.must(request)
}

// causeSnapshot writes as much as makes Kafka take a snapshot. Only there does it state its partition epochs.
func (c *kraftCluster) causeSnapshot() {
	const key = "leader.replication.throttled.replicas"
	var replicas []string
	for partition := range 600 {
		replicas = append(replicas, fmt.Sprint(partition, ":9"))
	}
	c.configure(kmsg.ConfigResourceTypeTopic, "solo", key, strings.Join(replicas, ","))
	c.configure(kmsg.ConfigResourceTypeTopic, "solo", key, "")
}

// await waits until Kafka says that a field of the thing at a path has a value.
func (c *kraftCluster) await(path, field string, want any) {
	c.t.Helper()
	procs.Eventually(c.t, func() error {
		state, err := c.describe()
		if got := state[path][field]; err != nil || fmt.Sprint(got) != fmt.Sprint(want) {
			return cmp.Or(err, fmt.Errorf("%s has %s %v, and not %v", path, field, got, want))
		}
		return nil
	})
}
