package config

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

const (
	anonymous = "process.roles=broker\ncontroller.quorum.voters=1@c1:9093\n"
	noVoters  = "controller.quorum.voters=\n"
	servers   = "controller.quorum.bootstrap.servers=c1:9093,c2:9093\n"
)

func TestFormVotersWithIDZero(t *testing.T) {
	node := load(t, combined+"node.id=0\ncontroller.quorum.voters=0@c0:9093, 1@[::1]:9093,2@CONTROLLER://c2:9093")
	assert.Zero(t, node.ID)
	assert.Equal(t, []Voter{{0, "c0:9093"}, {1, "[::1]:9093"}, {2, "c2:9093"}}, node.Quorum)
}

// Who founds a quorum from such a list is decided, and tested, in package raftlog.
func TestFormBootstrapServersOnAController(t *testing.T) {
	assert.Equal(t, []Voter{{UnknownID, "c1:9093"}, {UnknownID, "c2:9093"}}, load(t, controllerOnly+noVoters+servers).Quorum)

	node := load(t, combined+servers)
	assert.Equal(t, []Voter{{1, "c1:9093"}}, node.Quorum)
	assert.Contains(t, node.Warnings[0], "controller.quorum.bootstrap.servers has no effect")
}

func TestFormBootstrapServersOnABroker(t *testing.T) {
	assert.Equal(t, []Voter{{UnknownID, "c1:9093"}, {UnknownID, "c2:9093"}}, load(t, brokerOnly+noVoters+servers).Quorum)
}

func TestFormBrokerIDAloneOrBesideNodeID(t *testing.T) {
	for _, lines := range []string{"broker.id=4", "broker.id=4\nnode.id=4", "broker.id=-1\nnode.id=4"} {
		assert.EqualValues(t, 4, load(t, anonymous+lines).ID)
	}
	assert.Regexp(t, `node.id .*line 3.* is 4.*broker.id .*line 4.* is 5`, refusal(t, anonymous+"node.id=4\nbroker.id=5"))
}

func TestFormPodNameAsNodeID(t *testing.T) {
	assert.Regexp(t, `^node.id \(variable KAFKA_NODE_ID\).*pod's ordinal.*pod-index$`, refusal(t, combined, "KAFKA_NODE_ID=kafka-0"))
}

func TestFormRolesInAnyOrder(t *testing.T) {
	for file, want := range map[string][]bool{
		combined: {true, true}, combined + "process.roles=controller, broker": {true, true},
		brokerOnly: {true, false}, controllerOnly: {false, true},
	} {
		node := load(t, file)
		assert.Equal(t, want, []bool{node.Broker, node.Controller})
	}
}

func TestFormClusterIDWithoutPrefix(t *testing.T) {
	node := load(t, combined, "KAFKA_CLUSTER_ID=b", "CLUSTER_ID=a")
	assert.Equal(t, "a", node.ClusterID)
	assert.Len(t, node.Warnings, 1)
}

func TestFormClusterIDAliases(t *testing.T) {
	for _, name := range []string{"CLUSTER_ID", "KAFKA_CLUSTER_ID", "KAFKA_KRAFT_CLUSTER_ID", "KAFKA_CFG_CLUSTER_ID"} {
		node := load(t, combined, name+"=a")
		assert.Equal(t, "a", node.ClusterID, name)
		assert.Empty(t, node.Warnings, name)
	}
}

func TestFormClusterIDThatIsNoUUID(t *testing.T) {
	for _, id := range []string{"cDZEekk4T3hTNGVlNzB3LUtUbkxaQQo=", "abcdefghijklmnopqrstuv"} {
		assert.Equal(t, id, load(t, combined, "CLUSTER_ID="+id).ClusterID)
	}
}

// The controller draws one at the founding.
func TestFormNoClusterID(t *testing.T) {
	assert.Empty(t, load(t, combined).ClusterID)
	assert.Empty(t, load(t, combined, "CLUSTER_ID=").ClusterID)
}

func TestIdentitiesThatCannotBeRight(t *testing.T) {
	refusals(t, map[string]string{
		anonymous:                `node.id: it must be set`,
		anonymous + "node.id=-1": `from 0 to`,
		combined + "process.roles=broker;controller": `want broker, controller or worker, or several`,
		"broker.id=1\nzookeeper.connect=z:2181":      `does not use ZooKeeper`,
	})
}

func TestQuorumsThatCannotBeRight(t *testing.T) {
	refusals(t, map[string]string{
		combined + keyBootstrap + "=nonsense":                            `want HOST:PORT`,
		combined + "controller.quorum.voters=":                           `must be set`,
		combined + "controller.quorum.voters=c1:9093":                    `ID@HOST:PORT`,
		combined + "controller.quorum.voters=1@:9093":                    `ID@HOST:PORT`,
		combined + "controller.quorum.voters=1@c1:0":                     `1 to 65535`,
		combined + "controller.quorum.voters=1@a:1,1@b:1":                `id 1 twice`,
		combined + "controller.quorum.voters=1@a:1,2@A:1":                `A:1 twice`,
		combined + "node.id=2":                                           `does not list this controller`,
		brokerOnly + "node.id=1":                                         `which is no controller`,
		"process.roles=broker\nnode.id=1\n" + keyBootstrap + "=1@c:9093": `want HOST:PORT`,
	})
}
