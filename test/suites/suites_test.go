// Package suites runs the integration tests of two clients, franz-go and kafka-go, against balsa. By default it is
// a shortened run of franz-go's; -long runs both whole.
package suites

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/test/internal/netns"
	"github.com/balsa/balsa/test/internal/procs"
)

const (
	peers   = "testdata/peers"
	franzGo = "github.com/twmb/franz-go/pkg/kgo"
	kafkaGo = "github.com/segmentio/kafka-go"
)

var long = flag.Bool("long", false, "run both suites whole, which takes about ten minutes")

func TestMain(m *testing.M) {
	netns.Main(m, func() error {
		if output, err := exec.Command("go", "-C", peers, "list", "-test", "-deps", franzGo, kafkaGo).CombinedOutput(); err != nil {
			return fmt.Errorf("downloading the clients: %w: %s", err, output)
		}
		return nil
	})
}

// outcomes has "PASS", "FAIL" or "SKIP" for each test and subtest.
type outcomes map[string]string

var verdict = regexp.MustCompile(`(?m)^\s*--- (PASS|FAIL|SKIP): (\S+) \(`)

// run fails the test unless the suite runs to its end, and each of its tests passes that has no excuse.
func run(t *testing.T, suite string, environment []string, excuses map[string]string, flags ...string) outcomes {
	command := exec.CommandContext(t.Context(), "go", slices.Concat([]string{"-C", peers, "test", "-count=1", "-v", "-timeout=12m", suite}, flags)...)
	command.Env = append(os.Environ(), environment...)
	output, err := command.CombinedOutput()
	require.Regexp(t, `(?m)^(PASS|FAIL)$`, string(output[max(0, len(output)-8000):]), "the suite did not finish: %v", err)

	all, counts := outcomes{}, map[string]int{}
	for _, line := range verdict.FindAllStringSubmatch(string(output), -1) {
		if all[line[2]] = line[1]; !strings.Contains(line[2], "/") {
			counts[line[1]]++
		}
	}
	t.Logf("%d pass, %d fail, %d skip", counts["PASS"], counts["FAIL"], counts["SKIP"])
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if excuse, excused := excuses[name]; excused {
			t.Logf("%s %s: %s", all[name], name, excuse)
		} else if all[name] != "PASS" {
			said := regexp.MustCompile(`(?m)^=== (?:RUN|NAME|CONT) +`+regexp.QuoteMeta(name)+`\n(?:    .*\n)+`).FindAllString(string(output), -1)
			t.Errorf("%s %s\n%.3000s", all[name], name, strings.Join(said, ""))
		}
	}
	return all
}

const (
	onKafkaToo = "it does not pass against Kafka 4.4 either"
	needsShare = "balsa has no share groups"
	needsSASL  = "TestClientsWithSecurity runs it"
)

func TestFranzGo(t *testing.T) {
	cluster := procs.Start(t, procs.Combined, map[string]string{"group.initial.rebalance.delay.ms": "0"})
	var seeds []string
	for _, broker := range cluster.Brokers() {
		seeds = append(seeds, broker.Address())
	}
	environment := []string{"KGO_SEEDS=" + strings.Join(seeds, ","), "KGO_LOG_LEVEL=none"}
	if !*long {
		ran := run(t, franzGo, append(environment, "KGO_TEST_RECORDS=5000", "KGO_TEST_MAX_TOPIC_PARTS=3"), nil, "-run=^Test(GroupETL|TxnEtl)$", "-parallel=6")
		assert.Len(t, ran, 14)
		return
	}
	// Those that are left out use no broker.
	ran := run(t, franzGo, append(environment, "KGO_TEST_RECORDS=20000"), map[string]string{
		"TestIssueProduceBrokerTooOldFailsRecords": onKafkaToo, "TestOAuthAuth": onKafkaToo,
		"TestSCRAMAuth": needsSASL, "TestSCRAMAuthBadCredentials": needsSASL,
		"TestShareGroup": needsShare, "TestShareGroupETL": needsShare, "TestShareGroupAckOnClose": needsShare,
		"TestShareGroupOffsetsAdmin": needsShare, "TestConsumeRegexShareSkipsInternal": needsShare,
	}, "-skip=^Test(OptValues|RackAwarePartitioning|Audit(F|Purge|Share|Txn)|Merge|Renumber|UndoStaged|CreateReqSkips)")
	assert.Contains(t, ran, "TestTxnEtl")
}

// The suite has its broker's id and port written in.
const kafkaGoNode = `process.roles=broker,controller
node.id=1
controller.quorum.voters=1@127.0.0.1:19092
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://127.0.0.1:9092,SASL_PLAINTEXT://127.0.0.1:9093,CONTROLLER://127.0.0.1:19092
advertised.listeners=PLAINTEXT://localhost:9092,SASL_PLAINTEXT://localhost:9093
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
allow.everyone.if.no.acl.found=true
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
listener.name.sasl_plaintext.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_adminplain="admin-secret";
balsa.initial.users.file=users
message.max.bytes=200000000
log.dirs=data
`

const kafkaGoUsers = `SCRAM-SHA-256=[name=adminscram,password=admin-secret-256]
SCRAM-SHA-512=[name=adminscram,password=admin-secret-512]
`

var kafkaGoEnvironment = []string{"KAFKA_VERSION=4.4.0", "KAFKA_SKIP_NETTEST=1"}

func startKafkaGoNode(t *testing.T) {
	command := exec.Command(procs.Build(t), "server", "server.properties")
	command.Dir = t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(command.Dir, "server.properties"), []byte(kafkaGoNode), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(command.Dir, "users"), []byte(kafkaGoUsers), 0o600))
	node := procs.Spawn(t, command)
	procs.Eventually(t, func() error {
		if !strings.Contains(node.Output(), "the broker is ready") {
			return fmt.Errorf("the node is not ready: %s", node.Output())
		}
		return nil
	})
}

func TestClientsWithSecurity(t *testing.T) {
	startKafkaGoNode(t)
	assert.Len(t, run(t, franzGo, []string{"KGO_SEEDS=127.0.0.1:9092", "KGO_LOG_LEVEL=none", "KGO_TEST_SCRAM_SEEDS=127.0.0.1:9093",
		"KGO_TEST_SCRAM=adminscram:admin-secret-256"}, nil, "-run=^TestSCRAMAuth"), 2)
	assert.Len(t, run(t, kafkaGo, kafkaGoEnvironment, nil, "-run=^Test(Client(Create|Delete|Describe)ACLs|ClientAlterClientQuotas|"+
		"(Alter|Describe)UserScramCredentials|UnsupportedSASLMechanism)$|^TestWriter$/SASL"), 9)
}

func TestKafkaGo(t *testing.T) {
	if !*long {
		t.Skip("it runs with -long")
	}
	startKafkaGoNode(t)
	excuses := map[string]string{}
	for name := range strings.FieldsSeq(`TestClientElectLeaders TestReaderConsumerGroup TestReaderConsumerGroup/consumer_group_rebalance TestReaderReadCompactedMessage
			TestClientAddOffsetsToTxn TestClientAddPartitionsToTxn TestClientInitProducerId TestClientTxnOffsetCommit TestReadTruncatedMessages
			TestConsumerGroupWithMissingTopic TestConn/nettest`) {
		excuses[name] = onKafkaToo
	}
	// Of those that are left out, the first dials another port, and the others panic before they dial.
	ran := run(t, kafkaGo, kafkaGoEnvironment, excuses,
		"-skip=TestWriter/running_out|TestReaderConsumerGroup/(verify_offset|.*commits_on_close)")
	assert.Contains(t, ran, "TestClientJoinGroup")
}
