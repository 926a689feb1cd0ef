// Package quota finds the quota that applies to a client, and works out how long a client that is over it must wait.
package quota

import (
	"net/netip"
	"sync"
	"time"

	"github.com/balsa/balsa/image"
)

// The keys of the quotas, which are Kafka's. All are for a second.
const (
	ProducedBytes = "producer_byte_rate"
	FetchedBytes  = "consumer_byte_rate"
	// RequestTime is in hundredths of a second.
	RequestTime = "request_percentage"
	Mutations   = "controller_mutation_rate"
	Connections = "connection_creation_rate"
)

const (
	// MaxThrottle bounds one wait. What a client owes beyond it stays owed.
	MaxThrottle = 5 * time.Minute
	// maxAccounts bounds the memory of a meter, since clients choose their ids.
	maxAccounts = 100_000
	// maxNameBytes is how much of a name tells accounts apart.
	maxNameBytes = 256
	// forgetAfter is how long an account that owes nothing is kept unused.
	forgetAfter = time.Hour
)

// Account is whose use is added up, and the rate that it may have. The zero value has no limit.
type Account struct {
	// who has the parts of the entity that the quota was set for, with the client's own names in place of defaults.
	who  image.QuotaEntity
	key  string
	Rate float64
}

// Limited reports whether a quota applies.
func (a Account) Limited() bool { return a.key != "" }

// ForClient finds the quota of a principal's client. The most specific wins: first by the user, which is the named one,
// the default or none, and then in the same way by the client id.
func ForClient(quotas *image.ClientQuotasImage, key, principal, clientID string) Account {
	if quotas.Len() == 0 {
		return Account{}
	}
	user := principal[min(len("User:"), len(principal)):]
	for _, u := range choices(user) {
		for _, c := range choices(clientID) {
			if quota, found := quotas.Get(image.QuotaEntity{User: u, ClientID: c}, key); found {
				return Account{image.QuotaEntity{User: actual(u, user), ClientID: actual(c, clientID)}, key, quota.Value}
			}
		}
	}
	return Account{}
}

// ForAddress finds the quota on an address's new connections.
func ForAddress(quotas *image.ClientQuotasImage, ip netip.Addr) Account {
	if quotas.Len() == 0 {
		return Account{}
	}
	for _, name := range choices(ip.String()) {
		if quota, found := quotas.Get(image.QuotaEntity{IP: name}, Connections); found {
			return Account{image.QuotaEntity{IP: actual(name, ip.String())}, Connections, quota.Value}
		}
	}
	return Account{}
}

// Fixed returns the account of a limit that comes from a setting.
func Fixed(setting string, rate float64) Account { return Account{key: setting, Rate: rate} }

func choices(name string) [3]image.QuotaName {
	return [3]image.QuotaName{{Present: true, Name: name}, {Present: true}, {}}
}

func actual(part image.QuotaName, name string) image.QuotaName {
	if part.Present {
		part.Name = name[:min(len(name), maxNameBytes)]
	}
	return part
}

// Meter keeps accounts. Each earns its rate, spends what it uses, and waits while it owes. It is safe for concurrent use.
type Meter struct {
	// first is the time whose earnings a new account begins with, and most the time for which one can save.
	first, most time.Duration

	mu       sync.Mutex
	balances map[Account]*balance // by accounts without their rates
	swept    time.Time
}

type balance struct {
	amount, rate float64
	at           time.Time
}

// NewMeter returns a meter whose accounts begin with the earnings of one time, and can save those of another.
func NewMeter(first, most time.Duration) *Meter {
	return &Meter{first: first, most: max(first, most), balances: map[Account]*balance{}}
}

// Spend notes a use, which may be 0, and returns how long the account must now wait.
func (m *Meter) Spend(a Account, amount float64) time.Duration {
	if !a.Limited() {
		return 0
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	b := m.find(a, time.Now())
	if b.amount -= amount; b.amount >= 0 {
		return 0
	}
	return time.Duration(min(-b.amount/a.Rate, MaxThrottle.Seconds()) * float64(time.Second))
}

// find returns a balance that is up to date. It needs mu.
func (m *Meter) find(a Account, now time.Time) *balance {
	rate := a.Rate
	if a.Rate = 0; m.balances[a] == nil && !m.makeRoom(now) {
		a.who.ClientID, a.who.IP = image.QuotaName{}, image.QuotaName{} // the newcomers of a user share one
	}
	b := m.balances[a]
	if b == nil {
		b = &balance{amount: rate * m.first.Seconds(), at: now}
		m.balances[a] = b
	}
	b.amount = min(b.amount+rate*now.Sub(b.at).Seconds(), rate*m.most.Seconds())
	b.rate, b.at = rate, now
	return b
}

// makeRoom forgets idle accounts now and then, and reports whether another fits.
func (m *Meter) makeRoom(now time.Time) bool {
	idle, interval := forgetAfter, time.Minute
	if len(m.balances) >= maxAccounts {
		idle, interval = m.most, time.Second
	}
	if now.Sub(m.swept) > interval {
		m.swept = now
		for a, b := range m.balances {
			if unused := now.Sub(b.at); unused > idle && b.amount+b.rate*unused.Seconds() >= 0 {
				delete(m.balances, a)
			}
		}
	}
	return len(m.balances) < maxAccounts
}
