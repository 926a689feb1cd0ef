package interop

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"golang.org/x/sync/errgroup"

	"github.com/balsa/balsa/test/internal/kafka"
	"github.com/balsa/balsa/test/internal/procs"
	"github.com/balsa/balsa/test/interop/oracle"
)

// kraftProperties is a node's settings, given its id. Clients sign in, because only then does Kafka
// give out delegation tokens. Snapshots and segments are small, so that the folder has several of each.
// With two log directories, brokers report which one each replica is in.
const kraftProperties = `node.id=%[1]d
log.dirs=data/%[1]d,data/%[1]d-second
broker.rack=rack-%[1]d
controller.listener.names=CONTROLLER
inter.broker.listener.name=INSIDE
listener.security.protocol.map=CONTROLLER:PLAINTEXT,INSIDE:PLAINTEXT,CLIENTS:SASL_PLAINTEXT
sasl.enabled.mechanisms=PLAIN
listener.name.clients.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_admin="admin";
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:admin;User:ANONYMOUS
delegation.token.secret.key=only-for-this-test
auto.leader.rebalance.enable=false
broker.heartbeat.interval.ms=300
broker.session.timeout.ms=6000
controller.quorum.append.linger.ms=0
log.cleaner.enable=false
metadata.log.max.record.bytes.between.snapshots=3000
metadata.log.segment.ms=5000
`

var kraftNodeIDs = []int32{1, 2, 3}

// kraftCluster is three brokers of Apache Kafka, of which the first is also the only controller.
type kraftCluster struct {
	t      *testing.T
	dir    string
	nodes  map[int32]*procs.Process
	client *kgo.Client
	// modern is set from Kafka 4 on. It then keeps its voters in the log, so that both kinds of quorum are seen.
	modern bool
}

func startKRaft(t *testing.T) *kraftCluster {
	c := &kraftCluster{t: t, dir: t.TempDir(), nodes: map[int32]*procs.Process{}, modern: !strings.HasPrefix(kafka.Version(), "3.")}
	var formats errgroup.Group
	for _, id := range kraftNodeIDs {
		format := kafka.Java("kafka.tools.StorageTool", "format", "-t", oracle.ClusterID, "-c", c.writeProperties(id))
		if format.Dir = c.dir; c.modern && id == 1 {
			format.Args = append(format.Args, "--standalone")
		}
		formats.Go(func() error {
			if output, err := format.CombinedOutput(); err != nil {
				return fmt.Errorf("formatting node %d: %w: %s", id, err, output)
			}
			return nil
		})
	}
	require.NoError(t, formats.Wait())
	for _, id := range kraftNodeIDs {
		server := kafka.Java("kafka.Kafka", fmt.Sprint(id, ".properties"))
		server.Dir = c.dir
		c.nodes[id] = procs.Spawn(t, server)
	}

	var err error
	c.client, err = kgo.NewClient(kgo.SeedBrokers("127.0.0.1:19211"), kgo.SASL(plain.Auth{User: "admin", Pass: "admin"}.AsMechanism()))
	require.NoError(t, err)
	t.Cleanup(c.client.Close)
	c.awaitBrokers(len(kraftNodeIDs))
	return c
}

func (c *kraftCluster) writeProperties(id int32) (name string) {
	listeners := fmt.Sprintf("INSIDE://127.0.0.1:1920%[1]d,CLIENTS://127.0.0.1:1921%[1]d", id)
	roles, quorum := "broker", "voters=1@127.0.0.1:19200"
	if id == 1 {
		roles, listeners = "broker,controller", listeners+",CONTROLLER://127.0.0.1:19200"
	}
	if c.modern {
		quorum = "bootstrap.servers=127.0.0.1:19200"
	}
	name = fmt.Sprint(id, ".properties")
	content := fmt.Sprintf(kraftProperties+"process.roles=%s\nlisteners=%s\ncontroller.quorum.%s\n", id, roles, listeners, quorum)
	require.NoError(c.t, os.WriteFile(filepath.Join(c.dir, name), []byte(content), 0o600))
	return name
}

func (c *kraftCluster) logDir(id int32) string { return filepath.Join(c.dir, "data", fmt.Sprint(id)) }

func (c *kraftCluster) awaitBrokers(want int) {
	procs.Eventually(c.t, func() error {
		require.True(c.t, c.nodes[1].Running(), "node 1 has exited")
		answer, err := c.request(&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}})
		if err == nil && len(answer.(*kmsg.MetadataResponse).Brokers) != want {
			err = fmt.Errorf("there are not %d live brokers", want)
		}
		return err
	})
}

// request asks broker 1. An error code anywhere in the answer is an error.
func (c *kraftCluster) request(request kmsg.Request) (kmsg.Response, error) {
	ctx, cancel := context.WithTimeout(c.t.Context(), 20*time.Second)
	defer cancel()
	response, err := c.client.SeedBrokers()[0].Request(ctx, request)
	if err == nil {
		err = firstErrorCode(reflect.ValueOf(response).Elem())
	}
	return response, err
}

func (c *kraftCluster) must(request kmsg.Request) kmsg.Response {
	c.t.Helper()
	response, err := c.request(request)
	require.NoError(c.t, err, "%s: %+v", kmsg.NameForKey(request.Key()), response)
	return response
}

func firstErrorCode(value reflect.Value) (err error) {
	switch value.Kind() {
	case reflect.Struct:
		// DescribeTopicPartitions gives an offline partition a code, and describes it all the same.
		if code := value.FieldByName("ErrorCode"); code.IsValid() && int16(code.Int()) != kerr.LeaderNotAvailable.Code {
			err = kerr.ErrorForCode(int16(code.Int()))
		}
		for i := 0; err == nil && i < value.NumField(); i++ {
			err = firstErrorCode(value.Field(i))
		}
	case reflect.Slice:
		for i := 0; err == nil && i < value.Len(); i++ {
			err = firstErrorCode(value.Index(i))
		}
	default:
	}
	return err
}
