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
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/report"
	"github.com/balsa/balsa/internal/table"
)

// secondLook is the pause before the coordinators are asked again about a transaction that none knows. A broker that
// has only just become its coordinator may not have heard so the first time.
const secondLook = 500 * time.Millisecond

type abortFlags struct {
	topics   []string
	producer int64
	dryRun   bool
}

func txnAbort(remote *remoteFlags) *cobra.Command {
	f := new(abortFlags)
	command := &cobra.Command{
		Use:   "abort {ID | --topic TOPIC[:N,N] --producer N}",
		Short: "Abort an open transaction",
		Long: `Given a transactional id, have its coordinator abort the open transaction in all its partitions. That fences
the producer, which fails until it is started again.

Given --topic and --producer, write an abort marker for a transaction that hangs there, as "balsa txn list --hanging"
shows it. This is refused if a coordinator owns the transaction, or not all of them can be asked.`,
		Example: `  balsa txn abort payments-1
  balsa txn abort --topic orders:2 --producer 4001 --dry-run`,
		Args: func(command *cobra.Command, args []string) error {
			if (len(args) > 0) == (len(f.topics) > 0) {
				return usageError(command, errors.New("abort takes either a transactional id, or --topic and --producer"))
			}
			return arguments(0, 1)(command, args)
		},
		RunE: remote.administer(func(a *admin, args []string) error {
			if len(args) == 0 {
				return f.abortHanging(a)
			}
			return f.abortOwned(a, args[0])
		}),
	}
	addTopicFlag(command, &f.topics, "where the transaction hangs")
	command.Flags().Int64Var(&f.producer, "producer", 0, "the `ID` of the producer whose transaction hangs")
	command.Flags().BoolVar(&f.dryRun, "dry-run", false, "show what would be aborted, and change nothing")
	command.MarkFlagsRequiredTogether("topic", "producer")
	return command
}

func (f *abortFlags) abortOwned(a *admin, id string) error {
	t, err := a.transaction(id)
	if err != nil {
		return err
	} else if t.State != stateOngoing {
		return fmt.Errorf(`%q has no transaction that can be aborted: its state is %s; "balsa txn list --hanging" finds those that a coordinator has lost`, id, t.State)
	}
	if !f.dryRun {
		if err := a.fence(t); err != nil {
			return err
		}
	}
	return f.report(a, &id, t.ProducerID, t.Partitions)
}

// fence has the coordinator abort a transaction, and waits for the markers. It does so as a new producer of the id
// would: one that named the old epoch would leave that epoch's holder free to go on.
func (a *admin) fence(t transaction) error {
	ctx, cancel := a.step()
	defer cancel()
	request := kmsg.NewPtrInitProducerIDRequest()
	request.TransactionalID, request.TransactionTimeoutMillis = &t.ID, t.TimeoutMillis
	for {
		response, err := request.RequestWith(ctx, a.brokers)
		if err == nil {
			err = kerr.ErrorForCode(response.ErrorCode)
		}
		if !errors.Is(err, kerr.ConcurrentTransactions) {
			return a.brokers.explain(fmt.Sprintf("aborting the transaction of %q", t.ID), err)
		}
		if notify.Sleep(ctx, retryPause, nil) != nil {
			return fmt.Errorf(`the transaction of %q is being ended, but not every partition has its marker yet; see "balsa txn describe" and "balsa doctor"`, t.ID)
		}
	}
}

func (f *abortFlags) abortHanging(a *admin) error {
	places, err := a.choosePlaces(f.topics)
	if err != nil {
		return err
	}
	open, err := a.openTransactions(places)
	open = slices.DeleteFunc(open, func(t openTransaction) bool { return t.ProducerID != f.producer })
	for _, pause := range []time.Duration{0, secondLook} {
		if err = cmp.Or(err, notify.Sleep(a.command.Context(), pause, nil)); err == nil {
			open, err = a.withOwners(open)
		}
		switch i := slices.IndexFunc(open, func(t openTransaction) bool { return t.owner != "" }); {
		case err != nil:
			return err
		case len(open) == 0:
			return fmt.Errorf(`producer %d has no open transaction there; "balsa txn list --hanging" shows those that hang`, f.producer)
		case i >= 0:
			return fmt.Errorf(`the transaction in %s does not hang: the coordinator of %q owns it, and may yet commit it; give that id to "balsa txn abort"`,
				open[i].Place, open[i].owner)
		}
	}
	places = nil
	for _, t := range open {
		if places = append(places, t.Place); !f.dryRun {
			if err := a.writeAbortMarker(t); err != nil {
				return err
			}
		}
	}
	return f.report(a, nil, f.producer, places)
}

func (a *admin) writeAbortMarker(t openTransaction) error {
	ctx, cancel := a.step()
	defer cancel()
	results, err := a.kadm.WriteTxnMarkers(ctx, kadm.TxnMarkers{
		ProducerID: t.ProducerID, ProducerEpoch: t.ProducerEpoch, CoordinatorEpoch: max(t.coordinatorEpoch, 0), Topics: setOf([]report.Place{t.Place}),
	})
	results.EachPartition(func(p kadm.TxnMarkersPartitionResponse) { err = cmp.Or(err, p.Err) })
	return a.brokers.explain("writing the marker to "+t.String(), err)
}

// report takes no id for a transaction that hung.
func (f *abortFlags) report(a *admin, id *string, producer int64, places []report.Place) error {
	switch where := table.Text(placesText(places)); {
	case a.flags.json:
		return printJSON(a.command.OutOrStdout(), map[string]any{"dry_run": f.dryRun, "transactional_id": id, "producer_id": producer, "partitions": places})
	case f.dryRun:
		return say(a.command, "Would abort the transaction of producer %d in %s.\nThis was a dry run, and nothing has changed.", producer, where)
	case id != nil:
		return say(a.command, "Aborted the transaction of %s in %s, and fenced its producer.", table.Text(*id), where)
	default:
		return say(a.command, "Aborted the transaction of producer %d in %s.", producer, where)
	}
}
