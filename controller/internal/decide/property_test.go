package decide

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/proto/metadatapb"
)

func partitionsOf(img *image.MetadataImage) (all []partition) {
	for topic := range img.Topics().All() {
		for index, state := range topic.Partitions() {
			all = append(all, partition{state, topic, index})
		}
	}
	return all
}

func must(t testingT, holds bool, p partition, rule string) {
	if !holds {
		t.Helper()
		require.Failf(t, rule, "%s is %+v", p, p.Partition)
	}
}

// wantInvariants checks what holds after every operation, even in the middle of a run.
func wantInvariants(t testingT, img *image.MetadataImage) {
	t.Helper()
	for _, p := range partitionsOf(img) {
		members := slices.Concat(p.ISR.Slice(), p.ELR.Slice(), p.LastKnown.Slice())
		distinct := p.Replicas.Filter(func(id int32) bool { return slices.Contains(members, id) })
		must(t, distinct.Len() == len(members), p, "the sets hold replicas, and do not overlap")
		must(t, len(members) > 0, p, "there is a replica to recover from")
		must(t, p.ISR.Contains(p.Leader) || p.Leader == image.NoLeader && p.ISR.Len() == 0, p, "the ISR has the leader")
		must(t, p.ISR.Len() < img.MinISR(p.topic.Name(), p.Partition) || len(members) == p.ISR.Len(), p,
			"at min ISR the other sets are empty")
		must(t, !p.Recovering || p.ISR.Len() <= 1, p, "a recovering leader is alone")
	}
}

// wantSettled checks what holds once the reconciling is done.
func (c *cluster) wantSettled() {
	c.t.Helper()
	active := c.elector(c.img).active
	for _, p := range partitionsOf(c.img) {
		must(c.t, p.ISR.Filter(active) == p.ISR, p, "the ISR is active")
		must(c.t, p.Leader != image.NoLeader || p.ELR.Filter(active).Len() == 0, p, "an active eligible replica leads")
	}
	require.Empty(c.t, c.Reconcile(c.img, nil).Records)
}

// history is a random life of a cluster. It follows which replicas hold every committed record,
// from the rules of replication alone, to see that the controller trusts no others.
type history struct {
	*cluster
	complete map[partitionKey]image.BrokerList
}

// commit lets every high watermark move that may.
func (h *history) commit() {
	for _, p := range partitionsOf(h.img) {
		if _, known := h.complete[p.key()]; !known || p.ISR.Len() >= h.img.MinISR(p.topic.Name(), p.Partition) {
			h.complete[p.key()] = p.ISR
		}
	}
}

func (h *history) check(before *image.MetadataImage, out Outcome) {
	wantInvariants(h.t, h.img)
	registered := out.Records[len(out.Records)-1].GetRegisterBroker()
	lossy := 0
	for _, p := range partitionsOf(h.img) {
		old, existed := findPartition(before.Topics().ByID(p.topic.ID()), p.index)
		if !existed {
			continue
		}
		complete := h.complete[p.key()]
		if p.Leader != old.Leader && p.Leader != image.NoLeader {
			must(h.t, h.broker(p.Leader).Active(), p, "a new leader is active")
			admitted := out.Cause.GetKind() == metadatapb.CauseKind_CAUSE_KIND_ISR_CHANGE // which has ended a move
			if !old.ISR.Contains(p.Leader) && !old.ELR.Contains(p.Leader) && !admitted {
				must(h.t, p.Recovering, p, "a leader that may lack records is marked")
				complete = p.ISR
				lossy++
			}
		}
		if out.Cause.GetKind() == metadatapb.CauseKind_CAUSE_KIND_ISR_CHANGE { // a leader adds those that caught up
			was := complete
			complete = p.Replicas.Filter(func(id int32) bool { return was.Contains(id) || p.ISR.Contains(id) })
		}
		if registered != nil && strings.Contains(out.Cause.GetSummary(), "unclean restart") {
			complete = complete.Filter(func(id int32) bool { return id != registered.Id })
		}
		h.complete[p.key()] = complete
		must(h.t, p.ISR.Filter(complete.Contains) == p.ISR && p.ELR.Filter(complete.Contains) == p.ELR, p,
			"the ISR and the ELR hold every committed record")
	}
	require.Equal(h.t, lossy, out.Elections[BestLogElection]+out.Elections[UncleanElection])
	if !h.UncleanElection {
		require.Zero(h.t, out.Elections[UncleanElection])
	}
	h.commit()
}

const historyBrokers = 4

// event draws something that happens, and returns it so that it can happen to two clusters.
func event(t *rapid.T) func(*cluster) {
	id := rapid.Int32Range(1, historyBrokers).Draw(t, "broker")
	n := rapid.IntRange(0, 1<<historyBrokers-1).Draw(t, "number")
	events := map[string]func(*cluster){
		"fence": func(c *cluster) {
			if !c.broker(id).Fenced {
				c.step(c.Fence(c.img, c.broker(id), "test")) // what does not fit is left for later
			}
		},
		"heartbeat":       func(c *cluster) { c.step(c.Heartbeat(c.img, c.heartbeat(id))) },
		"shut down":       func(c *cluster) { c.shutDown(id) },
		"clean restart":   func(c *cluster) { c.restart(id, clean) },
		"unclean restart": func(c *cluster) { c.restart(id, unclean) },
		"crash and back":  func(c *cluster) { c.restart(id, unclean); c.unfence(id) },
		"wipe":            func(c *cluster) { c.wipe(id) },
		"unregister":      func(c *cluster) { c.unregister(id); c.register(c.registration(id, unclean)) },
		"reconcile":       func(c *cluster) { c.apply(c.TakeOver(c.img, "", 2)); c.wantSettled() },
		"preferred":       func(c *cluster) { c.elect(&nodepb.ElectLeadersRequest{All: true}) },
		"min ISR": func(c *cluster) {
			resources := []image.ConfigResource{image.ClusterResource(), image.TopicResource("t3")}
			_ = c.alter(resources[n%2], change(configSet, minISRKey, strconv.Itoa(int(id)))) // may be too large
		},
		"propose": func(c *cluster) {
			for _, p := range partitionsOf(c.img) {
				if p.Leader == id {
					isr := p.Replicas.Filter(func(r int32) bool { return r == id || n&(1<<(r-1)) != 0 })
					c.propose(id, c.proposal(p, isr.Slice()...))
				}
			}
		},
		"withdraw": func(c *cluster) {
			for _, p := range partitionsOf(c.img) {
				log := logOf(p, 0, 0)
				log.Withdraw, log.Damaged = true, n%2 == 0
				c.report(id, log)
			}
		},
		"reassign": func(c *cluster) {
			target := slices.DeleteFunc([]int32{id, id%4 + 1, (id+1)%4 + 1, (id+2)%4 + 1}, func(r int32) bool { return n&(1<<(r-1)) == 0 })
			for _, p := range partitionsOf(c.img) {
				_ = c.reassign(&nodepb.Reassignment{Topic: p.topic.Name(), Partition: p.index, Replicas: target, Cancel: n%5 == 0}) // may be refused
			}
		},
		"balance": func(c *cluster) { c.step(c.BalanceLeaders(c.img)) },
		"report":  func(c *cluster) { c.reportAll(id, int64(n)) },
	}
	return events[rapid.SampledFrom(slices.Sorted(maps.Keys(events))).Draw(t, "event")]
}

func (c *cluster) reportAll(id int32, endOffset int64) {
	var logs []*nodepb.LogReport
	for _, p := range partitionsOf(c.img) {
		logs = append(logs, logOf(p, 0, endOffset))
	}
	c.report(id, logs...)
}

func TestRandomHistories(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		maxBytes := rapid.SampledFrom([]int{400, 1 << 20}).Draw(t, "batch bytes")
		lossAllowed := rapid.IntRange(0, 3).Draw(t, "unclean") == 3
		start := func() *cluster {
			c := newCluster(t, historyBrokers)
			c.create(automatic("t1", 2, 1), automatic("t2", 4, 2), automatic("t3", 4, 3), automatic("t4", 2, 4))
			c.MaxBytes, c.UncleanElection = maxBytes, lossAllowed
			return c
		}
		h, twin := &history{start(), map[partitionKey]image.BrokerList{}}, start()
		h.commit()
		h.afterStep = h.check
		for range 60 {
			happen := event(t)
			happen(h.cluster)
			happen(twin)
		}
		require.True(t, slices.EqualFunc(h.log, twin.log, func(a, b Outcome) bool {
			return proto.Equal(&metadatapb.Operation{Cause: a.Cause, Records: a.Records},
				&metadatapb.Operation{Cause: b.Cause, Records: b.Records})
		}), "the same events give the same log")

		// Once every broker is back, every partition recovers without an operator.
		for id := int32(1); id <= historyBrokers; id++ {
			if !h.broker(id).Active() {
				h.restart(id, clean)
				h.unfence(id)
			}
		}
		h.apply(h.TakeOver(h.img, "", 3))
		for id := int32(1); id <= historyBrokers; id++ {
			h.reportAll(id, 0)
		}
		h.wantSettled()
		for _, p := range partitionsOf(h.img) {
			must(t, p.Leader != image.NoLeader, p, "it has recovered")
		}
		require.Zero(t, h.Reports.Len())
	})
}
