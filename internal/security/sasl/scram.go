package sasl

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/balsa/balsa/image"
)

// scram is RFC 5802, without channel binding. A library's server would not do, because Kafka's clients depart from the
// RFC twice: an extension says that the user is a token's id, and librdkafka before 2.6.1 sends its nonce twice.
type scram struct {
	users Users
	hash  Hash
	steps int

	// These are set by the first step. Transcript is the part of the signed text that is known by then.
	credential                image.SCRAMCredential
	who                       Identity
	header, nonce, transcript string
}

var (
	errNotSCRAM = errors.New("the message is not what SCRAM has at this step")
	unescape    = strings.NewReplacer("=2C", ",", "=3D", "=").Replace
	encode      = base64.StdEncoding.EncodeToString
)

func (s *scram) Step(message []byte) (answer []byte, who *Identity, err error) {
	switch s.steps++; s.steps {
	case 1:
		if answer, err = s.challenge(string(message)); err != nil {
			s.steps++
		}
		return answer, nil, err
	case 2:
		return s.verify(string(message))
	}
	return nil, nil, errOver
}

func (s *scram) User() string {
	if s.who.Principal == "" {
		return ""
	}
	return s.credential.User
}

// These are more than any client sends. The first message is kept, for a client that may never log in.
const (
	maxFields     = 32
	maxFirstBytes = 4 * MaxUserBytes
)

func (s *scram) challenge(message string) ([]byte, error) {
	if len(message) > maxFirstBytes {
		return nil, fmt.Errorf("the first message has more than %d bytes", maxFirstBytes)
	}
	fields := strings.SplitN(message, ",", maxFields)
	if len(fields) < 4 || fields[0] != "n" && fields[0] != "y" {
		return nil, errNotSCRAM
	}
	user, hasUser := strings.CutPrefix(fields[2], "n=")
	nonce, hasNonce := strings.CutPrefix(fields[3], "r=")
	switch {
	case !hasUser || !hasNonce || user == "" || nonce == "":
		return nil, errNotSCRAM
	case fields[1] != "" && fields[1] != "a="+user:
		return nil, errOtherUser
	}
	user = unescape(user)
	if slices.ContainsFunc(fields[4:], func(extension string) bool { return strings.EqualFold(extension, "tokenauth=true") }) {
		s.credential, s.who = s.users.tokenCredential(user, s.hash)
	} else if c, found := s.users.Credential(user, s.hash); found {
		s.credential, s.who = c, Identity{Principal: UserPrincipal(user)}
	} else {
		s.credential = nobody(user, s.hash)
	}
	s.header, s.nonce = fields[0]+","+fields[1]+",", nonce+rand.Text()
	challenge := fmt.Sprintf("r=%s,s=%s,i=%d", s.nonce, encode(s.credential.Salt), s.credential.Iterations)
	s.transcript = message[len(s.header):] + "," + challenge + ","
	return []byte(challenge), nil
}

func (s *scram) verify(message string) ([]byte, *Identity, error) {
	signed, encodedProof, _ := strings.Cut(message, ",p=")
	proof, err := base64.StdEncoding.DecodeString(encodedProof)
	fields := strings.SplitN(signed, ",", 3)
	if err != nil || len(proof) != s.hash.new().Size() || len(fields) < 2 || fields[0] != "c="+encode([]byte(s.header)) ||
		!strings.HasPrefix(fields[1], "r=") || !strings.HasSuffix(fields[1], s.nonce) {
		return nil, nil, errNotSCRAM
	}
	transcript := s.transcript + signed
	subtle.XORBytes(proof, proof, s.hash.mac(s.credential.StoredKey, transcript)) // which leaves the client's key
	if !hmac.Equal(s.hash.sum(proof), s.credential.StoredKey) {
		return nil, nil, errCredentials
	}
	return []byte("v=" + encode(s.hash.mac(s.credential.ServerKey, transcript))), &s.who, nil
}
