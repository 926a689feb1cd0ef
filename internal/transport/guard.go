package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/security/certs"
)

// A node proves what it is by the listener's means, and from the settings of both sides alone, so that this works before
// there is a quorum. Without SASL that is its certificate. With SASL it is its login, always by SCRAM-SHA-256 whatever
// the listener offers clients: the password is then never sent, and the receiver proves that it knows it too.
//
// The channel WATCH needs neither, because a controller has no settings for the listeners of the brokers that it watches.
// Whoever does not know the cluster's history id learns no more there than a node's id and incarnation.

// Guard is the security of a listener. The zero value has none.
type Guard struct {
	// TLS may be nil.
	TLS *certs.TLS
	// Login is set if the listener has SASL, and begins a node's.
	Login func() Login
	// IsNode reports whether a principal is a node's.
	IsNode func(principal string) bool
	// Timeout bounds the wait for a connection's first bytes, together with TLS.
	Timeout time.Duration
}

// Login answers each of a client's two messages of SCRAM-SHA-256, and after the second names its principal.
type Login func(message []byte) (answer []byte, principal string, err error)

func (g Guard) secured() bool { return g.TLS != nil || g.Login != nil }

// Credentials is how a node dials one kind of listener. The zero value is for PLAINTEXT.
type Credentials struct {
	TLS            *certs.TLS
	User, Password string
}

// Secure sets how controllers and brokers are dialled. Call it before the first dial.
func (t *Transport) Secure(controllers, brokers Credentials) {
	t.toControllers, t.toBrokers = controllers, brokers
}

func (t *Transport) credentialsFor(channel nodepb.Channel) Credentials {
	switch channel {
	case nodepb.Channel_CHANNEL_WATCH:
		return Credentials{}
	case nodepb.Channel_CHANNEL_REPLICATION, nodepb.Channel_CHANNEL_BROKER_RPC, nodepb.Channel_CHANNEL_CLIENT,
		nodepb.Channel_CHANNEL_PROXY, nodepb.Channel_CHANNEL_WORKER, nodepb.Channel_CHANNEL_LEADER, nodepb.Channel_CHANNEL_TRAFFIC:
		return t.toBrokers
	default:
		return t.toControllers
	}
}

// encrypt returns the connection to speak on.
func (c Credentials) encrypt(conn net.Conn, address string) (net.Conn, error) {
	if c.TLS == nil {
		return conn, nil
	}
	host, _, _ := net.SplitHostPort(address)
	config := c.TLS.Client(host)
	if c.User == "" {
		config = c.TLS.Node(host)
	}
	encrypted := tls.Client(conn, config)
	if err := encrypted.Handshake(); err != nil {
		return nil, fmt.Errorf("the TLS handshake failed: %w", err)
	}
	return tlsConn{encrypted}, nil
}

// tlsConn closes at once. A [tls.Conn] would first wait seconds to say goodbye to a peer that does not read.
type tlsConn struct{ *tls.Conn }

func (c tlsConn) Close() error { return c.NetConn().Close() }

// exchangeHellos logs in, if there is a login, and returns the last reply.
func (c Credentials) exchangeHellos(ctx context.Context, conn net.Conn, hello *nodepb.Hello) (*nodepb.HelloReply, error) {
	ask := func(hello *nodepb.Hello) (*nodepb.HelloReply, error) {
		reply := new(nodepb.HelloReply)
		if err := WriteHello(conn, hello); err != nil {
			return nil, err
		}
		return reply, ReadHello(conn, reply)
	}
	if c.User == "" {
		return ask(hello)
	}
	session, first, err := scram.Auth{User: c.User, Pass: c.Password}.AsSha256Mechanism().Authenticate(ctx, "")
	if err != nil {
		return nil, err
	}
	for hello.Login = first; ; {
		reply, err := ask(hello)
		switch {
		case err != nil:
			return nil, err
		case len(reply.Login) == 0 && reply.Refusal != "": // nothing that it says of itself is proven
			return &nodepb.HelloReply{Receiver: &nodepb.Identity{NodeId: reply.Receiver.GetNodeId()}, Refusal: reply.Refusal, Unidentified: reply.Unidentified}, nil
		case len(reply.Login) == 0:
			return nil, errors.New("it asks for no login, and this node's settings give the listener SASL")
		}
		done, next, err := session.Challenge(reply.Login)
		if err != nil {
			return nil, fmt.Errorf("it has not proved that it knows this node's password: %w", err)
		} else if done {
			return reply, nil
		}
		hello = &nodepb.Hello{Login: next}
	}
}

// identify has the sender of a hello prove that it is a node, and returns the last message of its login.
func (g Guard) identify(conn *acceptedConn, hello *nodepb.Hello) (proof []byte, err error) {
	principal := conn.principal
	switch {
	case !g.secured():
		return nil, nil
	case g.TLS != nil && !conn.encrypted:
		return nil, errors.New("this listener wants TLS")
	case g.Login != nil:
		if proof, principal, err = g.logIn(conn, hello); err != nil {
			return nil, err
		}
	case principal == "":
		return nil, errors.New("this listener wants a node's certificate")
	}
	if !g.IsNode(principal) {
		return nil, fmt.Errorf("%.200s is not the principal of a node: if it should be, add it to balsa.node.principals on every node", principal)
	}
	return proof, nil
}

func (g Guard) logIn(conn net.Conn, hello *nodepb.Hello) (proof []byte, principal string, _ error) {
	if len(hello.Login) == 0 {
		return nil, "", errors.New("this listener wants a node's login")
	}
	step, second := g.Login(), new(nodepb.Hello)
	challenge, _, err := step(hello.Login)
	if err == nil {
		err = WriteHello(conn, &nodepb.HelloReply{Login: challenge})
	}
	if err == nil {
		err = ReadHello(conn, second)
	}
	if err == nil {
		proof, principal, err = step(second.Login)
	}
	if err != nil {
		return nil, "", fmt.Errorf("the login failed: %w; a node knows only its own login, and those of balsa.node.principals "+
			"that its JAAS settings or balsa.initial.users.file have", err)
	}
	return proof, principal, nil
}
