package clients

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/balsa/balsa/test/faults/history"
)

// firstProtocol has a client speak the first version of transactions. There an EndTxn that is sent twice can end the
// next transaction, on any server, so this client repeats no request, and starts again after each error.
func firstProtocol() []kgo.Opt {
	versions := kversion.Tip()
	for key, version := range map[kmsg.Key]int16{kmsg.Produce: 9, kmsg.EndTxn: 3, kmsg.AddPartitionsToTxn: 3} {
		versions.SetMaxKeyVersion(key.Int16(), version)
	}
	return []kgo.Opt{kgo.MaxVersions(versions), kgo.RetryTimeout(time.Nanosecond)}
}

// open records a transaction. Until its commit is asked for, it has failed.
func (w *worker) open() *history.Transaction {
	now := w.Recorder.Now()
	transaction := &history.Transaction{Span: history.Span{Began: now, Ended: now}, ID: w.next(), Outcome: history.Failed}
	w.Recorder.With(func(h *history.History) { h.Transactions = append(h.Transactions, transaction) })
	return transaction
}

// sendAll waits until the sends are acknowledged, or ctx ends.
func (w *worker) sendAll(ctx context.Context, client *kgo.Client, transaction *history.Transaction, sends []*history.Send) error {
	outcomes := make(chan error, len(sends))
	for _, send := range sends {
		send.Transaction = transaction.ID
		w.send(ctx, client, send, func(err error) { outcomes <- err })
	}
	for range sends {
		select {
		case err := <-outcomes:
			if err != nil {
				return err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// conclude ends a transaction with a function that says whether it committed.
func (w *worker) conclude(transaction *history.Transaction, commit bool, end func() (bool, error)) error {
	began := w.Recorder.Now()
	committed, err := end()
	outcome := history.Failed
	if commit && err != nil {
		outcome = history.Unknown
	} else if committed {
		outcome = history.Done
	}
	w.Recorder.With(func(*history.History) {
		transaction.Span, transaction.Outcome, transaction.Error = history.Span{Began: began, Ended: w.Recorder.Now()}, outcome, text(err)
	})
	return err
}

// transact runs transactions that read the ledger before and after they write to it, and aborts one in four.
func (w *worker) transact(options []kgo.Opt) {
	name := w.fresh()
	client := w.dial(name, append(options, kgo.TransactionalID(w.name), kgo.ConsumeTopics(ledger), isolation(true),
		kgo.ConsumeStartOffset(kgo.NewOffset().AtEnd().Relative(-100)))...)
	defer client.Close()
	for w.pause(30 * time.Millisecond) {
		began := w.Recorder.Now()
		err := w.transactOnce(name, client)
		if w.report(began, err); err != nil {
			return
		}
	}
}

func (w *worker) transactOnce(name string, client *kgo.Client) error {
	ctx, cancel := w.step()
	defer cancel()
	if err := client.BeginTransaction(); err != nil {
		return err
	}
	transaction := w.open()
	read := func() {
		_, _ = w.poll(client, 5*time.Millisecond, func(history.Partition) history.Poll { // there may be nothing to read
			return history.Poll{Consumer: name, Committed: true, Transaction: transaction.ID}
		})
	}
	read()
	for range 1 + w.random.IntN(2) {
		sends := []*history.Send{w.plan(name, ledger), w.plan(name, ledger), w.plan(name, pick(w.random, []string{ledger, keyed}))}
		if err := w.sendAll(ctx, client, transaction, sends); err != nil {
			return err
		}
		read()
	}
	commit := w.random.IntN(4) > 0
	return w.conclude(transaction, commit, func() (bool, error) { return commit, client.EndTransaction(ctx, kgo.TransactionEndTry(commit)) })
}

// quit leaves a transaction open, for the coordinator to abort when its time is up.
func (w *worker) quit() {
	const ids = 8
	name, began := w.fresh(), w.Recorder.Now()
	ctx, cancel := w.step()
	defer cancel()
	client := w.dial(name, kgo.TransactionalID(fmt.Sprint(w.name, "-", w.random.IntN(ids))), kgo.TransactionTimeout(500*time.Millisecond))
	err := client.BeginTransaction()
	if err == nil {
		err = w.sendAll(ctx, client, w.open(), []*history.Send{w.plan(name, pick(w.random, []string{ledger, keyed}))})
	}
	client.Close()
	w.report(began, err)
	w.pause(time.Second)
}

// copy is a member of a group that copies the ledger exactly once: its offsets commit with its records.
func (w *worker) copy() {
	name := w.fresh()
	session := must(kgo.NewGroupTransactSession(w.options(name,
		kgo.TransactionalID(w.name), kgo.ConsumerGroup("copiers"), kgo.ConsumeTopics(ledger), isolation(true), kgo.WithContext(w.life))...))
	defer session.Close()
	for w.pause(40 * time.Millisecond) {
		began := w.Recorder.Now()
		// The session goes back after each abort, so no poll need follow on from the last.
		records, err := w.poll(session, pollTime, func(history.Partition) history.Poll { return history.Poll{Consumer: w.fresh(), Committed: true} })
		if len(records) > 0 {
			err = w.copyOnce(name, session, records)
		}
		if w.report(began, err); err != nil && !errors.Is(err, errNoRecords) {
			return
		}
	}
}

func (w *worker) copyOnce(name string, session *kgo.GroupTransactSession, records []*kgo.Record) error {
	ctx, cancel := w.step()
	defer cancel()
	if err := session.Begin(); err != nil {
		return err
	}
	transaction, sends := w.open(), make([]*history.Send, len(records))
	for i, r := range records {
		sends[i] = w.plan(name, copies)
		sends[i].Source = decode(r).Value
	}
	if err := w.sendAll(ctx, session.Client(), transaction, sends); err != nil {
		return err
	}
	commit := w.random.IntN(8) > 0
	return w.conclude(transaction, commit, func() (bool, error) { return session.End(ctx, kgo.TransactionEndTry(commit)) })
}
