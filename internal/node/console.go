package node

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/semaphore"

	"github.com/balsa/balsa/broker/protocol"
	"github.com/balsa/balsa/internal/config"
	"github.com/balsa/balsa/internal/console"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/security/sasl"
	"github.com/balsa/balsa/internal/worker"
	"github.com/balsa/balsa/internal/worker/manage"
	"github.com/balsa/balsa/internal/worker/store"
)

// maxConsoleLogins bounds the processors that hash passwords for the console.
const maxConsoleLogins = 2

// serveConsole serves the web console until ctx ends.
func (n *Node) serveConsole(ctx context.Context) error {
	door := consoleDoor{n, n.config.Security.Guards[config.ConsoleListenerName], semaphore.NewWeighted(maxConsoleLogins)}
	host, _, _ := net.SplitHostPort(n.config.ConsoleListener)
	live := console.Node{
		ID: n.config.ID, Dir: n.config.MetadataDir, Hosts: []string{host}, Image: n.cache.Image, Phase: n.phase.Get,
		Identify: door.identify, Policy: n.config.Security.Policy, Quorum: n.forwarder.DescribeQuorum,
	}
	for _, endpoint := range append(n.config.Endpoints(false), n.config.Endpoints(true)...) {
		live.Hosts = append(live.Hosts, endpoint.Host)
	}
	if n.config.InterBrokerListener != "" { // or else it has no credentials for the brokers
		traffic := n.newTrafficAsker()
		defer traffic.Close()
		live.Brokers = &console.Brokers{Traffic: traffic.ask, As: n.brokersAs, Functions: func(caller protocol.Caller) manage.Config {
			return n.functions(func(context.Context) protocol.Caller { return caller })
		}}
	}
	var secure *tls.Config
	if door.guard.HasTLS() {
		secure = door.guard.TLS.ServerForClients()
	}
	return console.ForNode(live).Serve(ctx, n.console.Socket(), secure, n.logger)
}

func (n *Node) brokersAs(caller protocol.Caller) store.Cluster {
	cluster := worker.Dialer(n.proxies.dial).Cluster(n.cache.Image(), "balsa-console", func() *nodepb.Proxy {
		return &nodepb.Proxy{Principal: caller.Principal, Address: caller.Address}
	})
	if n.broker != nil { // a silent broker, if it were asked first, would use up a request's time
		cluster = append(cluster, kgo.SeedBrokers(n.config.InterBrokerAddress()))
	}
	return cluster
}

// consoleDoor says who is behind a request to the console. There are no sessions, so a password that is changed stops working at once.
type consoleDoor struct {
	node    *Node
	guard   *config.Guard
	hashing *semaphore.Weighted
}

func (d consoleDoor) identify(r *http.Request) (caller protocol.Caller, err error) {
	caller = protocol.Caller{Address: r.RemoteAddr, Listener: config.ConsoleListenerName}
	if r.TLS != nil {
		if caller.Principal, err = d.guard.TLS.Peer(*r.TLS); err != nil || caller.Principal != "" {
			return caller, err
		}
	}
	switch user, password, given := r.BasicAuth(); {
	case !d.node.config.ConsoleNeedsLogin():
		caller.Principal = protocol.Anonymous
	case !given:
		err = errors.New("this cluster wants a login, as one of its users, or a client certificate")
	default:
		caller.Principal, err = d.logIn(r.Context(), caller, user, password)
	}
	return caller, err
}

// logIn knows the users in the metadata, and those that JAAS lists for a listener with PLAIN.
func (d consoleDoor) logIn(ctx context.Context, from protocol.Caller, user, password string) (principal string, _ error) {
	n, listing := d.node, new(config.Guard)
	for _, listener := range n.config.Listeners {
		if g := n.config.Security.Guards[listener.Name]; g.HasSASL() && slices.Contains(g.Mechanisms, sasl.Plain) && g.Passwords[user] != "" {
			listing = g
			break
		}
	}
	door := n.basicDoor()
	door.Hashing = d.hashing
	who, err := door.LogIn(ctx, n.config.Users(listing, n.cache.Image()), from, user, password)
	return who.Principal, err
}
