package config

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/security/certstest"
	"github.com/balsa/balsa/internal/security/sasl"
)

const (
	plainModule = "org.apache.kafka.common.security.plain.PlainLoginModule required "
	scramModule = "org.apache.kafka.common.security.scram.ScramLoginModule required "
	threeNames  = combined + "listeners=PLAINTEXT://b1:9092,CLIENT://b1:9094,CONTROLLER://c1:9093\n"
	// These have a secured listener CLIENT, which nodes do not use.
	withSASL = threeNames + "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,CLIENT:SASL_PLAINTEXT\nsasl.enabled.mechanisms=PLAIN\n"
	withTLS  = threeNames + "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,CLIENT:SSL\n"
	// saslQuorum has SASL on the controller listener.
	saslQuorum = combined + "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:SASL_PLAINTEXT\nsasl.enabled.mechanisms=PLAIN\n"
	ownLogin   = "sasl.mechanism.controller.protocol=PLAIN\nsasl.jaas.config=" + plainModule + `username="node" password="n" user_node="n" user_alice="a";` + "\n"
)

func jaasFile(t *testing.T, text string) string {
	return "KAFKA_OPTS=-Xss1m -Djava.security.auth.login.config=" + certstest.File(t, text)
}

func TestFormAJAASFileInKafkaOpts(t *testing.T) {
	variable := jaasFile(t, `Client { org.apache.zookeeper.server.auth.DigestLoginModule required user_zoo="z"; };
		KafkaServer { `+plainModule+`user_alice="a"; };`)
	node := load(t, withSASL, variable)
	assert.Equal(t, map[string]string{"alice": "a"}, node.Security.Guards["CLIENT"].Passwords)
	assert.Empty(t, node.Warnings)
	assert.Regexp(t, `^KAFKA_OPTS: line 1 of the JAAS text`, refusal(t, withSASL, jaasFile(t, "KafkaServer {")))
	assert.Regexp(t, `^KAFKA_OPTS: open /absent`, refusal(t, withSASL, "KAFKA_OPTS=-Djava.security.auth.login.config=/absent"))
}

func TestFormPlainUsersAndTheNodesOwnLogin(t *testing.T) {
	node := load(t, saslQuorum+ownLogin)
	guard := node.Security.Guards["CONTROLLER"]
	assert.Equal(t, Login{"node", "n"}, guard.Login)
	_, who, err := node.Users(guard, image.Empty()).Begin(sasl.Plain).Step([]byte("\x00alice\x00a"))
	require.NoError(t, err)
	assert.Equal(t, "User:alice", who.Principal)
	assert.Equal(t, []bool{true, false}, []bool{node.IsNode("User:node"), node.IsNode("User:alice")})
	assert.True(t, load(t, saslQuorum+ownLogin+"balsa.node.principals=User:x; User:alice").IsNode("User:alice"))
}

func TestFormTheListenersOwnKeysWin(t *testing.T) {
	node := load(t, withSASL+"listener.name.client.sasl.enabled.mechanisms=SCRAM-SHA-512,PLAIN\nsasl.jaas.config="+plainModule+`user_general="g";`+
		"\nlistener.name.client.plain.sasl.jaas.config="+plainModule+`user_own="o";`+
		"\nconnections.max.reauth.ms=5000\nlistener.name.client.plain.connections.max.reauth.ms=1000", jaasFile(t, "KafkaServer { "+plainModule+`user_file="f"; };`))
	guard := node.Security.Guards["CLIENT"]
	assert.Equal(t, []string{sasl.SCRAM512, sasl.Plain}, guard.Mechanisms)
	assert.Equal(t, map[string]string{"own": "o"}, guard.Passwords)
	assert.Equal(t, map[string]time.Duration{sasl.Plain: time.Second, sasl.SCRAM512: 5 * time.Second}, guard.MaxSession)
}

func TestFormAScramModuleWithoutOptions(t *testing.T) {
	assert.Empty(t, load(t, withSASL+"sasl.enabled.mechanisms=SCRAM-SHA-256\nlistener.name.client.scram-sha-256.sasl.jaas.config="+scramModule+";").Warnings)
}

func TestFormAddScramBecomesAFileOfUsers(t *testing.T) {
	salt, encode := []byte("salt"), base64.StdEncoding.EncodeToString
	users := func(lines string) string { return combined + keyInitialUsers + "=" + certstest.File(t, lines) }
	node := load(t, users("# the first\r\nSCRAM-SHA-256=[name=alice,password=\"a,b]\",iterations=8192]\r\n"+
		`SCRAM-SHA-512=[name="bob",salt="`+encode(salt)+`",saltedpassword="`+encode(sasl.SHA512.Salted("b", salt, 4096))+`"]`))
	for _, message := range []string{"\x00alice\x00a,b]", "\x00bob\x00b"} {
		_, _, err := node.Users(new(Guard), image.Empty()).Begin(sasl.Plain).Step([]byte(message))
		assert.NoError(t, err)
	}
	for lines, want := range map[string]string{
		"alice=hunter2": "line 1: want SCRAM", "\nSCRAM-SHA-256=[name=a,password=x,hunter2]": "line 2: .*quotation marks",
		"SCRAM-SHA-256=[name=a]": "either a password", "SCRAM-SHA-256=[name=a,password=hunter2,iterations=1]": "from 4096 to 16384",
		strings.Repeat("SCRAM-SHA-256=[name=a,password=hunter2]\n", 2): "line 2: an earlier line",
	} {
		message := refusal(t, users(lines))
		assert.Regexp(t, want, message)
		assert.NotContains(t, message, "hunter2")
	}
}

func TestFormSASLOnTheControllerListener(t *testing.T) {
	onBroker := load(t, saslQuorum+ownLogin+"process.roles=broker\nnode.id=4\nlisteners=PLAINTEXT://b4:9092")
	assert.Equal(t, Login{"node", "n"}, onBroker.Security.Guards[onBroker.Security.ControllerListener].Login)
	refusals(t, map[string]string{
		saslQuorum + "sasl.mechanism.controller.protocol=PLAIN":                    `^listener.name.controller.plain.sasl.jaas.config: .*this one has no login`,
		saslQuorum + ownLogin + "sasl.mechanism.controller.protocol=SCRAM-SHA-256": `SCRAM-SHA-256 is not among the mechanisms of listener CONTROLLER`,
	})
}

func TestFormSecuredClientsBesideAPlaintextController(t *testing.T) {
	exposures := load(t, withSASL).Exposures()
	require.Len(t, exposures, 2)
	assert.Contains(t, exposures[1], "listener CONTROLLER serves other nodes and is PLAINTEXT")
}

func TestAListenerBeyondLoopbackWithoutAuthenticationIsWarnedOf(t *testing.T) {
	const listeners = combined + "listeners=PLAINTEXT://"
	for bind, warned := range map[string]int{":9092": 1, "10.0.0.1:9092": 1, "127.0.0.1:9092": 0, "[::1]:9092": 0, "localhost:9092": 0} {
		assert.Len(t, load(t, listeners+bind+",CONTROLLER://localhost:9093").Exposures(), warned, bind)
	}
}

// handshake returns the errors of a client and a server.
func handshake(t *testing.T, client, server *tls.Config) (errs [2]error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	near, err := net.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	defer near.Close()
	far, err := listener.Accept()
	require.NoError(t, err)
	done := make(chan error)
	go func() {
		defer far.Close()
		done <- tls.Server(far, server).Handshake()
	}()
	errs[0] = tls.Client(near, client).Handshake()
	errs[1] = <-done
	return errs
}

func p12Of(t *testing.T, holder certstest.Holder) []byte {
	data, err := pkcs12.Modern.Encode(holder.Key, holder.Certificate, nil, "secret")
	require.NoError(t, err)
	return data
}

func TestFormTheImagesSecretsFolder(t *testing.T) {
	defer func(usual string) { secretsDir = usual }(secretsDir)
	secretsDir = t.TempDir()
	authority := certstest.NewAuthority(t, "ca")
	for name, content := range map[string][]byte{"node.jks": p12Of(t, authority.Issue("node")), "ca.pem": []byte(authority.PEM()), "creds": []byte("secret\n")} {
		require.NoError(t, os.WriteFile(filepath.Join(secretsDir, name), content, 0o600))
	}
	variables := []string{
		"KAFKA_SSL_KEYSTORE_FILENAME=node.jks", "KAFKA_SSL_TRUSTSTORE_FILENAME=ca.pem",
		"KAFKA_SSL_KEY_CREDENTIALS=creds", "KAFKA_SSL_TRUSTSTORE_CREDENTIALS=creds", "KAFKA_SSL_KEYSTORE_CREDENTIALS=creds",
	}
	node := load(t, withTLS, variables...)
	assert.Equal(t, "User:CN=node", node.Security.Guards["CLIENT"].TLS.Self())
	assert.Empty(t, node.Warnings)
	assert.NotContains(t, refusal(t, withTLS, append(variables[:4], "KAFKA_SSL_KEYSTORE_CREDENTIALS=hunter2")...), "hunter2")
}

func TestFormPKCS12WhateverTheStatedType(t *testing.T) {
	store := withTLS + "ssl.keystore.location=" + certstest.File(t, p12Of(t, certstest.NewAuthority(t, "node"))) + "\nssl.keystore.password=secret\n"
	for _, kind := range []string{"", "ssl.keystore.type=JKS", "ssl.keystore.type=PKCS12"} {
		assert.Equal(t, "User:CN=node", load(t, store+kind).Security.Guards["CLIENT"].TLS.Self())
	}
	refusals(t, map[string]string{
		store + "ssl.keystore.type=PKCS11":                  `want JKS, PKCS12 or PEM`,
		store + "ssl.keystore.password=other":               `^ssl.keystore.location .*the key store: .*password is wrong`,
		store + "ssl.truststore.location=/absent":           `^ssl.truststore.location .*the trust store: open /absent`,
		store + "ssl.keystore.key=x":                        `ssl.keystore.key is set too`,
		store + "ssl.enabled.protocols=TLSv1.1":             `want TLSv1.2 or TLSv1.3`,
		store + "ssl.cipher.suites=TLS_AES_256_GCM_SHA384":  `cannot be narrowed`,
		store + "ssl.cipher.suites=SSL_RSA_WITH_NULL_MD5":   `no suite that balsa offers`,
		store + "create.topic.policy.class.name=a.Own":      `cannot load Java classes`,
		store + "alter.config.policy.class.name=a.Own":      `cannot load Java classes`,
		store + "principal.builder.class=com.example.Own":   `cannot load Java classes`,
		store + "ssl.principal.mapping.rules=RULE:unending": `rule 1 is malformed`,
		withTLS: `listener CLIENT uses TLS, and has no key store`,
	})
}

func TestFormAnEmptyIdentificationAlgorithm(t *testing.T) {
	authority, stranger := certstest.NewAuthority(t, "ca"), certstest.NewAuthority(t, "other")
	connect := func(issuer certstest.Holder, line string) error {
		made := load(t, withTLS+"ssl.keystore.location="+issuer.Sign(new(x509.Certificate)).KeyStore()+"\nssl.truststore.location="+authority.TrustStore()+"\n"+line)
		own := made.Security.Guards["CLIENT"].TLS
		return handshake(t, own.Client("b1"), own.Server())[0]
	}
	assert.ErrorContains(t, connect(authority, ""), "not valid for any names")
	assert.NoError(t, connect(authority, "ssl.endpoint.identification.algorithm="))
	assert.ErrorContains(t, connect(stranger, "ssl.endpoint.identification.algorithm="), "unknown authority")
}

func TestVersionsAndSuitesCount(t *testing.T) {
	store := withTLS + "ssl.keystore.location=" + certstest.NewAuthority(t, "node").KeyStore() + "\n"
	admits := func(line string, client *tls.Config) bool {
		client.InsecureSkipVerify = true
		return handshake(t, client, load(t, store+line).Security.Guards["CLIENT"].TLS.Server())[1] == nil
	}
	const suite = "ssl.cipher.suites=TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384"
	assert.True(t, admits("", &tls.Config{MaxVersion: tls.VersionTLS12}))
	assert.False(t, admits("ssl.enabled.protocols=TLSv1.3", &tls.Config{MaxVersion: tls.VersionTLS12}))
	assert.True(t, admits(suite, new(tls.Config)))
	assert.False(t, admits(suite, &tls.Config{CipherSuites: []uint16{tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256}}))
	assert.False(t, admits("ssl.client.auth=required", new(tls.Config)))
	assert.True(t, admits("ssl.client.auth=requested", new(tls.Config)))
}

const authorizer = combined + "authorizer.class.name=" + standardAuthorizer + "\n"

func TestFormTheAuthorizer(t *testing.T) {
	policy := load(t, authorizer+"allow.everyone.if.no.acl.found=TRUE").Security.Policy
	assert.Equal(t, []bool{true, true}, []bool{policy.Enforce, policy.OpenWithoutRules})
	assert.False(t, load(t, combined+"authorizer.class.name=").Security.Policy.Enforce)
	refusals(t, map[string]string{
		combined + "authorizer.class.name=kafka.security.authorizer.AclAuthorizer": `^authorizer.class.name .*want org.apache.*StandardAuthorizer`,
		authorizer + "allow.everyone.if.no.acl.found=yes":                          `want true or false`,
		combined + "client.quota.callback.class=com.example.Own":                   `cannot load Java classes`,
	})
}

func TestFormSuperUsers(t *testing.T) {
	node := load(t, authorizer+"super.users=User:a; User:CN=b,O=c;")
	assert.Equal(t, []string{"User:a", "User:CN=b,O=c"}, node.Security.Policy.SuperUsers)
	assert.Empty(t, node.Warnings)
	assert.Regexp(t, `^super.users .*did you mean ";User:"`, load(t, authorizer+"super.users=User:a,User:b").Warnings[0])
	assert.Contains(t, refusal(t, authorizer+"super.users=alice"), "want principals such as User:alice")
}

func TestFormAClientsKeyOnABroker(t *testing.T) {
	keptWithoutEffect(t, otherLogin, "security.protocol", "SASL_SSL")
}

func TestFormGSSAPI(t *testing.T) {
	keptWithoutEffect(t, noUse, "sasl.enabled.mechanisms", "GSSAPI")
	refusals(t, map[string]string{
		withSASL + "sasl.enabled.mechanisms=PLAIN,GSSAPI":               `^sasl.enabled.mechanisms .*listener CLIENT would use the mechanism "GSSAPI"`,
		strings.TrimSuffix(withSASL, "sasl.enabled.mechanisms=PLAIN\n"): `^sasl.enabled.mechanisms: .*"GSSAPI"`,
		saslQuorum: `^sasl.mechanism.controller.protocol: .*"GSSAPI"`,
		withSASL + "listener.name.client.plain.sasl.server.callback.handler.class=a.B": `cannot load Java classes`,
		withSASL + "sasl.jaas.config=com.example.LdapModule required;":                 `cannot load Java classes`,
	})
}

func TestFormBitnamisUsers(t *testing.T) {
	variables := []string{"KAFKA_CLIENT_USERS=alice", "KAFKA_CLIENT_PASSWORDS=hunter2", "KAFKA_INTER_BROKER_PASSWORD=hunter2"}
	message := refusal(t, withSASL, variables...)
	assert.Regexp(t, `client.users \(variable KAFKA_CLIENT_USERS\): only Bitnami's image`, message)
	assert.NotContains(t, message+strings.Join(load(t, combined, variables...).Warnings, ""), "hunter2")
}

func TestFormAProtocolGivenAsAMechanism(t *testing.T) {
	assert.Regexp(t, `"SASL_SSL", and balsa has only PLAIN, SCRAM-SHA-256, SCRAM-SHA-512`, refusal(t, withSASL+"sasl.enabled.mechanisms=SASL_SSL"))
}

func TestTheKeysForAnMQTTListenerAreUsedAndChecked(t *testing.T) {
	file := combined + "balsa.protocols=kafka,mqtt\nbalsa.protocol.mqtt.listeners=MQTTS://:8883\nlistener.name.mqtts.max.connections=5\n" +
		"listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,MQTTS:SSL\nssl.keystore.type=PEM\nlistener.name.mqtts.ssl.keystore.location="
	assert.Equal(t, load(t, combined).Warnings, load(t, file+certstest.NewAuthority(t, "ca").Issue("broker").KeyStore()).Warnings)
	assert.Contains(t, refusal(t, file+"nowhere.pem"), "nowhere.pem")
}

func TestWhatWouldNotDoWhatItSeemsToIsWarnedOf(t *testing.T) {
	expired := certstest.NewAuthority(t, "ca").Sign(&x509.Certificate{NotAfter: time.Unix(1e9, 0)})
	for file, want := range map[string]string{
		withTLS + "ssl.keystore.location=" + expired.KeyStore():               "its certificate expired at 2001-09-09",
		withSASL + "sasl.jaas.config=" + scramModule + `user_bob="b";`:        "count only in PlainLoginModule",
		authorizer + "super.users=user:admin":                                 "which no client can be",
		combined + keyInitialUsers + "=" + certstest.File(t, "# taken out\n"): "holds no user",
		combined + "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,OWN:SSL\nlistener.name.own.ssl.client.auth=required": forHandler.warning,
	} {
		assert.Contains(t, strings.Join(load(t, file).Warnings, "\n"), want)
	}
	node := load(t, combined+keyInitialUsers+"="+certstest.File(t, "SCRAM-SHA-256=[name=admin,password=a]"))
	assert.Contains(t, node.InitialUsersWarning(image.Empty()), `cannot log in: "admin" (SCRAM-SHA-256)`)
}

func TestAFirstUserIsANodeOnlyIfItIsNamedAsOne(t *testing.T) {
	file := saslQuorum + ownLogin + "super.users=User:admin\n" + keyInitialUsers + "=" + certstest.File(t, "SCRAM-SHA-512=[name=admin,password=a]") + "\n"
	for line, want := range map[string]bool{"": false, "balsa.node.principals=User:admin": true} {
		_, known := sasl.Stored(load(t, file+line).Security.Guards["CONTROLLER"].NodeCredentials)("admin", sasl.SHA256)
		assert.Equal(t, want, known)
	}
}

func TestACertificateWithoutANameIsNoNodes(t *testing.T) {
	assert.Contains(t, refusal(t, combined+"listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:SSL\nssl.keystore.location="+
		certstest.NewAuthority(t, "ca").Sign(new(x509.Certificate)).KeyStore()), "this one's gives no name")
}

func TestSecurityThatNeedsARestartCannotBeSetAtRunTime(t *testing.T) {
	node := load(t, withTLS+"ssl.keystore.location="+certstest.NewAuthority(t, "node").KeyStore())
	for key, refused := range map[string]bool{
		"ssl.client.auth": true, "listener.name.client.ssl.enabled.protocols": true,
		"listener.name.client.ssl.keystore.location": false, "listener.name.plaintext.ssl.client.auth": false, "sasl.jaas.config": false,
	} {
		assert.Equal(t, refused, node.CheckRuntimeKey(key) != nil, key)
	}
}

func TestASecretThatHasAnEffectIsStillHidden(t *testing.T) {
	e := explained(t, keyJAAS, saslQuorum+ownLogin)
	assert.Equal(t, []any{true, true, (*string)(nil)}, []any{e.Honoured, e.Hidden, e.Value})
}

func TestAReferenceIsNeverTakenForAPassword(t *testing.T) {
	assert.Regexp(t, `^sasl.jaas.config .*needs the provider's value.*UNSET`, refusal(t, withSASL+
		"config.providers=env\nconfig.providers.env.class="+environmentClass+"\nsasl.jaas.config="+plainModule+`user_a="${env:UNSET}";`))
}

func TestAClientsFile(t *testing.T) {
	c, err := LoadClient(write(t, "security.protocol=sasl_ssl\nsasl.mechanism=SCRAM-SHA-512\nbootstrap.servers=a:1\nsasl.jaas.config="+scramModule+
		`username="id" password="hmac" tokenauth=true;`), nil)
	require.NoError(t, err)
	assert.NotNil(t, c.TLS)
	assert.Equal(t, []any{Login{"id", "hmac"}, true}, []any{c.Login, c.Token})
	assert.Regexp(t, `^\[these keys have no effect here: bootstrap.servers [^,]*, line 3\)]$`, fmt.Sprint(c.Warnings))
	for text, want := range map[string]string{
		"sasl.mechanism=PLAIN": "no security.protocol", "security.protocol=TLS": "want one of PLAINTEXT",
		"security.protocol=SASL_PLAINTEXT": "want one of PLAIN, SCRAM", "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN": `username="..."`,
	} {
		_, err := LoadClient(write(t, text), nil)
		assert.ErrorContains(t, err, want)
	}
}

func FuzzProperties(f *testing.F) {
	f.Add(withSASL + ownLogin + "a\\\n b : \\u00e9\\")
	f.Fuzz(func(t *testing.T, text string) {
		last := 0
		for p := range properties(text) {
			require.Greater(t, p.line, last)
			last = p.line
		}
	})
}

func FuzzUsers(f *testing.F) {
	f.Add("SCRAM-SHA-256=[name=a,password=\"b,c\",salt=c2FsdA==,iterations=4096]\n#")
	f.Fuzz(func(t *testing.T, text string) {
		users, _ := parseUsers(text)
		for _, user := range users {
			require.NotEmpty(t, user.User)
			require.NotEmpty(t, user.StoredKey)
		}
	})
}

func TestAFailedLoginIsDelayedOnANodeWithoutSASLToo(t *testing.T) {
	assert.Equal(t, 100*time.Millisecond, load(t, combined).Security.FailureDelay)
	node := load(t, combined+"connection.failed.authentication.delay.ms=1000\nconnections.max.idle.ms=-1")
	assert.Equal(t, time.Second, node.Security.FailureDelay)
	assert.Empty(t, node.Warnings)
}
