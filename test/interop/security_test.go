package interop

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/balsa/balsa/internal/config"
	"github.com/balsa/balsa/internal/login"
	"github.com/balsa/balsa/internal/security/certstest"
	"github.com/balsa/balsa/test/internal/manual"
	"github.com/balsa/balsa/test/internal/procs"
	"github.com/balsa/balsa/test/internal/python"
)

// securedNode has a listener of each protocol. Its stores are keytool's: a key in JKS, and trust in PKCS#12.
const securedNode = `process.roles=broker,controller
node.id=1
log.dirs=data
controller.quorum.voters=1@localhost:9100
controller.listener.names=CONTROLLER
listeners=CONTROLLER://localhost:9100,SSL://localhost:9101,SASL_SSL://localhost:9102,SASL_PLAINTEXT://localhost:9103
listener.security.protocol.map=CONTROLLER:SSL,SSL:SSL,SASL_SSL:SASL_SSL,SASL_PLAINTEXT:SASL_PLAINTEXT
inter.broker.listener.name=SSL
ssl.keystore.location=node.jks
ssl.keystore.password=changeit
ssl.key.password=another
ssl.truststore.location=trust.p12
ssl.truststore.password=changeit
ssl.client.auth=required
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_admin="admin";
listener.name.sasl_ssl.connections.max.reauth.ms=1000
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:admin
delegation.token.secret.key=only-for-tests
`

var securedAddresses = map[string]string{"SSL": "localhost:9101", "SASL_SSL": "localhost:9102", "SASL_PLAINTEXT": "localhost:9103"}

// way is how a client gets in.
type way struct{ protocol, mechanism, user, password, options string }

// vault is the folder of a secured node, with what its clients need.
type vault struct {
	t   *testing.T
	dir string
}

func (v vault) write(name, content string) string {
	path := filepath.Join(v.dir, name)
	require.NoError(v.t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func (v vault) run(command *exec.Cmd) string {
	command.Dir = v.dir
	output, err := command.CombinedOutput()
	require.NoError(v.t, err, "%s: %s", command, output)
	return string(output)
}

func startSecured(t *testing.T) vault {
	v, authority := vault{t, t.TempDir()}, certstest.NewAuthority(t, "ca")
	node, alice := authority.Issue("node"), authority.Sign(&x509.Certificate{Subject: pkix.Name{CommonName: "alice", Organization: []string{"shop"}}})
	p12, err := pkcs12.Modern.Encode(node.Key, node.Certificate, []*x509.Certificate{authority.Certificate}, "changeit")
	require.NoError(t, err)
	for name, content := range map[string]string{
		"node.p12": string(p12), "ca.pem": authority.PEM(), "alice.pem": alice.KeyPEM() + alice.PEM(), "server.properties": securedNode,
	} {
		v.write(name, content)
	}
	for _, line := range []string{
		"-importkeystore -srckeystore node.p12 -srcstorepass changeit -srcalias 1 -destkeystore node.jks -deststoretype JKS -deststorepass changeit -destkeypass another",
		"-importcert -noprompt -file ca.pem -keystore trust.p12 -storetype PKCS12 -storepass changeit",
	} {
		v.run(exec.Command("keytool", strings.Fields(line)...))
	}
	server := exec.Command(procs.Build(t), "server", "server.properties")
	server.Dir = v.dir
	process := procs.Spawn(t, server)
	manual.AwaitOutput(t, process, "the broker is ready")
	assert.NotContains(t, process.Output(), "level=WARN")
	return v
}

// properties returns the path of a Java client's file.
func (v vault) properties(w way) string {
	text := "security.protocol=" + w.protocol + "\n"
	if w.protocol != "SASL_PLAINTEXT" {
		text += "ssl.truststore.password=changeit\nssl.truststore.location=" + filepath.Join(v.dir, "trust.p12") + "\n"
	}
	if module := map[bool]string{true: "plain.Plain", false: "scram.Scram"}[w.mechanism == "PLAIN"]; w.mechanism != "" {
		text += fmt.Sprintf("sasl.mechanism=%s\nsasl.jaas.config=org.apache.kafka.common.security.%sLoginModule required username=%q password=%q %s;\n",
			w.mechanism, module, w.user, w.password, w.options)
	} else {
		text += "ssl.keystore.type=PEM\nssl.keystore.location=" + filepath.Join(v.dir, "alice.pem") + "\n"
	}
	return certstest.File(v.t, text)
}

func (v vault) flags(w way) string {
	return "--bootstrap-server " + securedAddresses[w.protocol] + " --command-config " + v.properties(w)
}

func (w way) librdkafka() []string {
	settings := []string{"bootstrap.servers=" + securedAddresses[w.protocol], "security.protocol=" + w.protocol, "ssl.ca.location=ca.pem"}
	if w.mechanism == "" {
		return append(settings, "ssl.certificate.location=alice.pem", "ssl.key.location=alice.pem")
	}
	return append(settings, "sasl.mechanism="+w.mechanism, "sasl.username="+w.user, "sasl.password="+w.password)
}

func TestSecurity(t *testing.T) {
	v, k := startSecured(t), startTools(t, nil)
	asAdmin := v.flags(way{"SASL_PLAINTEXT", "PLAIN", "admin", "admin", ""})
	acls, configs := k.tool("AclCommand", asAdmin), k.tool("ConfigCommand", asAdmin)
	k.tool("TopicCommand", asAdmin).succeeds(t, "--create --topic orders")

	t.Run("ConfigCommand", func(t *testing.T) {
		for _, mechanism := range []string{"SCRAM-SHA-256", "SCRAM-SHA-512"} {
			configs.succeeds(t, "--alter --user alice --add-config "+mechanism+"=[iterations=8192,password=hers]")
		}
		configs.succeeds(t, "--alter --user bob --client app --add-config producer_byte_rate=1024,request_percentage=50")
		configs.succeeds(t, "--alter --ip 10.0.0.1 --add-config connection_creation_rate=5")
		assert.Contains(t, configs.succeeds(t, "--describe --user alice"), "SCRAM-SHA-512=iterations=8192")
		assert.Contains(t, configs.succeeds(t, "--describe --entity-type ips"), "ip '10.0.0.1' are connection_creation_rate=5.0")
		configs.succeeds(t, "--alter --user bob --client app --delete-config request_percentage")
		configs.prints(t, "--describe --user bob --client app", "Quota configs for user-principal 'bob', client-id 'app' are producer_byte_rate=1024.0")
	})

	alice := way{"SASL_SSL", "SCRAM-SHA-512", "alice", "hers", ""}
	t.Run("AclCommand", func(t *testing.T) {
		k.tool("TopicCommand", v.flags(alice)).fails(t, "--delete --topic orders", "does not exist")
		acls.succeeds(t, "--add --allow-principal User:alice --allow-principal User:CN=alice,O=shop --producer --topic ord --resource-pattern-type prefixed")
		acls.succeeds(t, "--add --deny-principal User:alice --operation Write --topic orders")
		assert.Len(t, captures(`(permissionType)`, acls.succeeds(t, "--list --topic orders --resource-pattern-type match")), 7)
		k.tool("TopicCommand", v.flags(alice)).fails(t, "--delete --topic orders", "lacks the right to DELETE")
		acls.succeeds(t, "--remove --force --deny-principal User:alice --operation Write --topic orders")
		assert.NotContains(t, acls.succeeds(t, "--list"), "DENY")
	})

	ways := []way{{protocol: "SSL"}}
	for _, protocol := range []string{"SASL_SSL", "SASL_PLAINTEXT"} {
		for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
			ways = append(ways, way{protocol, mechanism, "alice", "hers", ""})
		}
	}
	withFranz := func(t *testing.T, w way) {
		settings, err := config.LoadClient(v.properties(w), nil)
		require.NoError(t, err)
		client, err := kgo.NewClient(append(login.Kafka(settings, procs.Patience), kgo.SeedBrokers(securedAddresses[w.protocol]))...)
		require.NoError(t, err)
		defer client.Close()
		require.NoError(t, client.ProduceSync(patient(t), &kgo.Record{Topic: "orders"}).FirstErr())
	}
	for _, w := range ways {
		t.Run(w.protocol+" "+w.mechanism, func(t *testing.T) {
			withFranz(t, w)
			kcat := exec.Command("kcat", "-P", "-t", "orders", "-X", "message.timeout.ms=20000")
			for _, setting := range w.librdkafka() {
				kcat.Args = append(kcat.Args, "-X", setting)
			}
			kcat.Stdin = strings.NewReader("hello\n")
			vault{t, v.dir}.run(kcat)
			k.tool("TopicCommand", v.flags(w)).prints(t, "--list", "orders")
		})
	}

	t.Run("sessions are renewed", func(t *testing.T) {
		script, err := filepath.Abs("testdata/python/renewer.py")
		require.NoError(t, err)
		renewer, err := python.Command(append([]string{script}, alice.librdkafka()...)...)
		require.NoError(t, err)
		renewer.Dir = v.dir
		librdkafka := procs.Spawn(t, renewer)
		output := k.tool("ProducerPerformance", v.flags(alice)).succeeds(t, "--topic orders --num-records 25 --throughput 10 --record-size 1 --print-metrics")
		assert.Regexp(t, `producer-metrics:successful-reauthentication-total\S+ +: [1-9]`, output)
		assert.Regexp(t, `producer-metrics:connection-close-total\S+ +: 0`, output)
		assert.NoError(t, librdkafka.Wait())
		k.tool("GetOffsetShell", asAdmin).prints(t, "--topic orders", fmt.Sprint("orders:0:", 2*len(ways)+2*25))
	})

	t.Run("DelegationTokenCommand", func(t *testing.T) {
		tokens := k.tool("DelegationTokenCommand", v.flags(alice))
		created := tokens.succeeds(t, "--create --max-life-time-period -1 --renewer-principal User:admin")
		id, hmac := captures(`tokenId : (\S+)`, created)[0], captures(`(\S{86}==)`, created)[0]
		assert.Contains(t, tokens.succeeds(t, "--describe --owner-principal User:alice"), id)
		holder := way{"SASL_SSL", "SCRAM-SHA-256", id, hmac, "tokenauth=true"}
		k.tool("TopicCommand", v.flags(holder)).prints(t, "--list", "orders")
		withFranz(t, holder)
		k.tool("DelegationTokenCommand", asAdmin).succeeds(t, "--renew --renew-time-period 60000 --hmac "+hmac)
		tokens.succeeds(t, "--expire --expiry-time-period -1 --hmac "+hmac)
		k.tool("TopicCommand", v.flags(holder)).fails(t, "--list", "the user or the password is wrong")
	})
}

func TestTheManualsSecuredNode(t *testing.T) {
	s := &manual.Shell{T: t, Dir: t.TempDir(), Variables: "PATH=" + filepath.Dir(procs.Build(t)) + ":$PATH\n"}
	page, err := os.ReadFile(filepath.Join(procs.Repository, "docs/security.md"))
	require.NoError(t, err)
	files := captures("(?s)```properties\n(.*?)```", string(page))
	for name, content := range map[string]string{"security.md": string(page), "server.properties": files[0], "admin.properties": files[1]} {
		vault{t, s.Dir}.write(name, content)
	}
	var server *procs.Process
	var output string
	for _, line := range s.Commands("security.md", "## A secured node") {
		if strings.HasSuffix(line, "&") {
			server = s.Spawn(line)
			manual.AwaitOutput(t, server, "the broker is ready")
		} else {
			output = s.Run(strings.Replace(line, "balsa user set", "echo typed | balsa user set", 1))
		}
	}
	assert.Contains(t, output, "WRITE is allowed")
	assert.NotContains(t, server.Output(), "level=WARN")
}
