package certs

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"
)

// lookInterval is how often, at most, the files are looked at.
const lookInterval = time.Second

// Stores is a key store and a trust store. Without the second, the system's authorities are trusted.
type Stores struct{ Keys, Trust Store }

// StoreError says which of the two stores is at fault.
type StoreError struct {
	Trust bool
	Err   error
}

func (e *StoreError) Error() string {
	if e.Trust {
		return "the trust store: " + e.Err.Error()
	}
	return "the key store: " + e.Err.Error()
}

// material is what the stores held. Either part may be nil.
type material struct {
	own   *tls.Certificate
	trust *x509.CertPool
}

func (m material) checkDates() error {
	if m.own != nil && time.Now().After(m.own.Leaf.NotAfter) {
		return &StoreError{false, fmt.Errorf("its certificate expired at %s", m.own.Leaf.NotAfter.Format(time.RFC3339))}
	}
	return nil
}

// Check reports whether the stores can take the place of others. Its error is a *[StoreError].
func (s Stores) Check() error {
	_, err := s.loadValid()
	return err
}

func (s Stores) loadValid() (material, error) {
	m, err := s.load()
	return m, cmp.Or(err, m.checkDates())
}

func (s Stores) load() (m material, err error) {
	if s.Keys.Given() {
		if m.own, err = s.Keys.identity(); err != nil {
			return m, &StoreError{false, err}
		}
	}
	if s.Trust.Given() {
		if m.trust, err = s.Trust.trusted(); err != nil {
			return m, &StoreError{true, err}
		}
	}
	return m, nil
}

// stamp changes when a file does.
func (s Stores) stamp() (stamp string) {
	for _, path := range [...]string{s.Keys.Path, s.Trust.Path} {
		if info, err := os.Stat(path); err == nil {
			stamp += fmt.Sprint(info.Size(), info.ModTime().UnixNano())
		}
		stamp += ";"
	}
	return stamp
}

// source keeps the contents of stores current. Handshakes make it look, so it needs no goroutine. It is safe for
// concurrent use.
type source struct {
	mu       sync.Mutex
	stores   Stores
	logger   *slog.Logger
	material material
	// stamp is that of the files when they were last read, with or without success.
	stamp  string
	looked time.Time
}

func (s *source) open(stores Stores) (err error) {
	s.stores, s.logger, s.stamp, s.looked = stores, slog.New(slog.DiscardHandler), stores.stamp(), time.Now()
	s.material, err = stores.load()
	return err
}

// LogTo says where reloads are reported.
func (s *source) LogTo(logger *slog.Logger) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.logger = logger
}

// Use has later handshakes use other stores, if those can be read.
func (s *source) Use(stores Stores) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if stores != s.stores && (stores.Keys.Given() || !s.stores.Keys.Given()) {
		s.stores, s.stamp, s.looked = stores, "", time.Time{}
	}
}

func (s *source) current() material {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.looked) < lookInterval {
		return s.material
	}
	s.looked = time.Now()
	if stamp := s.stores.stamp(); stamp != s.stamp {
		s.stamp = stamp
		if fresh, err := s.stores.loadValid(); err != nil {
			s.logger.Error("the TLS stores have changed and cannot be used; going on with what they held before", "error", err)
		} else {
			s.material = fresh
			s.logger.Info("reloaded the TLS stores")
		}
	}
	return s.material
}
