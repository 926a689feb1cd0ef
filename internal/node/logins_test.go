package node_test

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/balsa/balsa/balsatest"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/config"
	"github.com/balsa/balsa/internal/security/certstest"
	"github.com/balsa/balsa/internal/security/sasl"
	"github.com/balsa/balsa/proto/apipb"
)

// logsIn insists that both protocols agree.
func logsIn(t *testing.T, c *balsatest.Cluster, as config.Client) bool {
	client := callerAt(t, c.Bootstrap()[0], as)
	_, err := client.try(kmsg.NewPtrMetadataRequest())
	if err != nil {
		require.ErrorIs(t, err, kerr.SaslAuthenticationFailed)
	}
	require.Equal(t, err != nil, callEmpty(client, apipb.ImageService_GetImage_FullMethodName).Code() == codes.Unauthenticated)
	return err == nil
}

func by(mechanism, user, password string) config.Client {
	return config.Client{Mechanism: mechanism, Login: config.Login{User: user, Password: password}}
}

func firstUsers(t *testing.T) map[string]string {
	line := "=[name=first,password=" + passwordOf("first") + "]\n"
	return map[string]string{"balsa.initial.users.file": certstest.File(t, sasl.SCRAM256+line+sasl.SCRAM512+line)}
}

func TestTheFirstUsersAreStoredAtTheFoundingAndNeverAgain(t *testing.T) {
	t.Parallel()
	c, root := securedCluster(t, balsatest.Config{}, firstUsers(t))
	for _, mechanism := range sasl.Mechanisms {
		assert.True(t, logsIn(t, c, by(mechanism, "first", passwordOf("first"))), mechanism)
		assert.False(t, logsIn(t, c, by(mechanism, "first", passwordOf("alice"))), mechanism)
	}
	altered, err := kadm.NewClient(root.Client).AlterUserSCRAMs(soon(t),
		[]kadm.DeleteSCRAM{{User: "first", Mechanism: kadm.ScramSha256}}, nil)
	require.NoError(t, errors.Join(err, altered.Error()))
	altered, err = kadm.NewClient(root.Client).AlterUserSCRAMs(soon(t),
		nil, []kadm.UpsertSCRAM{{User: "first", Mechanism: kadm.ScramSha512, Iterations: 4096, Password: "new"}})
	require.NoError(t, errors.Join(err, altered.Error()))
	require.NoError(t, errors.Join(c.Node(1).Stop(), c.Node(1).Start()))
	for _, mechanism := range sasl.Mechanisms {
		assert.False(t, logsIn(t, c, by(mechanism, "first", passwordOf("first"))), mechanism)
		assert.Equal(t, mechanism != sasl.SCRAM256, logsIn(t, c, by(mechanism, "first", "new")), mechanism)
	}
}

func TestBeforeThereIsAQuorumOnlySuperUsersAreServed(t *testing.T) {
	t.Parallel()
	settings := firstUsers(t)
	settings["super.users"], settings["allow.everyone.if.no.acl.found"] = "User:admin;User:first", "true"
	c, _ := securedCluster(t, balsatest.Config{Brokers: 1}, settings)
	require.NoError(t, errors.Join(c.Node(2).Crash(), c.Node(1).Crash()))
	started := make(chan error)
	go func() { started <- c.Node(2).Start() }()
	strays := func(as config.Client) string {
		return callEmpty(callerAt(t, c.Node(2).Address(), as), apipb.ReplicaService_ListStrays_FullMethodName).Message()
	}
	require.Eventually(t, func() bool { return strings.Contains(strays(plainly("admin")), "node 2 is not ready") }, time.Minute, 20*time.Millisecond)
	assert.Contains(t, strays(by(sasl.SCRAM512, "first", passwordOf("first"))), "node 2 is not ready")
	assert.Contains(t, strays(plainly("alice")), "serves only super users")
	require.NoError(t, errors.Join(c.Node(1).Start(), <-started))
}

func TestATokenStandsForItsOwnerUntilItEnds(t *testing.T) {
	t.Parallel()
	c, root := securedCluster(t, balsatest.Config{Brokers: 1}, map[string]string{"delegation.token.expiry.check.interval.ms": "20"})
	token := ask[*kmsg.CreateDelegationTokenResponse](root, new(kmsg.CreateDelegationTokenRequest))
	holder := by(sasl.SCRAM512, token.TokenID, base64.StdEncoding.EncodeToString(token.HMAC))
	assert.False(t, logsIn(t, c, holder), "it has not said that it is a token")
	holder.Token = true
	require.True(t, logsIn(t, c, holder))

	worker := callerAt(t, c.Bootstrap()[0], holder)
	assert.Zero(t, worker.createTopic("as-admin", 1).Topics[0].ErrorCode)
	for _, code := range []int16{
		ask[*kmsg.CreateDelegationTokenResponse](worker, new(kmsg.CreateDelegationTokenRequest)).ErrorCode,
		ask[*kmsg.RenewDelegationTokenResponse](worker, &kmsg.RenewDelegationTokenRequest{HMAC: token.HMAC}).ErrorCode,
		ask[*kmsg.DescribeDelegationTokenResponse](worker, new(kmsg.DescribeDelegationTokenRequest)).ErrorCode,
	} {
		assert.Equal(t, kerr.DelegationTokenRequestNotAllowed.Code, code)
	}

	require.Zero(t, ask[*kmsg.ExpireDelegationTokenResponse](root, &kmsg.ExpireDelegationTokenRequest{HMAC: token.HMAC}).ErrorCode)
	assert.False(t, logsIn(t, c, holder))
	require.NoError(t, c.Await(func(img *image.MetadataImage) bool { return img.DelegationTokens().Len() == 0 }))
}

// wire is a connection that sends exactly what it is told to.
type wire struct {
	t *testing.T
	net.Conn
}

func wireTo(t *testing.T, address string) wire {
	conn, err := net.Dial("tcp", address)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	require.NoError(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	return wire{t, conn}
}

// exchange returns nil if the node hangs up.
func (w wire) exchange(frame []byte) []byte {
	_, _ = w.Write(frame) // the read shows a failure
	var size uint32
	err := binary.Read(w, binary.BigEndian, &size)
	require.NotErrorIs(w.t, err, os.ErrDeadlineExceeded)
	if err != nil {
		return nil
	}
	reply := make([]byte, size)
	_, err = io.ReadFull(w, reply)
	require.NoError(w.t, err)
	return reply
}

// ask is for versions that are not flexible. It returns nil if the node hangs up.
func (w wire) ask(request kmsg.Request) kmsg.Response {
	reply := w.exchange(kmsg.NewRequestFormatter(kmsg.FormatterClientID("wire")).AppendRequest(nil, request, 1))
	if reply == nil {
		return nil
	}
	response := request.ResponseKind()
	require.NoError(w.t, response.ReadFrom(reply[4:]))
	return response
}

func plainMessage(user string) []byte { return []byte("\x00" + user + "\x00" + passwordOf(user)) }

func (w wire) logIn(user string) *kmsg.SASLAuthenticateResponse {
	require.Zero(w.t, w.ask(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: sasl.Plain}).(*kmsg.SASLHandshakeResponse).ErrorCode)
	return w.ask(&kmsg.SASLAuthenticateRequest{Version: 1, SASLAuthBytes: plainMessage(user)}).(*kmsg.SASLAuthenticateResponse)
}

func (w wire) served() bool { return w.ask(new(kmsg.MetadataRequest)) != nil }

func TestASessionMustBeRenewedByTheSameUser(t *testing.T) {
	t.Parallel()
	const lifetime = time.Second
	c, _ := securedCluster(t, balsatest.Config{}, map[string]string{"connections.max.reauth.ms": fmt.Sprint(lifetime.Milliseconds())})
	renews, lapses, changes := wireTo(t, c.Bootstrap()[0]), wireTo(t, c.Bootstrap()[0]), wireTo(t, c.Bootstrap()[0])
	for _, w := range []wire{renews, lapses, changes} {
		require.Equal(t, lifetime.Milliseconds(), w.logIn("alice").SessionLifetimeMillis)
	}
	time.Sleep(lifetime)
	assert.False(t, lapses.served())
	assert.Equal(t, kerr.SaslAuthenticationFailed.Code, changes.logIn("admin").ErrorCode)
	assert.False(t, changes.served())
	assert.Zero(t, renews.logIn("alice").ErrorCode)
	assert.True(t, renews.served())
}

func TestTheOldHandshakeIsFollowedByBareMessages(t *testing.T) {
	t.Parallel()
	c, _ := securedCluster(t, balsatest.Config{}, nil)
	for user, known := range map[string]bool{"alice": true, "mallory": false} {
		w, message := wireTo(t, c.Bootstrap()[0]), plainMessage(user)
		require.NotNil(t, w.ask(&kmsg.SASLHandshakeRequest{Mechanism: sasl.Plain}))
		assert.Equal(t, known, w.exchange(append(binary.BigEndian.AppendUint32(nil, uint32(len(message))), message...)) != nil)
		assert.Equal(t, known, w.served())
	}
}

func TestNoSecretIsShownAndFilesArePrivate(t *testing.T) {
	t.Parallel()
	settings := firstUsers(t)
	settings["balsa.log.level"], settings["listener.security.protocol.map"] = "debug", "PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:SASL_PLAINTEXT"
	c, root := securedCluster(t, balsatest.Config{Brokers: 2}, settings)
	require.NoError(t, root.ProduceSync(soon(t), &kgo.Record{Topic: "orders"}).FirstErr())
	commit(t, kadm.NewClient(root.Client), "billing", "orders", 1)
	token := ask[*kmsg.CreateDelegationTokenResponse](root, new(kmsg.CreateDelegationTokenRequest))
	require.Zero(t, ask[*kmsg.AlterConfigsResponse](root, &kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: "2",
		Configs: []kmsg.AlterConfigsRequestResourceConfig{{Name: "listener.name.plaintext.ssl.key.password", Value: new(secretMark)}},
	}}}).Resources[0].ErrorCode)

	var shown []byte
	for _, mechanism := range sasl.Mechanisms { // as when a password is typed for the user's name
		_, err := callerAt(t, c.Bootstrap()[0], by(mechanism, secretMark, secretMark)).try(kmsg.NewPtrMetadataRequest())
		shown = append(shown, err.Error()...)
	}
	shown = ask[*kmsg.DescribeConfigsResponse](root, &kmsg.DescribeConfigsRequest{
		Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: "2"}}, IncludeSynonyms: true,
	}).AppendTo(shown)
	for _, method := range []string{apipb.ImageService_GetImage_FullMethodName, apipb.ImageService_GetHistory_FullMethodName} {
		stream, err := root.conn.NewStream(soon(t), &grpc.StreamDesc{ServerStreams: true}, method)
		require.NoError(t, err)
		message := new(emptypb.Empty) // which keeps the fields that it does not know
		for err = stream.SendMsg(message); err == nil; err = stream.RecvMsg(message) {
			shown, _ = proto.MarshalOptions{}.MarshalAppend(shown, message)
		}
		require.ErrorIs(t, err, io.EOF)
	}
	require.Contains(t, string(shown), token.TokenID)
	secrets := [][]byte{[]byte(secretMark), token.HMAC}
	for credential := range c.Node(2).Image().SCRAM().All() {
		secrets = append(secrets, credential.Salt, credential.StoredKey, credential.ServerKey)
	}
	require.Len(t, secrets, 8)
	for _, n := range slices.Backward(c.Nodes()) {
		families, err := n.Metrics().Gather()
		require.NoError(t, errors.Join(err, n.Stop()))
		shown = fmt.Append(shown, families)
		require.NoError(t, filepath.Walk(n.Dir(), func(path string, info fs.FileInfo, err error) error {
			require.NoError(t, err)
			assert.Zero(t, info.Mode().Perm()&0o077, "%s is %s", path, info.Mode())
			return nil
		}))
	}
	shown = append(shown, c.Log()...)
	for i, secret := range secrets {
		for _, form := range []string{string(secret), base64.RawStdEncoding.EncodeToString(secret), fmt.Sprintf("%x", secret), fmt.Sprintf("%d", secret)} {
			assert.Equal(t, -1, strings.Index(string(shown), form), "secret %d is shown", i)
		}
	}
}
