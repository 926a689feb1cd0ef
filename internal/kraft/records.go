package kraft

import (
	"encoding/binary"
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/balsa/balsa/proto/metadatapb"
)

// effect is what a record does. An error means that it does not fit, and has done nothing.
type effect func(*draft) error

// The types of record that the replay itself looks out for.
const (
	partitionRecord  = 3
	beginTransaction = 23
	endTransaction   = 24
	abortTransaction = 25
)

// layouts has every type of metadata record up to Kafka 4.4, by its number. The fields are those of
// common/metadata/*.json in Kafka's kafka-metadata jar.
var layouts = map[uint32]struct {
	name       string
	maxVersion uint32
	read       func(*fields) effect
}{
	0:                {"RegisterBrokerRecord", 4, readRegisterBroker},
	1:                {"UnregisterBrokerRecord", 0, readUnregisterBroker},
	2:                {"TopicRecord", 0, readTopic},
	partitionRecord:  {"PartitionRecord", 2, readPartition},
	4:                {"ConfigRecord", 0, readConfig},
	5:                {"PartitionChangeRecord", 2, readPartitionChange},
	7:                {"FenceBrokerRecord", 0, readFencing(true)},
	8:                {"UnfenceBrokerRecord", 0, readFencing(false)},
	9:                {"RemoveTopicRecord", 0, readRemoveTopic},
	10:               {"DelegationTokenRecord", 0, readToken},
	11:               {"UserScramCredentialRecord", 0, readCredential},
	12:               {"FeatureLevelRecord", 0, readFeatureLevel},
	14:               {"ClientQuotaRecord", 0, readQuota},
	15:               {"ProducerIdsRecord", 0, readProducerIDs},
	17:               {"BrokerRegistrationChangeRecord", 3, readBrokerChange},
	18:               {"AccessControlEntryRecord", 0, readACL},
	19:               {"RemoveAccessControlEntryRecord", 0, readRemoveACL},
	20:               {"NoOpRecord", 0, readNothing},
	21:               {"ZkMigrationStateRecord", 0, readMigrationState},
	22:               {"RemoveUserScramCredentialRecord", 0, readRemoveCredential},
	beginTransaction: {"BeginTransactionRecord", 0, readLabel},
	endTransaction:   {"EndTransactionRecord", 0, readNothing},
	abortTransaction: {"AbortTransactionRecord", 0, readLabel},
	26:               {"RemoveDelegationTokenRecord", 0, readRemoveToken},
	27:               {"RegisterControllerRecord", 0, readRegisterController},
	28:               {"ClearElrRecord", 0, readClearELR},
	29:               {"UnregisterControllerRecord", 0, readUnregisterController},
}

// decoded is a record that has been understood.
type decoded struct {
	// kind is the type of a metadata record, and -1 for a control record.
	kind   int64
	name   string
	effect effect
}

// decode reads a record. What it does not understand, it counts.
func decode(r record, where place, skipped *tally) (d decoded, understood bool) {
	if r.control {
		return decodeControl(r, where, skipped)
	}
	f := &fields{Reader: kbin.Reader{Src: r.value}}
	frame, kind, version := f.Uvarint(), f.Uvarint(), f.Uvarint()
	switch layout, known := layouts[kind]; {
	case !f.Ok() || frame != 1:
		skipped.add("not applied, for they are no metadata records", where, nil)
	case !known:
		skipped.add(fmt.Sprintf("not applied, for type %d is unknown to this release", kind), where, nil)
	case version > layout.maxVersion:
		skipped.add(fmt.Sprintf("not applied, for version %d of %s is unknown to this release", version, layout.name), where, nil)
	default:
		f.version = int(version)
		d = decoded{int64(kind), layout.name, layout.read(f)}
		if understood = f.whole(); !understood {
			skipped.add("not applied, for they are not laid out as a "+layout.name+" is", where, nil)
		} else if f.unknownTags > 0 {
			skipped.add("applied without the tagged fields of "+layout.name+" that are unknown to this release", where, nil)
		}
	}
	return d, understood
}

func readNothing(f *fields) effect {
	f.tags()
	return func(*draft) error { return nil }
}

// readLabel reads a transaction's name, or the reason why it was aborted.
func readLabel(f *fields) effect {
	var label *string
	f.tags(func() { label = f.CompactNullableString() })
	return func(d *draft) error {
		if label != nil {
			d.label = *label
		}
		return nil
	}
}

// The types of control record, which Raft writes for itself.
const (
	notControl     = -1
	leaderChange   = 2
	snapshotHeader = 3
	snapshotFooter = 4
	kraftVersion   = 5
	kraftVoters    = 6
)

func (r record) controlType() int {
	if !r.control || len(r.key) != 4 { // a version, and the type
		return notControl
	}
	return int(binary.BigEndian.Uint16(r.key[2:]))
}

// controlBody returns what follows the version with which every control record begins.
func (r record) controlBody() *fields {
	f := &fields{Reader: kbin.Reader{Src: r.value}}
	f.version = int(f.Int16())
	return f
}

func decodeControl(r record, where place, skipped *tally) (decoded, bool) {
	f, d := r.controlBody(), decoded{kind: -1, name: "control record"}
	switch kind := r.controlType(); {
	case kind == leaderChange && f.version <= 1:
		leader := f.Int32() // who voted for it follows
		d.effect = func(d *draft) error {
			d.elected = &leader
			d.contents.note("controller %d became the leader", leader)
			return nil
		}
	case kind == kraftVersion && f.version == 0: // which Kafka's admin API shows as a feature
		d.effect = setFeature(&metadatapb.FeatureLevel{Name: "kraft.version", Level: int32(f.Int16())})
	case kind == kraftVoters && f.version == 0:
		voters := list(f, func() int32 { return readVoter(f) })
		d.effect = func(d *draft) error {
			d.contents.note("voters set to %v", voters)
			return nil
		}
	default:
		skipped.add(fmt.Sprintf("not applied, for control type %d at version %d is unknown to this release", kind, f.version), where, nil)
		return d, false
	}
	if !f.Ok() {
		skipped.add("not applied, for they are not laid out as their type of control record is", where, nil)
	}
	return d, f.Ok()
}

func readVoter(f *fields) (id int32) {
	id, _ = f.Int32(), f.id()
	list(f, func() (endpoint struct{}) {
		_, _, _ = f.text(), f.text(), f.Uint16()
		f.tags()
		return endpoint
	})
	_, _ = f.Int16(), f.Int16() // the levels of kraft.version that it supports
	f.tags()
	f.tags()
	return id
}
