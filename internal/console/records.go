package console

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/security/acl"
)

// These bound a page of records.
const (
	maxRecords    = 50
	maxValueBytes = 16 << 10
	maxKeyBytes   = 512
	maxHeaders    = 20
	fetchBytes    = 256 << 10
	maxFetches    = 64
	inflatedBytes = 4 << 20
)

type recordPage struct {
	Start int64 `json:"start"`
	End   int64 `json:"end"`
	// Stable is where the first open transaction begins, or else End.
	Stable int64 `json:"stable"`
	// The page has all committed records from the offset From up to Next.
	From    int64    `json:"from"`
	Next    int64    `json:"next"`
	Records []record `json:"records"`
}

type record struct {
	Offset int64 `json:"offset"`
	TimeMs int64 `json:"time"`
	// Key and Value are nil where the record has null.
	Key         *excerpt      `json:"key"`
	Value       *excerpt      `json:"value"`
	Headers     [][2]*excerpt `json:"headers"`
	HeaderCount int           `json:"header_count"`
}

// excerpt is the start of Size bytes, in hexadecimal unless it is text.
type excerpt struct {
	Text string `json:"text"`
	Size int    `json:"size"`
	Hex  bool   `json:"hex"`
	Cut  bool   `json:"cut"`
}

func excerptOf(data []byte, limit int) *excerpt {
	if data == nil {
		return nil
	}
	end := min(len(data), limit)
	for back := 1; back < utf8.UTFMax && end < len(data) && !utf8.RuneStart(data[end]); back++ {
		end--
	}
	text := string(data[:end])
	if utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return unicode.IsControl(r) && !unicode.IsSpace(r) && r != '\x1b' }) {
		return &excerpt{text, len(data), false, end < len(data)}
	}
	end = min(len(data), limit/3)
	return &excerpt{fmt.Sprintf("% x", data[:end]), len(data), true, end < len(data)}
}

func recordOf(r *kgo.Record) record {
	shown := record{r.Offset, r.Timestamp.UnixMilli(), excerptOf(r.Key, maxKeyBytes), excerptOf(r.Value, maxValueBytes), [][2]*excerpt{}, len(r.Headers)}
	for _, h := range r.Headers[:min(len(r.Headers), maxHeaders)] {
		shown.Headers = append(shown.Headers, [2]*excerpt{excerptOf([]byte(h.Key), maxKeyBytes), excerptOf(h.Value, maxKeyBytes)})
	}
	return shown
}

// records reads what is committed in one partition: from an offset or a time on, or else the last records before an offset or the end.
func (c *Console) records(ctx context.Context, r *request) (any, error) {
	index, err := r.number("partition")
	if err != nil {
		return nil, err
	}
	topic, err := r.namedTopic(acl.Read)
	if err != nil {
		return nil, err
	}
	p, found := topic.Partition(int32(index))
	if !found {
		return nil, failf(http.StatusNotFound, "topic %s has partitions 0 to %d, and no %d", topic.Name(), topic.PartitionCount()-1, index)
	}
	return c.asCaller(ctx, r, c.reads, func(ctx context.Context, client *kgo.Client) (any, error) {
		if p.Leader == image.NoLeader {
			return nil, fmt.Errorf("partition %d of %s has no leader, so it cannot be read", index, topic.Name())
		}
		reader := &partitionReader{client: client, topic: topic, index: int32(index), leader: p.Leader}
		from, read := strings.TrimSpace(r.Get("from")), reader.readOn
		if from == "" {
			from, read = r.Get("before"), reader.readBack
		}
		page, err := reader.locate(ctx, from)
		if err != nil {
			return nil, err
		} else if err := read(ctx, page); err != nil {
			return nil, explain(fmt.Sprintf("reading from broker %d", p.Leader), err)
		}
		if page.Stable < page.End && page.Next >= page.Stable {
			r.warn(fmt.Errorf("nothing from offset %d on is committed yet: a transaction is open", page.Stable))
		}
		return page, nil
	})
}
