package cli

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/balsatest"
	"github.com/balsa/balsa/internal/security/certstest"
)

// secured is a cluster with SASL_SSL on every listener, and the ACLs on.
type secured struct {
	*balsatest.Cluster
	t     *testing.T
	trust string
}

func newSecured(t *testing.T) secured {
	authority := certstest.NewAuthority(t, "ca")
	return secured{balsatest.New(t, balsatest.Config{Brokers: 1, Settings: map[string]string{
		"listener.security.protocol.map": "PLAINTEXT:SASL_SSL,CONTROLLER:SASL_SSL", "sasl.enabled.mechanisms": "SCRAM-SHA-512",
		"sasl.mechanism.controller.protocol": "SCRAM-SHA-512", "sasl.mechanism.inter.broker.protocol": "SCRAM-SHA-512",
		"sasl.jaas.config":      `org.apache.kafka.common.security.scram.ScramLoginModule required username="node" password="node-secret";`,
		"ssl.keystore.location": authority.Issue("node").KeyStore(), "ssl.truststore.location": authority.TrustStore(),
		"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer", "super.users": "User:admin",
		"balsa.initial.users.file":         certstest.File(t, "SCRAM-SHA-512=[name=admin,password=admin-secret]"),
		"group.initial.rebalance.delay.ms": "0", "offsets.topic.num.partitions": "1",
	}}), t, authority.TrustStore()}
}

// as returns the flags of a user whose password is its name and "-secret".
func (s secured) as(user string) []string {
	return []string{at(s.Node(2)), "--command-config=" + certstest.File(s.t, strings.Join([]string{
		"security.protocol=SASL_SSL", "ssl.truststore.location=" + s.trust, "sasl.mechanism=SCRAM-SHA-512",
		`sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required username="` + user + `" password="` + user + `-secret";`,
	}, "\n"))}
}

func TestUsersAndRules(t *testing.T) {
	t.Parallel()
	s := newSecured(t)
	admin, alice := s.as("admin"), s.as("alice")
	fail(t, "the listener wants TLS", "topic list", at(s.Node(2)))
	fail(t, "the user or the password is wrong", "topic list", alice...)
	fail(t, "the user or the password is wrong", "image ls", alice...)
	fail(t, "must be one line", "user set alice --password-file "+certstest.File(t, "\n"), admin...)
	assert.Equal(t, "Set the password of alice.\n", succeed(t, "user set User:alice --password-file "+certstest.File(t, "alice-secret\r\n"), admin...))
	assert.Len(t, decode[[]credential](t, succeed(t, "user list --json", admin...)), 3)

	succeed(t, "topic create orders", admin...)
	assert.JSONEq(t, "[]", succeed(t, "topic list --json", alice...))
	fail(t, "User:alice lacks the right to DESCRIBE on the cluster", "image ls", alice...)
	fail(t, "CLUSTER_AUTHORIZATION_FAILED", "acl allow alice all --cluster", alice...)
	fail(t, "CLUSTER_AUTHORIZATION_FAILED", "user list", alice...)
	fail(t, "TOPIC_AUTHORIZATION_FAILED", "consume orders", alice...)

	succeed(t, "acl allow alice read,write --topic ord --prefix", admin...)
	succeed(t, "acl deny * write --topic orders --host 10.0.0.0/8", admin...)
	producer := newRoot()
	producer.SetArgs(append([]string{"produce", "orders"}, alice...))
	producer.SetIn(strings.NewReader("hello\n"))
	producer.SetOut(io.Discard)
	require.NoError(t, producer.ExecuteContext(t.Context()))
	assert.Equal(t, "hello\n", succeed(t, "consume orders", alice...))
	described, note, _ := run(t, "topic describe orders", alice...)
	assert.Regexp(t, `(?s)PARTITION.*the settings are left out`, described+note)
	assert.Len(t, decode[[]ruleView](t, succeed(t, "acl list --topic orders --json", admin...)), 3)
	assert.Equal(t, "DESCRIBE is allowed: by the rule ALLOW User:alice READ on TOPIC \"ord\" as a prefix\n", succeed(t, "acl check alice describe --topic orders", admin...))
	stdout, _, status := run(t, "acl check alice write --topic orders --host 10.1.2.3", admin...)
	assert.Equal(t, []any{1, "WRITE is denied: by the rule DENY User:* WRITE on TOPIC \"orders\" from 10.0.0.0/8\n"}, []any{status, stdout})
	assert.Contains(t, succeed(t, "image why /acls", admin...), "User:admin")

	for line, want := range map[string]string{
		"acl allow alice read": "name a resource", "acl allow alice read --topic a --topic b": "one resource at a time",
		"acl allow alice write --group g": `"write" is no operation here`, "acl allow alice read --topic ord*": "use --prefix",
		"acl allow alice read --topic a --host gateway": "takes an IP address", "acl allow user:alice read --topic a": "no client can be",
		"acl remove alice --topic ord": "no rule matches", "acl remove * --topic orders": "no rule matches", "user delete bob": "has no credential",
	} {
		fail(t, want, line, admin...)
	}
	assert.Len(t, decode[[]ruleView](t, succeed(t, "acl remove alice --json", admin...)), 2)
	assert.Len(t, decode[[]ruleView](t, succeed(t, "acl remove * --deny --json", admin...)), 1)
	succeed(t, "user delete alice", admin...)
	fail(t, "the user or the password is wrong", "topic list", alice...)
}

func TestTheOperatorsCommandsWorkOnASecuredCluster(t *testing.T) {
	t.Parallel()
	s := newSecured(t)
	admin := s.as("admin")
	for _, line := range []string{
		"topic create orders", "partition status orders", "group list", "txn list", "quorum status", "doctor", "image verify", "image why /topics/orders",
	} {
		assert.NotEmpty(t, succeed(t, line, admin...), line)
	}

	// Recovery must be able to see that a quorum is at work.
	controller := s.Node(1).Address()
	recoverFrom := "quorum recover --dry-run --id 1 --quorum 1@" + controller + " --dir " + t.TempDir() + " " + s.Node(2).Dir()
	require.NoError(t, s.Node(2).Stop())
	_, stderr, _ := run(t, recoverFrom)
	assert.Contains(t, stderr, "a node runs, and may be part of a working quorum")
	_, stderr, _ = run(t, recoverFrom, s.as("node")[1])
	assert.Contains(t, stderr, "knows controller 1 as the leader")
}

func TestAMistakeInTLSIsNamed(t *testing.T) {
	t.Parallel()
	authority, stranger := certstest.NewAuthority(t, "ca"), certstest.NewAuthority(t, "other")
	c := balsatest.New(t, balsatest.Config{Brokers: 1, Settings: map[string]string{
		"listener.security.protocol.map": "PLAINTEXT:SSL,CONTROLLER:PLAINTEXT", "ssl.client.auth": "required",
		"ssl.keystore.location": authority.Issue("node").KeyStore(), "ssl.truststore.location": authority.TrustStore(),
	}})
	with := func(trusted certstest.Holder, more string) string {
		return "--command-config=" + certstest.File(t, "security.protocol=SSL\nssl.truststore.location="+trusted.TrustStore()+"\n"+more)
	}
	for _, line := range []string{"topic list", "image ls"} {
		fail(t, "the listener wants TLS", line, at(c.Node(2)))
		fail(t, "the node's certificate will not do", line, at(c.Node(2)), with(stranger, ""))
		fail(t, "certificate required", line, at(c.Node(2)), with(authority, ""))
		fail(t, "unknown certificate authority", line, at(c.Node(2)), with(authority, "ssl.keystore.location="+stranger.Issue("alice").KeyStore()))
		fail(t, "as it does on a listener without TLS", line, at(c.Node(1)), with(authority, ""))
	}
}

func TestQuotaCommands(t *testing.T) {
	t.Parallel()
	node := at(balsatest.New(t, balsatest.Config{}).Node(1))
	assert.Regexp(t, `\nalice +\* +- +consumer_byte_rate +2000000\nalice +\* +- +request_percentage +0.5\n$`,
		succeed(t, "quota set --user alice --client-id * consumer_byte_rate=2e6 request_percentage=0.5", node))
	succeed(t, "quota set --ip ::ffff:10.0.0.1 connection_creation_rate=5", node)
	succeed(t, "quota remove --user alice --client-id * request_percentage", node)
	assert.JSONEq(t, `[{"entity": {"ip": "10.0.0.1"}, "key": "connection_creation_rate", "value": 5},
		{"entity": {"user": "alice", "client-id": "*"}, "key": "consumer_byte_rate", "value": 2000000}]`, succeed(t, "quota list --json", node))
	for line, want := range map[string]string{
		"quota set producer_byte_rate=1": "whose quota", "quota set --user a bytes=1": "is no quota", "quota set --user a producer_byte_rate=1MB": "without a unit",
		"quota set --user a producer_byte_rate=NaN": "above 0", "quota set --ip host connection_creation_rate=1": "not an IP address",
		"acl list": "authorizer.class.name is not set",
	} {
		fail(t, want, line, node)
	}
}
