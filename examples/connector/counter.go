package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/balsa/balsa/function"
)

const cursor = "count"

// counter is a source of the numbers from 1, each as a record's key and value. Its position is the last number.
type counter struct {
	every time.Duration
	last  uint64
}

func (c *counter) Configure(setup function.Setup) (err error) {
	if err := refuseOthers(setup, "every"); err != nil {
		return err
	}
	if c.every, err = time.ParseDuration(cmp.Or(setup.Options["every"], "1s")); err != nil || c.every <= 0 {
		return errors.New("the option every must be a time above 0, such as 250ms")
	}
	if setup.Instances > 1 {
		return errors.New("there is one count, so parallelism must be 1")
	}
	return nil
}

func (c *counter) Open(_ context.Context, positions map[string][]byte) (err error) {
	if c.last, err = strconv.ParseUint(cmp.Or(string(positions[cursor]), "0"), 10, 64); err != nil {
		return fmt.Errorf("the stored position: %w", err)
	}
	return nil
}

func (c *counter) Read(ctx context.Context) ([]function.Entry, error) {
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case now := <-time.After(c.every):
		c.last++
		number := strconv.FormatUint(c.last, 10)
		record := function.Record{Key: []byte(number), Value: []byte(number), Time: now}
		return []function.Entry{{Record: record, Cursor: cursor, Position: []byte(number)}}, nil
	}
}

func (*counter) Close() error { return nil }
