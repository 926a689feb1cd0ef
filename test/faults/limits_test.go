package faults

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/balsa/balsa/internal/freeport"
	"github.com/balsa/balsa/internal/kafkatest"
	"github.com/balsa/balsa/internal/security/certstest"
	"github.com/balsa/balsa/internal/transport"
	"github.com/balsa/balsa/proto/apipb"
	"github.com/balsa/balsa/test/internal/procs"
)

// memoryCapKiB is less than what several of the inputs would take if they were believed.
const memoryCapKiB = 1 << 20

// cappedNode is one process under that cap, with a listener of each kind.
type cappedNode struct {
	plain, few, sasl, tls string
}

func startCapped(t *testing.T) (n cappedNode) {
	var controller string
	for _, address := range []*string{&n.plain, &n.few, &n.sasl, &n.tls, &controller} {
		port, err := freeport.Reserve()
		require.NoError(t, err)
		t.Cleanup(port.Release)
		*address = port.Address()
	}
	properties := certstest.File(t, strings.Join([]string{
		"process.roles=broker,controller", "node.id=1", "log.dirs=" + t.TempDir(), "controller.quorum.voters=1@" + controller, "controller.listener.names=CONTROLLER",
		fmt.Sprintf("listeners=PLAINTEXT://%s,FEW://%s,SASL://%s,TLS://%s,CONTROLLER://%s", n.plain, n.few, n.sasl, n.tls, controller),
		"listener.security.protocol.map=PLAINTEXT:PLAINTEXT,FEW:PLAINTEXT,SASL:SASL_PLAINTEXT,TLS:SSL,CONTROLLER:PLAINTEXT",
		"sasl.enabled.mechanisms=PLAIN", "ssl.keystore.location=" + certstest.NewAuthority(t, "node").KeyStore(),
		"balsa.handshake.timeout.ms=500", "connections.max.idle.ms=3000", "listener.name.few.max.connections=0",
	}, "\n"))
	node := procs.Spawn(t, exec.Command("bash", "-c", `ulimit -d "$0" && exec "$@"`, fmt.Sprint(memoryCapKiB), procs.Build(t), "server", properties))
	procs.Eventually(t, func() error {
		if require.True(t, node.Running()); !strings.Contains(node.Output(), "the broker is ready") {
			return errors.New("the node is not ready")
		}
		return nil
	})
	return n
}

// answerTo sends bytes, and returns all that comes before the node hangs up. It may be called on any goroutine.
func answerTo(t *testing.T, address string, sent []byte) []byte {
	conn, err := net.Dial("tcp", address)
	if !assert.NoError(t, err) {
		return nil
	}
	defer conn.Close()
	assert.NoError(t, conn.SetDeadline(time.Now().Add(procs.Patience)))
	_, _ = conn.Write(sent) // the node need not hear it out
	answer, err := io.ReadAll(conn)
	assert.NotErrorIs(t, err, os.ErrDeadlineExceeded, "the node has kept the connection")
	return answer
}

func frameOf(request kmsg.Request) []byte {
	return kmsg.NewRequestFormatter().AppendRequest(nil, request, 1)
}

// batchOf has one record, and says that it is compressed by a codec.
func batchOf(codec int16, records []byte) []byte {
	encoded := (&kmsg.RecordBatch{Length: int32(49 + len(records)), Magic: 2, Attributes: codec, ProducerID: -1, NumRecords: 1, Records: records}).AppendTo(nil)
	binary.BigEndian.PutUint32(encoded[17:], crc32.Checksum(encoded[21:], crc32.MakeTable(crc32.Castagnoli)))
	return encoded
}

// bomb is one record of two GiB, in zstd.
func bomb(t *testing.T) []byte {
	encoder, err := zstd.NewWriter(nil)
	require.NoError(t, err)
	const size = 2<<30 - 100
	head := binary.AppendVarint(append(binary.AppendVarint(nil, size+10), 0, 0, 0, 1), size)
	return append(encoder.EncodeAll(head, nil), bytes.Repeat(encoder.EncodeAll(make([]byte, 1<<20), nil), 2<<10)...)
}

func TestInputPastEachLimitIsRefusedUnderAMemoryCap(t *testing.T) {
	t.Parallel()
	n := startCapped(t)
	admin := kafkatest.Dial(t, n.plain)
	require.NoError(t, admin.CreateTopic(t.Context(), "orders", 1, 1))
	topic, err := admin.Metadata(t.Context())
	require.NoError(t, err)

	size := func(bytes uint32) []byte { return binary.BigEndian.AppendUint32(nil, bytes) }
	falseCount := frameOf(&kmsg.MetadataRequest{Version: 1, Topics: []kmsg.MetadataRequestTopic{}})
	copy(falseCount[len(falseCount)-4:], size(1<<31-1))
	var hangUps sync.WaitGroup
	for name, input := range map[string]struct {
		address string
		sent    []byte
	}{
		"a frame":                    {n.plain, size(100<<20 + 1)},
		"a frame that never comes":   {n.sasl, size(500 << 10)},
		"a frame before the login":   {n.sasl, size(512<<10 + 1)},
		"a count without its items":  {n.plain, falseCount},
		"too many items":             {n.plain, frameOf(&kmsg.DeleteGroupsRequest{Groups: make([]string, 500_001)})},
		"a string":                   {n.plain, frameOf(&kmsg.DeleteGroupsRequest{Version: 2, Groups: []string{strings.Repeat("x", 32768)}})},
		"connections":                {n.few, frameOf(new(kmsg.ApiVersionsRequest))},
		"silence before TLS":         {n.tls, nil},
		"half of a TLS handshake":    {n.tls, []byte{0x16, 3, 1, 0x20, 0}},
		"silence before the login":   {n.sasl, nil},
		"silence":                    {n.plain, nil},
		"a node's hello, cut short":  {n.plain, []byte("\xbaLSA\x00\x01\xff\xff")},
		"a request before its login": {n.sasl, frameOf(new(kmsg.MetadataRequest))},
	} {
		for range 20 {
			hangUps.Go(func() { assert.Empty(t, answerTo(t, input.address, input.sent), name) })
		}
	}
	hangUps.Go(func() {
		answerTo(t, n.sasl, []byte("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\x00\x00\x00\x04\x00\x00\x00\x00\x00"))
	})
	hangUps.Wait()

	var batches sync.WaitGroup
	for name, records := range map[string][]byte{"large": batchOf(0, make([]byte, 2<<20)), "inflating": batchOf(4, bomb(t))} {
		for range 16 {
			client := kafkatest.Dial(t, n.plain)
			batches.Go(func() {
				response, err := (&kmsg.ProduceRequest{Topics: []kmsg.ProduceRequestTopic{
					{TopicID: topic.Topics[0].TopicID, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: records}}},
				}}).RequestWith(t.Context(), client)
				if assert.NoError(t, err, name) {
					assert.NotZero(t, response.Topics[0].Partitions[0].ErrorCode, name)
				}
			})
		}
	}
	batches.Wait()

	admin = kafkatest.Dial(t, n.plain)
	assert.ErrorIs(t, admin.CreateTopic(t.Context(), strings.Repeat("x", 250), 1, 1), kerr.InvalidTopicException)
	assert.ErrorIs(t, admin.CreateTopic(t.Context(), "huge", 1<<31-1, 1), kerr.PolicyViolation)
	conn, err := transport.DialPublic(t.Context(), n.plain)
	require.NoError(t, err)
	defer conn.Close()
	_, err = apipb.NewAccessServiceClient(conn).CheckAccess(t.Context(), &apipb.CheckAccessRequest{Principal: strings.Repeat("x", 64<<10)})
	assert.Equal(t, codes.ResourceExhausted, status.Code(err))

	producer, err := kgo.NewClient(kgo.SeedBrokers(n.plain), kgo.RecordDeliveryTimeout(procs.Patience))
	require.NoError(t, err)
	defer producer.Close()
	first, err := producer.ProduceSync(t.Context(), &kgo.Record{Topic: "orders"}).First()
	require.NoError(t, err)
	assert.Zero(t, first.Offset)
}
