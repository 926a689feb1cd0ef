package broker

import "github.com/balsa/balsa/internal/records"

// ReplicaStatus describes one of the broker's replicas. It fails if there is no such replica here.
func (b *broker) ReplicaStatus(p records.Partition) (records.Status, error) {
	return b.replicas.Status(p)
}

// Strays returns the paths of the folders that the broker has set aside.
func (b *broker) Strays() ([]string, error) { return b.replicas.Strays() }
