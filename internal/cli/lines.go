package cli

import (
	"bufio"
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kgo"
)

// lineFormat is how a record is written as a line, for produce and consume alike.
type lineFormat struct {
	// separator is "" if lines have no key.
	separator string
	null      string
	hasNull   bool
	// headers are added to what is parsed.
	headers []kgo.RecordHeader
}

func (l *lineFormat) addTo(command *cobra.Command, separatorUsage, nullUsage string) {
	command.Flags().StringVar(&l.separator, "key-separator", "", separatorUsage)
	command.Flags().StringVar(&l.null, "null", "", nullUsage)
}

// check follows the parsing of the flags.
func (l *lineFormat) check(command *cobra.Command) error {
	l.hasNull = command.Flags().Changed("null")
	if command.Flags().Changed("key-separator") && l.separator == "" {
		return errors.New("--key-separator is empty")
	}
	return nil
}

// inputLine is a line without its newline, or the error that ends the input.
type inputLine struct {
	text []byte
	err  error
}

// readLines ends with io.EOF, or with bufio.ErrTooLong at a line of more than limit bytes. A read cannot be
// interrupted, so its goroutine outlives ctx until the input has more or the process ends.
func readLines(ctx context.Context, in io.Reader, limit int) <-chan inputLine {
	lines := make(chan inputLine)
	go func() {
		reader := bufio.NewReaderSize(in, 64<<10)
		for line := (inputLine{}); line.err == nil; {
			line = readLine(reader, limit)
			select {
			case lines <- line:
			case <-ctx.Done():
				return
			}
		}
	}()
	return lines
}

func readLine(reader *bufio.Reader, limit int) inputLine {
	text := []byte{}
	for {
		part, err := reader.ReadSlice('\n')
		text = append(text, bytes.TrimSuffix(part, []byte("\n"))...)
		switch {
		case len(text) > limit:
			return inputLine{err: bufio.ErrTooLong}
		case err == nil || errors.Is(err, io.EOF) && len(text) > 0:
			return inputLine{text: text}
		case !errors.Is(err, bufio.ErrBufferFull):
			return inputLine{err: err}
		}
	}
}

// parse returns a record that fits a batch of limit bytes.
func (l *lineFormat) parse(line inputLine, limit int) (*kgo.Record, error) {
	if errors.Is(line.err, bufio.ErrTooLong) {
		return nil, tooLarge(limit)
	} else if line.err != nil {
		return nil, line.err
	}
	record := &kgo.Record{Value: line.text, Headers: l.headers}
	if l.separator != "" {
		key, value, found := bytes.Cut(line.text, []byte(l.separator))
		if !found {
			return nil, fmt.Errorf("it has no key separator %q", l.separator)
		}
		record.Key, record.Value = key, value
	}
	for _, field := range []*[]byte{&record.Key, &record.Value} {
		if l.hasNull && string(*field) == l.null {
			*field = nil
		}
	}
	if sizeAlone(record) > limit {
		return nil, tooLarge(limit)
	}
	return record, nil
}

func tooLarge(limit int) error {
	bound := "the topic's max.message.bytes"
	if limit == maxRecordBytes {
		bound = "the most that this command sends"
	}
	return fmt.Errorf("the record is too large: with its framing, and before compression, it has more than %d bytes, which is %s", limit, bound)
}

// sizeAlone returns the size of a batch with only this record, as the client counts it.
func sizeAlone(record *kgo.Record) int {
	const (
		batchFraming = 4 + 61 // its length in a request, and its header
		recordStart  = 3      // attributes, and the deltas of the time and the offset
	)
	prefixed := func(n int) int { return kbin.VarintLen(int32(n)) + n }
	size := recordStart + prefixed(len(record.Key)) + prefixed(len(record.Value)) + kbin.VarintLen(int32(len(record.Headers)))
	for _, header := range record.Headers {
		size += prefixed(len(header.Key)) + prefixed(len(header.Value))
	}
	return batchFraming + prefixed(size)
}

// appendLine writes the bytes as they are, unless they are for a terminal and could drive it.
func (l *lineFormat) appendLine(line []byte, record *kgo.Record, terminal bool) []byte {
	field := func(b []byte) {
		switch {
		case b == nil:
			line = append(line, l.null...)
		case terminal && (!utf8.Valid(b) || bytes.ContainsFunc(b, func(r rune) bool { return r != '\t' && !unicode.IsGraphic(r) })):
			line = strconv.AppendQuoteToGraphic(line, string(b))
		default:
			line = append(line, b...)
		}
	}
	if l.separator != "" {
		field(record.Key)
		line = append(line, l.separator...)
	}
	field(record.Value)
	return append(line, '\n')
}

// jsonPair is a key and a value. Each is null, text, or base64 if its encoding says so.
type jsonPair struct {
	Key           *string `json:"key"`
	KeyEncoding   string  `json:"key_encoding,omitempty"`
	Value         *string `json:"value"`
	ValueEncoding string  `json:"value_encoding,omitempty"`
}

func pairOf(key, value []byte) (pair jsonPair) {
	encode := func(b []byte) (*string, string) {
		switch {
		case b == nil:
			return nil, ""
		case utf8.Valid(b):
			return new(string(b)), ""
		}
		return new(base64.StdEncoding.EncodeToString(b)), "base64"
	}
	pair.Key, pair.KeyEncoding = encode(key)
	pair.Value, pair.ValueEncoding = encode(value)
	return pair
}

type jsonRecord struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	// Timestamp is in milliseconds, because a producer may give one that no calendar has.
	Timestamp int64 `json:"timestamp"`
	jsonPair
	Headers []jsonPair `json:"headers"`
}

// appendJSONLine also escapes the control characters that JSON lets through.
func appendJSONLine(line []byte, record *kgo.Record) []byte {
	object := jsonRecord{record.Topic, record.Partition, record.Offset, record.Timestamp.UnixMilli(), pairOf(record.Key, record.Value), []jsonPair{}}
	for _, header := range record.Headers {
		object.Headers = append(object.Headers, pairOf([]byte(header.Key), header.Value))
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(object) // it holds only strings and numbers
	for _, r := range text.String() {
		if r == '\n' || unicode.IsGraphic(r) {
			line = utf8.AppendRune(line, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			line = fmt.Appendf(line, `\u%04x`, unit)
		}
	}
	return line
}
