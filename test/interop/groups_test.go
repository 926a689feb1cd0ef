package interop

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/balsa/balsa/test/internal/kafka"
	"github.com/balsa/balsa/test/internal/procs"
	"github.com/balsa/balsa/test/internal/python"
)

// The ways in which a member takes part. The first two are of the classic protocol.
const (
	eager       = "eager"
	cooperative = "cooperative"
	kip848      = "consumer"
)

// trialGroup is a group whose members 0 and 1 take part in one way, and all later ones in another.
type trialGroup struct {
	host         host
	early, later string
}

func (g trialGroup) way(member int) string {
	if member < 2 {
		return g.early
	}
	return g.later
}

// trial is groups that all read one topic, and go through the same changes at once.
type trial struct {
	*stage
	ledger  *ledger
	groups  map[string]trialGroup
	members []int
}

// TestGroupsRebalance takes consumer groups of four clients through joins, leaves and the deaths of their
// coordinators, while a producer writes. Every group must see every record, and keep every acknowledged commit.
func TestGroupsRebalance(t *testing.T) {
	s, book := newStage(t), newLedger()
	s.create(trialTopic, trialPartitions)
	pythonHost := func(client string) host {
		command, err := python.Command("testdata/python/members.py", client, s.bootstrap(), trialTopic)
		require.NoError(t, err)
		return newProcessHost(t, book, command)
	}
	java := newProcessHost(t, book, kafka.Java("testdata/Members.java", s.bootstrap(), trialTopic))
	librdkafka := pythonHost("librdkafka")
	tr := &trial{stage: s, ledger: book, groups: map[string]trialGroup{
		"java-eager":             {java, eager, eager},
		"java-cooperative":       {java, cooperative, cooperative},
		"java-consumer":          {java, kip848, kip848},
		"java-upgrade":           {java, eager, kip848},
		"java-downgrade":         {java, kip848, cooperative},
		"librdkafka-eager":       {librdkafka, eager, eager},
		"librdkafka-cooperative": {librdkafka, cooperative, cooperative},
		"librdkafka-consumer":    {librdkafka, kip848, kip848},
		"kafka-python":           {pythonHost("kafka-python"), eager, eager},
		"sarama":                 {newSaramaHost(s, book), eager, eager},
	}}
	stopProducing := s.steadily(book.nextRecords)

	tr.join(0)
	tr.awaitProgress("the first member has joined")
	tr.join(1)
	tr.awaitProgress("a second member has joined")
	tr.requireProtocols(0)
	tr.join(2)
	tr.awaitProgress("a third member has joined")
	tr.leave(0)
	tr.awaitProgress("the first member has left")

	// Here the groups that change protocol have a member of each. In the second round, deaths meet rebalances.
	tr.killCoordinators(func() {})
	next := 3
	tr.killCoordinators(func() {
		tr.join(next)
		next++
	})

	tr.join(next)
	tr.awaitProgress("a member has joined at the new coordinator")
	tr.leave(1)
	tr.awaitProgress("the last early member has left")
	tr.requireProtocols(next)

	stopProducing()
	tr.await("the producer has stopped", book.sawAll)
	tr.leave(slices.Clone(tr.members)...)
	tr.requireCommitsKept()
}

func (tr *trial) names() []string { return slices.Sorted(maps.Keys(tr.groups)) }

func (tr *trial) join(id int) {
	tr.members = append(tr.members, id)
	for name, g := range tr.groups {
		g.host.join(member{name, id}, g.way(id))
	}
}

// leave waits until the coordinators list none but the remaining members.
func (tr *trial) leave(ids ...int) {
	tr.members = slices.DeleteFunc(tr.members, func(id int) bool { return slices.Contains(ids, id) })
	for name, g := range tr.groups {
		for _, id := range ids {
			g.host.leave(member{name, id})
		}
	}
	tr.await(fmt.Sprint("members ", ids, " are leaving"), func(group string) error {
		count, err := tr.countMembers(group)
		if err == nil && count != len(tr.members) {
			return fmt.Errorf("it has %d members, and not %d", count, len(tr.members))
		}
		return err
	})
}

func (tr *trial) countMembers(group string) (int, error) {
	if described, err := tr.admin.DescribeConsumerGroups(tr.t.Context(), group); err == nil && described.Error() == nil {
		return len(described[group].Members), nil
	}
	described, err := tr.admin.DescribeGroups(tr.t.Context(), group)
	return len(described[group].Members), errors.Join(err, described.Error())
}

// requireProtocols insists that each group has the protocol with which a certain member joined it.
func (tr *trial) requireProtocols(id int) {
	tr.await("looking at the protocols", func(group string) error {
		want := "classic"
		if tr.groups[group].way(id) == kip848 {
			want = "consumer"
		}
		listed, err := tr.admin.ListGroupsByType(tr.t.Context(), []string{want})
		if _, found := listed[group]; err == nil && !found {
			return fmt.Errorf("it is not among the %s groups", want)
		}
		return err
	})
}

// await waits until a check holds for each group. Whatever the ledger has found wrong ends the test.
func (tr *trial) await(when string, check func(group string) error) {
	tr.t.Helper()
	waiting := tr.names()
	procs.Eventually(tr.t, func() (all error) {
		require.NoError(tr.t, tr.ledger.firstFault(), when)
		waiting = slices.DeleteFunc(waiting, func(group string) bool {
			err := check(group)
			if err != nil {
				all = errors.Join(all, fmt.Errorf("%s: group %s: %w", when, group, err))
			}
			return err == nil
		})
		return all
	})
	tr.t.Log(when)
}

// awaitProgress waits until every member has committed records that are not yet written, and every
// partition but the resting ones has such a commit.
func (tr *trial) awaitProgress(when string) {
	tr.t.Helper()
	mark := tr.ledger.mark()
	tr.await(when, func(group string) error { return tr.ledger.committedPast(group, tr.members, mark) })
}

// killCoordinators kills and restarts one broker after another, until each group has lost its coordinator.
// Some partitions rest meanwhile, so that no later commit can stand in for one that was lost.
func (tr *trial) killCoordinators(justBefore func()) {
	for spared := tr.names(); len(spared) > 0; {
		tr.ledger.rest(true)
		tr.awaitProgress("some partitions rest")
		coordinators := tr.coordinators(offsetsTopic, spared...)
		victim := coordinators[spared[0]]
		spared = slices.DeleteFunc(spared, func(group string) bool { return coordinators[group] == victim })

		justBefore()
		victim.Kill()
		tr.requireCommitsKept()
		tr.ledger.rest(false)
		tr.awaitProgress(fmt.Sprintf("broker %d has been killed", victim.ID))
		victim.Start()
	}
	tr.AwaitHealthy()
}

// requireCommitsKept judges the first answer without an error that each group's coordinator gives.
func (tr *trial) requireCommitsKept() {
	tr.await("fetching the offsets", func(group string) error {
		acknowledged := tr.ledger.acknowledged(group)
		client := tr.client() // an older one would cling to a dead coordinator
		defer client.Close()
		fetched, err := kadm.NewClient(client).FetchOffsets(tr.t.Context(), group)
		if err = errors.Join(err, fetched.Error()); err != nil {
			return err
		}
		written := tr.ledger.mark().written
		for partition, least := range acknowledged {
			stored, _ := fetched.Lookup(trialTopic, int32(partition))
			require.GreaterOrEqual(tr.t, stored.At, least, "the offset of %s for partition %d", group, partition)
			require.LessOrEqual(tr.t, stored.At, written[partition], "the offset of %s for partition %d", group, partition)
		}
		return nil
	})
}
