package image

import (
	"github.com/balsa/balsa/proto/metadatapb"
	"github.com/balsa/balsa/raftlog"
)

// Recovery describes the disaster recovery that began the present generation. Recoveries can be compared with ==.
type Recovery struct {
	ID metadatapb.UUID
	// Offset is where the generation begins.
	Offset int64
	// Source says in words where the metadata was taken from, and From is the position that it had there.
	Source string
	From   raftlog.Position
	// Latest is From, or the later position that a rejoining broker has known. LatestID is the ID of the recovery that
	// began its generation.
	Latest   raftlog.Position
	LatestID metadatapb.UUID
	// LeaderEpoch, BrokerEpoch and ProducerID are what the counters were lifted to. A broker that has seen as much
	// is beyond the margin.
	LeaderEpoch             int32
	BrokerEpoch, ProducerID int64
	// Awaited has the brokers that have yet to say what they hold. No broker may register until it is empty.
	Awaited BrokerList
	// Rejoined has those that have said so, and GivenUp those that an operator has chosen to do without.
	Rejoined, GivenUp BrokerList
	// Later has the brokers whose metadata is later than From, and that have logs which the recovered one lacks. Any
	// keeps the cluster closed until it is recovered again. With AllowOlder there are none, and those logs are set aside.
	Later      BrokerList
	AllowOlder bool
}

// Closed reports whether no broker may register yet.
func (r Recovery) Closed() bool { return r.Awaited.Len()+r.Later.Len() > 0 }

// Recovery returns the last recovery, unless the cluster is in its first generation.
func (c *ClusterImage) Recovery() (Recovery, bool) { return find(c.recovery, Recovery{}) }

// Record implements [Entity].
func (r Recovery) Record() *metadatapb.Record {
	return &metadatapb.Record{Kind: &metadatapb.Record_Recovery{Recovery: &metadatapb.Recovery{
		Id:               r.ID.Bytes(),
		Offset:           r.Offset,
		Source:           r.Source,
		FromGeneration:   r.From.Generation,
		FromOffset:       r.From.Offset,
		LatestGeneration: r.Latest.Generation,
		LatestOffset:     r.Latest.Offset,
		LatestId:         r.LatestID.Bytes(),
		LeaderEpoch:      r.LeaderEpoch,
		BrokerEpoch:      r.BrokerEpoch,
		ProducerId:       r.ProducerID,
		Awaited:          r.Awaited.Slice(),
		Rejoined:         r.Rejoined.Slice(),
		GivenUp:          r.GivenUp.Slice(),
		Later:            r.Later.Slice(),
		AllowOlder:       r.AllowOlder,
	}}}
}

func (r Recovery) hash() uint64 {
	return newDigest("recovery").id(r.ID).number(r.Offset).text(r.Source).
		number(int64(r.From.Generation)).number(r.From.Offset).number(int64(r.Latest.Generation)).number(r.Latest.Offset).id(r.LatestID).
		number(int64(r.LeaderEpoch)).number(r.BrokerEpoch).number(r.ProducerID).
		text(r.Awaited.packed).text(r.Rejoined.packed).text(r.GivenUp.packed).text(r.Later.packed).flag(r.AllowOlder).sum()
}

func (Recovery) compare(Recovery) int                       { return 0 }
func (r Recovery) putInto(m *MetadataImage, e edit)         { put(&m.cluster.recovery, e, r) }
func (r Recovery) removeFrom(m *MetadataImage, e edit) bool { return remove(&m.cluster.recovery, e, r) }
