package transport

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/proto/metadatapb"
)

// Dial opens a channel to a node of the same cluster. The context bounds only the call.
func (t *Transport) Dial(ctx context.Context, peer Peer, channel nodepb.Channel) (Conn, error) {
	conn, reply, err := t.greet(ctx, peer, channel)
	return Conn{conn, reply.GetReceiver()}, err
}

// Probe asks whichever node is at an address who it is, whatever its cluster.
func (t *Transport) Probe(ctx context.Context, address string) (*nodepb.HelloReply, error) {
	conn, reply, err := t.greet(ctx, Peer{ID: AnyID, Address: address}, nodepb.Channel_CHANNEL_PROBE)
	if err != nil {
		return nil, err
	}
	_ = conn.Close()
	return reply, nil
}

// connect tries twice. A port that is closing may drop the first packet without a word, just when a
// failover waits on the answer, and TCP would send it again only after a second.
func (t *Transport) connect(ctx context.Context, address string) (net.Conn, error) {
	first, cancel := context.WithTimeout(ctx, firstConnectTimeout)
	defer cancel()
	conn, err := t.network.Dial(first, address)
	if failure, ok := errors.AsType[net.Error](err); ok && failure.Timeout() && ctx.Err() == nil {
		return t.network.Dial(ctx, address)
	}
	return conn, err
}

func (t *Transport) greet(ctx context.Context, peer Peer, channel nodepb.Channel) (net.Conn, *nodepb.HelloReply, error) {
	ctx, cancel := context.WithTimeout(ctx, helloTimeout)
	defer cancel()
	raw, err := t.connect(ctx, peer.Address)
	if err != nil {
		return nil, nil, err
	}
	stop := context.AfterFunc(ctx, func() { _ = raw.Close() })

	hello := &nodepb.Hello{Channel: channel, Sender: t.identity(), ReceiverDirectoryId: peer.Directory.Bytes()}
	if peer.ID != AnyID {
		hello.ReceiverId = &peer.ID
	}
	var reply *nodepb.HelloReply
	credentials := t.credentialsFor(channel)
	conn, err := credentials.encrypt(raw, peer.Address)
	if err == nil {
		reply, err = credentials.exchangeHellos(ctx, conn, hello)
	}
	// On a watch the receiver has proved nothing, which will not do where other channels ask for proof.
	if err == nil && (channel != nodepb.Channel_CHANNEL_WATCH || t.toControllers == Credentials{} && t.toBrokers == Credentials{}) {
		t.noteGeneration(peer.Address, reply.Receiver)
	}
	switch {
	case !stop():
		err = fmt.Errorf("no answer to the hello: %w", ctx.Err())
	case err == nil && reply.Refusal != "":
		err = &RefusedError{By: reply.Receiver, Reason: reply.Refusal, Unidentified: reply.Unidentified}
	}
	if err != nil {
		_ = raw.Close()
		return nil, nil, fmt.Errorf("%s: %w", peer.Address, err)
	}
	t.noteReached(peer.Address, metadatapb.UUIDFrom(reply.Receiver.GetIncarnation()))
	return conn, reply, nil
}

// accept answers a hello, and serves its channel. On a listener that is for clients alone, it
// refuses. It returns an error if the caller has not shown that it is a node.
func (t *Transport) accept(ctx context.Context, conn *acceptedConn, routes Routes) (unidentified error) {
	_ = conn.SetDeadline(time.Now().Add(helloTimeout))
	hello := new(nodepb.Hello)
	err := ReadHello(conn, hello)
	if err != nil && !errors.Is(err, errHelloVersion) {
		return nil
	}
	var proof []byte
	isWatch := hello.Channel == nodepb.Channel_CHANNEL_WATCH
	if routes.Nodes && err == nil && !isWatch {
		proof, unidentified = routes.Guard.identify(conn, hello)
	}
	t.mu.Lock()
	handler, view := t.handlers[hello.Channel], t.view
	t.mu.Unlock()

	reply, stranger := &nodepb.HelloReply{Receiver: t.identity(), Login: proof}, &nodepb.Identity{NodeId: t.nodeID}
	switch {
	case !routes.Nodes:
		reply = &nodepb.HelloReply{Receiver: stranger, Refusal: "this listener is for clients; dial the controller or the inter-broker listener"}
	case unidentified != nil:
		reply = &nodepb.HelloReply{Receiver: stranger, Refusal: unidentified.Error(), Unidentified: true}
	case err != nil:
		if reply.Refusal = err.Error(); routes.Guard.secured() {
			reply.Receiver = stranger
		}
	case isWatch && routes.Guard.secured() && ClusterOf(hello.Sender).History != ClusterOf(reply.Receiver).History:
		stranger.Incarnation = t.incarnation.Bytes()
		reply = &nodepb.HelloReply{Receiver: stranger, Refusal: "it does not belong to the caller's cluster"}
	case hello.Channel == nodepb.Channel_CHANNEL_PROBE:
		if view != nil {
			reply.Quorum = view()
		}
	default:
		reply.Refusal = refusal(hello, reply.Receiver, handler != nil)
	}
	if WriteHello(conn, reply) != nil || reply.Refusal != "" || handler == nil {
		return unidentified
	}
	_ = conn.SetDeadline(time.Time{})
	handler(ctx, Conn{conn, hello.Sender})
	return nil
}

// refusal says why a hello is turned down, or returns "".
func refusal(hello *nodepb.Hello, self *nodepb.Identity, served bool) string {
	ours, theirs := ClusterOf(self), ClusterOf(hello.Sender)
	directory, wanted := metadatapb.UUIDFrom(self.DirectoryId), metadatapb.UUIDFrom(hello.ReceiverDirectoryId)
	switch {
	case !ours.Founded() || ours != theirs:
		return fmt.Sprintf("it belongs to %s, and the caller to %s", ours, theirs)
	case hello.ReceiverId != nil && hello.GetReceiverId() != self.NodeId:
		return fmt.Sprintf("the call is meant for node %d", hello.GetReceiverId())
	case !wanted.IsZero() && wanted != directory:
		return fmt.Sprintf("the call is meant for directory %s, and it has %s", wanted, directory)
	case !served:
		return fmt.Sprintf("it does not serve %s now", hello.Channel)
	}
	return ""
}
