package sasl

import (
	"crypto/hmac"
	"encoding/base64"
	"errors"
	"strings"
	"time"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/seam"
)

// Users is who can log in. Any field may be empty.
type Users struct {
	// Passwords are for PLAIN alone.
	Passwords map[string]string
	// Credential finds a user's credential for SCRAM. PLAIN takes its password too.
	Credential func(user string, hash Hash) (image.SCRAMCredential, bool)
	// Token finds a delegation token, for SCRAM. It needs TokenSecret.
	Token       func(id string) (image.DelegationToken, bool)
	TokenSecret string
}

// Stored returns a function for [Users.Credential] that looks in a list.
func Stored(credentials []image.SCRAMCredential) func(string, Hash) (image.SCRAMCredential, bool) {
	return func(user string, hash Hash) (image.SCRAMCredential, bool) {
		for _, c := range credentials {
			if c.User == user && Hash(c.Mechanism) == hash {
				return c, true
			}
		}
		return image.SCRAMCredential{}, false
	}
}

// Identity is who has logged in.
type Identity struct {
	Principal string
	// Delegated is set after a login with a token, whose owner the principal is. Expires is then the token's.
	Delegated bool
	Expires   time.Time
}

// lifetime returns how long a session lasts that begins now, given the most that is allowed. For both, 0 is no limit.
func (i Identity) lifetime(most time.Duration) time.Duration {
	if left := max(i.Expires.Sub(seam.Now()), time.Millisecond); i.Delegated && (most == 0 || left < most) {
		return left
	}
	return most
}

// Exchange is one login. It is of no more use after an identity or an error.
type Exchange interface {
	// Step answers one of the client's messages. With the last answer comes the identity.
	Step(message []byte) (answer []byte, who *Identity, err error)
	// User names, for the log alone, whom the client has claimed to be. It is "" unless that user exists, because what
	// is typed for a name is sometimes a password.
	User() string
}

var (
	errCredentials = errors.New("the user or the password is wrong")
	errOtherUser   = errors.New("the authorization id must be the user's own name, or empty")
	errOver        = errors.New("the login is over")
)

// Begin starts an exchange by one of [Mechanisms].
func (u Users) Begin(mechanism string) Exchange {
	if u.Credential == nil {
		u.Credential = Stored(nil)
	}
	if hash := HashOf(mechanism); hash != 0 {
		return &scram{users: u, hash: hash}
	}
	return &plain{users: u}
}

// UserPrincipal returns the principal of a user's name.
func UserPrincipal(name string) string { return "User:" + name }

// disguiseKey makes up salts, so that a user who does not exist looks like one who does.
var disguiseKey = NewSalt()

// nobody returns a credential that no password opens.
func nobody(user string, hash Hash) image.SCRAMCredential {
	return image.SCRAMCredential{User: user, Mechanism: int32(hash), Iterations: MinIterations, Salt: hash.mac(disguiseKey, user)[:saltBytes]}
}

func (u Users) tokenCredential(id string, hash Hash) (image.SCRAMCredential, Identity) {
	c := nobody(id, hash)
	if u.Token == nil || u.TokenSecret == "" {
		return c, Identity{}
	}
	token, found := u.Token(id)
	if !found || !seam.Now().Before(token.Expires) {
		return c, Identity{}
	}
	password := base64.StdEncoding.EncodeToString(TokenHMAC(u.TokenSecret, id))
	return hash.FromPassword(id, password, c.Salt, c.Iterations), Identity{token.Owner, true, token.Expires}
}

// plain is RFC 4616.
type plain struct {
	users Users
	user  string
}

func (p *plain) User() string { return p.user }

func (p *plain) Step(message []byte) ([]byte, *Identity, error) {
	parts := strings.SplitN(string(message), "\x00", 4)
	if len(parts) != 3 || parts[1] == "" || parts[2] == "" {
		return nil, nil, errors.New("the message is not PLAIN's, or lacks the user or the password")
	}
	switch actingAs, user, password := parts[0], parts[1], parts[2]; {
	case actingAs != "" && actingAs != user:
		return nil, nil, errOtherUser
	case !p.knows(user, password):
		return nil, nil, errCredentials
	default:
		return []byte{}, &Identity{Principal: UserPrincipal(user)}, nil
	}
}

// knows does the same slow work for every wrong password.
func (p *plain) knows(user, password string) bool {
	if listed, found := p.users.Passwords[user]; found {
		if p.user = user; hmac.Equal(SHA256.sum([]byte(listed)), SHA256.sum([]byte(password))) {
			return true
		}
	}
	for _, hash := range [...]Hash{SHA256, SHA512} {
		c, found := p.users.Credential(user, hash)
		if found {
			p.user = user
		} else {
			c = nobody(user, hash)
		}
		if opens(password, c) {
			return true
		}
	}
	return false
}
