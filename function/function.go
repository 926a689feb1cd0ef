// Package function is the SDK for balsa's functions and connectors.
//
// A function is a program that calls [Run], built for WebAssembly by "balsa function build". It has no files and no network.
// A [Tester] runs it in a plain Go test. A connector is a [Source] or a [Sink], which package plugin makes into an executable.
package function

import (
	"log/slog"
	"time"
)

// Record is what flows through. A nil key or value is null, which is not the same as empty.
type Record struct {
	// Topic, Partition and Offset say where a record comes from. They do not count in one that a function emits.
	Topic      string
	Partition  int32
	Offset     int64
	Key, Value []byte
	Headers    []Header
	// Time is kept to the millisecond. An emitted record that has none gets its input's.
	Time time.Time
}

// Header is a named value on a record. Names may repeat.
type Header = struct {
	Key   string
	Value []byte
}

// Func is called with one record at a time, in the order of each partition. If it returns an error or panics, then what it has emitted and
// changed in the state is dropped, and the record is tried again or given up.
type Func func(ctx *Context) error

// Context is a function's view of one record and of the world. It serves one goroutine, until the function returns.
type Context struct {
	host                host
	record              Record
	emitted             Record // which saves an allocation for each
	name                string
	instance, instances int
	config, secrets     map[string]string
	logger              *slog.Logger
}

// host is a worker, or a tester.
type host interface {
	emit(topic string, record *Record)
	get(key string) []byte
	put(key string, value []byte)
	counter(key string) int64
	add(key string, amount int64)
	observe(name string, value float64)
}

// Record returns the input. Its bytes may be changed, and must be copied to be kept.
func (c *Context) Record() Record { return c.record }

// Emit sends a copy of a record to the output. It may be called any number of times.
func (c *Context) Emit(record Record) {
	c.emitted = record
	c.host.emit("", &c.emitted)
}

// Publish is Emit for another topic, which must exist, and which the function's owner must have the right to write.
func (c *Context) Publish(topic string, record Record) {
	if topic == "" {
		panic("Publish needs a topic")
	}
	c.emitted = record
	c.host.emit(topic, &c.emitted)
}

// Name returns the name that the function was created under.
func (c *Context) Name() string { return c.name }

// Instance returns which of how many this is, from 0.
func (c *Context) Instance() (index, count int) { return c.instance, c.instances }

// Config returns a value of the option config, or "".
func (c *Context) Config(key string) string { return c.config[key] }

// Secret returns the content of the file that the option secret names for a key, or "".
func (c *Context) Secret(key string) string { return c.secrets[key] }

// Logger writes to what "balsa function logs" shows. So does printing.
func (c *Context) Logger() *slog.Logger { return c.logger }

// Observe adds a value to a metric, which keeps the count, the sum and the last. An instance may have 100.
func (c *Context) Observe(name string, value float64) { c.host.observe(name, value) }

// Get returns a value of the state, or nil.
//
// The state outlasts restarts and moves. Each partition number of the inputs has its own, so records with one key see one state.
// In a source, each instance has its own. A key may have 1 KiB, and a value 512 KiB.
func (c *Context) Get(key string) []byte { return c.host.get(key) }

// Put sets a value of the state.
func (c *Context) Put(key string, value []byte) { c.host.put(key, append([]byte{}, value...)) }

// Delete removes a value of the state.
func (c *Context) Delete(key string) { c.host.put(key, nil) }

// Counter returns a counter of the state. Counters are apart from the values, begin at 0, and take no room while they are 0.
func (c *Context) Counter(key string) int64 { return c.host.counter(key) }

// Add changes a counter. "balsa function state" shows its sum over all partitions.
func (c *Context) Add(key string, amount int64) { c.host.add(key, amount) }
