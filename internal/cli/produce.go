package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// maxRecordBytes bounds a line, whatever its topic allows.
	maxRecordBytes = 64 << 20
	// minBatchBytes is the lowest limit that the client takes.
	minBatchBytes = 512
	// unsentBytes is how much may await its acknowledgement before the input has to wait.
	unsentBytes = 32 << 20
)

var (
	acksByName   = map[string]kgo.Acks{"all": kgo.AllISRAcks(), "1": kgo.LeaderAck(), "0": kgo.NoAck()}
	codecsByName = map[string]kgo.CompressionCodec{
		"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
		"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
	}
)

type produceFlags struct {
	remoteFlags
	format            lineFormat
	headers           []string
	partition         int32
	acks, compression string
}

func produceCommand() *cobra.Command {
	f := new(produceFlags)
	command := &cobra.Command{
		Use:   "produce TOPIC",
		Short: "Write each line of the input to a topic, as a record",
		Long: `Write each line of standard input to a topic that exists, and say how many records were acknowledged.
A key goes to the partition that Kafka's Java client would choose.

The first line that fails ends the command, with status 1. Ctrl-C ends the input, and waits for what was read.`,
		Example: `  balsa produce orders < orders.txt
  echo 'alice:3 pears' | balsa produce orders --key-separator : --header source=shop
  echo 'alice:NULL' | balsa produce orders --key-separator : --null NULL`,
		Args:              arguments(1, 1),
		ValidArgsFunction: f.completeTopic,
		RunE: func(command *cobra.Command, args []string) error {
			options, err := f.options(command)
			if err != nil {
				return usageError(command, err)
			}
			return f.run(func(command *cobra.Command, r remote, args []string) error {
				return f.produce(command, r, args[0], options)
			})(command, args)
		},
	}
	f.addTo(command)
	f.format.addTo(command, "the `TEXT` whose first occurrence in a line ends its key", "the `TEXT` that stands for a null key or value")
	flags := command.Flags()
	flags.StringArrayVar(&f.headers, "header", nil, "a header for every record, as `KEY=VALUE`; may be repeated")
	flags.Int32Var(&f.partition, "partition", 0, "write to partition `N` only")
	flags.StringVar(&f.acks, "acks", "all", "`WHO` must have a record: all (the replicas in sync), 1 (the leader) or 0 (nobody)")
	flags.StringVar(&f.compression, "compression", "none", "the `CODEC`: none, gzip, snappy, lz4 or zstd")
	offer(command, "acks", slices.Sorted(maps.Keys(acksByName))...)
	offer(command, "compression", slices.Sorted(maps.Keys(codecsByName))...)
	return command
}

func choose[T any](flag, name string, choices map[string]T) (T, error) {
	choice, known := choices[name]
	if !known {
		return choice, fmt.Errorf("--%s takes one of %s, and got %q", flag, strings.Join(slices.Sorted(maps.Keys(choices)), ", "), name)
	}
	return choice, nil
}

// options checks the flags, and returns what they ask of the client.
func (f *produceFlags) options(command *cobra.Command) ([]kgo.Opt, error) {
	acks, acksErr := choose("acks", f.acks, acksByName)
	codec, codecErr := choose("compression", f.compression, codecsByName)
	if err := errors.Join(acksErr, codecErr, f.format.check(command)); err != nil {
		return nil, err
	}
	for _, pair := range f.headers {
		key, value, err := splitPair("header", pair)
		if err != nil {
			return nil, err
		}
		f.format.headers = append(f.format.headers, kgo.RecordHeader{Key: key, Value: []byte(value)})
	}
	options := []kgo.Opt{kgo.RequiredAcks(acks), kgo.ProducerBatchCompression(codec), kgo.UnknownTopicRetries(unknownTopicTries)}
	if f.acks != "all" {
		options = append(options, kgo.DisableIdempotentWrite())
	}
	if command.Flags().Changed("partition") {
		options = append(options, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	}
	return options, nil
}

func (f *produceFlags) produce(command *cobra.Command, r remote, topic string, options []kgo.Opt) error {
	limit, err := batchLimit(command, r, topic)
	if err != nil {
		return err
	}
	client, err := dialTopic(command, r, topic, []int32{f.partition}, append(options,
		kgo.ProducerBatchMaxBytes(int32(max(limit, minBatchBytes))), kgo.MaxBufferedBytes(limit+unsentBytes))...)
	if err != nil {
		return err
	}
	defer client.Close()
	d := &delivery{client: client, timeout: f.timeout}
	err = withSignals(command.Context(), func(life, asked context.Context) error {
		return d.run(life, func(ctx context.Context) error { return f.feed(ctx, asked.Done(), command.InOrStdin(), limit, d) })
	})
	outcome := "acknowledged"
	if f.acks == "0" {
		outcome = "sent"
	}
	switch {
	case err != nil && d.done < d.taken:
		return fmt.Errorf("%w\nOf the first %s, %d %s; the others may or may not be stored", err, count(d.taken, "line"), d.done, outcome)
	case err != nil:
		return fmt.Errorf("%w\nBefore that: %s %s", err, count(d.done, "record"), outcome)
	case f.json:
		return printJSON(command.OutOrStdout(), map[string]any{"topic": topic, "records": d.done})
	}
	return say(command, "Produced %s to %s.", count(d.done, "record"), topic)
}

// usualBatchBytes is the default of max.message.bytes.
const usualBatchBytes = 1048588

// batchLimit returns the most bytes that a batch for a topic may have, or for one who may not ask, the usual.
func batchLimit(command *cobra.Command, r remote, topic string) (int, error) {
	if _, _, err := lookUpTopic(command, r, topic); err != nil {
		return 0, err
	}
	configs, err := configsOf(command, r, kmsg.ConfigResourceTypeTopic, topic)
	if forbidden(err) {
		return usualBatchBytes, nil
	} else if err != nil {
		return 0, err
	}
	for _, config := range configs {
		if config.Name == "max.message.bytes" && config.Value != nil {
			limit, err := strconv.Atoi(*config.Value)
			return min(limit, maxRecordBytes), err
		}
	}
	return 0, fmt.Errorf("the node did not tell the max.message.bytes of topic %q", topic)
}

// feed sends the lines of the input, until one is bad.
func (f *produceFlags) feed(ctx context.Context, interrupted <-chan struct{}, in io.Reader, limit int, d *delivery) error {
	reading, stop := context.WithCancel(ctx)
	defer stop()
	lines := readLines(reading, in, limit)
	for number := 1; ; number++ {
		var next inputLine
		select {
		case next = <-lines:
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-interrupted:
			if isTerminal(in) {
				return nil
			}
			return errors.New("interrupted before the end of the input")
		}
		if errors.Is(next.err, io.EOF) {
			return nil
		}
		record, err := f.format.parse(next, limit)
		if err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
		record.Topic, record.Partition = d.client.topic, f.partition
		d.send(ctx, record)
	}
}
