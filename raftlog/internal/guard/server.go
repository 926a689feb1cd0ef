package guard

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/hashicorp/raft"

	"github.com/balsa/balsa/internal/transport"
)

// Server returns a member as Raft's configuration holds it. Its id is "NODE/DIRECTORY", so a wiped
// node is a stranger. Its address is that id, "@" and HOST:PORT: the library dials and pools by
// address alone, and this way both know whom they want. It also lets a member and its replacement
// be in one configuration.
func Server(peer transport.Peer) raft.Server {
	id := fmt.Sprintf("%d/%s", peer.ID, peer.Directory)
	return raft.Server{Suffrage: raft.Voter, ID: raft.ServerID(id), Address: raft.ServerAddress(id + "@" + peer.Address)}
}

// PeerAt undoes [Server]. An address that it did not make gives a peer that nobody answers as.
func PeerAt(address raft.ServerAddress) transport.Peer {
	id, hostPort, _ := strings.Cut(string(address), "@")
	node, directory, _ := strings.Cut(id, "/")
	number, err := strconv.ParseInt(node, 10, 32)
	peer := transport.Peer{ID: int32(number), Address: hostPort}
	if err != nil || peer.Directory.UnmarshalText([]byte(directory)) != nil {
		return transport.Peer{ID: transport.AnyID}
	}
	return peer
}
