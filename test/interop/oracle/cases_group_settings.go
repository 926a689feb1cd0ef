package oracle

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var groupConfig = resource{groupResource, theGroup}

func groupConfigStories() (all []Case) {
	const session, interval = "consumer.session.timeout.ms", "consumer.heartbeat.interval.ms"
	described := describeKeys(groupConfig, session, interval)
	listed := &kmsg.ListConfigResourcesRequest{ResourceTypes: []int8{int8(groupResource)}}
	all = append(all, Case{Name: "a group's settings", Steps: steps(
		described, listed, changeConfigs(groupConfig, set(session, "50000")), described, listed,
		alterConfigs(replacing(groupConfig, interval, "6000")), described, validateConfigs(groupConfig, set(session, "50000")),
		changeConfigs(groupConfig, appended(session, "1")), changeConfigs(groupConfig, unset("unknown")), changeConfigs(groupConfig, unset(interval)), listed,
		changeConfigs(resource{groupResource, ""}, set(session, "50000")), describeConfigs(resource{groupResource, ""}), describeConfigs(groupConfig),
	)})
	for _, change := range []change{
		set(session, "44999"), set(session, "45000"), set(session, "60000"), set(session, "60001"), set(session, "x"), set(session, ""),
		set(interval, "4999"), set(interval, "15000"), set(interval, "15001"), set(interval, "0"), set("unknown", "1"),
		set("share.auto.offset.reset", "earliest"), set("streams.num.standby.replicas", "1"), set("consumer.assignment.interval.ms", "0"),
	} {
		all = append(all, Case{Name: fmt.Sprintf("a group's %s=%q", change.Name, *change.Value), Steps: steps(changeConfigs(groupConfig, change))})
	}
	return all
}

func internalTopicStories() (all []Case) {
	for kind, topic := range []string{offsetsTopic, transactionsTopic} {
		all = append(all, Case{
			Name: "the first search for a coordinator in " + topic, Steps: steps(findCoordinator(int8(kind), unknown), createPartitions(grown(topic, 6))),
		})
	}
	return all
}
