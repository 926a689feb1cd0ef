package store

import (
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/balsa/balsa/function"
)

// RecordOf shares the bytes of a record that has been fetched.
func RecordOf(r *kgo.Record) function.Record {
	record := function.Record{Topic: r.Topic, Partition: r.Partition, Offset: r.Offset, Key: r.Key, Value: r.Value}
	if r.Timestamp.Unix() >= 0 { // Kafka's mark for none is before 1970
		record.Time = r.Timestamp
	}
	for _, h := range r.Headers {
		record.Headers = append(record.Headers, function.Header(h))
	}
	return record
}
