package quota

import (
	"fmt"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/image"
)

func quotasOf(entities ...image.QuotaEntity) *image.ClientQuotasImage {
	b := image.NewBuilder(image.Empty())
	for i, entity := range entities {
		for _, key := range []string{ProducedBytes, Connections} {
			b.Put(image.ClientQuota{Entity: entity, Key: key, Value: float64(1000 * (len(entities) - i))})
		}
	}
	return b.Build(image.MetadataProvenance{}).ClientQuotas()
}

var alice, app, byDefault = image.QuotaName{Present: true, Name: "alice"}, image.QuotaName{Present: true, Name: "app"}, image.QuotaName{Present: true}

func TestKafkasPrecedence(t *testing.T) {
	strongestFirst := []image.QuotaEntity{
		{User: alice, ClientID: app}, {User: alice, ClientID: byDefault}, {User: alice},
		{User: byDefault, ClientID: app}, {User: byDefault, ClientID: byDefault}, {User: byDefault},
		{ClientID: app}, {ClientID: byDefault},
	}
	for i := range len(strongestFirst) + 1 {
		assert.InDelta(t, 1000*(len(strongestFirst)-i), ForClient(quotasOf(strongestFirst[i:]...), ProducedBytes, "User:alice", "app").Rate, 0)
	}
	assert.False(t, ForClient(quotasOf(strongestFirst...), FetchedBytes, "User:alice", "app").Limited())

	addresses := quotasOf(image.QuotaEntity{IP: image.QuotaName{Present: true, Name: "10.0.0.1"}}, image.QuotaEntity{IP: byDefault})
	assert.InDelta(t, 2000, ForAddress(addresses, netip.MustParseAddr("10.0.0.1")).Rate, 0)
	assert.InDelta(t, 1000, ForAddress(addresses, netip.MustParseAddr("10.0.0.2")).Rate, 0)
}

func TestClientsShareAnAccountByThePartsThatTheQuotaHas(t *testing.T) {
	byUser := quotasOf(image.QuotaEntity{User: byDefault})
	assert.Equal(t, ForClient(byUser, ProducedBytes, "User:a", "one"), ForClient(byUser, ProducedBytes, "User:a", "two"))
	assert.NotEqual(t, ForClient(byUser, ProducedBytes, "User:a", "one"), ForClient(byUser, ProducedBytes, "User:b", "one"))
}

func TestAClientThatWaitsAsItIsToldGetsItsRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, account, began := NewMeter(time.Second, 10*time.Second), Fixed("bytes", 1000), time.Now()
		for range 610 {
			time.Sleep(m.Spend(account, 100))
		}
		assert.InDelta(t, 60, time.Since(began).Seconds(), 0.01)

		time.Sleep(time.Minute)
		assert.Equal(t, 2*time.Second, m.Spend(account, 12_000), "it has saved for ten seconds, and no more")
		assert.Equal(t, MaxThrottle, m.Spend(account, 1e30))
	})
}

func TestMadeUpClientIDsTakeBoundedMemoryAndGainNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, quotas := NewMeter(time.Second, time.Second), quotasOf(image.QuotaEntity{ClientID: byDefault})
		spend := func(id int) time.Duration {
			return m.Spend(ForClient(quotas, ProducedBytes, "User:a", fmt.Sprint(id)), 1000)
		}
		for id := range maxAccounts + 1 {
			require.Zero(t, spend(id))
		}
		assert.Equal(t, time.Second, spend(-1))
		assert.Len(t, m.balances, maxAccounts+1)

		time.Sleep(5 * time.Second)
		assert.Zero(t, spend(-2))
		assert.Len(t, m.balances, 1)
	})
}
