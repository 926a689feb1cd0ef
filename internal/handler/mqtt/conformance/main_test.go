package conformance

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/balsa/balsa/balsatest"
	"github.com/balsa/balsa/internal/freeport"
)

var (
	onMosquitto = flag.Bool("mosquitto", false, "test Mosquitto instead of balsa")
	brokers     = flag.Int("brokers", 1, "how many of balsa's brokers the connections go to in turn")
)

// Either server takes anonymous clients and one user, and lets nobody use the topics under locked.
const (
	user, password = "alice", "alice-secret"
	locked         = "locked/"
	patience       = time.Minute
)

// server is what the tests run against.
var server struct {
	tcp, websocket []string
	log            func() string
}

func TestMain(m *testing.M) {
	// The tests wait even under the race detector, so more run at once than there are processors, unless the command line says otherwise.
	err := flag.Set("test.parallel", "32")
	flag.Parse()
	if err = errors.Join(err, run(m)); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(m *testing.M) (err error) {
	start, count := startBalsa, *brokers
	switch {
	case count < 1, *onMosquitto && count != 1:
		return errors.New("-brokers must be at least 1, and is not for Mosquitto")
	case *onMosquitto:
		start, count = startMosquitto, 2
	}
	dir, err := os.MkdirTemp("", "mqtt-conformance")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	ports := make([]freeport.Port, count)
	for i := range ports {
		if ports[i], err = freeport.Reserve(); err != nil {
			return err
		}
		defer ports[i].Release()
	}
	stop, err := start(dir, ports)
	if err != nil {
		return err
	}
	if m.Run() != 0 {
		log := server.log()
		err = fmt.Errorf("the end of the server's log:\n%s", log[max(0, len(log)-4096):])
	}
	return errors.Join(err, stop())
}

func startBalsa(dir string, ports []freeport.Port) (stop func() error, err error) {
	users := filepath.Join(dir, "users")
	if err := os.WriteFile(users, fmt.Appendf(nil, "SCRAM-SHA-256=[name=%s,password=%s]", user, password), 0o600); err != nil {
		return nil, err
	}
	config := balsatest.Config{
		Controllers: 1, Brokers: len(ports), NodeSettings: map[int32]map[string]string{},
		Settings: map[string]string{
			"num.partitions": "1", "balsa.initial.users.file": users, "allow.everyone.if.no.acl.found": "true",
			"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
			// No broker fails here, so none must be taken for dead on a busy machine.
			"broker.session.timeout.ms": "60000",
		},
	}
	for i, port := range ports {
		config.NodeSettings[int32(i+2)] = map[string]string{
			"balsa.protocols":               "kafka,mqtt",
			"balsa.protocol.mqtt.listeners": "MQTT://" + port.Address(),
			"balsa.protocol.mqtt.routes":    locked + "#:locked",
		}
		server.tcp = append(server.tcp, port.Address())
	}
	cluster, err := balsatest.Start(config)
	if err != nil {
		return nil, err
	}
	server.websocket, server.log = server.tcp, cluster.Log
	if err := errors.Join(lock(cluster), cluster.Settle()); err != nil {
		return nil, errors.Join(err, cluster.Close())
	}
	return cluster.Close, nil
}

// lock denies everyone the topic that locked is routed to.
func lock(cluster *balsatest.Cluster) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.Bootstrap()...))
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	results, err := kadm.NewClient(client).CreateACLs(ctx, kadm.NewACLs().Deny("User:*").DenyHosts("*").Topics("locked").
		ResourcePatternType(kadm.ACLPatternLiteral).Operations(kadm.OpRead, kadm.OpWrite))
	for _, result := range results {
		err = errors.Join(err, result.Err)
	}
	return err
}
