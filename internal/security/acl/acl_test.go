package acl

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/proto/metadatapb"
)

// rule takes a name that ends in "..." for a prefix.
func rule(permission int32, principal string, op Operation, topic string) image.ACL {
	r := image.ACL{
		ID: metadatapb.NewUUID(), ResourceType: int32(KindTopic), ResourceName: topic, PatternType: Literal,
		Principal: principal, Host: Wildcard, Operation: int32(op), Permission: permission,
	}
	if prefix, isPrefix := strings.CutSuffix(topic, "..."); isPrefix {
		r.ResourceName, r.PatternType = prefix, Prefixed
	}
	return r
}

func imageOf(rules ...image.ACL) *image.MetadataImage {
	b := image.NewBuilder(image.Empty())
	for _, r := range rules {
		b.Put(r)
	}
	return b.Build(image.MetadataProvenance{})
}

const alice = "User:alice"

func accessOf(rules ...image.ACL) Access {
	return Policy{Enforce: true}.For(imageOf(rules...), alice, "10.0.0.7:5000")
}

func TestOnlyARuleThatAllowsImpliesOthers(t *testing.T) {
	orders := Topic("orders")
	for _, op := range []Operation{Read, Write, Delete, Alter} {
		assert.Equal(t, int32(1<<op|1<<Describe), accessOf(rule(Allow, alice, op, "orders")).Operations(orders))
		assert.True(t, accessOf(rule(Allow, alice, Describe, "orders"), rule(Deny, alice, op, "orders")).May(Describe, orders))
	}
	assert.Equal(t, int32(1<<AlterConfigs|1<<DescribeConfigs), accessOf(rule(Allow, alice, AlterConfigs, "*")).Operations(orders))
	assert.Zero(t, accessOf(rule(Allow, alice, All, "orders"), rule(Deny, Everyone, All, "o...")).Operations(orders))
}

func TestHostsAreComparedAsAddresses(t *testing.T) {
	for _, c := range []struct {
		host, address string
		want          bool
	}{
		{"10.0.0.7", "10.0.0.7:1", true}, {"10.0.0.7", "[::ffff:10.0.0.7]:1", true}, {"10.0.0.7", "10.0.0.70:1", false},
		{"0:0:0:0:0:0:0:1", "[::1]:1", true}, {"10.0.0.0/8", "10.9.9.9", true}, {"10.0.0.0/8", "11.0.0.1", false},
		{"fe80::/10", "[fe80::1%eth0]:1", true}, {"localhost", "127.0.0.1:1", false}, {"localhost", "", false}, {"*", "", true},
	} {
		r := rule(Allow, alice, Read, "t")
		r.Host = c.host
		assert.Equal(t, c.want, Policy{Enforce: true}.For(imageOf(r), alice, c.address).May(Read, Topic("t")), "%+v", c)
	}
}

func TestExplainNamesWhatDecides(t *testing.T) {
	img := imageOf(rule(Allow, alice, Read, "or..."), rule(Deny, Everyone, Read, "orders"))
	for _, c := range []struct {
		policy      Policy
		topic, want string
	}{
		{Policy{}, "orders", "true: authorizer.class.name is not set, so no rule counts"},
		{Policy{Enforce: true, SuperUsers: []string{alice}}, "orders", "true: the principal is in super.users"},
		{Policy{Enforce: true}, "orders", `false: by the rule DENY User:* READ on TOPIC "orders"`},
		{Policy{Enforce: true}, "origins", `true: by the rule ALLOW User:alice READ on TOPIC "or" as a prefix`},
		{Policy{Enforce: true, OpenWithoutRules: true}, "x", `true: no rule is about TOPIC "x", and allow.everyone.if.no.acl.found is true`},
	} {
		d, reason := c.policy.Explain(img, alice, "", Read, Topic(c.topic))
		assert.Equal(t, c.want, fmt.Sprint(d.Allowed, ": ", reason))
	}
}

func TestWritingToSomeTopic(t *testing.T) {
	assert.False(t, accessOf(rule(Allow, alice, Read, "a"), rule(Allow, "User:bob", Write, "a")).MayWriteSomeTopic())
	assert.False(t, accessOf(rule(Allow, alice, Write, "ab..."), rule(Deny, Everyone, All, "a...")).MayWriteSomeTopic())
	assert.True(t, accessOf(rule(Allow, alice, Write, "ab..."), rule(Deny, alice, Write, "ab")).MayWriteSomeTopic())
	assert.True(t, accessOf(rule(Allow, Everyone, All, "z")).MayWriteSomeTopic())
}

func covers(r image.ACL, name string) bool {
	if r.PatternType == Prefixed {
		return strings.HasPrefix(name, r.ResourceName)
	}
	return r.ResourceName == name || r.ResourceName == Wildcard
}

func TestTheIndexesAgreeWithLookingAtEveryRule(t *testing.T) {
	names := rapid.StringMatching(`[ab]{1,5}|\*`)
	rules := rapid.Custom(func(t *rapid.T) image.ACL {
		r := rule(rapid.Int32Range(Deny, Allow).Draw(t, "permission"), rapid.SampledFrom([]string{alice, alice + "2", Everyone}).Draw(t, "principal"),
			rapid.SampledFrom([]Operation{All, Read, Write}).Draw(t, "op"), names.Draw(t, "name"))
		r.PatternType, r.ResourceType = rapid.Int32Range(Literal, Prefixed).Draw(t, "pattern"), rapid.Int32Range(2, 3).Draw(t, "kind")
		return r
	})
	rapid.Check(t, func(t *rapid.T) {
		all, open := rapid.SliceOfN(rules, 0, 20).Draw(t, "rules"), rapid.Bool().Draw(t, "open")
		b := image.NewBuilder(imageOf(all...))
		for _, gone := range all[len(all)*3/4:] {
			b.Remove(image.ACL{ID: gone.ID})
		}
		all, img := all[:len(all)*3/4], b.Build(image.MetadataProvenance{})
		for _, name := range rapid.SliceOfN(names, 10, 10).Draw(t, "names") {
			about := slices.DeleteFunc(slices.Clone(all), func(r image.ACL) bool { return Kind(r.ResourceType) != KindTopic || !covers(r, name) })
			says := func(permission int32) bool {
				return slices.ContainsFunc(about, func(r image.ACL) bool {
					return r.Permission == permission && Operation(r.Operation) != Write && (r.Principal == alice || r.Principal == Everyone)
				})
			}
			access := Policy{Enforce: true, OpenWithoutRules: open}.For(img, alice, "")
			require.Equal(t, !says(Deny) && (says(Allow) || open && len(about) == 0), access.May(Read, Topic(name)), name)

			filter := &nodepb.AclFilter{ResourceType: int32(KindTopic), ResourceName: &name, PatternType: Match, Operation: Any, Permission: Any}
			require.ElementsMatch(t, about, slices.Collect(Find(img.ACLs(), filter, new(int))))
			filter.PatternType, filter.Principal = Literal, new(alice)
			require.ElementsMatch(t, slices.DeleteFunc(about, func(r image.ACL) bool {
				return r.PatternType != Literal || r.ResourceName != name || r.Principal != alice
			}),
				slices.Collect(Find(img.ACLs(), filter, new(int))))
		}
	})
}

func BenchmarkCheck(b *testing.B) {
	for name, nth := range map[string]func(int) image.ACL{
		"topics":     func(i int) image.ACL { return rule(Allow, alice, Read, fmt.Sprintf("team-%d.orders", i)) },
		"prefixes":   func(i int) image.ACL { return rule(Allow, alice, Read, fmt.Sprintf("team-%d....", i)) },
		"principals": func(i int) image.ACL { return rule(Allow, fmt.Sprint(alice, i), Read, "team-7.orders") },
	} {
		for _, count := range []int{100, 100_000} {
			b.Run(fmt.Sprint(name, "/", count), func(b *testing.B) {
				var rules []image.ACL
				for i := range count {
					rules = append(rules, nth(i))
				}
				access := accessOf(append(rules, rule(Allow, alice, Read, "team-7.orders"))...)
				for b.Loop() {
					if !access.Decide(Read, Topic("team-7.orders")).Allowed {
						b.Fatal("denied")
					}
				}
			})
		}
	}
}
