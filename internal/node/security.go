package node

import (
	"github.com/balsa/balsa/internal/config"
	"github.com/balsa/balsa/internal/security/sasl"
	"github.com/balsa/balsa/internal/transport"
)

// secure gives the transport this node's credentials.
func (n *Node) secure() {
	security := n.config.Security
	credentials := func(listener string) transport.Credentials {
		if guard := security.Guards[listener]; guard != nil {
			return transport.Credentials{TLS: guard.TLS, User: guard.Login.User, Password: guard.Login.Password}
		}
		return transport.Credentials{}
	}
	n.transport.Secure(credentials(security.ControllerListener), credentials(n.config.InterBrokerListener))
	for name, guard := range security.Guards {
		if guard.HasTLS() {
			guard.TLS.LogTo(n.logger.With("listener", name))
		}
	}
}

func (n *Node) guard(listener config.Listener) transport.Guard {
	configured := n.config.Security.Guards[listener.Name]
	if configured == nil {
		return transport.Guard{}
	}
	guard := transport.Guard{TLS: configured.TLS, IsNode: n.config.IsNode, Timeout: n.config.Security.HandshakeTimeout}
	if configured.HasSASL() {
		guard.Login = func() transport.Login {
			exchange := sasl.Users{Credential: sasl.Stored(configured.NodeCredentials)}.Begin(sasl.SCRAM256)
			return func(message []byte) ([]byte, string, error) {
				answer, who, err := exchange.Step(message)
				if who == nil {
					return answer, "", err
				}
				return answer, who.Principal, nil
			}
		}
	}
	return guard
}
