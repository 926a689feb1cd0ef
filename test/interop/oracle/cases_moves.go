package oracle

import "github.com/twmb/franz-go/pkg/kmsg"

// A move takes its own time, so the seeds change nothing. The outage has moves that cannot end, or end at once.
var (
	alterReassignmentsCases = api{
		seeds: requests{"to where it is": reassign(lonely, 0, 6)},
		listed: requests{
			"to an unknown broker": reassign(orders, 0, 4, 5, 9),
			"a replica twice":      reassign(orders, 0, 4, 5, 5),
			"nothing to cancel":    reassign(orders, 0),
		},
		newest: requests{"more replicas, where that is forbidden": keepingFactor(reassign(lonely, 0, 6, 5))},
	}
	listReassignmentsCases = api{
		seeds:  requests{"one partition": listMoves(orders, 0)},
		listed: requests{"all": listMoves("")},
	}
)

// reassign cancels if there are no replicas.
func reassign(topic string, partition int32, replicas ...int32) *kmsg.AlterPartitionAssignmentsRequest {
	return &kmsg.AlterPartitionAssignmentsRequest{
		TimeoutMillis: timeoutMillis, AllowReplicationFactorChange: true,
		Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{{
			Topic: topic, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Partition: partition, Replicas: replicas}},
		}},
	}
}

func keepingFactor(request *kmsg.AlterPartitionAssignmentsRequest) kmsg.Request {
	request.AllowReplicationFactorChange = false
	return request
}

// listMoves asks for all if there is no topic.
func listMoves(topic string, partitions ...int32) kmsg.Request {
	request := &kmsg.ListPartitionReassignmentsRequest{TimeoutMillis: timeoutMillis}
	if topic != "" {
		request.Topics = []kmsg.ListPartitionReassignmentsRequestTopic{{Topic: topic, Partitions: partitions}}
	}
	return request
}

// movesWhileBrokerIsAway needs broker 6 to be down.
func movesWhileBrokerIsAway() []kmsg.Request {
	const moved = "moved"
	all := []kmsg.Request{createTopics(placed(moved, []int32{4, 5}, []int32{5, 4}))}
	for _, change := range []kmsg.Request{
		reassign(moved, 0, 6, 4), keepingFactor(reassign(moved, 0, 6, 4, 5)), keepingFactor(reassign(moved, 0, 6, 4)), reassign(moved, 0),
		reassign(moved, 1, 4, 5), reassign(moved, 1, 4), reassign(moved, 1, 4, 6), reassign(moved, 1),
	} {
		all = append(all, change, listMoves(""), listMoves(moved, 1, 0, 2), describePartitions(100, nil, moved))
	}
	return append(all, deleteTopics(moved))
}
