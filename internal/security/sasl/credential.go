// Package sasl is the server's side of a login: PLAIN and SCRAM, with passwords, stored credentials and delegation
// tokens. Its errors never say whether a user exists, and hold nothing that a client has sent.
package sasl

import (
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"hash"

	"github.com/balsa/balsa/image"
)

// The names of the mechanisms.
const (
	Plain    = "PLAIN"
	SCRAM256 = "SCRAM-SHA-256"
	SCRAM512 = "SCRAM-SHA-512"
)

// Mechanisms is all that there are.
var Mechanisms = []string{Plain, SCRAM256, SCRAM512}

// The bounds of a credential's iterations, which are Kafka's.
const (
	MinIterations = 4096
	MaxIterations = 16384
)

// MaxUserBytes bounds the name of a stored user.
const MaxUserBytes = 1024

const saltBytes = 24

// Hash is Kafka's number for a SCRAM mechanism.
type Hash int32

// The hashes.
const (
	SHA256 Hash = 1
	SHA512 Hash = 2
)

// HashOf returns 0 unless the mechanism is one of SCRAM's.
func HashOf(mechanism string) Hash {
	return map[string]Hash{SCRAM256: SHA256, SCRAM512: SHA512}[mechanism]
}

// Mechanism returns "" for an unknown number.
func (h Hash) Mechanism() string { return map[Hash]string{SHA256: SCRAM256, SHA512: SCRAM512}[h] }

func (h Hash) new() hash.Hash {
	if h == SHA256 {
		return sha256.New()
	}
	return sha512.New()
}

func (h Hash) sum(data []byte) []byte {
	digest := h.new()
	digest.Write(data)
	return digest.Sum(nil)
}

func (h Hash) mac(key []byte, text string) []byte {
	digest := hmac.New(h.new, key)
	digest.Write([]byte(text))
	return digest.Sum(nil)
}

// NewSalt returns a random salt.
func NewSalt() []byte {
	salt := make([]byte, saltBytes)
	rand.Read(salt)
	return salt
}

// Salted is the slow step from a password to a credential. Like Kafka, it takes the password as it is, without SASLprep.
func (h Hash) Salted(password string, salt []byte, iterations int32) []byte {
	salted, err := pbkdf2.Key(h.new, password, salt, int(iterations), h.new().Size())
	if err != nil { // only FIPS 140 mode refuses anything, and no password must then match
		return NewSalt()
	}
	return salted
}

// Credential returns what is stored of a salted password, which does not suffice to log in.
func (h Hash) Credential(user string, salted, salt []byte, iterations int32) image.SCRAMCredential {
	return image.SCRAMCredential{
		User: user, Mechanism: int32(h), Iterations: iterations, Salt: salt,
		StoredKey: h.sum(h.mac(salted, "Client Key")), ServerKey: h.mac(salted, "Server Key"),
	}
}

// FromPassword is Salted and then Credential.
func (h Hash) FromPassword(user, password string, salt []byte, iterations int32) image.SCRAMCredential {
	return h.Credential(user, h.Salted(password, salt, iterations), salt, iterations)
}

// opens reports whether a password is a credential's.
func opens(password string, c image.SCRAMCredential) bool {
	return hmac.Equal(Hash(c.Mechanism).FromPassword(c.User, password, c.Salt, c.Iterations).StoredKey, c.StoredKey)
}

// TokenHMAC returns the proof of a delegation token. In base64 it is the token's password.
func TokenHMAC(secret, tokenID string) []byte { return SHA512.mac([]byte(secret), tokenID) }
