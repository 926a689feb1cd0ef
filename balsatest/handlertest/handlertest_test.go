package handlertest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/balsa/balsa/broker/protocol"
)

// flawed takes a user, a password, a topic and a value, and has one flaw or none.
type flawed struct {
	flaw, address string
	service       protocol.BrokerService
}

func (f *flawed) Accept(name string) bool { return name == "words" || f.flaw == "accepts anything" }
func (f *flawed) Advertise() string       { return "" }
func (f *flawed) Close() error            { return nil }

func (f *flawed) Initialize(config protocol.Config) error {
	if f.address = config.Settings["listener"]; len(config.Settings) > 1 && f.flaw != "takes any setting" {
		return errors.New("there is no such setting")
	}
	return nil
}

func (f *flawed) Start(_ context.Context, service protocol.BrokerService) error {
	f.service = service
	return nil
}

func (f *flawed) Listeners() []protocol.Listener {
	return []protocol.Listener{{Name: "words", Address: f.address}}
}

func (f *flawed) Drain(context.Context) error {
	if f.flaw == "fails to drain" {
		return context.DeadlineExceeded
	}
	return nil
}

func (f *flawed) Serve(ctx context.Context, conn protocol.Conn) {
	var user, password, topic, value string
	_, err := fmt.Fscanf(io.LimitReader(conn, 1000), "%q %q %q %q", &user, &password, &topic, &value)
	caller, records := protocol.Caller{Principal: conn.Principal}, []protocol.Record{{Value: []byte(value)}}
	switch {
	case err != nil:
		return
	case f.flaw == "acts as one user":
		caller.Principal = "User:" + owner
	case f.flaw == "checks no password" && user != "":
		caller.Principal = "User:" + user
	case user != "":
		caller, err = f.service.Authenticate(ctx, caller, user, password)
	case f.flaw == "stores twice":
		records = append(records, records...)
	}
	if err == nil {
		_, err = f.service.Produce(ctx, caller, topic, records...)
	}
	if err == nil || f.flaw == "hides errors" {
		_, _ = conn.Write([]byte("!"))
	}
}

func sendWords(ctx context.Context, c Client, topic string, value []byte) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", c.Address)
	if err != nil {
		return err
	}
	defer conn.Close()
	_, _ = fmt.Fprintf(conn, "%q %q %q %q", c.User, c.Password, topic, value)
	_, err = conn.Read(make([]byte, 1))
	return err
}

func TestEachFlawIsCaught(t *testing.T) {
	for flaw, check := range map[string]string{
		"none":               "",
		"accepts anything":   "it accepts its protocol and no other",
		"takes any setting":  "it refuses a setting that it does not know",
		"stores twice":       "it serves many clients at once",
		"hides errors":       "it refuses a topic that does not exist",
		"acts as one user":   "it obeys the ACLs",
		"checks no password": "it tells users apart",
		"fails to drain":     "an idle client does not hold up a stop",
	} {
		t.Run(flaw, func(t *testing.T) {
			t.Parallel()
			suite := Suite{
				Name: "words", New: func() protocol.Handler { return &flawed{flaw: flaw} }, Logins: true, Produce: sendWords,
				Settings: func(address string) map[string]string { return map[string]string{"listener": address} },
			}
			failed := map[string]error{}
			for _, c := range lifeChecks {
				if err := c.run(suite); err != nil {
					failed[c.name] = err
				}
			}
			r := newRig(t, suite, "")
			for _, c := range checks {
				if c.applies != nil && !c.applies(r) {
					continue
				}
				if err := c.run(r, t.Context()); err != nil {
					failed[c.name] = err
				}
			}
			if check == "" {
				assert.Empty(t, failed)
			} else {
				assert.Contains(t, failed, check)
			}
		})
	}
}
