package connector

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/balsa/balsa/function"
)

// columnsQuery has the server quote all names. It leaves out the columns that cannot be written.
const columnsQuery = `SELECT attrelid::regclass::text, attname, quote_ident(attname), atttypid, (SELECT typoutput::text FROM pg_type WHERE oid = atttypid),
	attidentity <> '' OR pg_get_serial_sequence(attrelid::regclass::text, attname) IS NOT NULL
FROM pg_attribute WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped AND attgenerated = '' AND attidentity <> 'a' ORDER BY attnum`

// table turns records into statements. Their text is made only of names from the server's catalog: all that a record holds is a parameter.
type table struct {
	// key is the column for a record's key, and value that for its whole value. Either may be "".
	name, key, value string

	quoted  string
	columns []column
}

type column struct {
	name, quoted, typeID string
	// printer is the function that makes text of its type, which a domain shares with its base.
	printer string
	// numbered says that it is filled from a sequence, and so keeps its value unless a record has one.
	numbered bool
}

type statement struct {
	sql    string
	values [][]byte
}

func (t *table) load(ctx context.Context, conn *pgconn.PgConn) error {
	result := conn.ExecParams(ctx, columnsQuery, [][]byte{[]byte(t.name)}, nil, nil, nil).Read()
	if result.Err != nil {
		return fmt.Errorf("looking for the table %s: %w", t.name, result.Err)
	} else if len(result.Rows) == 0 {
		return fmt.Errorf("there is no table %s; create it first", t.name)
	}
	t.columns = nil
	for _, row := range result.Rows {
		t.quoted, t.columns = string(row[0]), append(t.columns, column{string(row[1]), string(row[2]), string(row[3]), string(row[4]), string(row[5]) == "t"})
	}
	for _, name := range []string{t.key, t.value} {
		if name != "" && t.column(name) == nil {
			return fmt.Errorf("the table %s has no column %q that can be written", t.name, name)
		}
	}
	return nil
}

func (t *table) column(name string) *column {
	if i := slices.IndexFunc(t.columns, func(c column) bool { return c.name == name }); i >= 0 {
		return &t.columns[i]
	}
	return nil
}

// trials are one statement of each kind.
func (t *table) trials() []statement {
	if t.key == "" {
		return []statement{t.insert(nil)}
	}
	return []statement{t.insert(map[string][]byte{t.key: nil, t.value: nil}), t.delete(nil)}
}

func (t *table) statementFor(r function.Record) (statement, error) {
	row := map[string][]byte{}
	switch {
	case t.key != "" && r.Key == nil:
		return statement{}, badRecord("it has no key")
	case t.key != "" && r.Value == nil:
		return t.delete(t.column(t.key).text(r.Key)), nil
	case t.value != "":
		row[t.value] = t.column(t.value).text(r.Value)
	default:
		var fields map[string]json.RawMessage
		if err := json.Unmarshal(r.Value, &fields); err != nil || fields == nil || !utf8.Valid(r.Value) {
			return statement{}, badRecord("its value is no JSON object; the option value names a column that takes it as it is")
		}
		for _, name := range slices.Sorted(maps.Keys(fields)) {
			c := t.column(name)
			if c == nil {
				return statement{}, badRecord("it has the field %.100q, and the table has no such column", name)
			}
			row[name] = c.fromJSON(fields[name])
		}
	}
	if t.key != "" {
		row[t.key] = t.column(t.key).text(r.Key)
	}
	return t.insert(row), nil
}

func (c *column) text(value []byte) []byte {
	if c.printer == "byteaout" && value != nil {
		return hex.AppendEncode([]byte(`\x`), value)
	}
	return value
}

// fromJSON leaves it to the server to read a number, a time or a truth from its text.
func (c *column) fromJSON(field json.RawMessage) []byte {
	var text string
	switch {
	case string(field) == "null":
		return nil
	case c.printer != "json_out" && c.printer != "jsonb_out" && json.Unmarshal(field, &text) == nil:
		return c.text(append([]byte{}, text...))
	}
	return c.text(field)
}

func (t *table) delete(key []byte) statement {
	return statement{fmt.Sprintf("DELETE FROM %s WHERE %s = $1", t.quoted, t.column(t.key).quoted), [][]byte{key}}
}

// insert replaces a row whole, so that it is the latest value and nothing else: a column that the record lacks gets its default again.
func (t *table) insert(row map[string][]byte) (st statement) {
	var names, values, updates []string
	for _, c := range t.columns {
		value, given := row[c.name]
		if names = append(names, c.quoted); given {
			st.values = append(st.values, value)
			values = append(values, fmt.Sprint("$", len(st.values)))
		} else {
			values = append(values, "DEFAULT")
		}
		if c.name != t.key && (given || !c.numbered) && (given || t.value == "") {
			updates = append(updates, c.quoted+" = EXCLUDED."+c.quoted)
		}
	}
	st.sql = fmt.Sprintf("INSERT INTO %s (%s) VALUES (%s)", t.quoted, strings.Join(names, ", "), strings.Join(values, ", "))
	if t.key != "" && len(updates) == 0 {
		st.sql += fmt.Sprintf(" ON CONFLICT (%s) DO NOTHING", t.column(t.key).quoted)
	} else if t.key != "" {
		st.sql += fmt.Sprintf(" ON CONFLICT (%s) DO UPDATE SET %s", t.column(t.key).quoted, strings.Join(updates, ", "))
	}
	return st
}
