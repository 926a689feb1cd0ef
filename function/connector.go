package function

import (
	"context"
	"errors"
	"log/slog"
)

// ErrBadRecord marks a sink's error as the fault of one record, which is then retried and given up as a function's would be.
// After any other error the sink is closed and opened anew for as long as it takes, so that an outage loses nothing.
var ErrBadRecord = errors.New("the sink does not take the record")

// Setup is what a connector is configured with.
type Setup struct {
	// Name is the one that the source or the sink was created under, and ID tells it from any other of that name, in any cluster.
	Name, ID string
	// This is Instance, from 0, of so many Instances. Those of a source must divide the work among themselves.
	Instance, Instances int
	// Options are those of the option "option", and Secrets the contents of the files that "secret" names.
	Options, Secrets map[string]string
	// Logger writes to what the command "logs" shows.
	Logger *slog.Logger
}

// Connector is what a source and a sink have in common. Its methods are called one at a time.
type Connector interface {
	// Configure checks the options, and touches nothing: it is also how a creation is refused. Refuse the options that you do not know.
	Configure(setup Setup) error
	// Close is called whenever Configure has succeeded.
	Close() error
}

// Source brings records into the cluster.
type Source interface {
	Connector
	// Open gets the last stored position of each cursor, of all instances. The context bounds only the call.
	Open(ctx context.Context, positions map[string][]byte) error
	// Read waits for entries, until ctx ends, and gives up their bytes. About a megabyte at a time is best. After an error the source is
	// closed, and another is opened at the stored positions.
	Read(ctx context.Context) ([]Entry, error)
}

// Entry is a record from a source. Without an output it goes to the topic that it names. Those without a key keep their order within each Partition.
type Entry struct {
	Record
	// Cursor names the stream that the record comes from, such as a file, and Position is where that goes on after it. Each may have
	// 1 KiB. They are stored with the record, under effectively-once in one transaction. A nil Position changes nothing.
	Cursor   string
	Position []byte
	// TopicPartitions is how many the record's topic gets if it must be created. With 0 that is the cluster's default.
	TopicPartitions int32
}

// Sink takes records out of the cluster. After a failure it may be given some of them again.
type Sink interface {
	Connector
	// Open fails if the destination is of no use. Nothing is read until it has succeeded.
	Open(ctx context.Context) error
	// Write stores records in order, and returns how many of the first are safe. An error is about the next.
	// Without one it may stop early, after at least one, and is then given the rest. It has 5 minutes.
	Write(ctx context.Context, records []Record) (written int, err error)
}
