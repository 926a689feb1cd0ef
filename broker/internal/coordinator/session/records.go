package session

import (
	"bytes"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/balsa/balsa/broker/internal/coordinator/machine"
	"github.com/balsa/balsa/internal/pb/sessionpb"
)

// A key is the version, a part and the id.
const formatVersion = 1

const (
	headPart = iota
	subscriptionsPart
	progressPart
	partCount
)

// write takes nil for a tombstone.
func (m *Machine) write(id string, s *session, part byte, value []byte) {
	m.set(s, part, value)
	m.Write(machine.Record{Key: append([]byte{formatVersion, part}, id...), Value: value})
}

func (m *Machine) set(s *session, part byte, value []byte) {
	m.bytes += len(value) - len(s.parts[part])
	s.parts[part] = value
}

func (m *Machine) writeHead(id string, s *session) {
	value, err := proto.Marshal(s.head)
	if err != nil { // its texts have been checked for UTF-8
		panic(err)
	}
	m.write(id, s, headPart, value)
}

func (m *Machine) remove(id string, s *session) {
	for part, value := range s.parts {
		if value != nil {
			m.write(id, s, byte(part), nil)
		}
	}
	m.Forget(id)
	delete(m.sessions, id)
}

// Replay implements [machine.Machine].
func (m *Machine) Replay(record machine.Record, _ int64) error {
	if len(record.Key) < 2 || record.Key[0] != formatVersion || record.Key[1] >= partCount {
		return fmt.Errorf("a key begins with %.2x, which is of no format that this release knows", record.Key)
	}
	part, id := record.Key[1], string(record.Key[2:])
	s := m.sessions[id]
	if s == nil {
		s = new(session)
		m.sessions[id] = s
	}
	m.set(s, part, bytes.Clone(record.Value))
	switch {
	case s.parts[headPart] == nil && s.parts[subscriptionsPart] == nil && s.parts[progressPart] == nil:
		delete(m.sessions, id)
	case part != headPart:
	case record.Value == nil:
		s.head = nil
	default:
		s.head = new(sessionpb.Head)
		return proto.Unmarshal(record.Value, s.head)
	}
	return nil
}
