package kafka

import (
	"context"
	"regexp"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/coordination"
	"github.com/balsa/balsa/internal/seam"
)

var listTransactionsAPI = api{
	key: kmsg.ListTransactions, minVersion: 0, maxVersion: 2, answer: typed(listTransactions),
	layout: structure(array(stringField), array(int64Field), since(1, int64Field), since(2, nullableStringField)),
}

func listTransactions(ctx context.Context, c *call, request *kmsg.ListTransactionsRequest, response *kmsg.ListTransactionsResponse) error {
	states, producers := map[string]bool{}, map[int64]bool{}
	for _, name := range request.StateFilters {
		if state, err := kmsg.ParseTransactionState(name); !states[name] && (err != nil || state.String() != name) {
			response.UnknownStateFilters = append(response.UnknownStateFilters, name)
		}
		states[name] = true
	}
	for _, id := range request.ProducerIDFilters {
		producers[id] = true
	}
	var pattern *regexp.Regexp
	var listed []coordination.Transaction
	var err error
	if regex := request.TransactionalIDPattern; regex != nil && *regex != "" {
		pattern, err = coordination.CompileWhole(*regex)
	}
	if transactions, isBroker := c.service.Transactions(c.caller); isBroker && err == nil {
		listed, err = transactions.List(ctx)
	}
	if response.ErrorCode = codeOf(err); err != nil {
		return nil
	}
	now := seam.Now().UnixMilli()
	for _, t := range listed {
		if (len(states) == 0 || states[t.State.String()]) && (len(producers) == 0 || producers[t.ID]) &&
			(request.DurationFilterMillis < 0 || now-t.BeganMs > request.DurationFilterMillis) && (pattern == nil || pattern.MatchString(t.TransactionalID)) {
			response.TransactionStates = append(response.TransactionStates,
				kmsg.ListTransactionsResponseTransactionState{TransactionalID: t.TransactionalID, ProducerID: t.ID, TransactionState: t.State.String()})
		}
	}
	return c.claim.growAtMostAll(ctx, itemBytes*int64(len(response.TransactionStates)))
}
