package config

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// listenerForm is not a URL: a name may hold underscores.
var listenerForm = regexp.MustCompile(`^([\w.-]{1,255})://(.*)$`)

// endpoint is one member of listeners or advertised.listeners.
type endpoint struct {
	name string
	address
}

type endpoints []endpoint

func (list endpoints) find(name string) (endpoint, bool) {
	i := slices.IndexFunc(list, func(e endpoint) bool { return e.name == name })
	if i < 0 {
		return endpoint{}, false
	}
	return list[i], true
}

// readListeners lists the broker's listeners as they were given, and then the controller's in the
// order of controller.listener.names.
func (s *settings) readListeners(n *Node) error {
	advertised, err := s.endpoints(keyAdvertised)
	s.note(err)
	bound, err := s.boundEndpoints(advertised)
	s.note(err)
	protocols, err := s.protocolMap()
	s.note(err)
	if protocol := s.text(keyInterBrokerProtocol); protocol != "" && !slices.Contains(securityProtocols, strings.ToUpper(protocol)) {
		s.note(s.invalid(keyInterBrokerProtocol, protocol, "one of "+strings.Join(securityProtocols, ", ")))
	}
	if !s.sound(keyRoles, keyAdvertised, keyListeners, keyProtocolMap, keyControllerListeners) {
		return nil
	}
	var controllerNames []string
	for _, name := range s.list(keyControllerListeners) {
		if name = strings.ToUpper(name); !slices.Contains(controllerNames, name) {
			controllerNames = append(controllerNames, name)
		}
	}
	if err := s.checkListenerRoles(n, bound, advertised, controllerNames); err != nil {
		return err
	}
	s.note(s.readProtocols(n, protocols, bound, controllerNames))

	// A broker's listener has index -1.
	slices.SortStableFunc(bound, func(a, b endpoint) int {
		return cmp.Compare(slices.Index(controllerNames, a.name), slices.Index(controllerNames, b.name))
	})
	for _, e := range bound {
		public, err := s.publicAddress(n, e, advertised, controllerNames)
		if err != nil {
			return err
		}
		n.Listeners = append(n.Listeners, Listener{
			Name: e.name, Bind: e.String(), Host: public.host, Port: public.port,
			Controller: slices.Contains(controllerNames, e.name), SecurityProtocol: s.protocols[e.name],
		})
	}
	if n.reachesBrokers() {
		return s.readInterBrokerListener(n, advertised)
	}
	for _, key := range []string{keyInterBrokerListener, keyInterBrokerProtocol} {
		s.overrule(key, "this node is no broker")
	}
	return nil
}

func (s *settings) endpoints(key string) (list endpoints, err error) {
	for _, member := range s.list(key) {
		e, ok := parseEndpoint(member)
		if !ok {
			return nil, s.invalid(key, member, "NAME://HOST:PORT or NAME://:PORT, "+wantPort)
		}
		if _, repeated := list.find(e.name); repeated {
			return nil, s.errorf(key, "it has two listeners named %s: want a name of its own for each", e.name)
		}
		list = append(list, e)
	}
	return list, nil
}

func parseEndpoint(text string) (endpoint, bool) {
	parts := listenerForm.FindStringSubmatch(text)
	if parts == nil {
		return endpoint{}, false
	}
	addr, ok := parseAddress(parts[2])
	return endpoint{strings.ToUpper(parts[1]), addr}, ok
}

// boundEndpoints returns what to listen at. Without listeners, that is the advertised ports.
func (s *settings) boundEndpoints(advertised endpoints) (endpoints, error) {
	key := keyListeners
	bound, err := s.endpoints(key)
	switch {
	case err != nil:
		return nil, err
	case len(bound) == 0 && len(advertised) == 0:
		e, _ := parseEndpoint(defaultListeners)
		return endpoints{e}, nil
	case len(bound) == 0:
		key = keyAdvertised
		for _, e := range advertised {
			bound = append(bound, endpoint{e.name, address{port: e.port}})
		}
	}
	for i, e := range bound {
		for _, other := range bound[:i] {
			if e.clashes(other.address) {
				return nil, s.errorf(key, "%s and %s are both on port %d: want a port of its own for each",
					other.name, e.name, e.port)
			}
		}
	}
	return bound, nil
}

// checkListenerRoles checks that the node has listeners for its roles, and for no other.
func (s *settings) checkListenerRoles(n *Node, bound, advertised endpoints, controllerNames []string) error {
	if n.Controller && len(controllerNames) == 0 {
		return s.errorf(keyControllerListeners, "a controller must set it: want the name of one of %s", keyListeners)
	}
	for _, name := range controllerNames {
		switch _, isBound := bound.find(name); {
		case n.Controller && !isBound:
			return s.errorf(keyControllerListeners, "%s is not among %s: add %[1]s://HOST:PORT there",
				name, s.name(keyListeners))
		case !n.Controller && isBound:
			return s.errorf(keyListeners, "%s is in %s, but this node is no controller: remove the listener, or change %s",
				name, s.name(keyControllerListeners), s.name(keyRoles))
		}
	}
	if !n.reachesBrokers() {
		for _, e := range bound {
			if !slices.Contains(controllerNames, e.name) {
				return s.errorf(keyListeners, "%s is not in %s, but this node is only a controller: remove the listener, "+
					"or change %s", e.name, s.name(keyControllerListeners), s.name(keyRoles))
			}
		}
		return nil
	}
	for _, e := range advertised {
		if _, isBound := bound.find(e.name); !isBound && !slices.Contains(controllerNames, e.name) {
			return s.errorf(keyAdvertised, "%s is not among %s: add it there, or remove it here",
				e.name, s.name(keyListeners))
		}
	}
	return nil
}

// publicAddress returns what others are told to dial, to reach a listener.
func (s *settings) publicAddress(n *Node, bound endpoint, advertised endpoints, controllerNames []string) (address, error) {
	public, isAdvertised := advertised.find(bound.name)
	if !isAdvertised {
		public = bound
	}
	switch rank := slices.Index(controllerNames, bound.name); {
	case rank == 0 && (!isAdvertised || !public.dialable()):
		if voter, listed := n.ownVoter(); listed {
			public.address, _ = parseAddress(voter.Address)
		}
	case rank < 0 && public.wildcard() && (isAdvertised || len(advertised) == 0):
		key := keyListeners
		if isAdvertised {
			key = keyAdvertised
		}
		return address{}, s.errorf(key, "clients cannot be told to dial %s: set %s to %s://HOST:%d with a host that they "+
			"can reach", public.host, keyAdvertised, public.name, public.port)
	}
	if public.dialable() {
		return public.address, nil
	}
	host, err := canonicalHost()
	return address{host, public.port}, err
}

func (s *settings) readInterBrokerListener(n *Node, advertised endpoints) error {
	key := keyInterBrokerListener
	switch {
	case s.text(keyInterBrokerListener) != "" && s.text(keyInterBrokerProtocol) != "":
		return fmt.Errorf("%s and %s are both set: keep one", s.name(keyInterBrokerListener), s.name(keyInterBrokerProtocol))
	case s.text(keyInterBrokerProtocol) != "":
		key = keyInterBrokerProtocol
	case s.text(keyInterBrokerListener) != "":
		s.overrule(keyInterBrokerProtocol, keyInterBrokerListener+" is set")
	}
	name := strings.ToUpper(cmp.Or(s.text(key), plaintext))

	var names []string
	for _, listener := range n.Listeners {
		if !listener.Controller {
			names = append(names, listener.Name)
		}
	}
	switch _, isAdvertised := advertised.find(name); {
	case len(names) == 0:
		return s.errorf(keyListeners, "a broker or a worker needs a listener that is not in %s", s.name(keyControllerListeners))
	case !slices.Contains(names, name):
		return s.errorf(key, "brokers would talk over %.200q, which is none of this broker's listeners: set %s to one of %s",
			name, keyInterBrokerListener, strings.Join(names, ", "))
	case len(advertised) > 0 && !isAdvertised:
		return s.errorf(keyAdvertised, "it lacks %s, which other brokers dial: add %[1]s://HOST:PORT", name)
	}
	n.InterBrokerListener = name
	return nil
}
