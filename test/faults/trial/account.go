package trial

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/balsa/balsa/test/faults/check"
	"github.com/balsa/balsa/test/faults/history"
)

// eventsShown bounds the events that an account gives.
const eventsShown = 25

// tally says how much a trial did, which shows that a clean one proves something.
func tally(h *history.History) string {
	sends, transactions, changes, read := counts{}, counts{}, counts{}, 0
	for _, send := range h.Sends {
		sends[send.Outcome]++
	}
	for _, transaction := range h.Transactions {
		transactions[transaction.Outcome]++
	}
	for _, change := range h.Changes {
		changes[change.Outcome]++
	}
	for _, poll := range h.Polls {
		read += len(poll.Records)
	}
	return fmt.Sprintf("done/failed/unknown: %s sends, %s transactions, %s changes; %d records polled", sends, transactions, changes, read)
}

type counts map[history.Outcome]int

func (c counts) String() string {
	return fmt.Sprint(c[history.Done], "/", c[history.Failed], "/", c[history.Unknown])
}

// account tells of the first broken invariant, and what led up to it.
func account(p plan, h *history.History, violations []check.Violation) string {
	var text strings.Builder
	first := violations[0]
	fmt.Fprintf(&text, "%s\n\nBroken: %s.\n%s\n", p, first.Invariant, first.Account)
	if first.More > 0 {
		fmt.Fprintf(&text, "It is broken %d more times.\n", first.More)
	}
	before := slices.DeleteFunc(slices.Clone(h.Events), func(e history.Event) bool { return e.At > first.At })
	text.WriteString("\nWhat came before:\n")
	for _, event := range before[max(0, len(before)-eventsShown):] {
		fmt.Fprintf(&text, "%8.3f s  %s\n", event.At.Seconds(), event.What)
	}
	for _, other := range violations[1:] {
		fmt.Fprintf(&text, "\nAlso broken: %s.\n%s\n", other.Invariant, other.Account)
	}
	return text.String()
}

// preserve puts the history and the account beside the nodes' logs and disks.
func preserve(dir string, h *history.History, account string) error {
	file, err := os.Create(filepath.Join(dir, "history.jsonl"))
	if err != nil {
		return err
	}
	return errors.Join(h.Write(file), file.Close(), os.WriteFile(filepath.Join(dir, "account.txt"), []byte(account), 0o600))
}
