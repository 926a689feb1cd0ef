package node_test

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"google.golang.org/grpc"

	"github.com/balsa/balsa/balsatest"
	"github.com/balsa/balsa/internal/config"
	"github.com/balsa/balsa/internal/login"
	"github.com/balsa/balsa/internal/security/acl"
	"github.com/balsa/balsa/internal/security/sasl"
	"github.com/balsa/balsa/internal/transport"
)

// secretMark is in every password of these tests.
const secretMark = "hunter2"

func passwordOf(user string) string { return user + "-" + secretMark }

// withSASL has SASL on the brokers' listener, and the ACLs on. Its user admin is a super user.
func withSASL(more map[string]string) map[string]string {
	jaas := fmt.Sprintf(`org.apache.kafka.common.security.plain.PlainLoginModule required username="node" password=%q`, passwordOf("node"))
	for _, user := range []string{"admin", "alice", "bob"} {
		jaas += fmt.Sprintf(" user_%s=%q", user, passwordOf(user))
	}
	settings := map[string]string{
		"listener.security.protocol.map":            "PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT",
		"sasl.enabled.mechanisms":                   "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
		"sasl.mechanism.inter.broker.protocol":      "PLAIN",
		"sasl.mechanism.controller.protocol":        "PLAIN",
		"sasl.jaas.config":                          jaas + ";",
		"connection.failed.authentication.delay.ms": "0",
		"authorizer.class.name":                     "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"super.users":                               "User:admin",
		"delegation.token.secret.key":               passwordOf("tokens"),
		"offsets.topic.num.partitions":              "1",
		"transaction.state.log.num.partitions":      "1",
		"group.initial.rebalance.delay.ms":          "0",
	}
	maps.Copy(settings, more)
	return settings
}

func plainly(user string) config.Client {
	return config.Client{Mechanism: sasl.Plain, Login: config.Login{User: user, Password: passwordOf(user)}}
}

// caller is a client of one node, in both protocols. It sends each request once.
type caller struct {
	t *testing.T
	*kgo.Client
	conn *grpc.ClientConn
}

func callerAt(t *testing.T, address string, as config.Client, options ...kgo.Opt) caller {
	client, err := kgo.NewClient(append(append(options, login.Kafka(as, time.Minute)...), kgo.SeedBrokers(address), kgo.DisableClientMetrics(),
		kgo.MetadataMinAge(50*time.Millisecond), kgo.RetryBackoffFn(func(int) time.Duration { return 20 * time.Millisecond }))...)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	conn, err := transport.DialPublic(t.Context(), address, login.GRPC(as)...)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return caller{t, client, conn}
}

func soon(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func (c caller) try(request kmsg.Request) (kmsg.Response, error) {
	return c.SeedBrokers()[0].Request(soon(c.t), request)
}

func ask[R kmsg.Response](c caller, request kmsg.Request) R {
	c.t.Helper()
	response, err := c.try(request)
	require.NoError(c.t, err)
	return response.(R)
}

// right is an operation on a resource.
type right struct {
	op acl.Operation
	acl.Resource
}

// grant replaces all of a user's rules. A name that ends with a dot is a prefix.
func (c caller) grant(user string, rights ...right) {
	c.t.Helper()
	principal, create := sasl.UserPrincipal(user), new(kmsg.CreateACLsRequest)
	removed := ask[*kmsg.DeleteACLsResponse](c, &kmsg.DeleteACLsRequest{Filters: []kmsg.DeleteACLsRequestFilter{
		{ResourceType: acl.Any, ResourcePatternType: acl.Any, Principal: &principal, Operation: acl.Any, PermissionType: acl.Any},
	}})
	require.NoError(c.t, kerr.ErrorForCode(removed.Results[0].ErrorCode))
	for _, r := range rights {
		pattern := kmsg.ACLResourcePatternTypeLiteral
		if strings.HasSuffix(r.Name, ".") {
			pattern = kmsg.ACLResourcePatternTypePrefixed
		}
		create.Creations = append(create.Creations, kmsg.CreateACLsRequestCreation{
			ResourceType: kmsg.ACLResourceType(r.Kind), ResourceName: r.Name, ResourcePatternType: pattern,
			Principal: principal, Host: acl.Wildcard, Operation: kmsg.ACLOperation(r.op), PermissionType: acl.Allow,
		})
	}
	for _, result := range ask[*kmsg.CreateACLsResponse](c, create).Results {
		require.NoError(c.t, kerr.ErrorForCode(result.ErrorCode))
	}
}

func (c caller) createTopic(name string, partitions int32) *kmsg.CreateTopicsResponse {
	c.t.Helper()
	return ask[*kmsg.CreateTopicsResponse](c, &kmsg.CreateTopicsRequest{
		Topics: []kmsg.CreateTopicsRequestTopic{{Topic: name, NumPartitions: partitions, ReplicationFactor: -1}},
	})
}

// securedCluster returns a cluster with the topic orders, and its super user at its first broker.
func securedCluster(t *testing.T, shape balsatest.Config, more map[string]string) (*balsatest.Cluster, caller) {
	shape.Settings = withSASL(more)
	c := balsatest.New(t, shape)
	root := callerAt(t, c.Bootstrap()[0], plainly("admin"))
	require.Zero(t, root.createTopic("orders", 1).Topics[0].ErrorCode)
	require.NoError(t, c.Settle())
	return c, root
}
