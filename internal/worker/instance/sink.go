package instance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/function"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/spec"
)

// writeTimeout bounds one call of a sink.
const writeTimeout = 5 * time.Minute

// sinkWriter keeps a connector open through outages. Ending the loop would lose how far a batch has got, and under at-most-once the queues.
type sinkWriter struct {
	*loop
	// current is nil while it is closed.
	current function.Sink
	// down is set from an outage until the next record is written.
	down  bool
	pause notify.Backoff
}

// configure reads the secrets anew, since a changed password may be why the last has failed.
func (s *sinkWriter) configure() error {
	secrets, err := s.readSecrets()
	if err != nil {
		return err
	}
	sink, err := s.Connectors.Sink(s.Function.FunctionSpec)
	if err == nil {
		err = s.configureConnector(sink, secrets)
	}
	if err == nil {
		s.current = sink
	}
	return err
}

func (s *sinkWriter) open(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	return s.connectorError(s.current.Open(ctx))
}

func (s *sinkWriter) close() {
	if s.current != nil {
		s.closeConnector(s.current)
		s.current = nil
	}
}

// confirm asks a broker anything, since none answers an instance that has a successor. Its queued records would undo that one's later ones.
func (s *sinkWriter) confirm(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	if _, err := (&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}}).RequestWith(ctx, s.topics.client); err != nil {
		return fmt.Errorf("no broker confirms that the instance is still this worker's: %w", err)
	}
	return nil
}

// write returns once each record is written or given up. It calls passed with the inputs that are done with, while others are not.
func (s *sinkWriter) write(ctx context.Context, r *result, passed func([]input) error) error {
	records, inputs, attempts := r.forSink, r.inputs, retries{loop: s.loop}
	for len(records) > 0 {
		if err := s.confirm(ctx); err != nil {
			return err
		}
		offered, written, failure := s.offer(ctx, records)
		if records = records[written:]; written > 0 {
			s.Monitor.written.Add(int64(written))
			if attempts.succeed(); s.down {
				s.down = false
				s.pause.Reset()
				s.Monitor.running()
			}
		}
		if len(records) == 0 || ctx.Err() != nil {
			return context.Cause(ctx)
		}
		next := slices.IndexFunc(inputs, func(in input) bool {
			return in.Offset == records[0].Offset && in.Partition == records[0].Partition && in.Topic == records[0].Topic
		})
		var err error
		if next > 0 {
			err, inputs = passed(inputs[:next]), inputs[next:]
		}
		switch {
		case err != nil || failure == nil:
		case !errors.Is(failure, function.ErrBadRecord):
			records, err = s.sitOut(ctx, failure, records, offered-written)
		case attempts.again(&records[0], failure):
			err = attempts.pause(ctx)
		default:
			err, records = s.pass(ctx, &records[0], failure), records[1:]
			attempts.succeed()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// sitOut follows an outage, in which the first few records may have been written. It returns those that are to be offered again.
func (s *sinkWriter) sitOut(ctx context.Context, outage error, records []function.Record, doubtful int) ([]function.Record, error) {
	if s.Function.Guarantee == spec.AtMostOnce && doubtful > 0 {
		s.Monitor.dropped.Add(int64(doubtful))
		s.Monitor.Log(slog.LevelWarn, fmt.Sprintf("%d records may have been written, and are dropped, from %s on", doubtful, nameOf(&records[0])))
		records = records[doubtful:]
	}
	s.Monitor.Fail(outage)
	s.close()
	s.down = true
	return records, s.pause.Sleep(ctx, nil)
}

// offer opens the connector if need be. After an outage it tries one record, so that at-most-once risks no more.
func (s *sinkWriter) offer(ctx context.Context, records []function.Record) (offered, written int, failure error) {
	if s.current == nil {
		s.Monitor.restarts.Add(1)
		if failure = s.configure(); failure == nil {
			failure = s.open(ctx)
		}
		if failure != nil {
			return 0, 0, errors.New(failure.Error()) // which is no record's fault, whatever it says
		}
		return 0, 0, nil // so that the brokers are asked again, now that a successor could end this session
	}
	if s.down {
		records = records[:1]
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	written, failure = s.current.Write(ctx, records)
	if written < 0 || written > len(records) || written == 0 && failure == nil || written == len(records) && failure != nil {
		return len(records), 0, s.connectorError(fmt.Errorf("it says that it has written %d of %d records: %v", written, len(records), cmp.Or[any](failure, "no error")))
	} else if errors.Is(failure, function.ErrBadRecord) {
		return len(records), written, failure
	}
	return len(records), written, s.connectorError(failure)
}

func (s *sinkWriter) pass(ctx context.Context, record *function.Record, failure error) error {
	letters, err := s.giveUp(ctx, record, failure)
	s.topics.produce(ctx, letters...)
	return err
}
