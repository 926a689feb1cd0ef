package config

import (
	"math"
	"regexp"
	"slices"
	"strings"
)

// podName matches the name of a pod in a StatefulSet.
var podName = regexp.MustCompile(`^[a-z][a-z0-9.-]*-\d+$`)

func (s *settings) readRoles(n *Node) error {
	const wantRoles = "broker, controller or worker, or several with commas between"
	roles := s.list(keyRoles)
	if len(roles) == 0 {
		return s.errorf(keyRoles, "it must be set: want %s (the defaults of a single node apply only when none of "+
			"Kafka's keys is set, and balsa does not use ZooKeeper)", wantRoles)
	}
	var worker bool
	defer func() { s.readWorker(n, worker) }()
	for _, role := range roles {
		switch strings.ToLower(role) {
		case "broker":
			n.Broker = true
		case "controller":
			n.Controller = true
		case "worker":
			worker = true
		default:
			return s.invalid(keyRoles, role, wantRoles)
		}
	}
	return nil
}

func (s *settings) readID(n *Node) error {
	var ids []int32
	for _, key := range []string{keyNodeID, keyBrokerID} {
		if !s.has(key) || (key == keyBrokerID && s.text(key) == "-1") { // -1 is Kafka's way to leave it unset
			continue
		}
		id, want := parseWhole(s.text(key), 0, math.MaxInt32)
		if want != "" {
			if podName.MatchString(s.text(key)) {
				want += "; in a StatefulSet, pass the pod's ordinal, which is its label apps.kubernetes.io/pod-index"
			}
			return s.invalid(key, s.text(key), want)
		}
		ids = append(ids, int32(id))
	}
	switch {
	case len(ids) == 0:
		return s.errorf(keyNodeID, "it must be set: want a whole number of at least 0 that no other node has")
	case len(ids) == 2 && ids[0] != ids[1]:
		return s.errorf(keyNodeID, "it is %d, but its synonym %s is %d: set only one", ids[0], s.name(keyBrokerID), ids[1])
	}
	n.ID = ids[0]
	return nil
}

func (s *settings) readQuorum(n *Node) error {
	key := keyVoters
	switch voters, servers := s.list(keyVoters), s.list(keyBootstrap); {
	case len(voters) == 0 && len(servers) == 0:
		return s.errorf(keyVoters, "it must be set, or else %s: want ID@HOST:PORT for each controller", keyBootstrap)
	case len(voters) == 0:
		key = keyBootstrap
	default:
		s.overrule(keyBootstrap, keyVoters+" is set")
		for _, member := range servers {
			if _, want := parseVoter(member, false); want != "" {
				s.note(s.invalid(keyBootstrap, member, want))
			}
		}
	}

	for _, member := range s.list(key) {
		voter, want := parseVoter(member, key == keyVoters)
		if want != "" {
			return s.invalid(key, member, want)
		}
		for _, other := range n.Quorum {
			if voter.ID != UnknownID && voter.ID == other.ID {
				return s.errorf(key, "it lists id %d twice: want each controller once", voter.ID)
			}
			if strings.EqualFold(voter.Address, other.Address) {
				return s.errorf(key, "it lists %s twice: want an address of its own for each controller", voter.Address)
			}
		}
		n.Quorum = append(n.Quorum, voter)
	}

	switch _, listed := n.ownVoter(); {
	case !s.sound(keyRoles, keyNodeID, keyBrokerID):
	case key == keyVoters && n.Controller && !listed:
		return s.errorf(key, "it does not list this controller: add %d@HOST:PORT, or correct %s", n.ID, s.name(keyNodeID))
	case !n.Controller && listed:
		return s.errorf(key, "it lists id %d, but that is this node, which is no controller: change %s or %s",
			n.ID, s.name(keyNodeID), s.name(keyRoles))
	}
	return nil
}

func parseVoter(text string, withID bool) (voter Voter, want string) {
	voter.ID, want = UnknownID, "HOST:PORT, "+wantPort
	if withID {
		want = "ID@" + want
		idText, rest, _ := strings.Cut(text, "@")
		id, fault := parseWhole(idText, 0, math.MaxInt32)
		if fault != "" {
			return Voter{}, want
		}
		voter.ID, text = int32(id), rest
	}
	if parts := listenerForm.FindStringSubmatch(text); parts != nil {
		text = parts[2] // Kafka overlooks a listener's name here
	}
	addr, ok := parseAddress(text)
	if !ok || addr.host == "" {
		return Voter{}, want
	}
	voter.Address = addr.String()
	return voter, ""
}

// ownVoter finds the node among the voters.
func (n *Node) ownVoter() (Voter, bool) {
	i := slices.IndexFunc(n.Quorum, func(v Voter) bool { return v.ID == n.ID })
	if i < 0 {
		return Voter{}, false
	}
	return n.Quorum[i], true
}
