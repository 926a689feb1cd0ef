package connector

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/balsa/balsa/function"
	"github.com/balsa/balsa/internal/notify"
)

// maxPrepared bounds the statements that a connection keeps. Records need one for each set of fields.
const maxPrepared = 64

// postgresSink keeps a row for each key, or appends one for each record. A batch is one transaction.
type postgresSink struct {
	builtIn
	config *pgconn.Config
	table  table
	setup  function.Setup

	conn     *pgconn.PgConn
	prepared map[string]string
}

func (s *postgresSink) Configure(setup function.Setup) (err error) {
	// Whatever the worker's own environment says of passwords, hosts and certificates is overwritten below.
	if s.config, err = pgconn.ParseConfig("sslmode=disable target_session_attrs=any"); err != nil {
		return err
	}
	o, c := s.options(setup), s.config
	address := o.required("host")
	if _, _, err := net.SplitHostPort(address); err != nil {
		address = net.JoinHostPort(address, "5432")
	}
	o.note(s.policy.checkHost(address))
	host, portText, _ := net.SplitHostPort(address)
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		o.note(fmt.Errorf("the option host has the port %.20q", portText))
	}
	c.Host, c.Port, c.User, c.Password, c.Fallbacks = host, uint16(port), o.required("user"), o.secret("password"), nil
	session := fmt.Sprintf("balsa %s %d %d %s", setup.ID, setup.Instances, setup.Instance, setup.Name) // of which the server keeps 63 bytes
	s.setup, c.Database, c.RuntimeParams = setup, o.text("database", c.User), map[string]string{"application_name": session, "client_encoding": "UTF8"}
	if c.TLSConfig = o.tls(o.choice("tls", "on", "off") == "on"); c.TLSConfig != nil {
		c.TLSConfig.ServerName = host
	}
	c.LookupFunc = func(_ context.Context, host string) ([]string, error) { return []string{host}, nil }
	c.DialFunc = func(ctx context.Context, network, _ string) (net.Conn, error) {
		return s.policy.dial(ctx, network, address)
	}
	s.table = table{name: o.required("table"), key: o.text("key", ""), value: o.text("value", "")}
	if s.table.key != "" && s.table.key == s.table.value {
		o.note(errors.New("the options key and value name the same column"))
	}
	return o.done()
}

func (s *postgresSink) Open(ctx context.Context) (err error) {
	if s.conn, err = pgconn.ConnectConfig(ctx, s.config); err != nil {
		return err
	}
	s.prepared = map[string]string{}
	if err := s.fence(ctx); err != nil {
		return fmt.Errorf("ending the sessions of earlier instances: %w", err)
	} else if err := s.table.load(ctx, s.conn); err != nil {
		return err
	}
	// Planning them shows a missing right or unique index now. A domain may refuse their nulls, which says nothing of either.
	for _, trial := range s.table.trials() {
		if _, err := s.conn.ExecParams(ctx, "EXPLAIN "+trial.sql, trial.values, nil, nil, nil).Close(); err != nil && !blamesTheData(err) {
			return fmt.Errorf("the table %s cannot be written: %w", s.table.name, err)
		}
	}
	return nil
}

// fenceQuery ends this sink's other sessions, but for those of the instances that run beside this one.
const fenceQuery = `SELECT pg_terminate_backend(pid) FROM pg_stat_activity
WHERE pid <> pg_backend_pid() AND usename = session_user AND application_name LIKE 'balsa %' AND split_part(application_name, ' ', 2) = $1
	AND (split_part(application_name, ' ', 3) <> $2 OR split_part(application_name, ' ', 4) = $3)`

// fence keeps a frozen worker from undoing later writes when it wakes, and frees the locks of one that has vanished.
func (s *postgresSink) fence(ctx context.Context) error {
	own := [][]byte{[]byte(s.setup.ID), fmt.Append(nil, s.setup.Instances), fmt.Append(nil, s.setup.Instance)}
	for {
		if result := s.conn.ExecParams(ctx, fenceQuery, own, nil, nil, nil).Read(); result.Err != nil || len(result.Rows) == 0 {
			return result.Err
		} else if err := notify.Sleep(ctx, 10*time.Millisecond, nil); err != nil {
			return err
		}
	}
}

func (s *postgresSink) Close() error {
	if s.conn == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	return s.conn.Close(ctx)
}

// refresh notices that the table has been altered. A prepared statement would go on reading values as the old types, and round or refuse them.
func (s *postgresSink) refresh(ctx context.Context) error {
	before := s.table.columns
	if err := s.table.load(ctx, s.conn); err != nil || slices.Equal(before, s.table.columns) {
		return err
	}
	clear(s.prepared)
	return s.conn.Exec(ctx, "DEALLOCATE ALL").Close()
}

func (s *postgresSink) Write(ctx context.Context, records []function.Record) (int, error) {
	if err := s.refresh(ctx); err != nil {
		return 0, err
	}
	var statements []statement
	for _, record := range records {
		next, err := s.table.statementFor(record)
		if err != nil && len(statements) == 0 {
			return 0, err
		} else if err != nil {
			break
		}
		statements = append(statements, next)
	}
	// What comes before a bad record is rolled back with it, so that is found by halves.
	for {
		switch err := s.execute(ctx, statements); {
		case err == nil:
			return len(statements), nil
		case !blamesTheData(err):
			return 0, err
		case len(statements) == 1:
			return 0, badRecord("%.500s", err)
		}
		statements = statements[:len(statements)/2]
	}
}

// blamesTheData reports whether the server has refused a value, or a constraint, a limit or a trigger has.
func blamesTheData(err error) bool {
	failure, fromServer := errors.AsType[*pgconn.PgError](err)
	return fromServer && slices.Contains([]string{"22", "23", "54", "P0"}, failure.Code[:min(len(failure.Code), 2)])
}

func (s *postgresSink) execute(ctx context.Context, statements []statement) error {
	batch := new(pgconn.Batch)
	for _, st := range statements {
		if s.prepared[st.sql] == "" && len(s.prepared) < maxPrepared {
			name := fmt.Sprint("balsa", len(s.prepared))
			if _, err := s.conn.Prepare(ctx, name, st.sql, nil); err != nil {
				return err
			}
			s.prepared[st.sql] = name
		}
		if name := s.prepared[st.sql]; name != "" {
			batch.ExecPrepared(name, st.values, nil, nil)
		} else {
			batch.ExecParams(st.sql, st.values, nil, nil, nil)
		}
	}
	return s.conn.ExecBatch(ctx, batch).Close()
}
