// Package client writes and reads balsa's topics over its gRPC API.
//
// A program needs one [Client]. Its producers, readers and consumers are cheap, and share the client's connections, its
// knowledge of the leaders and its memory limit. For transactions and administration, use any Kafka client beside it.
package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"
)

// Options sets up a client. The zero value has the defaults.
type Options struct {
	// ID names the client in quotas and in groups.
	ID string
	// TLS is for a URL whose scheme has it. Nil trusts the system's authorities.
	TLS *tls.Config
	// Login is for a listener with SASL.
	Login *Login
	// MemoryLimit bounds the bytes that wait to be sent or to be read. The default is 64 MiB.
	MemoryLimit int
	// ConnectionsPerBroker is 1 by default. Producers and readers are spread over them.
	ConnectionsPerBroker int
	// IdleTimeout is how long an unused connection is kept. The default is 3 minutes.
	IdleTimeout time.Duration
	// Timeout bounds the retries of a lookup or a commit, and is how long a reader keeps trouble to itself. The default is 30 s.
	Timeout time.Duration
	// Dial opens a connection to a HOST:PORT. The default tries each address that the host resolves to.
	Dial func(ctx context.Context, address string) (net.Conn, error)
}

// Login is a user's credentials.
type Login struct {
	_ [0]func() // so that no program compares two, and a field of any type can be added

	// Mechanism is "SCRAM-SHA-256", which is the default, "SCRAM-SHA-512" or "PLAIN".
	Mechanism      string
	User, Password string
	// Token says that they are the id and the HMAC of a delegation token.
	Token bool
}

// Client is a program's way to one cluster. It is safe for concurrent use.
type Client struct {
	options Options
	memory  *memory
	pool    *connectionPool
	lookup  *lookupService

	ctx  context.Context
	stop context.CancelCauseFunc
	// mu keeps a goroutine from starting while Close waits for them.
	mu         sync.RWMutex
	goroutines sync.WaitGroup
}

// New returns a client, which connects when it is first used. Close it.
//
// The URL has one or more brokers, as in "balsa://one:9092,two:9092". With the schemes "balsa" and "balsa+tls" leaders are looked up over
// gRPC, and with "http" and "https" over HTTP, on the same ports. Records go over gRPC in any case.
func New(url string, options Options) (*Client, error) {
	scheme, seeds, err := parseURL(url)
	if err == nil {
		err = options.complete(scheme)
	}
	if err != nil {
		return nil, err
	}
	c := &Client{options: options, memory: &memory{limit: options.MemoryLimit}}
	c.ctx, c.stop = context.WithCancelCause(context.Background())
	c.pool = &connectionPool{client: c, connections: map[slot]*connection{}}
	c.lookup = newLookupService(c, scheme, seeds)
	return c, nil
}

// schemes says which have TLS.
var schemes = map[string]bool{"balsa": false, "balsa+tls": true, "http": false, "https": true}

func parseURL(url string) (scheme string, seeds []string, _ error) {
	scheme, hosts, found := strings.Cut(url, "://")
	if _, known := schemes[scheme]; !found || !known {
		return "", nil, errors.New("the URL must begin with balsa://, balsa+tls://, http:// or https://")
	}
	if strings.Contains(hosts, "@") {
		return "", nil, errors.New("the URL may not have a user or a password: set Options.Login")
	}
	for seed := range strings.SplitSeq(strings.TrimSuffix(hosts, "/"), ",") {
		if host, port, err := net.SplitHostPort(seed); err != nil || host == "" || port == "" || strings.ContainsAny(seed, "/?# ") {
			return "", nil, fmt.Errorf("%q in the URL is not a HOST:PORT", seed)
		}
		seeds = append(seeds, seed)
	}
	return scheme, seeds, nil
}

// complete checks the options, and fills the defaults in.
func (o *Options) complete(scheme string) error {
	switch {
	case o.MemoryLimit < 0 || o.ConnectionsPerBroker < 0 || o.IdleTimeout < 0 || o.Timeout < 0:
		return errors.New("no limit or timeout in the options may be negative")
	case o.TLS != nil && !schemes[scheme]:
		return fmt.Errorf("the options have TLS, and %s:// has none: use balsa+tls:// or https://", scheme)
	case o.TLS == nil && schemes[scheme]:
		o.TLS = new(tls.Config)
	}
	if o.Login != nil {
		o.Login = new(*o.Login)
		if _, err := o.Login.mechanism(); err != nil {
			return err
		}
		if strings.HasPrefix(scheme, "http") && o.Login.Mechanism != plainMechanism {
			return errors.New("a lookup over HTTP can log in only with PLAIN: use balsa:// or balsa+tls://")
		}
	}
	o.MemoryLimit, o.ConnectionsPerBroker = cmp.Or(o.MemoryLimit, 64<<20), cmp.Or(o.ConnectionsPerBroker, 1)
	o.IdleTimeout, o.Timeout = cmp.Or(o.IdleTimeout, 3*time.Minute), cmp.Or(o.Timeout, 30*time.Second)
	if o.Dial == nil {
		o.Dial = func(ctx context.Context, address string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", address)
		}
	}
	return nil
}

// Close ends everything that the client has made, at once: records on their way fail with [ErrClosed], and consumers
// neither commit nor leave their groups. Close those first. It waits for callbacks, so none may call it.
func (c *Client) Close() {
	c.mu.Lock()
	c.stop(ErrClosed)
	c.mu.Unlock()
	c.goroutines.Wait()
}

// spawn runs a function that ends with the client, unless that has been closed.
func (c *Client) spawn(run func()) bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if c.ctx.Err() != nil {
		return false
	}
	c.goroutines.Go(run)
	return true
}

// Stats is what a client holds at one moment.
type Stats struct {
	// Memory is the bytes that count against the limit.
	Memory int
	// Connections are those for gRPC, open or being opened.
	Connections int
}

// Stats returns what the client holds now.
func (c *Client) Stats() Stats { return Stats{Memory: c.memory.inUse(), Connections: c.pool.size()} }
