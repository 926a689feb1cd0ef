package visit

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/balsa/balsa/balsatest"
	"github.com/balsa/balsa/internal/cli"
	"github.com/balsa/balsa/internal/security/certstest"
)

const authorizer = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"

func TestEachUserSeesWhatTheACLsAllow(t *testing.T) {
	t.Parallel()
	c, v := start(t, balsatest.Config{Settings: map[string]string{
		"listener.security.protocol.map": "PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT", "sasl.enabled.mechanisms": "PLAIN",
		"sasl.mechanism.inter.broker.protocol": "PLAIN", "connection.failed.authentication.delay.ms": "1",
		"sasl.jaas.config": fmt.Sprintf(`org.apache.kafka.common.security.plain.PlainLoginModule required username="node" password="node-%[1]s" `+
			`user_admin="admin-%[1]s";`, secretMark),
		"authorizer.class.name": authorizer, "super.users": "User:admin", "offsets.topic.num.partitions": "1", "balsa.worker.files": t.TempDir(),
		"group.initial.rebalance.delay.ms": "0",
	}}, 1)
	root, alice := v.as("admin"), v.as("alice")
	ctx, admin := t.Context(), kadm.NewClient(clientOf(t, c, kgo.SASL(plain.Auth{User: root.user, Pass: root.password}.AsMechanism())))
	must := func(_ any, err error) {
		t.Helper()
		require.NoError(t, err)
	}
	must(admin.CreateTopics(ctx, 1, 1, nil, "orders", "wages"))
	must(admin.AlterBrokerConfigs(ctx, []kadm.AlterConfig{{Name: "listener.name.other.ssl.key.password", Value: new(secretMark)}}, 1))
	must(admin.AlterUserSCRAMs(ctx, nil, []kadm.UpsertSCRAM{{User: alice.user, Mechanism: kadm.ScramSha256, Iterations: 4096, Password: alice.password}}))
	var offsets kadm.Offsets
	offsets.AddOffset("orders", 0, 0, -1)
	offsets.AddOffset("wages", 0, 0, -1)
	for _, group := range []string{"billing", "payroll"} {
		require.NoError(t, admin.CommitAllOffsets(ctx, group, offsets))
	}
	member := clientOf(t, c, kgo.SASL(plain.Auth{User: root.user, Pass: root.password}.AsMechanism()),
		kgo.ConsumerGroup("billing"), kgo.ConsumeTopics("orders", "wages"), kgo.FetchMaxWait(50*time.Millisecond))
	require.NoError(t, member.ProduceSync(ctx, &kgo.Record{Topic: "wages"}).FirstErr())
	require.NoError(t, member.PollFetches(ctx).Err())
	login := certstest.File(t, "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\nsasl.username=admin\nsasl.password="+root.password)
	balsa := func(line string) {
		var out strings.Builder
		require.Zero(t, cli.Main(ctx, append(strings.Fields(line), "--bootstrap", c.Bootstrap()[0], "--command-config", login), &out, &out), &out)
	}
	balsa("sink create archive --connector file --option path=out --input wages")

	wrong := alice
	wrong.password = "guess"
	for _, stranger := range []visitor{v, wrong, v.as("nobody")} {
		for _, path := range []string{"/", "/main.js", api + "session", api + "topics"} {
			status, _, header := stranger.send(path, func(*http.Request) {})
			assert.Equal(t, http.StatusUnauthorized, status, path)
			assert.Contains(t, header.Get("WWW-Authenticate"), "Basic")
		}
	}
	status, _, _ := alice.send("/", func(r *http.Request) { r.Host = "any.example" })
	assert.Equal(t, http.StatusOK, status, "with a login, any name will do")

	metadata := []string{"overview", "map", "timeline", "image", "diff?from=1"}
	for _, call := range append(metadata, "topic?name=orders", "topic?name=absent", "records?name=orders", "group?name=billing") {
		alice.want(http.StatusForbidden, "", call)
	}
	for _, call := range []string{"topics", "groups", "functions"} {
		assert.Zero(t, get[list](alice, call).Total, call)
	}
	alice.want(404, "there is no function", "function?name=archive")
	root.want(200, `"log":[`, "function?name=archive")

	balsa("acl allow alice describe --topic orders")
	balsa("acl allow alice describe --group billing")
	balsa("acl allow alice describe --cluster")
	assert.Equal(t, []row{{Name: "orders"}}, get[list](alice, "topics").Rows)
	assert.Equal(t, list{[]row{{Group: "billing"}}, 1}, get[list](alice, "groups"))
	assert.Equal(t, 1, get[struct{ Partitions list }](alice, "group?name=billing").Partitions.Total)
	for _, call := range []string{"groups", "group?name=billing"} {
		alice.want(200, `"lag":0`, call)
		_, body, _ := alice.send(api+call, func(*http.Request) {})
		assert.NotContains(t, body, "wages", "which a member is assigned")
	}
	alice.want(200, `"offset":0`, "session")
	alice.want(200, `"readable":false,"configs":null`, "topic?name=orders")
	for _, call := range append(metadata, "records?name=orders") {
		alice.want(http.StatusForbidden, "", call)
	}

	balsa("acl allow alice read --topic orders")
	balsa("acl allow alice describe-configs --cluster")
	alice.want(200, `"records":[]`, "records?name=orders")
	alice.want(200, "[redacted]", "image?path=/configs/broker/1")
	alice.want(200, "[redacted]", "timeline?path=/configs")
	alice.want(200, "[redacted]", "image?path=/scram/alice/SCRAM-SHA-256")
	for _, call := range metadata[:4] {
		alice.want(200, "", call)
	}
	must(admin.AlterUserSCRAMs(ctx, []kadm.DeleteSCRAM{{User: alice.user, Mechanism: kadm.ScramSha256}}, nil))
	alice.want(http.StatusUnauthorized, "the login failed", "session")
}

func TestACertificateIsALogin(t *testing.T) {
	t.Parallel()
	authority := certstest.NewAuthority(t, "ca")
	_, v := start(t, balsatest.Config{Settings: map[string]string{
		"listener.security.protocol.map": "PLAINTEXT:SSL,CONTROLLER:PLAINTEXT,BALSA_CONSOLE:SSL",
		"ssl.keystore.location":          authority.Issue("node").KeyStore(), "ssl.truststore.location": authority.TrustStore(),
		"listener.name.balsa_console.ssl.client.auth": "requested", "authorizer.class.name": authorizer, "super.users": "User:CN=admin",
	}}, 1)
	v.base, v.tls = strings.Replace(v.base, "http", "https", 1), authority.ClientConfig()
	v.want(http.StatusUnauthorized, "wants a login", "session")
	for name, status := range map[string]int{"admin": http.StatusOK, "alice": http.StatusForbidden} {
		v.tls = authority.ClientConfig(authority.Issue(name))
		v.want(http.StatusOK, `"user":"User:CN=`+name, "session")
		v.want(status, "", "image")
	}
}

func TestThroughputComesFromBrokersBehindTLSAndSASL(t *testing.T) {
	t.Parallel()
	authority := certstest.NewAuthority(t, "ca")
	c, v := start(t, balsatest.Config{Brokers: 2, Settings: map[string]string{
		"listener.security.protocol.map": "PLAINTEXT:SASL_SSL,CONTROLLER:PLAINTEXT",
		"ssl.keystore.location":          authority.Issue("node").KeyStore(), "ssl.truststore.location": authority.TrustStore(),
		"sasl.enabled.mechanisms": "PLAIN", "sasl.mechanism.inter.broker.protocol": "PLAIN",
		"sasl.jaas.config": fmt.Sprintf(`org.apache.kafka.common.security.plain.PlainLoginModule required username="node" password="node-%[1]s" `+
			`user_admin="admin-%[1]s";`, secretMark),
	}}, 2)
	v, trust := v.as("admin"), authority.ClientConfig()
	login := []kgo.Opt{kgo.DialTLSConfig(trust), kgo.SASL(plain.Auth{User: v.user, Pass: v.password}.AsMechanism())}
	_, err := kadm.NewClient(clientOf(t, c, login...)).CreateTopic(t.Context(), 2, 1, nil, "orders")
	require.NoError(t, err)
	awaitThroughput(t, c, v, login...)
}
