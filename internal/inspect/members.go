package inspect

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/balsa/balsa/image"
)

// Member is a registered node.
type Member struct {
	ID int32
	// Endpoints are those of both its roles.
	Endpoints  []image.Endpoint
	Controller bool
	// Fenced is set if it is a broker that the controller takes to be down.
	Fenced bool
}

// Members returns the nodes that are registered in the view, by id.
func (v View) Members() (members []Member) {
	byID := map[int32]Member{}
	for c := range v.Image.Cluster().Controllers() {
		byID[c.ID] = Member{ID: c.ID, Endpoints: c.Endpoints, Controller: true}
	}
	for b := range v.Image.Cluster().Brokers() {
		m := byID[b.ID]
		m.ID, m.Endpoints, m.Fenced = b.ID, slices.Concat(m.Endpoints, b.Endpoints), b.Fenced
		byID[b.ID] = m
	}
	for _, id := range slices.Sorted(maps.Keys(byID)) {
		members = append(members, byID[id])
	}
	return members
}

// AnswersAt fails unless it is this member that answers at an address, and it is ready.
func (m Member) AnswersAt(ctx context.Context, address string) error {
	id, err := nodeAt(ctx, address)
	if err == nil && id != m.ID {
		return fmt.Errorf("node %d answers there", id)
	}
	return err
}

// nodeAt asks the node at an address for its id.
func nodeAt(ctx context.Context, address string) (int32, error) {
	conn, err := dial(ctx, address)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	first, _, err := openImage(ctx, conn)
	return first.GetNodeId(), err
}
