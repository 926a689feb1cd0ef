package postgres_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/balsa/balsa/test/internal/postgres"
)

func TestRowsOutliveARestart(t *testing.T) {
	s := postgres.Start(t)
	s.Exec(t, `CREATE TABLE t (a int, b text); INSERT INTO t VALUES (1, ''), (2, NULL)`)
	s.Restart(t)
	assert.Equal(t, [][]string{{"1", ""}, {"2", "NULL"}}, s.Rows(t, `SELECT * FROM t ORDER BY a`))
}
