package transport

import (
	"bytes"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/proto/metadatapb"
)

func TestHelloRefusals(t *testing.T) {
	address := reserve(t)
	serve(t, address, ours, allRoutes())
	const watch = nodepb.Channel_CHANNEL_WATCH
	for name, c := range map[string]struct {
		cluster Cluster
		peer    Peer
		channel nodepb.Channel
		reason  string
	}{
		"fitting":    {ours, Peer{ID: 1, Directory: directory}, watch, ""},
		"anybody":    {ours, Peer{ID: AnyID}, watch, ""},
		"history":    {Cluster{History: metadatapb.UUID{9}, Generation: 1, ID: "test"}, Peer{ID: 1}, watch, "it belongs to"},
		"generation": {Cluster{History: ours.History, Generation: 2, ID: "test"}, Peer{ID: 1}, watch, "generation 2"},
		"recovery":   {Cluster{ours.History, ours.Generation, metadatapb.UUID{9}, "test"}, Peer{ID: 1}, watch, "recovery "},
		"no cluster": {Cluster{}, Peer{ID: 1}, watch, "no cluster yet"},
		"receiver":   {ours, Peer{ID: 0}, watch, "meant for node 0"},
		"directory":  {ours, Peer{ID: 1, Directory: metadatapb.UUID{9}}, watch, "meant for directory"},
		"channel":    {ours, Peer{ID: 1}, nodepb.Channel_CHANNEL_RAFT, "does not serve"},
	} {
		t.Run(name, func(t *testing.T) {
			c.peer.Address = address
			conn, err := New(Network{}, 2, c.cluster).Dial(t.Context(), c.peer, c.channel)
			if c.reason == "" {
				require.NoError(t, err)
				require.NoError(t, conn.Close())
				return
			}
			var refusal *RefusedError
			require.ErrorAs(t, err, &refusal)
			assert.Contains(t, refusal.Reason, c.reason)
			assert.Equal(t, directory.Bytes(), refusal.By.DirectoryId)
		})
	}
}

func TestNodesWithoutClusterRefuseEachOther(t *testing.T) {
	address := reserve(t)
	serve(t, address, Cluster{}, allRoutes())
	_, err := New(Network{}, 2, Cluster{}).Dial(t.Context(), Peer{ID: 1, Address: address}, nodepb.Channel_CHANNEL_WATCH)
	assert.ErrorContains(t, err, "no cluster yet")
}

func replyTo(t *testing.T, address, hello string) *nodepb.HelloReply {
	reply := new(nodepb.HelloReply)
	require.NoError(t, ReadHello(strings.NewReader(exchange(t, address, hello)), reply))
	return reply
}

const (
	emptyHello = "\xbaLSA\x00\x01\x00\x00"
	laterHello = "\xbaLSA\x00\x02\x00\x01?"
)

func TestOtherVersion(t *testing.T) {
	address := reserve(t)
	serve(t, address, ours, allRoutes())
	assert.Contains(t, replyTo(t, address, laterHello).Refusal, "got version 2, want 1")
}

func TestClientListenerTellsNodesNothing(t *testing.T) {
	address, routes := reserve(t), allRoutes()
	routes.Nodes = false
	serve(t, address, ours, routes)
	for _, hello := range []string{emptyHello, laterHello} {
		reply := replyTo(t, address, hello)
		assert.Contains(t, reply.Refusal, "this listener is for clients")
		assert.Equal(t, Cluster{}, ClusterOf(reply.Receiver))
	}
}

func soundHello(t testing.TB) []byte {
	var hello bytes.Buffer
	sender := New(Network{}, 2, ours).identity()
	require.NoError(t, WriteHello(&hello, &nodepb.Hello{Channel: nodepb.Channel_CHANNEL_PROBE, Sender: sender}))
	return hello.Bytes()
}

func TestBadHellosCostOnlyTheirConnection(t *testing.T) {
	address := reserve(t)
	serve(t, address, ours, allRoutes())
	bystander, hello := connect(t, address), string(soundHello(t))
	for length := range len(hello) {
		assert.Empty(t, exchange(t, address, hello[:length]))
	}
	assert.Empty(t, exchange(t, address, "\xbaLSA\x00\x01\x00\x02\xff\xff"))
	assert.Empty(t, exchange(t, address, "\xbaLSA\x00\x01\xff\xff"))
	assert.NotEmpty(t, replyTo(t, address, emptyHello).Refusal)

	_, err := bystander.Write([]byte(hello))
	require.NoError(t, err)
	assert.NoError(t, ReadHello(bystander, new(nodepb.HelloReply)))
}

func TestDiallingSomethingElse(t *testing.T) {
	address := reserve(t)
	serve(t, address, ours, Routes{Other: echo("HTTP/1.1 400")})
	_, err := New(Network{}, 2, ours).Probe(t.Context(), address)
	assert.ErrorContains(t, err, "not a balsa node")
}

func FuzzHello(f *testing.F) {
	f.Add(soundHello(f))
	f.Add([]byte(emptyHello))
	f.Add([]byte(laterHello))
	self := New(Network{}, 1, ours).identity()
	f.Fuzz(func(t *testing.T, data []byte) {
		hello, again := new(nodepb.Hello), new(nodepb.Hello)
		if ReadHello(bytes.NewReader(data), hello) != nil {
			return
		}
		if refusal(hello, self, true) == "" {
			assert.Equal(t, ours, ClusterOf(hello.Sender))
		}
		var encoded bytes.Buffer
		require.NoError(t, WriteHello(&encoded, hello))
		require.NoError(t, ReadHello(&encoded, again))
		assert.True(t, proto.Equal(hello, again))
	})
}
