package inspect

import (
	"bytes"
	"encoding/json"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/raftlog"
)

const secret = "hunter2"

// sample has something in every sub-image, with secrets, and names that a client might choose.
func sample(t *testing.T) *image.MetadataImage {
	t.Helper()
	b := image.NewBuilder(image.Empty())
	id, moment := metadatapb.UUID{1}, time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)
	for _, entity := range []image.Entity{
		image.Feature{Name: image.MetadataVersion, Level: 1},
		image.ClusterIdentity{ID: "c", LastBrokerEpoch: 7},
		image.Broker{ID: 4, Epoch: 7, Rack: "two words", Endpoints: []image.Endpoint{{Listener: "PLAINTEXT", Host: "::1", Port: 9092}}},
		image.Config{Resource: image.TopicResource("orders"), Key: "retention.ms", Value: "5"},
		image.Config{Resource: image.ClusterResource(), Key: "ssl.key.password", Value: secret, SecretID: id},
		image.ClientQuota{Entity: image.QuotaEntity{ClientID: image.QuotaName{Present: true, Name: "a/b\x1b[2J"}}, Key: "producer_byte_rate", Value: 1e7},
		image.ProducerIDs{Next: 1000},
		image.ACL{ID: id, ResourceType: 2, ResourceName: "x\ny", PatternType: 3, Principal: "User:a", Host: "*", Operation: 3, Permission: 3},
		image.SCRAMCredential{User: "..", Mechanism: 1, Iterations: 4096, Salt: []byte(secret), StoredKey: []byte(secret), ServerKey: []byte(secret), SecretID: id},
		image.DelegationToken{ID: "t", Owner: "User:a", Issued: moment, Expires: moment, MaxExpires: moment},
		image.Function{FunctionSpec: image.FunctionSpec{Name: "f", Config: map[string]string{"x\ny": "\x1b[2J"}}, Owner: "User:\x1b[2J"},
		image.Assignment{Function: "f", Worker: 7},
		image.Worker{ID: 7, Host: "::1", Port: 9092},
	} {
		b.Put(entity)
	}
	require.NoError(t, b.AddTopic(id, "orders"))
	sets := image.ReplicaSets{Replicas: image.BrokerListOf(4, 5), ISR: image.BrokerListOf(4)}
	require.NoError(t, b.SetPartitions(id, 0, 1, func(int) image.Partition {
		return image.Partition{ReplicaSets: sets, Leader: 4, LeaderEpoch: 2, PartitionEpoch: 3}
	}))
	return b.Build(image.MetadataProvenance{Position: raftlog.Position{Generation: 1, Offset: 9}, Time: moment})
}

func render(t *testing.T, view View, path string, how func(Entry, io.Writer) error) string {
	t.Helper()
	entry, err := view.Root().Find(path)
	require.NoError(t, err)
	var out bytes.Buffer
	require.NoError(t, how(entry, &out))
	return out.String()
}

func TestRendering(t *testing.T) {
	view := View{NodeID: 4, Image: sample(t)}
	assert.Equal(t, "NAME  LEADER  REPLICAS  ISR  ELR  LAST_KNOWN\n0     4       4,5       4    -    -\n",
		render(t, view, "/topics/orders/", Entry.List))
	assert.Equal(t, "retention.ms  5\n", render(t, view, "configs/topic/orders", Entry.Show))
	assert.Equal(t, `/configs
├── topic
│   └── orders  retention.ms=5
└── broker
    └── @default  ssl.key.password=[redacted]
`, render(t, view, "/configs", Entry.Tree))
	assert.Equal(t, "/quotas/client-id=a%2Fb%1B[2J producer_byte_rate=10000000\n", render(t, view, "/quotas", Entry.Dump))
	assert.JSONEq(t, `{"name": "orders", "id": "AQAAAAAAAAAAAAAAAAAAAA", "partition_count": 1, "partitions": [{
		"partition": 0, "leader": 4, "replicas": [4, 5], "isr": [4], "elr": [], "last_known": [], "leader_epoch": 2,
		"partition_epoch": 3, "min_isr": 1, "recovering": false, "adding": [], "removing": []}]}`,
		render(t, view, "/topics/orders", Entry.JSON))
	assert.JSONEq(t, `[{"name": "..", "path": "/scram/%2E%2E"}]`, render(t, view, "/scram", Entry.ListJSON))
}

func TestEveryPathCanBeTypedBackAndShowsNoSecretOrControlCharacter(t *testing.T) {
	view := View{Image: sample(t)}
	visited := 0
	var visit func(Entry)
	visit = func(e Entry) {
		visited++
		var all string
		for _, how := range []func(Entry, io.Writer) error{Entry.List, Entry.Show, Entry.Tree, Entry.Dump} {
			all += render(t, view, e.Path, how)
		}
		for _, how := range []func(Entry, io.Writer) error{Entry.ListJSON, Entry.TreeJSON, Entry.JSON} {
			text := render(t, view, e.Path, how)
			assert.True(t, json.Valid([]byte(text)), text)
			all += text
		}
		for _, unwanted := range []string{secret, "\x1b", "x\ny"} {
			assert.NotContains(t, all, unwanted, e.Path)
		}
		for child := range e.Children() {
			visit(child)
		}
	}
	visit(view.Root())
	assert.Equal(t, 31, visited)
}

func serve(t *testing.T, img *image.MetadataImage) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server := grpc.NewServer()
	Register(server, Node{
		ID: 4, Published: func() *image.MetadataImage { return img }, Phase: func() string { return "waiting" }, History: metadatapb.NewUUID,
	})
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return listener.Addr().String()
}

func TestSecretsStayOnTheNode(t *testing.T) {
	img := sample(t)
	view, err := FromNode(t.Context(), serve(t, img))
	require.NoError(t, err)
	assert.Equal(t, render(t, View{NodeID: 4, Image: img}, "/", Entry.Dump), render(t, view, "/", Entry.Dump))

	mentions := func(img *image.MetadataImage) (count int) {
		for record := range img.Records() {
			count += strings.Count(record.String(), secret)
		}
		return count
	}
	assert.Zero(t, mentions(view.Image))
	assert.Equal(t, 4, mentions(img), "the node keeps its own")
}

func TestANodeThatHasNotCaughtUpSaysSo(t *testing.T) {
	_, err := FromNode(t.Context(), serve(t, image.Empty()))
	assert.ErrorContains(t, err, "node 4 has not caught up yet: it is waiting")
}
