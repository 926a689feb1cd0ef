package client_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/balsa/balsa/balsatest"
	"github.com/balsa/balsa/client"
	"github.com/balsa/balsa/internal/security/certstest"
)

func TestTLSLoginsAndRights(t *testing.T) {
	t.Parallel()
	authority := certstest.NewAuthority(t, "authority")
	trusted := authority.ClientConfig()
	r := rigOf(t, balsatest.Config{Settings: map[string]string{
		"listener.security.protocol.map":       "PLAINTEXT:SASL_SSL,CONTROLLER:PLAINTEXT",
		"ssl.keystore.type":                    "PEM",
		"ssl.keystore.location":                authority.Issue("broker").KeyStore(),
		"ssl.truststore.type":                  "PEM",
		"ssl.truststore.location":              authority.TrustStore(),
		"sasl.enabled.mechanisms":              "PLAIN,SCRAM-SHA-256",
		"sasl.mechanism.inter.broker.protocol": "PLAIN",
		"sasl.jaas.config": `org.apache.kafka.common.security.plain.PlainLoginModule required username="node" password="n" ` +
			`user_admin="a" user_alice="b";`,
		"connections.max.reauth.ms": "1000",
		"authorizer.class.name":     "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"super.users":               "User:admin",
	}})
	admin := kadm.NewClient(r.franz(kgo.DialTLSConfig(trusted), kgo.SASL(plain.Auth{User: "admin", Pass: "a"}.AsMechanism())))
	_, err := admin.CreateTopic(r.ctx, 1, 1, nil, "orders")
	require.NoError(t, err)
	_, err = admin.AlterUserSCRAMs(r.ctx, nil, []kadm.UpsertSCRAM{{User: "alice", Mechanism: kadm.ScramSha256, Iterations: 4096, Password: "c"}})
	require.NoError(t, err)
	writing := kadm.NewACLs().Allow("User:alice").AllowHosts("*").Topics("orders").ResourcePatternType(kadm.ACLPatternLiteral).Operations(kadm.OpWrite)
	_, err = admin.CreateACLs(r.ctx, writing)
	require.NoError(t, err)

	var p *client.Producer
	for scheme, login := range map[string]client.Login{"balsa+tls": {User: "alice", Password: "c"}, "https": {Mechanism: "PLAIN", User: "alice", Password: "b"}} {
		c := r.clientOver(scheme, client.Options{TLS: trusted, Login: &login})
		p = r.producer(c, client.ProducerOptions{})
		r.send(p, 0, "a")
		_, err := r.reader(c, client.ReaderOptions{}).Next(r.ctx)
		assert.ErrorIs(t, err, client.ErrDenied, scheme)

		login.Password = "wrong"
		for _, wrong := range []*client.Login{&login, nil} {
			_, err = r.clientOver(scheme, client.Options{TLS: trusted, Login: wrong}).NewProducer(r.ctx, "orders", client.ProducerOptions{})
			assert.ErrorIs(t, err, client.ErrDenied, scheme)
		}
		r.send(p, 0, "after the first session has ended")
	}
	_, err = r.clientOver("balsa+tls", client.Options{Timeout: time.Second}).NewProducer(r.ctx, "orders", client.ProducerOptions{})
	assert.ErrorContains(t, err, "certificate")

	_, err = admin.DeleteACLs(r.ctx, writing)
	require.NoError(t, err)
	_, err = p.Send(r.ctx, client.Record{})
	assert.ErrorIs(t, err, client.ErrDenied)
}

func TestQuotasHoldTheClientUp(t *testing.T) {
	r := newRig(t, 1, 1)
	_, err := r.admin().AlterClientQuotas(r.ctx, []kadm.AlterClientQuotaEntry{{
		Entity: kadm.ClientQuotaEntity{{Type: "client-id", Name: new("limited")}},
		Ops:    []kadm.AlterClientQuotaOp{{Key: "producer_byte_rate", Value: 1000}, {Key: "consumer_byte_rate", Value: 1000}},
	}})
	require.NoError(t, err)
	c, large := r.client(client.Options{ID: "limited"}), string(make([]byte, 500_000))
	p := r.producer(c, client.ProducerOptions{DeliveryTimeout: 3 * time.Second})
	r.send(p, 0, large)
	reader := r.reader(c, client.ReaderOptions{})
	r.next(reader)
	r.send(r.producer(r.client(client.Options{}), client.ProducerOptions{}), 0, large, large)

	_, err = p.Send(r.ctx, client.Record{})
	assert.ErrorContains(t, err, "the leader has not answered")
	brief, cancel := context.WithTimeout(r.ctx, 200*time.Millisecond)
	defer cancel()
	_, err = reader.Next(brief)
	assert.ErrorIs(t, err, context.DeadlineExceeded)
}
