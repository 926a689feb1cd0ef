package txn

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
	"github.com/stretchr/testify/assert"

	"github.com/balsa/balsa/broker/internal/coordinator/machine"
	"github.com/balsa/balsa/broker/internal/coordinator/machinetest"
	"github.com/balsa/balsa/internal/config"
	"github.com/balsa/balsa/internal/coordination"
)

// The scripts are about one transactional id. A producer is ID/EPOCH, and v2 asks for the second protocol.
//
//	init [PRODUCER] [timeout=MS]     add, verify PRODUCER TOPIC:INDEX...     commit, abort PRODUCER [v2]
//	complete (the markers are written)     show     skip to=EPOCH     ids left=N (the broker's)
type bench struct {
	machinetest.Bench[*Machine]
	nextID, idsLeft int64
}

func TestScripts(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		b := &bench{}
		b.T, b.Do, b.Stepped = t, b.do, b.stepped
		b.New = func() *Machine {
			return New(Config{
				Transactions:  config.Transactions{MaxTimeout: 15 * time.Minute, IDExpiration: time.Hour},
				NewProducerID: b.newID, Logger: slog.New(slog.DiscardHandler),
			})
		}
		b.Lasting = func(m *Machine) string {
			if t := m.ids["t"]; t != nil {
				stored := *t
				stored.abortAt = time.Time{}
				return fmt.Sprintf("%+v", stored)
			}
			return ""
		}
		b.Run(path, func() { b.nextID, b.idsLeft = 0, 100 })
	})
}

func (b *bench) newID() (int64, bool) {
	if b.idsLeft == 0 {
		return 0, false
	}
	b.nextID, b.idsLeft = b.nextID+1, b.idsLeft-1
	return b.nextID, true
}

func (b *bench) stepped() {
	for _, e := range b.Machine.TakeEndings() {
		m := e.Marker
		b.Say("at %s, markers of %d/%d commit=%t bumped=%t to %v", b.Elapsed(), m.ProducerID, m.ProducerEpoch, m.Commit, m.Bumped, e.Partitions)
	}
}

func (b *bench) do(c machinetest.Command) {
	m, p := b.Machine, coordination.Producer{TransactionalID: "t", ID: -1, Epoch: -1, Bumps: c.Has("v2")}
	var partitions []coordination.Partition
	for _, word := range c.Words {
		if topic, index, found := strings.Cut(word, ":"); found {
			partitions = append(partitions, coordination.Partition{Topic: topic, Index: int32(index[0] - '0')})
		}
		if strings.Contains(word, "/") {
			_, err := fmt.Sscanf(word, "%d/%d", &p.ID, &p.Epoch)
			assert.NoError(b.T, err)
		}
	}
	tell := func(next coordination.Producer, err error) {
		if err != nil {
			b.Say("%s", machinetest.Code(err))
		} else {
			b.Say("%d/%d", next.ID, next.Epoch)
		}
	}
	switch c.Name {
	case "init":
		tell(m.Init(p, machine.Millis(int32(c.Number("timeout", 60_000)))))
	case "add", "verify":
		enlisted, err := m.Enlist(p, partitions, c.Name == "add")
		b.Say("%s %v", machinetest.Code(err), enlisted)
	case "commit", "abort":
		tell(m.End(p, c.Name == "commit"))
	case "complete":
		m.Complete("t")
	case "skip":
		m.ids["t"].epoch = int16(c.Number("to", 0))
		m.enter(m.ids["t"], empty)
	case "ids":
		b.idsLeft = int64(c.Number("left", 0))
	case "show":
		t, err := m.Describe("t")
		b.Say("%s %s %d/%d %v", machinetest.Code(err), t.State, t.ID, t.Epoch, t.Partitions)
	default:
		b.T.Fatalf("no command %q", c.Name)
	}
}

func TestARecordOfALaterFormatStopsTheLoad(t *testing.T) {
	record := (&transaction{id: "t"}).record()
	record.Value[1] = valueVersion + 1
	assert.ErrorIs(t, New(Config{}).Replay(record, -1), errUnknownFormat)
}
