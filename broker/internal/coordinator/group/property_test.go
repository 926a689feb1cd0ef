package group

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/balsa/balsa/internal/coordination"
	"github.com/balsa/balsa/internal/records"
)

// TestAnyRequestsKeepAGroupSound plays requests of both protocols in any order. The bench compares the machine with
// its log after each.
func TestAnyRequestsKeepAGroupSound(t *testing.T) {
	lines := []string{
		"join %s", "join %s v=9", "join %s topics=a,b owns=a:0", "sync %s x=a:0,a:1 y=a:1,a:2 s=b:0", "heartbeat %s", "leave %s", "restart %s",
		"beat %s", "beat %s", "beat %s owns=", "beat %s epoch=0 topics=a,b", "beat %s epoch=-1", "beat %s epoch=-2", "beat %s regex=b|a owns=",
		"beat %s id=x epoch=0", "beat %s assignor=range", "commit %s a:0=1", "commit %s a:0=2 txn=7", "marker 7 commit %s", "marker 7 abort %s",
		"wait 4s %s", "wait 31s %s", "wait 70m %s", "failover %s", "delete %s", "delete-offsets a:0 %s", "show %s",
	}
	rapid.Check(t, func(r *rapid.T) {
		b := newBench(t)
		b.reset()
		b.Begin()
		played := []string{"topic a 3", "topic b 2"}
		for range rapid.IntRange(1, 80).Draw(r, "steps") {
			played = append(played, fmt.Sprintf(rapid.SampledFrom(lines).Draw(r, "line"), rapid.SampledFrom([]string{"x", "y", "s"}).Draw(r, "who")))
		}
		defer func() {
			if t.Failed() {
				t.Log(strings.Join(played, "\n"))
			}
		}()
		for _, line := range played {
			b.Play(line)
			if g := b.Machine.groups["g"]; g != nil {
				checkSound(t, g)
			}
		}
		b.Play("marker 7 abort")
		b.Play("wait 3h")
		require.Empty(t, b.Machine.groups, "whatever nobody tends goes in the end")
	})
}

func checkSound(t *testing.T, g *group) {
	joined := 0
	for _, member := range g.classic.members {
		if member.joining != nil {
			joined++
		}
	}
	require.Equal(t, joined, g.classic.joined)
	require.True(t, joined == 0 || g.classic.state == preparing)
	if g.consumer == nil {
		return
	}
	held := map[records.Partition]bool{}
	for _, member := range g.consumer.members {
		for _, p := range slices.Concat(member.assigned.sorted(), member.revoking.sorted()) {
			require.False(t, held[p], "two members hold a partition")
			held[p] = true
		}
	}
}

func TestUniformAssignmentIsEvenAndMovesLittle(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		shares, alike := make([]*share, rapid.IntRange(1, 8).Draw(t, "members")), rapid.Bool().Draw(t, "alike")
		for i := range shares {
			shares[i] = &share{rank: i}
		}
		var divisions []*division
		var before [][]*share
		total := 0
		for range rapid.IntRange(1, 5).Draw(t, "topics") {
			d := &division{subscribers: shares, owners: make([]*share, rapid.IntRange(1, 12).Draw(t, "partitions"))}
			if !alike {
				d.subscribers = rapid.SliceOfNDistinct(rapid.SampledFrom(shares), 1, len(shares), rapid.ID).Draw(t, "subscribers")
			}
			for index := range d.owners {
				if owner := rapid.IntRange(-1, len(d.subscribers)-1).Draw(t, "owner"); owner >= 0 {
					d.give(index, d.subscribers[owner])
				}
			}
			divisions, before, total = append(divisions, d), append(before, slices.Clone(d.owners)), total+len(d.owners)
		}
		// The heaviest may keep one more than the rest.
		least := 0
		for i, s := range slices.SortedFunc(slices.Values(shares), func(a, b *share) int { return b.load - a.load }) {
			least += max(0, s.load-total/len(shares)-min(max(total%len(shares)-i, 0), 1))
		}

		assignUniformly(slices.Clone(divisions), len(shares))
		moved := 0
		for i, d := range divisions {
			for index, owner := range d.owners {
				require.Contains(t, d.subscribers, owner)
				for _, other := range d.subscribers {
					require.LessOrEqual(t, owner.load, other.load+1)
				}
				if was := before[i][index]; was != nil && was != owner {
					moved++
				}
			}
		}
		if alike {
			require.Equal(t, least, moved)
		}
	})
}

func TestAGroupHasOnlySoManyRegexesAndBytes(t *testing.T) {
	b := newBench(t)
	b.reset()
	b.settings.ConsumerMaxSize = 1 << 20
	b.Begin()
	join := func(id string, n int, regex string) (err error) {
		b.Step(func() {
			_, err = b.Machine.ConsumerHeartbeat(coordination.Client{}, &heartbeat{
				Group: id, MemberID: fmt.Sprint(n), SubscribedTopicRegex: &regex, Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
			})
		})
		return err
	}
	for n := range maxPatterns {
		require.NoError(t, join("g", n, fmt.Sprint(n)))
	}
	require.ErrorContains(t, join("g", -1, "other"), "different regular expressions")
	require.NoError(t, join("g", -1, "0"))

	long, members := strings.Repeat("g", 32_000), 0
	for members < 2000 && join(long, members, "") == nil {
		members++
	}
	require.InDelta(t, maxGroupBytes/len(long), members, 20)
}
