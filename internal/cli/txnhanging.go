package cli

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/balsa/balsa/internal/report"
	"github.com/balsa/balsa/internal/table"
)

// openTransaction is one as a partition knows it.
type openTransaction struct {
	report.Place
	ProducerID    int64     `json:"producer_id"`
	ProducerEpoch int16     `json:"producer_epoch"`
	StartOffset   int64     `json:"start_offset"`
	LastWrite     time.Time `json:"last_write"`

	coordinatorEpoch int32
	// owner is the transactional id whose coordinator will end it, or "".
	owner string
}

// transactionKey tells open transactions apart.
type transactionKey struct {
	report.Place
	startOffset int64
}

func (t openTransaction) key() transactionKey { return transactionKey{t.Place, t.StartOffset} }

// openTransactions asks the leaders of some partitions, and fails unless all answer.
func (a *admin) openTransactions(places []report.Place) (open []openTransaction, _ error) {
	for page := range slices.Chunk(places, adminPage) {
		ctx, cancel := a.step()
		described, err := a.kadm.DescribeProducers(ctx, setOf(page))
		cancel()
		for _, p := range described.SortedPartitions() {
			err = cmp.Or(err, p.Err)
			p.ActiveProducers.Each(func(d kadm.DescribedProducer) {
				if d.CurrentTxnStartOffset >= 0 {
					open = append(open, openTransaction{
						Place: report.Place{Topic: d.Topic, Partition: d.Partition}, ProducerID: d.ProducerID, ProducerEpoch: d.ProducerEpoch,
						StartOffset: d.CurrentTxnStartOffset, LastWrite: time.UnixMilli(d.LastTimestamp).UTC(), coordinatorEpoch: d.CoordinatorEpoch,
					})
				}
			})
		}
		if err != nil {
			return nil, a.brokers.explain("asking the leaders for their open transactions", err)
		}
	}
	slices.SortFunc(open, func(a, b openTransaction) int {
		return cmp.Or(a.Compare(b.Place), cmp.Compare(a.StartOffset, b.StartOffset))
	})
	return open, nil
}

// withOwners returns those that are still open, each with its owner if it has one. A coordinator has a partition from
// before the first write until after the marker. So one that is open both before and after the coordinators deny it hangs.
func (a *admin) withOwners(open []openTransaction) ([]openTransaction, error) {
	if len(open) == 0 {
		return nil, nil
	}
	var producers []int64
	var places []report.Place
	for _, t := range open {
		producers, places = append(producers, t.ProducerID), append(places, t.Place)
	}
	known, err := a.transactions(slices.Compact(slices.Sorted(slices.Values(producers))))
	if err != nil {
		return nil, fmt.Errorf("not every coordinator could be asked: %w", err)
	}
	byProducer, owners := map[int64]transaction{}, map[transactionKey]string{}
	for _, t := range known {
		byProducer[t.ProducerID] = t
	}
	for _, t := range open {
		owner := byProducer[t.ProducerID]
		if _, owned := slices.BinarySearchFunc(owner.Partitions, t.Place, report.Place.Compare); !owned {
			owner.ID = ""
		}
		owners[t.key()] = owner.ID
	}
	now, err := a.openTransactions(slices.Compact(places))
	var still []openTransaction
	for _, t := range now {
		if owner, seen := owners[t.key()]; seen {
			t.owner = owner
			still = append(still, t)
		}
	}
	return still, err
}

// findHanging looks in some partitions, or with none in all.
func (a *admin) findHanging(places []report.Place) ([]openTransaction, error) {
	if len(places) == 0 {
		ctx, cancel := a.step()
		defer cancel()
		metadata, err := a.kadm.Metadata(ctx)
		if err != nil {
			return nil, a.brokers.explain("listing the topics", err)
		}
		places = report.PlacesOf(metadata.Topics.TopicsSet())
	}
	open, err := a.openTransactions(places)
	if err == nil {
		open, err = a.withOwners(open)
	}
	return slices.DeleteFunc(open, func(t openTransaction) bool { return t.owner != "" }), err
}

func (a *admin) listHanging(topics []string) error {
	places, err := a.choosePlaces(topics)
	if err != nil {
		return err
	}
	hanging, err := a.findHanging(places)
	switch {
	case err != nil:
		return err
	case a.flags.json:
		return printJSON(a.command.OutOrStdout(), append([]openTransaction{}, hanging...))
	case len(hanging) == 0:
		return say(a.command, "No transaction hangs.")
	}
	t := table.New(a.command.OutOrStdout(), "TOPIC", "PARTITION", "PRODUCER", "EPOCH", "START", "LAST WRITE")
	for _, h := range hanging {
		t.Row(h.Topic, h.Partition, h.ProducerID, h.ProducerEpoch, h.StartOffset, h.LastWrite.Format(time.RFC3339))
	}
	first := hanging[0]
	return flushWithNotes(t, []string{fmt.Sprintf("To end the first: balsa txn abort --topic %s --producer %d", placesText([]report.Place{first.Place}), first.ProducerID)})
}
