package reconfig

import (
	"context"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/notify"
	"github.com/balsa/balsa/internal/quota"
	"github.com/balsa/balsa/internal/security/acl"
	"github.com/balsa/balsa/internal/transport"
)

const (
	perAddressKey = "max.connections.per.ip"
	overridesKey  = "max.connections.per.ip.overrides"
	rateKey       = "max.connection.creation.rate"
	// maxPace is how long a connection is held back. One that would have to wait longer is closed.
	maxPace = time.Second
)

// admission is the limits on connections that all of a broker's listeners share, besides their number.
type admission struct {
	meter *quota.Meter

	mu sync.Mutex
	// settings has those of the start and of run time together.
	settings  map[string]string
	overrides map[netip.Addr]int
	open      map[netip.Addr]int
}

// configure returns the hosts of overrides that have no effect.
func (a *admission) configure(settings map[string]string) (names []string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.settings, a.overrides = settings, map[netip.Addr]int{}
	for member := range strings.SplitSeq(settings[overridesKey], ",") {
		colon := strings.LastIndexByte(member, ':')
		host := strings.Trim(member[:max(colon, 0)], " []")
		count, _ := strconv.Atoi(strings.TrimSpace(member[colon+1:]))
		switch ip := acl.HostOf(host); {
		case ip.IsValid():
			a.overrides[ip] = count
		case host == "localhost":
			a.overrides[netip.AddrFrom4([4]byte{127, 0, 0, 1})], a.overrides[netip.IPv6Loopback()] = count, count
		case host != "":
			names = append(names, host)
		}
	}
	return names
}

// Gate returns the limits on a listener's clients. A controller listener has none.
func (s *Settings) Gate(listener string, published func() *image.MetadataImage) transport.Gate {
	if s.isControllerListener(listener) {
		return nil
	}
	return gate{&s.admission, listenerKey(listener, rateKey), published}
}

type gate struct {
	*admission
	ownRateKey string
	published  func() *image.MetadataImage
}

func (g gate) Enter(client net.Addr) (leave func(), admitted bool) {
	ip := acl.HostOf(client.String())
	g.mu.Lock()
	defer g.mu.Unlock()
	most, overridden := g.overrides[ip]
	if !overridden {
		most = number(g.settings, perAddressKey, g.open[ip]+1)
	}
	if g.open[ip] >= most {
		return nil, false
	}
	g.open[ip]++
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		if g.open[ip]--; g.open[ip] == 0 {
			delete(g.open, ip)
		}
	}, true
}

func (g gate) Pace(ctx context.Context, client net.Addr) bool {
	accounts := []quota.Account{quota.ForAddress(g.published().ClientQuotas(), acl.HostOf(client.String()))}
	g.mu.Lock()
	settings := g.settings
	g.mu.Unlock()
	for _, key := range [...]string{g.ownRateKey, rateKey} {
		if rate := number(settings, key, -1); rate == 0 {
			return false
		} else if rate > 0 {
			accounts = append(accounts, quota.Fixed(key, float64(rate)))
		}
	}
	var wait time.Duration
	for i, account := range accounts {
		if wait = max(wait, g.meter.Spend(account, 1)); wait > maxPace {
			for _, charged := range accounts[:i+1] { // so a client that is turned away costs the others nothing
				g.meter.Spend(charged, -1)
			}
			return false
		}
	}
	return wait == 0 || notify.Sleep(ctx, wait, nil) == nil
}
