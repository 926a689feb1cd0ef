// Package connectors tests the built-in connectors against the real servers that they are for.
package connectors

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/function"
	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/worker/connector"
	"github.com/balsa/balsa/test/internal/postgres"
)

type (
	texts = map[string]string
	rows  = [][]string
)

// database is an empty schema, for a sink into the table t.
type database struct {
	*testing.T
	server *postgres.Server
}

func (d database) exec(sql string) { d.server.Exec(d, sql) }

func (d database) expect(sql string, want rows) {
	d.Helper()
	assert.Equal(d, want, d.server.Rows(d, sql))
}

func (d database) try(options, secrets texts) (function.Sink, error) {
	return d.tryAs(function.Setup{ID: rand.Text(), Instances: 1, Secrets: secrets}, options)
}

func (d database) tryAs(setup function.Setup, options texts) (function.Sink, error) {
	all := texts{"host": d.server.Address, "user": "postgres", "database": "postgres", "tls": "off", "table": "t"}
	maps.Copy(all, options)
	sink, err := connector.Catalog{Policy: connector.Policy{Hosts: []string{d.server.Address}}}.Sink(image.FunctionSpec{Connector: "postgres"})
	require.NoError(d, err)
	setup.Name, setup.Options, setup.Logger = "test", all, slog.Default()
	require.NoError(d, sink.Configure(setup))
	d.Cleanup(func() { assert.NoError(d, sink.Close()) })
	return sink, sink.Open(d.Context())
}

func (d database) open(options texts) function.Sink {
	d.Helper()
	sink, err := d.try(options, nil)
	require.NoError(d, err)
	return sink
}

// offer goes on until an error, as a worker does.
func (d database) offer(sink function.Sink, records ...function.Record) (total int, _ error) {
	for total < len(records) {
		written, err := sink.Write(d.Context(), records[total:])
		if total += written; err != nil {
			return total, err
		}
		require.Positive(d, written)
	}
	return total, nil
}

func (d database) write(sink function.Sink, records ...function.Record) {
	d.Helper()
	_, err := d.offer(sink, records...)
	require.NoError(d, err)
}

func put(key, value string) function.Record {
	return function.Record{Key: []byte(key), Value: []byte(value)}
}

func tombstone(key string) function.Record { return function.Record{Key: []byte(key)} }

func TestPostgresSink(t *testing.T) {
	server := postgres.Start(t)
	for name, test := range map[string]func(database){
		"latest values": latestValues, "fields": fields, "many sets of fields": manySetsOfFields, "bytes": rawBytes, "domains": domains, "append": appendOnly,
		"text stays text": textStaysText, "bad records": badRecords, "useless tables": uselessTables, "rights": rights, "changed table": changedTable, "restart": restart,
	} {
		t.Run(name, func(t *testing.T) {
			server.Exec(t, `DROP SCHEMA public CASCADE; CREATE SCHEMA public; GRANT USAGE ON SCHEMA public TO PUBLIC`)
			test(database{t, server})
		})
	}
}

func latestValues(d database) {
	d.exec(`CREATE TABLE t (k text PRIMARY KEY, v text, note text DEFAULT 'new')`)
	sink := d.open(texts{"key": "k", "value": "v"})
	d.write(sink, put("a", "1"), put("b", "1"), put("a", "2"), tombstone("b"), tombstone("absent"), put("c", "1"), tombstone("c"), put("c", ""), put("", "empty"))
	d.expect(`SELECT k, v FROM t ORDER BY k`, rows{{"", "empty"}, {"a", "2"}, {"c", ""}})
	d.exec(`UPDATE t SET note = 'kept'`)
	d.write(sink, put("a", "3"), tombstone(""), tombstone("c"))
	d.expect(`SELECT * FROM t`, rows{{"a", "3", "kept"}})
}

func fields(d database) {
	d.exec(`CREATE TABLE t (id int PRIMARY KEY, serial serial, name text DEFAULT 'none', price numeric, ok bool, day date, doc jsonb,
		twice int GENERATED ALWAYS AS (id * 2) STORED)`)
	sink := d.open(texts{"key": "id"})
	d.write(sink, put("1", `{"name": "é\n", "price": 12345678901234567890.01, "ok": true, "day": "2026-01-02", "doc": {"a": [1]}}`),
		put("2", `{"id": 9, "name": null, "doc": "text"}`), put("3", `{"name": ""}`))
	d.expect(`SELECT * FROM t ORDER BY id`, rows{
		{"1", "1", "é\n", "12345678901234567890.01", "t", "2026-01-02", `{"a": [1]}`, "2"},
		{"2", "2", "NULL", "NULL", "NULL", "NULL", `"text"`, "4"},
		{"3", "3", "", "NULL", "NULL", "NULL", "NULL", "6"},
	})
	d.write(sink, put("1", `{"ok": false}`))
	d.expect(`SELECT * FROM t WHERE id = 1`, rows{{"1", "1", "none", "NULL", "f", "NULL", "NULL", "2"}})
}

func manySetsOfFields(d database) {
	d.exec(`CREATE TABLE t (k int PRIMARY KEY, b0 int, b1 int, b2 int, b3 int, b4 int, b5 int, b6 int)`)
	var records []function.Record
	for k := range 128 {
		bits := map[string]int{}
		for bit := range 7 {
			if k&(1<<bit) != 0 {
				bits[fmt.Sprint("b", bit)] = 1 << bit
			}
		}
		value, err := json.Marshal(bits)
		require.NoError(d, err)
		records = append(records, put(fmt.Sprint(k), string(value)))
	}
	d.write(d.open(texts{"key": "k"}), records...)
	d.expect(`SELECT count(*) FROM t WHERE k = (SELECT coalesce(sum(b), 0) FROM unnest(ARRAY[b0, b1, b2, b3, b4, b5, b6]) b)`, rows{{"128"}})
}

func rawBytes(d database) {
	d.exec(`CREATE TABLE t (k bytea PRIMARY KEY, v bytea)`)
	d.write(d.open(texts{"key": "k", "value": "v"}), put("\x00\xff", `\x41`), put("", ""), put("\x01", "gone"), tombstone("\x01"))
	d.expect(`SELECT * FROM t ORDER BY k`, rows{{`\x`, `\x`}, {`\x00ff`, `\x5c783431`}})
}

func domains(d database) {
	d.exec(`CREATE DOMAIN name_ AS text NOT NULL; CREATE DOMAIN blob AS bytea; CREATE DOMAIN doc AS jsonb; CREATE TABLE t (k name_ PRIMARY KEY, b blob, d doc)`)
	d.write(d.open(texts{"key": "k"}), put("a", `{"b": "\\x41", "d": "1"}`))
	d.expect(`SELECT * FROM t`, rows{{"a", `\x5c783431`, `"1"`}})
}

func appendOnly(d database) {
	d.exec(`CREATE TABLE t (n int GENERATED ALWAYS AS IDENTITY, v text)`)
	d.write(d.open(texts{"value": "v"}), put("k", "a"), put("k", "a"), function.Record{})
	d.write(d.open(nil), function.Record{Value: []byte(`{"v": "b"}`)})
	d.expect(`SELECT * FROM t ORDER BY n`, rows{{"1", "a"}, {"2", "a"}, {"3", "NULL"}, {"4", "b"}})
}

func textStaysText(d database) {
	const text = `'); DROP TABLE other; -- $1 \ "`
	d.exec(`CREATE TABLE other (a int); CREATE TABLE "Odd; ""table" ("the key" text PRIMARY KEY, "a"", b) --" text)`)
	sink := d.open(texts{"table": `public."Odd; ""table"`, "key": "the key"})
	d.write(sink, put(text, fmt.Sprintf(`{"a\", b) --": %q}`, text)), tombstone(`' OR ''='`))
	_, err := d.offer(sink, put("k", fmt.Sprintf(`{%q: 1}`, text)))
	assert.ErrorIs(d, err, function.ErrBadRecord)
	_, err = d.try(texts{"table": "other; DROP TABLE other"}, nil)
	assert.Error(d, err)
	d.expect(`SELECT * FROM "Odd; ""table"`, rows{{text, text}})
	d.expect(`SELECT count(*) FROM other`, rows{{"0"}})
}

func badRecords(d database) {
	d.exec(`CREATE TABLE t (k int PRIMARY KEY, n int CHECK (n > 0), s text, parent int REFERENCES t DEFERRABLE INITIALLY DEFERRED)`)
	sink := d.open(texts{"key": "k"})
	for cause, bad := range map[string]function.Record{
		"no key": {Value: []byte("{}")}, "no JSON object": put("99", "[]"), `the field "z"`: put("99", `{"z": 1}`), "check constraint": put("99", `{"n": 0}`),
		"invalid input syntax": put("x", "{}"), "0x00": put("99", `{"s": "\u0000"}`), "0xff": tombstone("\xff"), "foreign key": put("99", `{"parent": -1}`),
	} {
		d.exec(`DELETE FROM t`)
		var records []function.Record
		for k := range 20 {
			records = append(records, put(fmt.Sprint(k), `{"n": 1}`))
		}
		records[13] = bad
		written, err := d.offer(sink, records...)
		assert.Equal(d, 13, written, cause)
		assert.ErrorIs(d, err, function.ErrBadRecord)
		assert.ErrorContains(d, err, cause)
		d.expect(`SELECT count(*), max(k) FROM t`, rows{{"13", "12"}})
		d.write(sink, records[14:]...)
		d.expect(`SELECT count(*) FROM t`, rows{{"19"}})
	}
}

func uselessTables(d database) {
	d.exec(`CREATE TABLE t (k text, v text)`)
	for cause, options := range map[string]texts{
		"there is no table absent": {"table": "absent"}, `no column "K"`: {"key": "K"}, `no column "w"`: {"value": "w"}, "no unique or exclusion constraint": {"key": "k"},
		`database "absent" does not exist`: {"database": "absent"}, "TLS": {"tls": "on"},
	} {
		_, err := d.try(options, nil)
		assert.ErrorContains(d, err, cause)
	}
}

func rights(d database) {
	d.exec(`CREATE TABLE t (k text PRIMARY KEY, v text); DROP ROLE IF EXISTS writer; CREATE ROLE writer LOGIN PASSWORD 'a b''c'`)
	options, secrets := texts{"user": "writer", "key": "k", "value": "v"}, texts{"password": "a b'c"}
	d.Setenv("PGPASSWORD", secrets["password"]) // the worker's own is not lent
	for _, wrong := range []texts{nil, {"password": "wrong"}} {
		_, err := d.try(options, wrong)
		assert.ErrorContains(d, err, "password authentication failed")
	}
	for _, right := range []string{"SELECT", "INSERT", "UPDATE", "DELETE"} {
		d.exec(`GRANT ALL ON t TO writer; REVOKE ` + right + ` ON t FROM writer`)
		_, err := d.try(options, secrets)
		assert.ErrorContains(d, err, "permission denied", right)
	}
	d.exec(`GRANT DELETE ON t TO writer`)
	sink, err := d.try(options, secrets)
	require.NoError(d, err)
	d.write(sink, put("a", "1"))
	d.exec(`REVOKE INSERT ON t FROM writer`)
	_, err = d.offer(sink, put("b", "1"))
	assert.ErrorContains(d, err, "permission denied")
	assert.NotErrorIs(d, err, function.ErrBadRecord)
	d.expect(`SELECT * FROM t`, rows{{"a", "1"}})
}

func changedTable(d database) {
	d.exec(`CREATE TABLE t (k text PRIMARY KEY, a int)`)
	sink := d.open(texts{"key": "k"})
	d.write(sink, put("x", `{"a": 1}`))
	d.exec(`ALTER TABLE t ADD b int`)
	d.write(sink, put("y", `{"a": 1}`), put("z", `{"b": 2}`))
	d.exec(`ALTER TABLE t ALTER b TYPE bigint`)
	d.write(sink, put("z", `{"b": 10000000000}`))
	d.exec(`ALTER TABLE t ALTER b TYPE text`)
	d.write(sink, put("y", `{"b": "007"}`))
	d.expect(`SELECT * FROM t ORDER BY k`, rows{{"x", "1", "NULL"}, {"y", "NULL", "007"}, {"z", "NULL", "10000000000"}})
	d.exec(`DROP TABLE t`)
	_, err := d.offer(sink, put("x", `{"a": 1}`))
	assert.ErrorContains(d, err, "there is no table t")
	assert.NotErrorIs(d, err, function.ErrBadRecord)
}

func restart(d database) {
	d.exec(`CREATE TABLE t (v text)`)
	sink := d.open(texts{"value": "v"})
	d.write(sink, put("", "before"))
	d.server.Restart(d)
	written, err := d.offer(sink, put("", "after"))
	assert.Zero(d, written)
	assert.Error(d, err)
	assert.NotErrorIs(d, err, function.ErrBadRecord)
	d.write(d.open(texts{"value": "v"}), put("", "after"))
	d.expect(`SELECT * FROM t ORDER BY v`, rows{{"after"}, {"before"}})
}

func TestAnInstanceEndsTheSessionsOfThoseBeforeIt(t *testing.T) {
	d := database{t, postgres.Start(t)}
	d.exec(`CREATE TABLE t (v text)`)
	open := func(id string, instance, instances int) function.Sink {
		sink, err := d.tryAs(function.Setup{ID: id, Instance: instance, Instances: instances}, texts{"value": "v"})
		require.NoError(t, err)
		return sink
	}
	writes := func(sinks ...function.Sink) (written []bool) {
		for _, sink := range sinks {
			_, err := d.offer(sink, function.Record{Value: []byte("x")})
			require.NotErrorIs(t, err, function.ErrBadRecord)
			written = append(written, err == nil)
		}
		return written
	}
	frozen, sibling, stranger, successor := open("a", 0, 2), open("a", 1, 2), open("b", 0, 2), open("a", 0, 2)
	assert.Equal(t, []bool{false, true, true, true}, writes(frozen, sibling, stranger, successor))
	assert.Equal(t, []bool{false, false, true, true}, writes(sibling, successor, stranger, open("a", 0, 3)))
}
