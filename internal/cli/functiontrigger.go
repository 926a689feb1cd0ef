package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/report"
	"github.com/balsa/balsa/internal/spec"
	"github.com/balsa/balsa/internal/worker/instance"
	"github.com/balsa/balsa/internal/worker/store"
)

// atMostOnceWait stands in for the commit, which under that guarantee comes before the outputs.
const atMostOnceWait = time.Second

func (f *functionFlags) triggerCommand() *cobra.Command {
	command := f.verb("trigger NAME VALUE", "Give a %s a record, and print what comes of it", "hello", "hello --key greeting")
	command.Args = arguments(2, 2)
	command.Long = command.Short + `. The record is a real one: it is written to the input, with the
header ` + instance.TriggerHeader + `, and other readers see it too. The command fails if it becomes a dead letter.`
	key, input := command.Flags().String("key", "", "the record's `KEY`"), command.Flags().String("input", "", "which input `TOPIC`, if there are several")
	command.RunE = f.manage(func(a *functionAdmin, args []string) error {
		r, err := a.find(args[0])
		switch {
		case err != nil:
			return err
		case r.Stopped:
			return fmt.Errorf("%s is stopped", spec.Title(r.FunctionSpec))
		case *input == "" && len(r.Inputs) > 1, *input != "" && !slices.Contains(r.Inputs, *input):
			return fmt.Errorf("--input must be one of %s", strings.Join(r.Inputs, ", "))
		}
		record := &kgo.Record{
			Topic: cmp.Or(*input, r.Inputs[0]), Value: []byte(args[1]), Headers: []kgo.RecordHeader{{Key: instance.TriggerHeader, Value: []byte(rand.Text())}},
		}
		if command.Flag("key").Changed {
			record.Key = []byte(*key)
		}
		return a.trigger(r, record)
	})
	if f.kind == spec.Source {
		command.Hidden, command.Args, command.RunE = true, cobra.ArbitraryArgs, func(*cobra.Command, []string) error {
			return errors.New(`a source has no input to give a record to; "balsa source localrun" tries one out`)
		}
	}
	return command
}

func (a *functionAdmin) trigger(r running, record *kgo.Record) error {
	ctx, cancel := a.step()
	defer cancel()
	before, err := a.ends(ctx, r)
	if err != nil {
		return a.brokers.explain("finding the ends of the outputs", err)
	} else if err := a.brokers.ProduceSync(ctx, record).FirstErr(); err != nil {
		return a.brokers.explain("writing to "+record.Topic, err)
	}
	if err := a.awaitCommit(ctx, r, record); err != nil {
		return fmt.Errorf(`the record is at offset %d of %s/%d, but is not done with (%w); see "balsa %s status %s"`,
			record.Offset, record.Topic, record.Partition, err, spec.KindName(r.Kind), r.Name)
	}
	outputs, err := a.outputsSince(ctx, r, before, record.Headers[0])
	if err != nil {
		return a.brokers.explain("reading the outputs", err)
	}
	var (
		lines      []byte
		deadLetter error
	)
	for _, output := range outputs {
		switch {
		case output.Topic == r.DeadLetter:
			why := output.Headers[max(slices.IndexFunc(output.Headers, func(h kgo.RecordHeader) bool { return h.Key == instance.ErrorHeader }), 0)]
			deadLetter = fmt.Errorf("the record has gone to %s: %s", r.DeadLetter, printable(string(why.Value)))
		case a.flags.json:
			lines = appendJSONLine(lines, output)
		default:
			lines = new(lineFormat).appendLine(lines, output, isTerminal(a.command.OutOrStdout()))
		}
	}
	if len(outputs) == 0 {
		_, _ = fmt.Fprintf(a.command.ErrOrStderr(), "balsa: %s has taken the record%s\n", spec.Title(r.FunctionSpec),
			map[bool]string{true: ", and has emitted nothing"}[r.Kind == spec.Function])
	}
	_, err = a.command.OutOrStdout().Write(lines)
	return cmp.Or(deadLetter, err)
}

// ends returns those of the output and of the dead letters.
func (a *functionAdmin) ends(ctx context.Context, r running) (kadm.ListedOffsets, error) {
	topics := spec.Present(r.Output, r.DeadLetter)
	if len(topics) == 0 {
		return kadm.ListedOffsets{}, nil
	}
	ends, err := a.kadm.ListEndOffsets(ctx, topics...)
	return ends, cmp.Or(err, ends.Error())
}

func (a *functionAdmin) awaitCommit(ctx context.Context, r running, record *kgo.Record) error {
	for {
		places, err := a.kadm.FetchOffsets(ctx, spec.Group(r.Function))
		switch place, _ := places.Lookup(record.Topic, record.Partition); {
		case place.At > record.Offset && r.Guarantee == spec.AtMostOnce:
			return notify.Sleep(ctx, atMostOnceWait, nil)
		case place.At > record.Offset:
			return nil
		case errors.Is(err, kerr.GroupAuthorizationFailed):
			return plainly(err)
		case notify.Sleep(ctx, retryPause/4, nil) != nil:
			return errors.New("--timeout has passed")
		}
	}
}

// outputsSince returns the committed records that have a header.
func (a *functionAdmin) outputsSince(ctx context.Context, r running, before kadm.ListedOffsets, mark kgo.RecordHeader) (found []*kgo.Record, _ error) {
	after, err := a.ends(ctx, r)
	if err != nil {
		return nil, err
	}
	var starts kadm.Offsets
	unread := map[report.Place]int64{}
	after.Each(func(end kadm.ListedOffset) {
		if start, _ := before.Lookup(end.Topic, end.Partition); start.Offset < end.Offset {
			starts.AddOffset(end.Topic, end.Partition, start.Offset, -1)
			unread[report.Place{Topic: end.Topic, Partition: end.Partition}] = end.Offset
		}
	})
	client, err := a.cluster().Dial(kgo.ConsumePartitions(starts.KOffsets()), kgo.KeepControlRecords())
	if err != nil {
		return nil, err
	}
	defer client.Close()
	for len(unread) > 0 {
		fetches := client.PollFetches(ctx)
		if err := store.FetchError(fetches); err != nil {
			return nil, err
		}
		for record := range fetches.RecordsAll() {
			if slices.ContainsFunc(record.Headers, func(h kgo.RecordHeader) bool { return h.Key == mark.Key && string(h.Value) == string(mark.Value) }) {
				found = append(found, record)
			}
			if place := (report.Place{Topic: record.Topic, Partition: record.Partition}); record.Offset+1 >= unread[place] {
				delete(unread, place)
			}
		}
	}
	return found, nil
}
