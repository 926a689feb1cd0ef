package sasl

import (
	"errors"
	"time"
)

// Session is the standing of one connection. The zero value has not logged in.
type Session struct {
	Identity
	mechanism string
	// ends is zero for a session that does not.
	ends time.Time
}

// Begun reports whether there has been a login.
func (s *Session) Begun() bool { return s.mechanism != "" }

// Over reports whether the client must log in, for the first time or again, before it does anything else.
func (s *Session) Over() bool { return !s.Begun() || !s.ends.IsZero() && !time.Now().Before(s.ends) }

// Begin follows a login, and returns how long the session lasts. For that and for most, 0 is no limit.
func (s *Session) Begin(who Identity, mechanism string, most time.Duration) (time.Duration, error) {
	if s.Begun() && (who.Principal != s.Principal || mechanism != s.mechanism) {
		return 0, errors.New("a connection that logs in again must keep its principal and its mechanism")
	}
	lifetime := who.lifetime(most)
	if *s = (Session{Identity: who, mechanism: mechanism}); lifetime > 0 {
		s.ends = time.Now().Add(lifetime)
	}
	return lifetime, nil
}
