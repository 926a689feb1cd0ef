package node_test

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"google.golang.org/grpc/codes"

	"github.com/balsa/balsa/balsatest"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/config"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/security/certs"
	"github.com/balsa/balsa/internal/security/certstest"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/proto/apipb"
)

// tlsOf trusts an authority, and shows the certificate of a holder if it is given one.
func tlsOf(t *testing.T, authority certstest.Holder, own ...certstest.Holder) *certs.TLS {
	stores := certs.Stores{Trust: certs.Store{PEM: authority.PEM()}}
	for _, holder := range own {
		stores.Keys.PEM = holder.KeyPEM() + holder.PEM()
	}
	made, err := certs.New(certs.Settings{Stores: stores})
	require.NoError(t, err)
	return made
}

func withTLS(authority certstest.Holder, protocols string, more map[string]string) map[string]string {
	settings := map[string]string{
		"listener.security.protocol.map": protocols, "ssl.keystore.location": authority.Issue("node").KeyStore(), "ssl.truststore.location": authority.TrustStore(),
		"ssl.principal.mapping.rules": "RULE:CN=(.*)/$1/",
	}
	maps.Copy(settings, more)
	return settings
}

func TestAClusterWorksOnEachProtocolAndOnlyNodesAreNodes(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ protocol, clientAuth string }{{"SSL", "required"}, {"SSL", "none"}, {"SASL_PLAINTEXT", "none"}, {"SASL_SSL", "none"}} {
		t.Run(c.protocol+" "+c.clientAuth, func(t *testing.T) {
			t.Parallel()
			authority := certstest.NewAuthority(t, "ca")
			cluster := balsatest.New(t, balsatest.Config{Controllers: 3, Brokers: 2, Settings: withSASL(withTLS(authority,
				"PLAINTEXT:"+c.protocol+",CONTROLLER:"+c.protocol, map[string]string{
					"ssl.client.auth": c.clientAuth, "allow.everyone.if.no.acl.found": "true", "broker.session.timeout.ms": "600000",
				}))})
			as := func(user string, issuer certstest.Holder) (client config.Client) {
				if c.protocol != "SSL" {
					client = plainly(user)
				}
				if c.protocol != "SASL_PLAINTEXT" {
					client.TLS = tlsOf(t, authority, issuer.Issue(user))
				}
				return client
			}
			alice := callerAt(t, cluster.Bootstrap()[0], as("alice", authority), kgo.ConsumeTopics("orders"))
			require.Zero(t, alice.createTopic("orders", 1).Topics[0].ErrorCode)
			large := make([]byte, 200_000) // which a plain socket would be given by sendfile
			_, _ = rand.Read(large)
			require.NoError(t, alice.ProduceSync(soon(t), &kgo.Record{Topic: "orders", Value: large}).FirstErr())
			assert.Equal(t, large, alice.PollFetches(soon(t)).Records()[0].Value)
			assert.Equal(t, codes.OK, callEmpty(alice, apipb.ImageService_GetImage_FullMethodName).Code())

			for _, n := range []*balsatest.Node{cluster.Node(1), cluster.Node(4)} {
				node, err := probe(t, n, as("node", authority))
				require.NoError(t, err)
				require.NotEmpty(t, node.HistoryId)
				intruders := []config.Client{{}, as("alice", authority), as("node", certstest.NewAuthority(t, "ca")), {TLS: tlsOf(t, authority)}}
				intruders[2].Login.Password = "guessed"
				for i, intruder := range intruders {
					shown, err := probe(t, n, intruder)
					assert.Error(t, err, "intruder %d", i)
					assert.Empty(t, shown.GetHistoryId())
					// Not even one that has learnt all that a node says of itself.
					impostor := transport.New(transport.Network{}, 5, transport.ClusterOf(node))
					impostor.Secure(credentialsOf(intruder), credentialsOf(intruder))
					for channel := nodepb.Channel_CHANNEL_RAFT; nodepb.Channel_name[int32(channel)] != ""; channel++ {
						_, err := impostor.Dial(soon(t), transport.Peer{ID: n.ID(), Address: n.Address()}, channel)
						if refusal, refused := errors.AsType[*transport.RefusedError](err); err == nil || refused && !refusal.Unidentified {
							t.Errorf("intruder %d gets in on %s: %v", i, channel, err)
						}
					}
				}
			}

			// The controllers notice a death at once, though they could not log in at a broker.
			require.NoError(t, cluster.Node(5).Crash())
			require.NoError(t, cluster.Await(func(img *image.MetadataImage) bool {
				b, _ := img.Cluster().Broker(5)
				return b.Fenced
			}))
		})
	}
}

func credentialsOf(c config.Client) transport.Credentials {
	return transport.Credentials{TLS: c.TLS, User: c.Login.User, Password: c.Login.Password}
}

// probe returns what a node says of itself, even in a refusal.
func probe(t *testing.T, n *balsatest.Node, as config.Client) (*nodepb.Identity, error) {
	dialler := transport.New(transport.Network{}, transport.AnyID, transport.Cluster{})
	dialler.Secure(credentialsOf(as), transport.Credentials{})
	reply, err := dialler.Probe(soon(t), n.Address())
	if refusal, refused := errors.AsType[*transport.RefusedError](err); refused {
		return refusal.By, err
	}
	return reply.GetReceiver(), err
}

func TestNodesWithCertificatesOfTheirOwnMustBeListed(t *testing.T) {
	t.Parallel()
	authority := certstest.NewAuthority(t, "ca")
	forServing := authority.Sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: "broker"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	})
	c := balsatest.New(t, balsatest.Config{
		Brokers: 1, Settings: withTLS(authority, "PLAINTEXT:SSL,CONTROLLER:SSL", map[string]string{"balsa.node.principals": "User:broker"}),
		NodeSettings: map[int32]map[string]string{2: {"ssl.keystore.location": forServing.KeyStore()}},
	})
	_, err := probe(t, c.Node(1), config.Client{TLS: tlsOf(t, authority, authority.Issue("other"))})
	assert.ErrorContains(t, err, "User:other is not the principal of a node: if it should be, add it to balsa.node.principals")

	// Posing as a node in the handshake does not make a client of a certificate that is not for one.
	conn, err := tls.Dial("tcp", c.Node(2).Address(), tlsOf(t, authority, forServing).Node("127.0.0.1"))
	require.NoError(t, err)
	defer conn.Close()
	_, err = conn.Write(new(kmsg.RequestFormatter).AppendRequest(nil, kmsg.NewPtrApiVersionsRequest(), 1))
	require.NoError(t, err)
	answer, _ := io.ReadAll(conn)
	assert.Empty(t, answer)
}

func TestCertificatesChangeWithoutARestart(t *testing.T) {
	t.Parallel()
	authority := certstest.NewAuthority(t, "ca")
	settings := withTLS(authority, "PLAINTEXT:SSL,CONTROLLER:PLAINTEXT", nil)
	c := balsatest.New(t, balsatest.Config{Settings: settings})
	client := config.Client{TLS: tlsOf(t, authority)}
	open := callerAt(t, c.Bootstrap()[0], client)
	shows := func(name string) {
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			conn, err := tls.Dial("tcp", c.Bootstrap()[0], client.TLS.Client("localhost"))
			require.NoError(t, err)
			defer conn.Close()
			assert.Equal(t, name, conn.ConnectionState().PeerCertificates[0].Subject.CommonName)
		}, time.Minute, 50*time.Millisecond)
	}
	point := func(path string) int16 {
		return ask[*kmsg.IncrementalAlterConfigsResponse](open, &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
			ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: "1",
			Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: "listener.name.plaintext.ssl.keystore.location", Value: &path}},
		}}}).Resources[0].ErrorCode
	}
	shows("node")
	require.NoError(t, os.Rename(authority.Issue("renewed").KeyStore(), settings["ssl.keystore.location"]))
	shows("renewed")
	assert.Equal(t, kerr.InvalidRequest.Code, point(authority.TrustStore()), "that has no key")
	assert.Zero(t, point(authority.Issue("elsewhere").KeyStore()))
	shows("elsewhere")
}

func TestTLSForMetricsAndForAHandlersListener(t *testing.T) {
	t.Parallel()
	authority, keeper, web := certstest.NewAuthority(t, "ca"), &serviceKeeper{address: freeAddress(t)}, freeAddress(t)
	balsatest.New(t, balsatest.Config{Handlers: keeper.definition(), Settings: withTLS(authority, "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,OWN:SSL,BALSA_HTTP:SSL",
		map[string]string{"ssl.client.auth": "required", "balsa.http.listener": web})})
	greeting := func(client *certs.TLS) string {
		conn, err := tls.Dial("tcp", keeper.address, client.Client("localhost"))
		require.NoError(t, err)
		defer conn.Close()
		text, _ := io.ReadAll(conn)
		return string(text)
	}
	alive := func(client *certs.TLS) bool {
		response, err := (&http.Client{Transport: &http.Transport{TLSClientConfig: client.Client("localhost"), DisableKeepAlives: true}}).Get("https://" + web + "/livez")
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	}
	alice, unknown := tlsOf(t, authority, authority.Issue("alice")), tlsOf(t, authority)
	assert.Equal(t, []any{"User:alice", true, "", false}, []any{greeting(alice), alive(alice), greeting(unknown), alive(unknown)})
}
