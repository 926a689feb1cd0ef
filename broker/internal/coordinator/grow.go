package coordinator

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/coordination"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/topicname"
)

// A cluster may create its internal topics while it has one broker. Unless their replication factor is set, the
// active broker with the lowest id gives them more replicas whenever a broker becomes active. At other times they
// are left alone, so that an operator can take replicas away in order to retire a broker.

const (
	growRetry = 5 * time.Second
	// growPoll is how often a growth is looked at until it is done.
	growPoll = 250 * time.Millisecond
)

func (c *Coordinators) growLoop(ctx context.Context) {
	for {
		select {
		case <-c.mayGrow:
		case <-ctx.Done():
			return
		}
		for done, err := c.grow(ctx); !done && ctx.Err() == nil; done, err = c.grow(ctx) {
			pause := growPoll
			if err != nil {
				c.config.Logger.Warn("cannot give the internal topics more replicas, and will try again", "error", err)
				pause = growRetry
			}
			_ = notify.Sleep(ctx, pause, c.mayGrow) // the loop looks at ctx
		}
	}
}

// grow reports whether no partition lacks a replica that it could have. Every broker looks until then, in case the
// one whose job it is fails.
func (c *Coordinators) grow(ctx context.Context) (done bool, _ error) {
	img, node := c.config.Image(), c.config.Node
	active := slices.DeleteFunc(slices.Collect(img.Cluster().Brokers()), func(b image.Broker) bool { return !b.Active() })
	var moves []*nodepb.Reassignment
	for _, name := range topicname.OwnTopics() {
		if coordination.TopicSettings(name, node).Replicas == 0 {
			moves = append(moves, growth(img.Topics().ByName(name), active)...)
		}
	}
	if len(moves) == 0 {
		return true, nil
	}
	moves = slices.DeleteFunc(moves, func(move *nodepb.Reassignment) bool { // one that is under way must end first
		p, _ := img.Topics().ByName(move.GetTopic()).Partition(move.GetPartition())
		return p.Adding.Len()+p.Removing.Len() > 0
	})
	if len(moves) == 0 || active[0].ID != node.ID {
		return false, nil
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	response, err := c.config.Submit(ctx, &nodepb.SubmitRequest{Kind: &nodepb.SubmitRequest_Reassign{Reassign: &nodepb.ReassignRequest{Reassignments: moves}}})
	for _, result := range response.GetReassign().GetResults() {
		if result.GetError() != nil {
			return false, result.GetError()
		}
	}
	return false, err
}

// growth adds to each partition that has too few replicas the brokers with the fewest, in other racks if it can. A
// newcomer becomes the preferred leader of its share. The topic may be nil.
func growth(topic *image.TopicImage, active []image.Broker) (moves []*nodepb.Reassignment) {
	if topic == nil {
		return nil
	}
	load, preferred, racks := map[int32]int{}, map[int32]int{}, map[int32]string{}
	for _, b := range active {
		racks[b.ID] = b.Rack
	}
	for _, p := range topic.Partitions() {
		replicas := p.Replicas.Slice()
		preferred[replicas[0]]++
		for _, id := range replicas {
			load[id]++
		}
	}
	for index, p := range topic.Partitions() {
		replicas := p.Replicas.Slice()
		crowding := func(b image.Broker) int {
			return len(slices.DeleteFunc(slices.Clone(replicas), func(id int32) bool { return racks[id] != b.Rack }))
		}
		for len(replicas) < coordination.UsualReplicas {
			others := slices.DeleteFunc(slices.Clone(active), func(b image.Broker) bool { return slices.Contains(replicas, b.ID) })
			if len(others) == 0 {
				break
			}
			id := slices.MinFunc(others, func(a, b image.Broker) int {
				return cmp.Or(cmp.Compare(crowding(a), crowding(b)), cmp.Compare(load[a.ID], load[b.ID]))
			}).ID
			if load[id]++; preferred[replicas[0]] > preferred[id]+1 {
				preferred[replicas[0]]--
				preferred[id]++
				replicas = slices.Insert(replicas, 0, id)
			} else {
				replicas = append(replicas, id)
			}
		}
		if len(replicas) > p.Replicas.Len() {
			moves = append(moves, &nodepb.Reassignment{Topic: topic.Name(), Partition: index, Replicas: replicas})
		}
	}
	return moves
}
