// Package metadatapb holds the records of the metadata log, and the batches that carry them.
package metadatapb

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"encoding/binary"
	"fmt"
)

// UUID identifies a topic, a directory, a process or a history. Its text form is Kafka's:
// 22 characters of URL-safe base64. The zero value stands for none.
type UUID [16]byte

// NewUUID draws a random id. It is never one that Kafka reserves, and its text never begins with
// a dash, which a command line would take for a flag.
func NewUUID() UUID {
	for {
		var id UUID
		_, _ = rand.Read(id[:]) // never fails
		if !id.Reserved() && id.String()[0] != '-' {
			return id
		}
	}
}

// UUIDFrom converts a bytes field. Anything but 16 bytes gives the zero id.
func UUIDFrom(field []byte) UUID {
	if len(field) != len(UUID{}) {
		return UUID{}
	}
	return UUID(field)
}

// Bytes returns the id as a bytes field, which is empty for the zero id.
func (id UUID) Bytes() []byte {
	if id.IsZero() {
		return nil
	}
	return id[:]
}

// IsZero reports whether the id stands for none.
func (id UUID) IsZero() bool { return id == UUID{} }

// Reserved reports whether the id is one of the lowest hundred, to which Kafka gives meanings.
func (id UUID) Reserved() bool { return [15]byte(id[:15]) == [15]byte{} && id[15] < 100 }

// Compare orders ids by their bytes.
func (id UUID) Compare(other UUID) int {
	be := binary.BigEndian
	if ours, theirs := be.Uint64(id[:]), be.Uint64(other[:]); ours != theirs {
		return cmp.Compare(ours, theirs)
	}
	return cmp.Compare(be.Uint64(id[8:]), be.Uint64(other[8:]))
}

func (id UUID) String() string { return base64.RawURLEncoding.EncodeToString(id[:]) }

// MarshalText implements [encoding.TextMarshaler].
func (id UUID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (id *UUID) UnmarshalText(text []byte) error {
	raw, err := base64.RawURLEncoding.DecodeString(string(text))
	if err != nil || len(raw) != len(id) {
		return fmt.Errorf("%q is not an id: want 22 characters of URL-safe base64", text)
	}
	*id = UUID(raw)
	return nil
}
