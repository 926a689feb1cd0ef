package console

import (
	"context"
	"encoding/binary"
	"fmt"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/inspect"
)

// These bound a map. Topics that do not fit are left out whole, but are counted.
const (
	maxMapPartitions = 2_000_000
	maxMapNameBytes  = 8 << 20
)

type partitionMap struct {
	Offset int64 `json:"offset"`
	// Health counts all partitions by [inspect.Health].
	Health [inspect.HealthLevels]int `json:"health"`
	// Lanes has broker ids. A partition lies in that of its leader, or without one in that of its first replica.
	Lanes  []int32  `json:"lanes"`
	Topics []string `json:"topics"`
	Counts []int32  `json:"counts"`
	// Cells has a varint for each partition of those topics, in order: 8 times the index of its lane, plus its health.
	Cells []byte `json:"cells"`
}

func (c *Console) partitionMap(ctx context.Context, r *request) (any, error) {
	view, err := c.viewAt(ctx, r, "at")
	if err != nil {
		return nil, err
	}
	return c.walks.spend(ctx, func(context.Context) (any, error) {
		m := mapOf(view.Image)
		if left := view.Image.Topics().Len() - len(m.Topics); left > 0 {
			r.warn(fmt.Errorf(`the map has no room for %d of the topics; "balsa image find" looks at all`, left))
		}
		return m, nil
	})
}

func mapOf(img *image.MetadataImage) partitionMap {
	m := partitionMap{
		Offset: img.Provenance().Position.Offset, Lanes: []int32{}, Topics: []string{}, Counts: []int32{},
		Cells: make([]byte, 0, min(img.Topics().PartitionCount(), maxMapPartitions)),
	}
	lanes := map[int32]int{}
	laneOf := func(id int32) int {
		lane, known := lanes[id]
		if !known {
			lane, lanes[id], m.Lanes = len(m.Lanes), len(m.Lanes), append(m.Lanes, id)
		}
		return lane
	}
	for b := range img.Cluster().Brokers() {
		laneOf(b.ID)
	}
	partitions, nameBytes := 0, 0
	for topic := range img.Topics().All() {
		fits := partitions+int(topic.PartitionCount()) <= maxMapPartitions && nameBytes+len(topic.Name()) <= maxMapNameBytes
		if fits {
			partitions, nameBytes = partitions+int(topic.PartitionCount()), nameBytes+len(topic.Name())
			m.Topics, m.Counts = append(m.Topics, topic.Name()), append(m.Counts, topic.PartitionCount())
		}
		for _, p := range topic.Partitions() {
			health, broker := inspect.HealthOf(img, topic.Name(), p), p.Leader
			if broker == image.NoLeader && p.Replicas.Len() > 0 {
				broker = p.Replicas.At(0)
			}
			if m.Health[health]++; fits {
				m.Cells = binary.AppendUvarint(m.Cells, uint64(laneOf(broker))<<3|uint64(health))
			}
		}
	}
	return m
}
