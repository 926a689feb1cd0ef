package kraft

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/proto/metadatapb"
)

// These tests have the records and the versions that the fixtures lack.

func registration(version byte, id int) record {
	values := []any{id}
	if version >= 2 {
		values = append(values, true)
	}
	values = append(values, idOf("start"), int64(40),
		array(structure{"B", "host", int16(-1), int16(3), tagged{}}, structure{"A", "host", int16(9092), int16(1), tagged{}}),
		array(structure{"metadata.version", int16(1), int16(21), tagged{}}), nil, true)
	if version >= 1 {
		values = append(values, true)
	}
	tags := tagged{}
	if version >= 3 {
		tags[0] = array(idOf("y"), idOf("x"))
	}
	if version >= 4 {
		tags[1] = array(idOf("y"))
	}
	return metadata(0, version, append(values, tags)...)
}

func TestEveryVersionOfARegistration(t *testing.T) {
	for version := range byte(5) {
		want := image.Broker{
			ID: 4, Epoch: 40, Incarnation: idOf("start"), Fenced: true, ShuttingDown: version >= 1,
			Endpoints: []image.Endpoint{
				{Listener: "A", Host: "host", Port: 9092, SecurityProtocol: "SSL"},
				{Listener: "B", Host: "host", Port: 65535, SecurityProtocol: "SASL_SSL"},
			},
			Features: []image.FeatureRange{{Name: "metadata.version", Min: 1, Max: 21}},
		}
		if version >= 3 {
			want.Directories = []metadatapb.UUID{idOf("x"), idOf("y")}
		}
		got, _ := readLog(t, []record{registration(version, 4)}).requireClean(t).Image().Cluster().Broker(4)
		assert.Equal(t, want, got, "version %d", version)
	}
}

func TestChangesToNodes(t *testing.T) {
	r := readLog(t,
		[]record{registration(3, 4)},
		[]record{metadata(8, 0, 4, int64(40))},
		[]record{metadata(17, 3, 4, int64(40), tagged{2: array(idOf("y")), 3: array(idOf("x"), idOf("y"))})},
		[]record{metadata(7, 0, 4, int64(40))},
		[]record{metadata(27, 0, 9, idOf("start"), false, array(), array())},
		[]record{metadata(29, 0, 9)},
		[]record{control(kraftVoters, array(structure{9, idOf("x"), array(), int16(0), int16(1), tagged{}, tagged{}}), tagged{})},
	).requireClean(t)
	lostOne, _ := r.images[3].Cluster().Broker(4)
	assert.False(t, lostOne.Fenced)
	assert.Equal(t, []metadatapb.UUID{idOf("y")}, lostOne.Directories)
	assert.Equal(t, "broker 4 has 2 log directories cordoned, broker 4 has 1 log directories online", r.summaries[3])
	fenced, _ := r.images[4].Cluster().Broker(4)
	assert.True(t, fenced.Fenced)
	assert.Len(t, slices.Collect(r.images[5].Cluster().Controllers()), 1)
	assert.Empty(t, slices.Collect(r.images[6].Cluster().Controllers()))
	assert.Equal(t, "voters set to [9]", r.summaries[7])
}

func TestPartitionChangesRaiseEpochsAsKafkaDoes(t *testing.T) {
	change := func(tags tagged) []record { return []record{metadata(5, 2, 0, idOf("a"), tags)} }
	r := readLog(t, []record{newTopic("a"), newPartition("a", 0, tagged{0: int8(1)})},
		change(tagged{0: array(1), 1: -2, 2: nil, 5: int8(-1)}), change(tagged{1: 1, 5: int8(0)}), change(tagged{0: array(), 1: -1}),
	).requireClean(t)
	want := image.Partition{Leader: 1, LeaderEpoch: 7, PartitionEpoch: 10}
	want.Replicas, want.ISR, want.Recovering = image.BrokerListOf(1, 2), image.BrokerListOf(1), true
	assert.Equal(t, want, partitionOf(t, r.images[3], "a", 0), "defaults that are written out change nothing")
	want.LeaderEpoch, want.PartitionEpoch, want.Recovering = 8, 11, false
	assert.Equal(t, want, partitionOf(t, r.images[4], "a", 0), "the same leader, set again")
	want.Leader, want.LeaderEpoch, want.PartitionEpoch, want.ISR = -1, 9, 12, image.BrokerList{}
	assert.Equal(t, want, partitionOf(t, r.images[5], "a", 0))
}

func TestClearingEligibleLeadersTouchesOnlyThoseThatHaveSome(t *testing.T) {
	r := readLog(t, []record{
		newTopic("a"), newPartition("a", 0, tagged{1: array(3)}), newPartition("a", 1, nil),
		newTopic("b"), newPartition("b", 0, tagged{2: array(3)}),
	}, []record{metadata(28, 0, "a"), metadata(28, 0, "absent")}, []record{metadata(28, 0, "")}).requireClean(t)
	epochs := func(img *image.MetadataImage) []int32 {
		return []int32{partitionOf(t, img, "a", 0).PartitionEpoch, partitionOf(t, img, "a", 1).PartitionEpoch, partitionOf(t, img, "b", 0).PartitionEpoch}
	}
	assert.Equal(t, []int32{10, 9, 9}, epochs(r.images[7]))
	assert.Equal(t, []int32{10, 9, 10}, epochs(r.images[8]))
	assert.Equal(t, partitionOf(t, r.Image(), "a", 1).ReplicaSets, partitionOf(t, r.Image(), "b", 0).ReplicaSets)
}

func TestPartitionsMayComeInAnyOrder(t *testing.T) {
	records := []record{newTopic("a"), newPartition("a", 2, nil), newPartition("a", 0, nil), newPartition("a", 3, nil), newPartition("a", 1, nil)}
	assert.Equal(t, 4, readLog(t, records).requireClean(t).Image().Topics().PartitionCount())
	r := read(t, folderOf(t, map[string][]byte{snapshotAt(9): snapshotOf(9, records[:2], records[2:])}), newest)
	assert.Equal(t, 4, r.requireClean(t).Image().Topics().PartitionCount())
}

func TestWhichSettingsAreSecret(t *testing.T) {
	for key, secret := range map[string]bool{
		"listener.name.a.plain.sasl.jaas.config": true, "com.example.token": true, "log.retention.ms": false, "log.message.format.version": false,
	} {
		assert.Equal(t, secret, isSecret(image.ResourceBroker, key), key)
	}
	set := func(value string) []record { return []record{metadata(4, 0, int8(4), "1", "ssl.key.password", value)} }
	r := readLog(t, set("one"), set("two"), set("one")).requireClean(t)
	assert.NotEqual(t, r.images[1].Fingerprint(), r.images[2].Fingerprint())
	assert.Equal(t, r.images[1].Fingerprint(), r.images[3].Fingerprint())
}

func TestWhatIsNotUnderstoodIsCountedAndTheRestApplied(t *testing.T) {
	quota := func(kind string, name any) record {
		return metadata(14, 0, array(structure{kind, name, tagged{}}), "producer_byte_rate", 1.0, false)
	}
	r := readLog(t,
		[]record{metadata(99, 0), newTopic("a"), metadata(99, 3, "text")},
		[]record{metadata(2, 1, "b", idOf("b"))},
		[]record{metadata(2, 0, "c", idOf("c"), tagged{5: "news"})},
		[]record{metadata(2, 0, "d"), metadata(5, 0, 0, idOf("a"), tagged{1: int8(1)}), {value: []byte("hello")}},
		[]record{control(42)},
		[]record{newTopic("a"), newTopic("../x"), newPartition("a", 1, nil), quota("tenant", nil), quota("user", "")},
		[]record{metadata(12, 0, image.MetadataVersion, int16(0))},
	)
	assert.Equal(t, []string{"a", "c"}, topicsOf(r.Image()))
	assert.Equal(t, "topic a created, 2 unreadable records", r.summaries[3])
	want := []string{
		"records not applied, for type 99 is unknown to this release: 2, the first at offset 1",
		"records not applied, for version 1 of TopicRecord is unknown to this release: 1, the first at offset 4",
		"records applied without the tagged fields of TopicRecord that are unknown to this release: 1, the first at offset 5",
		"not laid out as a TopicRecord is: 1, the first at offset 6",
		"not laid out as a PartitionChangeRecord is: 1, the first at offset 7",
		"no metadata records: 1, the first at offset 8",
		"control type 42 at version 0 is unknown to this release: 1, the first at offset 9",
		"TopicRecord that does not fit the image: 2, the first at offset 10",
		"PartitionRecord that does not fit the image: 1, the first at offset 12",
		`ClientQuotaRecord that does not fit the image: 2, the first at offset 13 (a quota is for a "tenant"`,
		"FeatureLevelRecord that does not fit the image: 1, the first at offset 15",
	}
	require.Len(t, r.faults, len(want))
	for i, fault := range r.faults {
		assert.Contains(t, fault, want[i])
	}

	r = read(t, folderOf(t, map[string][]byte{snapshotAt(9): snapshotOf(9, []record{metadata(99, 0)})}), newest)
	assert.Equal(t, []string{"records not applied, for type 99 is unknown to this release: 1, the first in the snapshot at offset 9"}, r.faults)
}

func TestReportsAndSummariesAreBounded(t *testing.T) {
	var unknown, topics []record
	for i := range byte(50) {
		unknown, topics = append(unknown, metadata(50+i, 0)), append(topics, newTopic("t"+string('A'+i%26)+string('A'+i/26)))
	}
	r := readLog(t, unknown, topics)
	require.Len(t, r.faults, maxReasons+1)
	assert.Contains(t, r.faults[maxReasons], "yet other reasons: 30")
	assert.Contains(t, r.summaries[100], "topic tFA created, 44 more of the like")

	r = readLog(t, slices.Repeat([]record{begin, abort}, 50))
	require.Len(t, r.notices, maxAborted+1)
	assert.Equal(t, "further transactions that were aborted: 30", r.notices[maxAborted])
}
