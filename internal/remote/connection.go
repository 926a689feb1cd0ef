package remote

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/netip"

	"google.golang.org/protobuf/proto"

	"github.com/balsa/balsa/broker/protocol"
	"github.com/balsa/balsa/proto/handlerpb"
)

// maxIntroductionBytes is ample for the name in a certificate.
const maxIntroductionBytes = 256 << 10

// Introduce begins a socket to a handler with what is known of the client whose bytes will follow.
func Introduce(socket io.Writer, client protocol.Conn) error {
	message, err := proto.Marshal(&handlerpb.Connection{
		Listener: client.Listener, Principal: []byte(client.Principal), RemoteAddress: client.RemoteAddr().String(), LocalAddress: client.LocalAddr().String(),
	})
	if err == nil {
		_, err = socket.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(message))), message...))
	}
	return err
}

// Meet reads what [Introduce] has sent, and returns the socket as the client's connection.
func Meet(socket net.Conn) (protocol.Conn, error) {
	var size uint32
	if err := binary.Read(socket, binary.BigEndian, &size); err != nil {
		return protocol.Conn{}, err
	} else if size > maxIntroductionBytes {
		return protocol.Conn{}, fmt.Errorf("a connection's introduction has %d bytes", size)
	}
	message, c := make([]byte, size), new(handlerpb.Connection)
	if _, err := io.ReadFull(socket, message); err != nil {
		return protocol.Conn{}, err
	} else if err := proto.Unmarshal(message, c); err != nil {
		return protocol.Conn{}, err
	}
	return protocol.Conn{Conn: relayedConn{socket, addressOf(c.LocalAddress), addressOf(c.RemoteAddress)}, Listener: c.Listener, Principal: string(c.Principal)}, nil
}

func addressOf(text string) net.Addr {
	address, _ := netip.ParseAddrPort(text) // which a socket has written
	return net.TCPAddrFromAddrPort(address)
}

type relayedConn struct {
	net.Conn
	local, remote net.Addr
}

func (c relayedConn) LocalAddr() net.Addr  { return c.local }
func (c relayedConn) RemoteAddr() net.Addr { return c.remote }
