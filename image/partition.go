package image

import "strconv"

// NoLeader is the leader of a partition that has none.
const NoLeader int32 = -1

// Partition is the state of one partition. Partitions can be compared with ==.
type Partition struct {
	ReplicaSets
	// Leader is a broker id, or [NoLeader].
	Leader int32
	// LeaderEpoch rises whenever the leader is set, even to the same broker.
	LeaderEpoch int32
	// PartitionEpoch rises with every change.
	PartitionEpoch int32
}

// ReplicaSets is the part of a partition's state that many partitions have in common.
type ReplicaSets struct {
	// Replicas is the assignment. The first is the preferred leader.
	Replicas BrokerList
	// ISR is the replicas that are in sync with the leader.
	ISR BrokerList
	// ELR is the eligible leader replicas: those that left the ISR while the high watermark stood
	// still, and so hold everything committed.
	ELR BrokerList
	// LastKnown is the replicas that would be in the ISR or the ELR but for an unclean restart.
	// When both of those are empty, the best of these logs is elected.
	LastKnown BrokerList
	// Adding and Removing are the parts of Replicas that a reassignment brings in and takes out.
	Adding, Removing BrokerList
	// Recovering is set from the election of a leader that may lack committed records until that
	// leader says that it is ready.
	Recovering bool
}

// AwaitsBestLog reports whether no replica is known to be complete, so that the partition waits
// for those in LastKnown to say where their logs end.
func (p Partition) AwaitsBestLog() bool {
	return p.Leader == NoLeader && p.ISR.Len() == 0 && p.ELR.Len() == 0 && p.LastKnown.Len() > 0
}

// MinISR returns how many replicas of a partition must be in sync for its high watermark to move.
// The controller and the leader both take it from here, because the eligible leader replicas are
// safe only if the two agree.
//
// It is the topic's min.insync.replicas, or else the cluster's, or else 2 for three or more
// replicas and 1 for fewer. It never exceeds the number of replicas. Replicas that are being added
// do not count.
func (m *MetadataImage) MinISR(topic string, p Partition) int {
	const key = "min.insync.replicas"
	replicas := p.Replicas.Len() - p.Adding.Len()
	for _, resource := range [...]ConfigResource{TopicResource(topic), ClusterResource()} {
		if config, set := m.configs.Get(resource, key); set {
			if n, err := strconv.Atoi(config.Value); err == nil {
				return max(1, min(n, replicas))
			}
		}
	}
	if replicas >= 3 {
		return 2
	}
	return 1
}
