package trial

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/balsa/balsa/test/faults/check"
	"github.com/balsa/balsa/test/faults/clients"
	"github.com/balsa/balsa/test/internal/fabric"
)

// firstNewcomer is the id of the first controller that is added.
const firstNewcomer = 11

// membership hands the quorum's lead to another, or adds a controller and then removes one.
func (l *lane) membership() error {
	if !l.changing.TryLock() {
		return nil
	}
	defer l.changing.Unlock()
	if l.lastID = max(l.lastID+1, firstNewcomer); l.random.IntN(3) == 0 || l.lastID >= fabric.Here {
		l.Note("the quorum's lead is handed over: %v", l.balsa(l.life, pick(l.random, l.all()), "quorum", "transfer"))
		return nil
	}
	newcomer, err := l.addNode(l.lastID, true, false)
	if err != nil {
		return err
	}
	err = newcomer.start()
	if newcomer.hands.Unlock(); err != nil || !l.insist("is a voter already", "quorum", "add", newcomer.entry()) {
		return err
	}
	l.last()
	leaver := pick(l.random, l.where(func(n *node) bool { return !n.isBroker() && !l.spares(n) }))
	leaver.update(func(s *nodeState) { s.leaving = true })
	if l.insist("is not a member", "quorum", "remove", fmt.Sprint(leaver.ID)) {
		l.retire(leaver)
	}
	return nil
}

// insist repeats a command until it succeeds, as it must once the other faults are over, or says that an earlier try has.
func (l *lane) insist(doneBefore string, args ...string) bool {
	calm, _ := l.storm.Deadline()
	l.Note("%v begins", args)
	tries := 0
	err := await(l.life, time.Until(calm)+l.plan.patience, func(ctx context.Context) error {
		err := l.balsa(ctx, pick(l.random, l.all()), args...)
		if tries++; tries > 1 && err != nil && strings.Contains(err.Error(), doneBefore) {
			return nil
		}
		return err
	})
	if err != nil {
		l.violate(check.Progress, "%v", err)
		return false
	}
	l.Note("%v is done", args)
	return true
}

// reassign moves some partitions to any three brokers, and sometimes calls that off. It does not wait for them.
func (l *lane) reassign() error {
	ctx, cancel := context.WithTimeout(l.life, 3*time.Second)
	defer cancel()
	var seeds []string
	var ids []int32
	for _, n := range l.where((*node).isBroker) {
		seeds, ids = append(seeds, n.Listen), append(ids, n.ID)
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(seeds...), kgo.DialTimeout(askTime))
	if err != nil {
		return err
	}
	defer client.Close()
	var moves, cancellations kadm.AlterPartitionAssignmentsReq
	for topic := range l.image().Topics().All() {
		for index := range topic.PartitionCount() {
			if l.random.IntN(4) == 0 && clients.Writes(topic.Name()) {
				l.random.Shuffle(len(ids), func(i, j int) { ids[i], ids[j] = ids[j], ids[i] })
				moves.Assign(topic.Name(), index, slices.Clone(ids[:3]))
				cancellations.CancelAssign(topic.Name(), index)
			}
		}
	}
	admin := kadm.NewClient(client)
	_, err = admin.AlterPartitionAssignments(ctx, moves)
	l.Note("partitions are moved to %v: %v", moves, err)
	if l.random.IntN(4) == 0 {
		_, err = admin.AlterPartitionAssignments(ctx, cancellations)
		l.Note("the moves are called off: %v", err)
	}
	return nil
}
