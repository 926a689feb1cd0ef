package oracle

import (
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// steps sends each request at its newest version.
func steps(requests ...kmsg.Request) (all []Step) {
	for _, request := range requests {
		all = append(all, newest(request))
	}
	return all
}

// joinsAtOnce is the last version of JoinGroup at which a member need not ask for its id first.
const joinsAtOnce = 3

var (
	nothing   = &scene{name: "nothing"}
	committed = nothing.then("a commit", newest(commitOffset("", -1, 0, 1)))
	joined    = nothing.then("a join", at(joinsAtOnce, join("")))
	synced    = joined.then("a sync", newest(syncGroup(member1, 1, given(member1, 0, 1, 2))))
	left      = synced.then("a leave", steps(commitOffset(member1, 1, 0), leave(member1))...)
	instanced = nothing.then("a static member's sync", steps(joinAs(instance, ""), syncGroup(member1, 1, given(member1, 0, 1, 2)))...)
	// Member a has all partitions, at epoch 2.
	subscribed = nothing.then("a subscription", newest(subscribe("a", orders)))
	abandoned  = subscribed.then("an ended subscription", newest(beat("a", -1)))
)

func groupAPIs() []api {
	everyPartition := strings.Fields("a b c d e é 😀 polygenelubricants") // whose hash is the least
	filter := func(states, types []string) kmsg.Request {
		return &kmsg.ListGroupsRequest{StatesFilter: states, TypesFilter: types}
	}
	return []api{{
		seeds: requests{"a group": nothing.with(findCoordinator(0, theGroup))},
		listed: requests{
			"groups": nothing.with(findCoordinator(0, everyPartition...)), "elsewhere": nothing.with(findCoordinator(0, elsewhere)),
			"transactions": nothing.with(findCoordinator(1, everyPartition...)),
		},
	}, {
		seeds: requests{"filtered": synced.with(filter([]string{"Stable"}, []string{"classic"}))},
		listed: requests{
			"simple": committed.with(filter(nil, nil)), "consumers": subscribed.with(filter(nil, nil)),
			"any case": subscribed.with(filter([]string{" sTABLE "}, []string{"CONSUMER"})),
		},
	}, {
		seeds: requests{"a static member": nothing.with(joinAs(instance, "")), "the leader": synced.with(join(member1))},
		listed: requests{
			"new": nothing.with(join("")), "elsewhere": sentElsewhere(join("")), "again": joined.with(join(member1)),
			"a stranger": synced.with(join(unknown)), "another protocol": synced.with(join("", speaking("sticky", orders))),
			"anew": left.with(join("")), "once more": left.with(join(member1)),
		},
		newest: requests{
			"a restart": instanced.with(joinAs(instance, "")), "fenced": instanced.with(joinAs(instance, unknown)),
			"without its instance": instanced.with(join(member1)), "over offsets": committed.with(joinAs(instance, "")),
			"over consumers": abandoned.with(joinAs(instance, "")), "a stranger to consumers": abandoned.with(join(unknown)),
			"other topics": synced.with(join(member1, speaking("range", pair))), "a stranger to offsets": committed.with(join(unknown)),
			"two protocols": synced.with(join(member1, speaking("sticky", orders), speaking("range", orders))),
		},
	}, {
		seeds: requests{"the leader": joined.with(syncGroup(member1, 1, given(member1, 0)))},
		listed: requests{
			"again": synced.with(syncGroup(member1, 1)), "elsewhere": sentElsewhere(syncGroup(member1, 1)),
			"too late": left.with(syncGroup(member1, 1)), "of no group": nothing.with(syncGroup(member1, 1)),
		},
		newest: requests{"of consumers": subscribed.with(syncGroup("a", 2)), "of no consumers": abandoned.with(syncGroup("a", 2))},
	}, {
		seeds: requests{"a member": synced.with(heartbeat(member1, 1))},
		listed: requests{
			"early": joined.with(heartbeat(member1, 1)), "too late": left.with(heartbeat(member1, 1)), "elsewhere": sentElsewhere(heartbeat(member1, 1)),
			"static": instanced.with(heartbeatAs(instance, member1, 1)), "fenced": instanced.with(heartbeatAs(instance, unknown, 1)),
		},
		newest: requests{"of consumers": subscribed.with(heartbeat("a", 2))},
	}, {
		seeds: requests{"a member": joined.with(leave(member1))},
		listed: requests{
			"with a stranger": synced.with(leave(unknown, member1)), "elsewhere": sentElsewhere(leave(member1)),
			"of no group": nothing.with(leave(member1)), "by its instance": instanced.with(leaveAs(instance, "")),
		},
		newest: requests{
			"fenced": instanced.with(leaveAs(instance, unknown)), "static": instanced.with(leaveAs(instance, member1)),
			"of consumers": subscribed.with(leave("a")), "again": left.with(leave(member1)),
		},
	}, {
		seeds: requests{"a group": instanced.with(describeGroups(theGroup))},
		listed: requests{
			"of consumers": subscribed.with(describeGroups(theGroup, unknown, elsewhere)), "simple": committed.with(describeGroups(theGroup)),
			"with operations": nothing.with(&kmsg.DescribeGroupsRequest{Groups: []string{unknown, elsewhere}, IncludeAuthorizedOperations: true}),
		},
	}, {
		seeds: requests{"simple": committed.with(deleteGroups(theGroup))},
		listed: requests{
			"in use": synced.with(deleteGroups(theGroup, unknown, elsewhere)), "of consumers": subscribed.with(deleteGroups(theGroup)),
			"left": left.with(deleteGroups(theGroup)), "abandoned": abandoned.with(deleteGroups(theGroup)),
		},
	}, {
		seeds: requests{"a join": nothing.with(subscribe("a", orders)), "a member": subscribed.with(owning("a", 2, 0, 1, 2))},
		listed: requests{
			"elsewhere": sentElsewhere(subscribe("a", orders)), "again": subscribed.with(subscribe("a", orders)),
			"over offsets": committed.with(subscribe("a", orders)), "over a classic group": left.with(subscribe("a", orders)),
			"of a classic group": synced.with(beat(member1, 1)), "too late": abandoned.with(beat("a", 2)), "a stranger leaves": subscribed.with(beat("b", -1)),
			"blank": nothing.with(subscribe(" ", orders)), "two topics": nothing.with(subscribe("a", orders, pair, unknown)),
			"a bad expression": nothing.with(changed(subscribe("a", orders), func(r *kmsg.ConsumerGroupHeartbeatRequest) { r.SubscribedTopicRegex = new("(") })),
		},
	}, {
		seeds: requests{"a group": subscribed.with(describeConsumers(theGroup))},
		listed: requests{
			"classic": synced.with(describeConsumers(theGroup, unknown, elsewhere)), "abandoned": abandoned.with(describeConsumers(theGroup)),
			"with operations": nothing.with(&kmsg.ConsumerGroupDescribeRequest{Groups: []string{unknown}, IncludeAuthorizedOperations: true}),
		},
	}}
}

func offsetAPIs() []api {
	noted := func(bytes int) kmsg.Request {
		return nothing.with(changed(commitOffset("", -1, 0, 1), func(r *kmsg.OffsetCommitRequest) {
			r.Topics[0].Partitions[0].Metadata = new(strings.Repeat("x", bytes))
		}))
	}
	return []api{{
		oldest: 2,
		seeds:  requests{"simple": nothing.with(commitOffset("", -1, 0))},
		listed: requests{
			"a member": synced.with(commitOffset(member1, 1, 0)), "a stale member": synced.with(commitOffset(member1, 0, 0)),
			"a stranger": synced.with(commitOffset(unknown, 1, 0)), "no member": synced.with(commitOffset("", -1, 0)),
			"early": joined.with(commitOffset(member1, 1, 0)), "of no group": nothing.with(commitOffset(member1, 1, 0)),
			"a consumer": subscribed.with(commitOffset("a", 2, 0)), "a stale consumer": subscribed.with(commitOffset("a", 1, 0)),
			"elsewhere": sentElsewhere(commitOffset("", -1, 0, 3)),
		},
		newest: requests{
			"the longest note": noted(4096), "too long a note": noted(4097), "some unknown": nothing.with(commitOffset("", -1, 3, 0)),
			"a consumer ahead": subscribed.with(commitOffset("a", 3, 0)), "no consumer": subscribed.with(commitOffset("", -1, 0)),
			"too late": left.with(commitOffset(member1, 1, 0)), "by a tool": left.with(commitOffset("", -1, 0)),
			"by a tool for consumers": abandoned.with(commitOffset("", -1, 0)), "static": instanced.with(commitOffset(member1, 1, 0)),
			"fenced": instanced.with(changed(commitOffset(unknown, 1, 0), func(r *kmsg.OffsetCommitRequest) { r.InstanceID = new(instance) })),
		},
	}, {
		oldest: 1,
		seeds:  requests{"some": committed.with(fetchOffsets(0, 2))},
		listed: requests{
			"a consumer": subscribed.with(fetchOffsetsAs("a", 2)), "a stale consumer": subscribed.with(fetchOffsetsAs("a", 1)),
			"a strange consumer": subscribed.with(fetchOffsetsAs("b", 2)), "a nameless consumer": subscribed.with(fetchOffsetsAs("", -1)),
			"elsewhere": nothing.with(changed(fetchOffsets(0), func(r *kmsg.OffsetFetchRequest) { r.Group, r.Groups[0].Group = elsewhere, elsewhere })),
			"pending":   offered.with(stable(fetchOffsets(0, 1))), "all pending": offered.with(stable(fetchOffsets())),
			"pending or not": offered.with(fetchOffsets(0, 1)),
		},
	}, {
		seeds: requests{"simple": committed.with(deleteOffset(orders, 0))},
		listed: requests{
			"in use": synced.with(deleteOffset(orders, 0)), "not in use": synced.with(deleteOffset(pair, 0)), "early": joined.with(deleteOffset(orders, 0)),
			"in use by consumers": subscribed.with(deleteOffset(orders, 0)), "not in use by consumers": subscribed.with(deleteOffset(pair, 0)),
			"left": left.with(deleteOffset(orders, 0)), "elsewhere": sentElsewhere(deleteOffset(orders, 0)), "pending": offered.with(deleteOffset(orders, 0)),
		},
	}}
}

func groupStories() []Case {
	second := newest(join(member2))
	worker := changed(join("", kmsg.JoinGroupRequestProtocol{Name: "range", Metadata: []byte{1}}), func(r *kmsg.JoinGroupRequest) { r.ProtocolType = "connect" })
	all := []Case{
		synced.story("a second member comes and goes", slices.Concat(
			steps(join("")), []Step{parked(second)},
			steps(heartbeat(member1, 1), commitOffset(member1, 1, 0), syncGroup(member1, 1), deleteOffset(orders, 0), join(member1)),
			[]Step{collected(second)},
			steps(heartbeat(member1, 1), heartbeat(member2, 2), commitOffset(member2, 2, 0), join(member2),
				syncGroup(member1, 2, given(member1, 0, 1), given(unknown, 2)), syncGroup(member2, 2), join(member2), commitOffset(member2, 2, 2),
				leave(member1), heartbeat(member2, 2), join(member2), syncGroup(member2, 3, given(member2, 0, 1, 2)), leave(member2), deleteGroups(theGroup)),
		)...),
		nothing.story("an id that is asked for and given back", steps(join(""), leave(member1), join(member1), join(""), deleteGroups(theGroup))...),
		nothing.story("workers that are no consumers", slices.Concat([]Step{at(joinsAtOnce, worker)},
			steps(deleteOffset(orders, 0), join(""), subscribe("a", orders), leave(member1), deleteOffset(orders, 0)))...),
		subscribed.story("a second consumer comes and goes", steps(
			owning("a", 2, 0, 1, 2), subscribe("b", orders), beat("a", 2), beat("b", 3), commitOffset("a", 2, 2), owning("a", 2, 0, 1, 2),
			owning("a", 2, 0, 1), owning("a", 2, 0, 1), commitOffset("a", 2, 0), commitOffset("a", 2, 2), fetchOffsetsAs("a", 2), beat("b", 3),
			owning("b", 3, 2), owning("a", 2, 0, 1, 2), beat("b", -1), beat("a", 3), beat("a", -1))...),
		synced.story("a rebalance is cut short", slices.Concat(
			steps(join(member1), join("")), []Step{parked(second)}, steps(syncGroup(member1, 2), leave(member1)), []Step{collected(second)})...),
		nothing.story("a consumer changes its topics", steps(
			changed(subscribe("a", orders), func(r *kmsg.ConsumerGroupHeartbeatRequest) { r.ServerAssignor = nil }), commitOffset("a", 2, 0),
			changed(beat("a", 2), func(r *kmsg.ConsumerGroupHeartbeatRequest) { r.SubscribedTopicNames = []string{pair} }),
			deleteOffset(orders, 0), commitOffset("a", 2, 1), owning("a", 2), commitOffset("a", 2, 1), beat("a", -1), subscribe("b", orders))...),
		nothing.story("a static consumer restarts", steps(
			static(subscribe("a", orders)), static(subscribe("b", orders)), static(beat("b", 2)), static(beat("a", -2)), commitOffset("a", 2, 0),
			static(subscribe("b", orders)), static(beat("a", 2)), commitOffset("b", 2, 0), static(beat("b", -1)))...),
		synced.story("a group changes its protocol and back", steps(
			subscribe("z", orders), heartbeat(member1, 1), commitOffset(member1, 1, 0), join(member1), syncGroup(member1, 2), beat("z", 2),
			heartbeat(member1, 2), beat("z", -1), heartbeat(member1, 2), join(member1))...),
	}
	for _, version := range []int16{5, 8, 9} {
		all = append(all, instanced.story(fmt.Sprint("a static leader restarts at version ", version), slices.Concat(
			[]Step{at(version, joinAs(instance, ""))},
			steps(heartbeatAs(instance, member1, 1), syncGroup(member2, 1), heartbeatAs(instance, member2, 1), heartbeat(member1, 1)))...))
	}
	return all
}
