package handlertest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/balsa/balsa/balsatest"
	"github.com/balsa/balsa/broker/protocol"
	"github.com/balsa/balsa/client"
	"github.com/balsa/balsa/internal/freeport"
)

const (
	// The cluster has these users, with one password.
	owner, stranger = "alice", "bob"
	password        = "correct-horse"
)

// rig is two brokers with the handler. Everybody may do anything to a topic that has no rules.
type rig struct {
	Suite
	loaded  bool
	cluster *balsatest.Cluster
	// addresses has the handler's on each broker.
	addresses []string
	admin     *kadm.Client
	client    *client.Client
	topics    int
}

func newRig(tb testing.TB, suite Suite, command string) *rig {
	must := func(err error) {
		tb.Helper()
		if err != nil {
			tb.Fatal(err)
		}
	}
	r, dir := &rig{Suite: suite, loaded: command != ""}, tb.TempDir()
	config := balsatest.Config{Combined: 1, Brokers: 1, NodeSettings: map[int32]map[string]string{}, Settings: map[string]string{
		"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer", "allow.everyone.if.no.acl.found": "true",
		"balsa.initial.users.file": filepath.Join(dir, "users"), "balsa.protocols": "kafka," + suite.Name,
	}}
	must(os.WriteFile(filepath.Join(dir, "users"),
		fmt.Appendf(nil, "SCRAM-SHA-256=[name=%s,password=%s]\nSCRAM-SHA-256=[name=%s,password=%[2]s]\n", owner, password, stranger), 0o600))
	if r.loaded {
		config.Settings["balsa.protocols.dir"] = dir
		must(os.WriteFile(filepath.Join(dir, "handler.yaml"), fmt.Appendf(nil, "name: %q\ncommand: %q\n", suite.Name, command), 0o600))
	} else {
		config.Handlers = []protocol.Definition{{Name: suite.Name, New: suite.New}}
	}
	for id := int32(1); id <= 2; id++ {
		port, err := freeport.Reserve()
		must(err)
		tb.Cleanup(port.Release)
		r.addresses, config.NodeSettings[id] = append(r.addresses, port.Address()), map[string]string{}
		for key, value := range suite.Settings(port.Address()) {
			config.NodeSettings[id]["balsa.protocol."+suite.Name+"."+key] = value
		}
	}
	r.cluster = balsatest.New(tb, config)
	var err error
	r.admin, err = kadm.NewOptClient(kgo.SeedBrokers(r.cluster.Bootstrap()[0]), kgo.DisableClientMetrics())
	must(err)
	tb.Cleanup(r.admin.Close)
	r.client, err = client.New("balsa://"+r.cluster.Bootstrap()[0], client.Options{})
	must(err)
	tb.Cleanup(r.client.Close)
	return r
}

// newTopic returns one with one partition, which has these values.
func (r *rig) newTopic(ctx context.Context, values ...string) (string, error) {
	r.topics++
	name := fmt.Sprint("topic", r.topics)
	if err := r.cluster.CreateTopic(balsatest.Topic{Name: name, Partitions: 1}); err != nil {
		return "", err
	}
	producer, err := r.client.NewProducer(ctx, name, client.ProducerOptions{})
	if err != nil {
		return "", err
	}
	for _, value := range values {
		_, failure := producer.Send(ctx, client.Record{Value: []byte(value)})
		err = errors.Join(err, failure)
	}
	return name, errors.Join(err, producer.Close(ctx))
}

// stored returns all that a topic has.
func (r *rig) stored(ctx context.Context, topic string) (values []string, _ error) {
	ends, err := r.client.Offsets(ctx, topic, client.Latest())
	if err != nil || ends[0] == 0 {
		return nil, err
	}
	reader, err := r.client.NewReader(ctx, topic, client.ReaderOptions{})
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	for {
		m, err := reader.Next(ctx)
		if values = append(values, string(m.Value)); err != nil || m.Offset+1 >= ends[0] {
			return values, err
		}
	}
}

// reserve lets everybody describe a topic, and only its owner write and read it.
func (r *rig) reserve(ctx context.Context, topic string) error {
	for principal, operation := range map[string]kadm.ACLOperation{"User:*": kadm.OpDescribe, "User:" + owner: kadm.OpAll} {
		results, err := r.admin.CreateACLs(ctx, kadm.NewACLs().Allow(principal).AllowHosts().Topics(topic).
			ResourcePatternType(kadm.ACLPatternLiteral).Operations(operation))
		if err != nil {
			return err
		} else if results[0].Err != nil {
			return results[0].Err
		}
	}
	return r.cluster.Settle()
}
