package sasl

import (
	"crypto/subtle"
	"encoding/base64"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	franz "github.com/twmb/franz-go/pkg/sasl"
	franzplain "github.com/twmb/franz-go/pkg/sasl/plain"
	franzscram "github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/balsa/balsa/image"
)

const awkward = "a,b=c"

func users() Users {
	tokens := map[string]image.DelegationToken{
		"live": {Owner: "User:owner", Expires: time.Now().Add(time.Hour)}, "dead": {Owner: "User:owner", Expires: time.Now()},
	}
	return Users{
		Passwords: map[string]string{"listed": "listed-secret"},
		Credential: Stored([]image.SCRAMCredential{
			SHA256.FromPassword("alice", "secret", NewSalt(), MinIterations), SHA512.FromPassword(awkward, "pässword", NewSalt(), MinIterations),
		}),
		TokenSecret: "key",
		Token: func(id string) (image.DelegationToken, bool) {
			token, found := tokens[id]
			return token, found
		},
	}
}

// logIn returns the principal, or the error.
func logIn(t *testing.T, u Users, client franz.Mechanism) string {
	session, message, err := client.Authenticate(t.Context(), "")
	require.NoError(t, err)
	for exchange := u.Begin(client.Name()); ; {
		answer, who, err := exchange.Step(message)
		if err != nil {
			return err.Error()
		}
		done, next, err := session.Challenge(answer)
		require.NoError(t, err)
		if message = next; done {
			return who.Principal
		}
	}
}

func token(id, secret string) franz.Mechanism {
	return franzscram.Auth{User: id, Pass: encode(TokenHMAC(secret, id)), IsToken: true}.AsSha512Mechanism()
}

func TestWhoLogsIn(t *testing.T) {
	u, wrong := users(), errCredentials.Error()
	for i, c := range []struct {
		client franz.Mechanism
		want   string
	}{
		{franzplain.Auth{User: "listed", Pass: "listed-secret"}.AsMechanism(), "User:listed"},
		{franzplain.Auth{User: "alice", Pass: "secret", Zid: "alice"}.AsMechanism(), "User:alice"},
		{franzplain.Auth{User: awkward, Pass: "pässword"}.AsMechanism(), "User:" + awkward},
		{franzplain.Auth{User: "alice", Pass: "secret", Zid: "listed"}.AsMechanism(), errOtherUser.Error()},
		{franzplain.Auth{User: "listed", Pass: "secret"}.AsMechanism(), wrong},
		{franzplain.Auth{User: "unknown", Pass: "secret"}.AsMechanism(), wrong},
		{franzscram.Auth{User: "alice", Pass: "secret"}.AsSha256Mechanism(), "User:alice"},
		{franzscram.Auth{User: awkward, Pass: "pässword"}.AsSha512Mechanism(), "User:" + awkward},
		{franzscram.Auth{User: "alice", Pass: "secret"}.AsSha512Mechanism(), wrong},
		{franzscram.Auth{User: "alice", Pass: "Secret"}.AsSha256Mechanism(), wrong},
		{franzscram.Auth{User: "listed", Pass: "listed-secret"}.AsSha256Mechanism(), wrong},
		{franzscram.Auth{User: "alice", Pass: "secret", IsToken: true}.AsSha256Mechanism(), wrong},
		{token("live", "key"), "User:owner"}, {token("live", "other"), wrong}, {token("dead", "key"), wrong}, {token("unknown", "key"), wrong},
	} {
		assert.Equal(t, c.want, logIn(t, u, c.client), "case %d", i)
	}
	u.TokenSecret = ""
	assert.Equal(t, wrong, logIn(t, u, token("live", "")))
}

// prove logs alice in with a final message that has the nonce which a function makes of the server's.
func prove(t *testing.T, nonce func(string) string) error {
	const first = "n=alice,r=mine"
	exchange := users().Begin(SCRAM256)
	challenge, _, err := exchange.Step([]byte("n,," + first))
	require.NoError(t, err)
	fields := strings.Split(string(challenge), ",")
	salt, err := base64.StdEncoding.DecodeString(fields[1][2:])
	require.NoError(t, err)
	final, proof := "c=biws,r="+nonce(fields[0][2:]), SHA256.mac(SHA256.Salted("secret", salt, MinIterations), "Client Key")
	subtle.XORBytes(proof, proof, SHA256.mac(SHA256.sum(proof), first+","+string(challenge)+","+final))
	_, _, err = exchange.Step([]byte(final + ",p=" + encode(proof)))
	return err
}

func TestTheNonceMayComeTwiceButMustBeTheServers(t *testing.T) {
	assert.NoError(t, prove(t, func(nonce string) string { return "mine" + nonce }))
	assert.ErrorIs(t, prove(t, func(string) string { return "mine" }), errNotSCRAM)
}

func TestAnUnknownUserKeepsItsSalt(t *testing.T) {
	salt := func() string {
		challenge, _, err := users().Begin(SCRAM256).Step([]byte("n,,n=unknown,r=x"))
		require.NoError(t, err)
		return strings.SplitN(string(challenge), ",", 2)[1]
	}
	first := salt()
	assert.Equal(t, first, salt())
}

func TestLittleIsKeptForAClientThatHasNotLoggedIn(t *testing.T) {
	_, _, err := users().Begin(SCRAM256).Step([]byte("n,,n=alice,r=" + strings.Repeat("a", maxFirstBytes)))
	assert.ErrorContains(t, err, "more than 4096 bytes")
}

func TestOnlyAUserThatExistsIsNamed(t *testing.T) {
	for user, want := range map[string]string{"alice": "alice", "hunter2": ""} {
		for mechanism, message := range map[string]string{Plain: "\x00" + user + "\x00wrong", SCRAM256: "n,,n=" + user + ",r=x"} {
			exchange := users().Begin(mechanism)
			_, _, _ = exchange.Step([]byte(message))
			assert.Equal(t, want, exchange.User())
		}
	}
}

func TestASessionEndsWithItsLimitOrItsToken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s Session
		require.True(t, s.Over())
		who := Identity{Principal: "User:a", Delegated: true, Expires: time.Now().Add(time.Minute)}
		for most, want := range map[time.Duration]time.Duration{0: time.Minute, time.Hour: time.Minute, time.Second: time.Second} {
			lifetime, err := s.Begin(who, SCRAM256, most)
			require.NoError(t, err)
			assert.Equal(t, want, lifetime)
		}
		require.False(t, s.Over())
		time.Sleep(time.Minute)
		require.True(t, s.Over())
		_, err := s.Begin(Identity{Principal: "User:b"}, SCRAM256, 0)
		assert.ErrorContains(t, err, "must keep its principal")
		assert.True(t, s.Over())
	})
}

func FuzzExchange(f *testing.F) {
	f.Add([]byte("n,,n=alice,r=x"), []byte("c=biws,r=x,p="+encode(make([]byte, 32))))
	f.Add([]byte("y,a=live,n=live,r=x,tokenauth=true"), []byte(",p="))
	f.Add([]byte("\x00alice\x00wrong"), []byte{})
	u := Users{Credential: Stored([]image.SCRAMCredential{SHA256.FromPassword("alice", string(NewSalt()), NewSalt(), 1)})}
	f.Fuzz(func(t *testing.T, first, second []byte) {
		for _, mechanism := range Mechanisms {
			exchange := u.Begin(mechanism)
			for _, message := range [][]byte{first, second, second} {
				_, who, _ := exchange.Step(message)
				require.Nil(t, who)
			}
		}
	})
}
