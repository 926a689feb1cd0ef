package client_test

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/dns/dnsmessage"

	"github.com/balsa/balsa/balsatest"
	"github.com/balsa/balsa/client"
)

// answerQuery gives any name these addresses, as a DNS server does over TCP.
func answerQuery(conn net.Conn, addresses ...[4]byte) {
	defer conn.Close()
	var (
		size    uint16
		message dnsmessage.Message
	)
	_ = binary.Read(conn, binary.BigEndian, &size)
	query := make([]byte, size)
	if _, err := io.ReadFull(conn, query); err != nil || message.Unpack(query) != nil {
		return
	}
	message.Response, message.Authoritative, message.Additionals = true, true, nil
	for _, address := range addresses {
		if q := message.Questions[0]; q.Type == dnsmessage.TypeA {
			message.Answers = append(message.Answers,
				dnsmessage.Resource{Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class}, Body: &dnsmessage.AResource{A: address}})
		}
	}
	answer, _ := message.Pack()
	_, _ = conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(answer))), answer...))
}

// It is not parallel, since it replaces the process's resolver.
func TestEveryAddressOfAHostIsTried(t *testing.T) {
	r := rigOf(t, balsatest.Config{Topics: []balsatest.Topic{{Name: "orders"}}})
	var queries sync.WaitGroup
	defer queries.Wait()
	defer func(usual *net.Resolver) { net.DefaultResolver = usual }(net.DefaultResolver)
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		queries.Go(func() { answerQuery(far, [4]byte{127, 0, 0, 8}, [4]byte{127, 0, 0, 1}, [4]byte{127, 0, 0, 9}) })
		return near, nil
	}}
	addresses, err := net.DefaultResolver.LookupHost(r.ctx, "brokers.test")
	require.NoError(t, err)
	require.Equal(t, []string{"127.0.0.8", "127.0.0.1", "127.0.0.9"}, addresses, "only the second has a broker")

	_, port, _ := net.SplitHostPort(r.Bootstrap()[0])
	c, err := client.New("balsa://brokers.test:"+port, client.Options{})
	require.NoError(t, err)
	defer c.Close()
	r.send(r.producer(c, client.ProducerOptions{}), 0, "a")
	offsets, err := c.Offsets(r.ctx, "orders", client.Latest())
	require.NoError(t, err)
	assert.Equal(t, []int64{1}, offsets)
}
