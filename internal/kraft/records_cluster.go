package kraft

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"strconv"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/proto/metadatapb"
)

// Kafka keeps a node's endpoints, features and directories in another order in its snapshots than in its log.
// They are sorted here, so that an image does not depend on where its reading began.

func readEndpoints(f *fields) []*metadatapb.Endpoint {
	endpoints := list(f, func() *metadatapb.Endpoint {
		e := &metadatapb.Endpoint{Listener: f.text(), Host: f.text(), Port: int32(f.Uint16())}
		e.SecurityProtocol = nameOf(int(f.Int16()), "PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
		f.tags()
		return e
	})
	slices.SortFunc(endpoints, func(a, b *metadatapb.Endpoint) int { return cmp.Compare(a.Listener, b.Listener) })
	return endpoints
}

func readFeatureRanges(f *fields) []*metadatapb.FeatureRange {
	ranges := list(f, func() *metadatapb.FeatureRange {
		r := &metadatapb.FeatureRange{Name: f.text(), Min: int32(f.Int16()), Max: int32(f.Int16())}
		f.tags()
		return r
	})
	slices.SortFunc(ranges, func(a, b *metadatapb.FeatureRange) int { return cmp.Compare(a.Name, b.Name) })
	return ranges
}

func readDirectories(f *fields) [][]byte {
	ids := f.ids()
	slices.SortFunc(ids, bytes.Compare)
	return ids
}

// nameOf returns the name that a number stands for, or else the number.
func nameOf(number int, names ...string) string {
	if number < 0 || number >= len(names) {
		return strconv.Itoa(number)
	}
	return names[number]
}

func readRegisterBroker(f *fields) effect {
	r := &metadatapb.RegisterBroker{Id: f.Int32()}
	if f.version >= 2 {
		f.Bool() // whether it is migrating from ZooKeeper
	}
	r.Incarnation, r.Epoch, r.Endpoints, r.Features = f.id(), f.Int64(), readEndpoints(f), readFeatureRanges(f)
	r.Rack, r.Fenced = *cmp.Or(f.CompactNullableString(), new("")), f.Bool()
	r.ShuttingDown = f.version >= 1 && f.Bool()
	f.tags(func() { r.Directories = readDirectories(f) }, func() { f.ids() }) // the second is those that are cordoned
	return func(d *draft) error {
		return d.addNoted(&metadatapb.Record{Kind: &metadatapb.Record_RegisterBroker{RegisterBroker: r}}, "broker %d registered", r.Id)
	}
}

func readUnregisterBroker(f *fields) effect {
	r := &metadatapb.UnregisterBroker{Id: f.Int32(), Epoch: f.Int64()}
	f.tags()
	return func(d *draft) error {
		return d.addNoted(&metadatapb.Record{Kind: &metadatapb.Record_UnregisterBroker{UnregisterBroker: r}}, "broker %d unregistered", r.Id)
	}
}

func readFencing(fenced bool) func(*fields) effect {
	return func(f *fields) effect {
		r := &metadatapb.ChangeBroker{Id: f.Int32(), Epoch: f.Int64(), Fenced: &fenced}
		f.tags()
		return func(d *draft) error { return d.changeBroker(r) }
	}
}

func readBrokerChange(f *fields) effect {
	r := &metadatapb.ChangeBroker{Id: f.Int32(), Epoch: f.Int64()}
	var online, cordoned [][]byte
	switched := func(flag **bool) func() { // 1 sets it, -1 clears it, and 0 keeps it
		return func() {
			if change := f.Int8(); change != 0 {
				*flag = new(change > 0)
			}
		}
	}
	f.tags(switched(&r.Fenced), switched(&r.ShuttingDown), func() { online = readDirectories(f) }, func() { cordoned = f.ids() })
	return func(d *draft) error {
		if err := d.changeBroker(r); err != nil {
			return err
		}
		if cordoned != nil {
			d.contents.note("broker %d has %d log directories cordoned", r.Id, len(cordoned))
		}
		if len(online) == 0 {
			return nil
		}
		broker, _ := d.peek().Cluster().Broker(r.Id)
		record := broker.Record() // only a whole registration can set the directories
		record.GetRegisterBroker().Directories = online
		return d.addNoted(record, "broker %d has %d log directories online", r.Id, len(online))
	}
}

func (d *draft) changeBroker(r *metadatapb.ChangeBroker) error {
	if err := d.add(&metadatapb.Record{Kind: &metadatapb.Record_ChangeBroker{ChangeBroker: r}}); err != nil {
		return err
	}
	if r.GetShuttingDown() {
		d.contents.note("broker %d began a controlled shutdown", r.Id)
	}
	if r.GetFenced() {
		d.contents.note("broker %d fenced", r.Id)
	} else if r.Fenced != nil {
		d.contents.note("broker %d unfenced", r.Id)
	}
	return nil
}

func readRegisterController(f *fields) effect {
	r := &metadatapb.RegisterController{Id: f.Int32(), Incarnation: f.id()}
	f.Bool() // whether it is ready to migrate from ZooKeeper
	r.Endpoints, r.Features = readEndpoints(f), readFeatureRanges(f)
	f.tags()
	return func(d *draft) error {
		return d.addNoted(&metadatapb.Record{Kind: &metadatapb.Record_RegisterController{RegisterController: r}}, "controller %d registered", r.Id)
	}
}

func readUnregisterController(f *fields) effect {
	r := &metadatapb.UnregisterController{Id: f.Int32()}
	f.tags()
	return func(d *draft) error {
		return d.addNoted(&metadatapb.Record{Kind: &metadatapb.Record_UnregisterController{UnregisterController: r}}, "controller %d unregistered", r.Id)
	}
}

func readFeatureLevel(f *fields) effect {
	r := &metadatapb.FeatureLevel{Name: f.text(), Level: int32(f.Int16())}
	f.tags()
	return setFeature(r)
}

func setFeature(r *metadatapb.FeatureLevel) effect {
	return func(d *draft) error {
		if r.Name == image.MetadataVersion {
			return errors.New("the feature is balsa's own")
		}
		return d.addCounted(&metadatapb.Record{Kind: &metadatapb.Record_FeatureLevel{FeatureLevel: r}}, "feature level")
	}
}

func readProducerIDs(f *fields) effect {
	broker, _, next := f.Int32(), f.Int64(), f.Int64()
	f.tags()
	return func(d *draft) error {
		return d.addNoted(image.ProducerIDs{Next: next}.Record(), "producer ids given to broker %d", broker)
	}
}

func readMigrationState(f *fields) effect {
	state := nameOf(int(f.Int8()), "NONE", "PRE_MIGRATION", "MIGRATION", "POST_MIGRATION")
	f.tags()
	return func(d *draft) error {
		d.contents.note("ZooKeeper migration state set to %s", state)
		return nil
	}
}
