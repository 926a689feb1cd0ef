package oracle

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

type (
	rule       = kmsg.CreateACLsRequestCreation
	ruleFilter = kmsg.DeleteACLsRequestFilter
)

func allow(user string, op kmsg.ACLOperation, kind kmsg.ACLResourceType, name string) rule {
	r := rule{
		ResourceType: kind, ResourceName: name, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
		Principal: "User:" + user, Host: "*", Operation: op, PermissionType: kmsg.ACLPermissionTypeAllow,
	}
	if prefix, isPrefix := strings.CutSuffix(name, "..."); isPrefix {
		r.ResourceName, r.ResourcePatternType = prefix, kmsg.ACLResourcePatternTypePrefixed
	}
	return r
}

func denied(r rule) rule {
	r.PermissionType = kmsg.ACLPermissionTypeDeny
	return r
}

func fromHost(host string, r rule) rule {
	r.Host = host
	return r
}

const (
	onTopic, onGroup, onCluster = kmsg.ACLResourceTypeTopic, kmsg.ACLResourceTypeGroup, kmsg.ACLResourceTypeCluster
	onTransaction               = kmsg.ACLResourceTypeTransactionalId
	theCluster                  = "kafka-cluster"
)

// fixtureRules let the viewer describe everything. The worker may use its group and its transaction, and no topic.
var fixtureRules = []rule{
	allow("viewer", kmsg.ACLOperationDescribe, onTopic, "*"), allow("viewer", kmsg.ACLOperationDescribe, onGroup, "*"),
	allow("viewer", kmsg.ACLOperationDescribe, onTransaction, "*"), allow("viewer", kmsg.ACLOperationDescribe, onCluster, theCluster),
	allow("worker", kmsg.ACLOperationAll, onGroup, theGroup+"..."), allow("worker", kmsg.ACLOperationWrite, onTransaction, theTransaction+"..."),
	allow("worker", kmsg.ACLOperationCreate, onTopic, "new..."),
}

func createRules(rules ...rule) *kmsg.CreateACLsRequest {
	return &kmsg.CreateACLsRequest{Creations: rules}
}

func deleteRules(filters ...ruleFilter) *kmsg.DeleteACLsRequest {
	return &kmsg.DeleteACLsRequest{Filters: filters}
}

func describeRules(f ruleFilter) *kmsg.DescribeACLsRequest {
	return &kmsg.DescribeACLsRequest{
		ResourceType: f.ResourceType, ResourceName: f.ResourceName, ResourcePatternType: f.ResourcePatternType,
		Principal: f.Principal, Host: f.Host, Operation: f.Operation, PermissionType: f.PermissionType,
	}
}

var (
	anyRule = ruleFilter{
		ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
		Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}
	coveringNew = ruleFilter{
		ResourceType: onTopic, ResourceName: new("newer"), ResourcePatternType: kmsg.ACLResourcePatternTypeMatch,
		Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}
	readOrders = allow("alice", kmsg.ACLOperationRead, onTopic, orders)
)

func quotaEntity(pairs ...string) (entity []kmsg.AlterClientQuotasRequestEntryEntity) {
	for ; len(pairs) > 0; pairs = pairs[2:] {
		part := kmsg.AlterClientQuotasRequestEntryEntity{Type: pairs[0]}
		if pairs[1] != "" {
			part.Name = &pairs[1]
		}
		entity = append(entity, part)
	}
	return entity
}

func setQuota(key string, value float64, entity ...string) *kmsg.AlterClientQuotasRequest {
	return &kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{
		{Entity: quotaEntity(entity...), Ops: []kmsg.AlterClientQuotasRequestEntryOp{{Key: key, Value: value}}},
	}}
}

type quotaComponent = kmsg.DescribeClientQuotasRequestComponent

func describeQuotas(strict bool, components ...quotaComponent) *kmsg.DescribeClientQuotasRequest {
	return &kmsg.DescribeClientQuotasRequest{Components: components, Strict: strict}
}

func credential(user string, mechanism int8) kmsg.AlterUserSCRAMCredentialsRequestUpsertion {
	return kmsg.AlterUserSCRAMCredentialsRequestUpsertion{Name: user, Mechanism: mechanism, Iterations: 4096, Salt: []byte("salt"), SaltedPassword: []byte("salted")}
}

func setCredentials(all ...kmsg.AlterUserSCRAMCredentialsRequestUpsertion) *kmsg.AlterUserSCRAMCredentialsRequest {
	return &kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: all}
}

func removeCredential(user string, mechanism int8) *kmsg.AlterUserSCRAMCredentialsRequest {
	return &kmsg.AlterUserSCRAMCredentialsRequest{Deletions: []kmsg.AlterUserSCRAMCredentialsRequestDeletion{{Name: user, Mechanism: mechanism}}}
}

func describeCredentials(users ...string) *kmsg.DescribeUserSCRAMCredentialsRequest {
	request := new(kmsg.DescribeUserSCRAMCredentialsRequest)
	for _, user := range users {
		request.Users = append(request.Users, kmsg.DescribeUserSCRAMCredentialsRequestUser{Name: user})
	}
	return request
}

// theHMAC stands for that of the last token that was created.
var theHMAC = []byte(strings.Repeat("the HMAC", 8))

const hourMillis = 3_600_000

func createToken(owner string, hours int64, renewers ...string) *kmsg.CreateDelegationTokenRequest {
	request := &kmsg.CreateDelegationTokenRequest{MaxLifetimeMillis: hours * hourMillis}
	if kind, name, named := strings.Cut(owner, ":"); named {
		request.OwnerPrincipalType, request.OwnerPrincipalName = &kind, &name
	}
	for _, renewer := range renewers {
		kind, name, _ := strings.Cut(renewer, ":")
		request.Renewers = append(request.Renewers, kmsg.CreateDelegationTokenRequestRenewer{PrincipalType: kind, PrincipalName: name})
	}
	return request
}

func renewToken(hours int64) *kmsg.RenewDelegationTokenRequest {
	return &kmsg.RenewDelegationTokenRequest{HMAC: theHMAC, RenewTimeMillis: hours * hourMillis}
}

func expireToken(hours int64) *kmsg.ExpireDelegationTokenRequest {
	return &kmsg.ExpireDelegationTokenRequest{HMAC: theHMAC, ExpiryPeriodMillis: hours * hourMillis}
}

func describeTokens(owners ...string) *kmsg.DescribeDelegationTokenRequest {
	request := new(kmsg.DescribeDelegationTokenRequest)
	for _, owner := range owners {
		request.Owners = append(request.Owners, kmsg.DescribeDelegationTokenRequestOwner{PrincipalType: "User", PrincipalName: owner})
	}
	return request
}

var securityAPIs = []api{
	{seeds: requests{"PLAIN": &kmsg.SASLHandshakeRequest{Mechanism: "PLAIN"}}, anonymous: true},
	{seeds: requests{"a message": &kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("\x00a\x00b")}}, anonymous: true},
	{oldest: 1, seeds: requests{"any": describeRules(anyRule), "those that cover a topic": describeRules(coveringNew)}},
	{oldest: 1, seeds: requests{"a rule": createRules(readOrders)}, newest: requests{
		"a rule that exists":       createRules(fixtureRules[0]),
		"a network":                createRules(fromHost("10.0.0.0/8", readOrders)),
		"no network":               createRules(fromHost("10.0.0.0/33", readOrders)),
		"a good rule and a bad":    createRules(readOrders, allow("alice", kmsg.ACLOperationAlter, onCluster, "other")),
		"a prefix of the cluster":  createRules(allow("alice", kmsg.ACLOperationAlter, onCluster, theCluster+"...")),
		"a wildcard for a prefix":  createRules(allow("alice", kmsg.ACLOperationRead, onTopic, "*...")),
		"rules on users and token": createRules(allow("a", kmsg.ACLOperationCreateTokens, kmsg.ACLResourceTypeUser, "User:b"), allow("a", 8, 6, "id")),
	}},
	{oldest: 1, seeds: requests{"those that cover a topic": deleteRules(coveringNew)}, newest: requests{"overlapping": deleteRules(coveringNew, anyRule)}},
	{oldest: 1, seeds: requests{"a token": createToken("User:alice", 2, "User:bob")}, anonymous: true},
	{oldest: 1, seeds: requests{"a token": renewToken(1)}},
	{oldest: 1, seeds: requests{"a token": expireToken(1)}},
	{oldest: 1, seeds: requests{"an owner's": describeTokens("alice")}},
	{seeds: requests{"a user's": describeQuotas(false, quotaComponent{EntityType: "user", Match: new("alice")})}, newest: requests{
		"an address with a user": describeQuotas(false, quotaComponent{EntityType: "user", MatchType: 2}, quotaComponent{EntityType: "ip", MatchType: 2}),
	}},
	{seeds: requests{"a user's": setQuota("producer_byte_rate", 1e9, "user", "alice")}, newest: requests{
		"a part of a percent":        setQuota("request_percentage", 0.5, "user", "alice", "client-id", ""),
		"mutations":                  setQuota("controller_mutation_rate", 1.5, "client-id", "app"),
		"connections":                setQuota("connection_creation_rate", 10, "ip", "10.0.0.1"),
		"too many connections":       setQuota("connection_creation_rate", 1e10, "ip", "10.0.0.1"),
		"a user's connections":       setQuota("connection_creation_rate", 10, "user", "alice"),
		"an address's bytes":         setQuota("consumer_byte_rate", 10, "ip", "10.0.0.1"),
		"an address with its client": setQuota("consumer_byte_rate", 10, "ip", "10.0.0.1", "client-id", "app"),
	}},
	{seeds: requests{"a user's": describeCredentials("alice")}},
	{seeds: requests{"a new one": setCredentials(credential("alice", 1)), "a removal": removeCredential("alice", 2)}, newest: requests{
		"both mechanisms": setCredentials(credential("alice", 1), credential("alice", 2)),
		"two users":       setCredentials(credential("alice", 1), credential("bob", 2), credential("", 1)),
	}},
}

func as(user target, requests ...kmsg.Request) (steps []Step) {
	for _, request := range requests {
		steps = append(steps, newest(request).sentTo(user))
	}
	return steps
}

func securityStories() []Case {
	story := func(name string, parts ...[]Step) (c Case) {
		for _, part := range parts {
			c.Steps = append(c.Steps, part...)
		}
		c.Name = name
		return c
	}
	look := func(rules ...rule) []Step {
		withOperations := metadata(orders, audit, pair)
		withOperations.IncludeTopicAuthorizedOperations = true
		return append(as(broker, createRules(rules...)), as(nobody, withOperations, kmsg.NewPtrMetadataRequest(), describePartitions(100, nil))...)
	}
	exact, anyName, byDefault := kmsg.QuotasMatchTypeExact, kmsg.QuotasMatchTypeAny, kmsg.QuotasMatchTypeDefault
	return []Case{
		story("rules that imply, deny and name hosts",
			look(allow("nobody", kmsg.ACLOperationWrite, onTopic, "or..."), allow("*", kmsg.ACLOperationAlterConfigs, onTopic, "*")),
			look(fromHost("127.0.0.1", allow("nobody", kmsg.ACLOperationAll, onTopic, audit)), fromHost("10.0.0.1", allow("nobody", kmsg.ACLOperationAll, onTopic, pair))),
			look(denied(allow("nobody", kmsg.ACLOperationRead, onTopic, "a...")), denied(allow("*", kmsg.ACLOperationDescribe, onTopic, orders))),
			look(fromHost("127.0.0.0/8", allow("nobody", kmsg.ACLOperationDelete, onTopic, pair))),
			as(nobody, deleteTopics(pair, orders, "unknown"))),
		story("rights on the cluster that reach topics",
			as(broker, createRules(allow("nobody", kmsg.ACLOperationCreate, onCluster, theCluster), allow("nobody", kmsg.ACLOperationDelete, onCluster, theCluster))),
			as(nobody, createTopics(sized("another", 1, 1)), deleteTopics("another", "unknown"))),
		story("quotas are found by their parts",
			as(broker, setQuota("producer_byte_rate", 1e9, "user", "alice"), setQuota("consumer_byte_rate", 2e9, "user", "alice", "client-id", "app"),
				setQuota("consumer_byte_rate", 3e9, "user", ""), setQuota("consumer_byte_rate", 4e9, "client-id", ""), describeQuotas(true),
				describeQuotas(false, quotaComponent{EntityType: "user", MatchType: exact, Match: new("alice")}),
				describeQuotas(true, quotaComponent{EntityType: "user", MatchType: exact, Match: new("alice")}),
				describeQuotas(false, quotaComponent{EntityType: "user", MatchType: anyName}),
				describeQuotas(false, quotaComponent{EntityType: "client-id", MatchType: byDefault}))),
		story("credentials come and go",
			as(broker, setCredentials(credential("alice", 1)), setCredentials(credential("alice", 2)), describeCredentials(),
				describeCredentials("alice", "bob"), describeCredentials("alice", "alice"), removeCredential("alice", 1), removeCredential("alice", 1))),
		story("a token from its creation to its end",
			as(worker, createToken("", 48, "User:viewer"), describeTokens(), &kmsg.DescribeDelegationTokenRequest{Owners: []kmsg.DescribeDelegationTokenRequestOwner{}}),
			as(worker, renewToken(2), renewToken(100), renewToken(-1), expireToken(30), expireToken(100)),
			as(viewer, describeTokens(), describeTokens("viewer"), describeTokens("nobody"), renewToken(3)),
			as(nobody, describeTokens(), renewToken(1), expireToken(-1), createToken("User:worker", 1), createToken("", 1, "Group:x")),
			as(admin, describeTokens(), renewToken(1)),
			as(viewer, expireToken(-1), renewToken(1), describeTokens())),
		story("a token for another",
			as(admin, createToken("User:worker", 0), describeTokens("admin"), renewToken(1)),
			as(worker, describeTokens(), expireToken(-1))),
	}
}
