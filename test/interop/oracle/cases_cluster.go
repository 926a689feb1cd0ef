package oracle

import "github.com/twmb/franz-go/pkg/kmsg"

// ClusterID is the id that both clusters must be given.
const ClusterID = "q1Sh-9_ISia_zwGINzRvyQ"

var apiVersionsCases = api{
	seeds: requests{
		"plain": apiVersions(),
		"expecting broker 4": &kmsg.ApiVersionsRequest{
			ClientSoftwareName: "oracle", ClientSoftwareVersion: "1.0", ClusterID: new(ClusterID), NodeID: 4,
		},
	},
}

var describeClusterCases = api{
	seeds: requests{
		"brokers":     &kmsg.DescribeClusterRequest{EndpointType: 1},
		"controllers": &kmsg.DescribeClusterRequest{EndpointType: 2, IncludeClusterAuthorizedOperations: true},
	},
}

var describeQuorumCases = api{seeds: requests{"the metadata log": describeQuorum()}}

const (
	metadataVersion = "metadata.version"
	elrVersion      = "eligible.leader.replicas.version"
)

// No case may change a level, because that could not be undone.
var updateFeaturesCases = api{
	seeds: requests{"to the current level": updateFeatures(upgrade(metadataVersion, 33))},
	listed: requests{
		"two at their levels":                updateFeatures(upgrade(metadataVersion, 33), upgrade(elrVersion, 1)),
		"one good and one bad":               updateFeatures(upgrade(metadataVersion, 33), upgrade(elrVersion, 2)),
		"one level too high":                 updateFeatures(upgrade(metadataVersion, 34)),
		"lower without a downgrade":          updateFeatures(upgrade(metadataVersion, 30)),
		"off without a downgrade":            updateFeatures(upgrade(elrVersion, 0)),
		"a downgrade that loses metadata":    updateFeatures(downgrade(metadataVersion, 7)),
		"a downgrade to the current level":   updateFeatures(downgrade(elrVersion, 1)),
		"a downgrade to a higher level":      updateFeatures(downgrade(elrVersion, 2)),
		"an unknown feature off":             updateFeatures(downgrade("unknown", 0)),
		"an unknown feature off, by upgrade": updateFeatures(upgrade("unknown", 0)),
		"an unknown feature on":              updateFeatures(upgrade("unknown", 1)),
		"a feature twice, the first bad":     updateFeatures(upgrade(elrVersion, 2), upgrade(elrVersion, 1)),
		"a feature twice, the second bad":    updateFeatures(upgrade(elrVersion, 1), upgrade(elrVersion, 2)),
	},
}

// The outage unregisters brokers that exist.
var unregisterBrokerCases = api{seeds: requests{"an unknown broker": &kmsg.UnregisterBrokerRequest{BrokerID: 7}}}

// outage stops broker 6, brings it back, stops it again and unregisters it, and then unregisters
// broker 5 while it runs.
func outage() Case {
	c := Case{Name: "an outage"}
	send := func(requests ...kmsg.Request) {
		for _, request := range requests {
			c.Steps = append(c.Steps, newest(request))
		}
	}
	look := func() {
		for version := range metadata().MaxVersion() + 1 {
			step := at(version, metadata(orders, lonely, pair))
			c.Steps = append(c.Steps, step, step.sentTo(outside))
		}
		send(describePartitions(100, nil, orders, lonely, pair), &kmsg.ListConfigResourcesRequest{ResourceTypes: []int8{4, 8}},
			&kmsg.DescribeClusterRequest{EndpointType: 1}, &kmsg.DescribeClusterRequest{EndpointType: 1, IncludeFencedBrokers: true},
			validateTopics(sized("three", 1, 3), sized("two", 1, 2), placed("on-6", []int32{6}), placed("6-first", []int32{6, 4})))
	}

	c.Steps = append(c.Steps, Step{stop: 6})
	look()
	send(whileBrokerIsAway()...)
	send(movesWhileBrokerIsAway()...)
	send(elect(preferred, orders, 0, 1, 2), elect(preferred, ""), elect(unclean, lonely, 0), elect(unclean, ""),
		createTopics(placed("late", []int32{6, 5})), metadata("late"), createPartitions(grown(lonely, 2, []int32{6})),
		createPartitions(grown("late", 2, []int32{6, 4})), describePartitions(100, nil, "late"), deleteTopics("late"),
		changeConfigs(resource{topicResource, pair}, set("min.insync.replicas", "1")), describePartitions(100, nil, pair),
		changeConfigs(resource{topicResource, pair}, unset("min.insync.replicas")))

	c.Steps = append(c.Steps, Step{start: 6})
	look()
	c.Steps = append(c.Steps, at(0, elect(preferred, pair, 0, 1)))
	send(elect(preferred, ""))
	look()

	c.Steps = append(c.Steps, Step{stop: 6})
	send(&kmsg.UnregisterBrokerRequest{BrokerID: 6}, &kmsg.UnregisterBrokerRequest{BrokerID: 6})
	look()
	send(elect(unclean, lonely, 0), &kmsg.UnregisterBrokerRequest{BrokerID: 5})
	look()
	return c
}

// No case may change the quorum, so the seeds name what cannot be done. Kafka's is static, and refuses
// whatever gets past the checks of the request itself.
var (
	addRaftVoterCases = api{seeds: requests{"a voter": &kmsg.AddRaftVoterRequest{
		ClusterID: new(ClusterID), TimeoutMillis: 30_000, VoterID: 2, VoterDirectoryID: idOf("a directory"), AckWhenCommitted: true,
		Listeners: []kmsg.AddRaftVoterRequestListener{{Name: "CONTROLLER", Host: "127.0.0.1", Port: 19002}},
	}}}
	removeRaftVoterCases = api{seeds: requests{"no voter": &kmsg.RemoveRaftVoterRequest{
		ClusterID: new(ClusterID), VoterID: 7, VoterDirectoryID: idOf("a directory"),
	}}}
	unregisterControllerCases = api{seeds: requests{"an unknown controller": &kmsg.UnregisterControllerRequest{ControllerID: 7}}}
)
