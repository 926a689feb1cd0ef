package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/balsa/balsa/internal/report"
	"github.com/balsa/balsa/internal/table"
	"github.com/balsa/balsa/internal/topicname"
)

// stateOngoing is that of a transaction which is open, and whose outcome is not decided.
const stateOngoing = "Ongoing"

// transaction is how a transactional id stands with its coordinator.
type transaction struct {
	ID            string `json:"transactional_id"`
	State         string `json:"state"`
	ProducerID    int64  `json:"producer_id"`
	ProducerEpoch int16  `json:"producer_epoch"`
	Coordinator   int32  `json:"coordinator"`
	TimeoutMillis int32  `json:"timeout_ms"`
	// Began is nil unless a transaction is open.
	Began      *time.Time     `json:"began"`
	Partitions []report.Place `json:"partitions"`
}

func transactionFrom(d kadm.DescribedTransaction) transaction {
	t := transaction{d.TxnID, d.State, d.ProducerID, d.ProducerEpoch, d.Coordinator, d.TimeoutMillis, nil, report.PlacesOf(d.Topics)}
	if len(t.Partitions) > 0 && d.StartTimestamp >= 0 {
		t.Began = new(time.UnixMilli(d.StartTimestamp).UTC())
	}
	return t
}

func (t transaction) openFor() any {
	if t.Began == nil {
		return ""
	}
	return max(time.Since(*t.Began), 0).Round(time.Second)
}

func txnCommand() *cobra.Command {
	f := new(remoteFlags)
	command := group(&cobra.Command{
		Use:   "txn",
		Short: "List, describe and abort transactions",
		Example: `  balsa txn list
  balsa txn list --hanging
  balsa txn abort payments-1`,
	}, txnList(f), txnDescribe(f), txnAbort(f))
	f.addTo(command)
	return command
}

func txnList(f *remoteFlags) *cobra.Command {
	var hanging bool
	var topics []string
	command := &cobra.Command{
		Use:   "list",
		Short: "List the transactional ids, or the transactions that hang",
		Long: `List the transactional ids that the coordinators know. With --hanging, ask the partitions instead, and list
the transactions that are open there and that no coordinator will end.`,
		Example: `  balsa txn list
  balsa txn list --hanging --topic orders`,
		Args: arguments(0, 0),
		RunE: f.administer(func(a *admin, _ []string) error {
			if hanging {
				return a.listHanging(topics)
			} else if len(topics) > 0 {
				return usageError(a.command, errors.New("--topic goes with --hanging"))
			}
			all, incomplete := a.transactions(nil)
			if incomplete != nil {
				if incomplete = fmt.Errorf("transactions may be missing: %w", incomplete); len(all) == 0 {
					return incomplete
				}
			}
			if f.json {
				return errors.Join(printJSON(a.command.OutOrStdout(), all), incomplete)
			}
			t := table.New(a.command.OutOrStdout(), "ID", "STATE", "PRODUCER", "EPOCH", "OPEN FOR", "PARTITIONS")
			for _, txn := range all {
				t.Row(txn.ID, txn.State, txn.ProducerID, txn.ProducerEpoch, txn.openFor(), len(txn.Partitions))
			}
			return errors.Join(t.Flush(), incomplete)
		}),
	}
	command.Flags().BoolVar(&hanging, "hanging", false, "list the open transactions that no coordinator will end")
	addTopicFlag(command, &topics, "with --hanging, look only in this topic")
	return command
}

// transactions returns those of some producers, or with nil all. An error says that there may be others.
func (a *admin) transactions(producers []int64) ([]transaction, error) {
	before, incomplete := a.coordinatorTerms(topicname.Transactions)
	ctx, cancel := a.step()
	listed, err := a.kadm.ListTransactions(ctx, producers, nil)
	cancel()
	incomplete = cmp.Or(incomplete, a.brokers.explain("listing the transactions", err))
	if after, err := a.coordinatorTerms(topicname.Transactions); err != nil || !slices.Equal(before, after) {
		incomplete = cmp.Or(incomplete, err, errors.New("a coordinator has just moved; try again"))
	}
	all := []transaction{}
	for ids := range slices.Chunk(listed.TransactionalIDs(), adminPage) {
		ctx, cancel := a.step()
		described, err := a.kadm.DescribeTransactions(ctx, ids...)
		cancel()
		for _, d := range described.Sorted() {
			if d.Err == nil {
				all = append(all, transactionFrom(d))
			} else if !errors.Is(d.Err, kerr.TransactionalIDNotFound) {
				err = cmp.Or(err, d.Err)
			}
		}
		incomplete = cmp.Or(incomplete, a.brokers.explain("describing the transactions", err))
	}
	return all, incomplete
}

func (a *admin) transaction(id string) (transaction, error) {
	if id == "" {
		return transaction{}, errors.New("the transactional id is empty")
	}
	ctx, cancel := a.step()
	defer cancel()
	described, err := a.kadm.DescribeTransactions(ctx, id)
	if err = cmp.Or(err, described[id].Err); errors.Is(err, kerr.TransactionalIDNotFound) {
		return transaction{}, fmt.Errorf(`no coordinator knows the transactional id %q; "balsa txn list" shows those that are known`, id)
	}
	return transactionFrom(described[id]), a.brokers.explain(fmt.Sprintf("asking the coordinator of %q", id), err)
}

func txnDescribe(f *remoteFlags) *cobra.Command {
	return &cobra.Command{
		Use:     "describe ID",
		Short:   "Show a transactional id's producer, and the partitions of its open transaction",
		Example: `  balsa txn describe payments-1`,
		Args:    arguments(1, 1),
		RunE: f.administer(func(a *admin, args []string) error {
			txn, err := a.transaction(args[0])
			if err != nil {
				return err
			} else if f.json {
				return printJSON(a.command.OutOrStdout(), txn)
			}
			t := table.New(a.command.OutOrStdout())
			t.Row("Id", txn.ID)
			t.Row("State", txn.State)
			t.Row("Producer", txn.ProducerID)
			t.Row("Epoch", txn.ProducerEpoch)
			t.Row("Coordinator", txn.Coordinator)
			t.Row("Timeout", time.Duration(txn.TimeoutMillis)*time.Millisecond)
			t.Row("Open for", txn.openFor())
			t.Row("Partitions", placesText(txn.Partitions))
			return t.Flush()
		}),
	}
}
