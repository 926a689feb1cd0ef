package client_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/balsatest"
	"github.com/balsa/balsa/client"
)

func TestNewPartitionsAndDeletionsAreLearnt(t *testing.T) {
	for _, scheme := range []string{"balsa", "http"} {
		t.Run(scheme, func(t *testing.T) {
			r := newRig(t, 1, 1)
			c, admin := r.clientOver(scheme, client.Options{}), r.admin()
			p, reader := r.producer(c, client.ProducerOptions{}), r.reader(c, client.ReaderOptions{Start: client.Latest()})
			second := client.Record{Partition: new(int32(1)), Value: []byte("a")}
			_, err := p.Send(r.ctx, second)
			assert.ErrorIs(t, err, client.ErrUnknownTopic)
			_, err = admin.CreatePartitions(r.ctx, 1, "orders")
			require.NoError(t, err)
			stored := func() bool {
				_, err = p.Send(r.ctx, second)
				return err == nil
			}
			r.eventually(stored)
			assert.Equal(t, int32(1), r.next(reader).Partition)

			_, err = admin.DeleteTopic(r.ctx, "orders")
			require.NoError(t, err)
			_, err = reader.Next(r.ctx)
			assert.ErrorIs(t, err, client.ErrUnknownTopic)
			assert.False(t, stored())
			assert.ErrorIs(t, err, client.ErrUnknownTopic)
			require.NoError(t, r.CreateTopic(balsatest.Topic{Name: "orders", Partitions: 2}))
			r.eventually(stored)
			_, err = reader.Next(r.ctx)
			assert.ErrorIs(t, err, client.ErrUnknownTopic, "a reader's offsets mean nothing in the new topic")
		})
	}
}

func TestAFailedLookupSaysWhy(t *testing.T) {
	r := newRig(t, 1, 1)
	for _, name := range []string{"missing", "", "a b"} {
		_, err := r.client(client.Options{}).NewProducer(r.ctx, name, client.ProducerOptions{})
		assert.ErrorIs(t, err, client.ErrUnknownTopic)
	}
	require.NoError(t, r.Brokers()[0].Stop())
	for _, scheme := range []string{"balsa", "http"} {
		_, err := r.clientOver(scheme, client.Options{Timeout: time.Second}).NewReader(r.ctx, "orders", client.ReaderOptions{})
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.ErrorContains(t, err, "connection refused")
	}
}

func TestALeaderThatIsCutOffIsLeftBehind(t *testing.T) {
	r := newRig(t, 3, 1)
	c, err := client.New("balsa://"+r.leader(0).Address(), client.Options{})
	require.NoError(t, err)
	defer c.Close()
	p, reader := r.producer(c, client.ProducerOptions{}), r.reader(c, client.ReaderOptions{})
	r.send(p, 0, "before")
	r.leader(0).CutOff()
	r.send(p, 0, "after")
	assert.Equal(t, []string{"before", "after"}, r.values(reader, 2))
}

func TestMoreTopicsThanOneLookupHolds(t *testing.T) {
	r := newRig(t, 1, 1)
	c, names := r.client(client.Options{}), []string(nil)
	for i := range 300 {
		names = append(names, fmt.Sprint(strings.Repeat("a", 240), i))
	}
	_, err := r.admin().CreateTopics(r.ctx, 1, 1, nil, names...)
	require.NoError(t, err)
	var last *client.Producer
	for _, name := range names {
		last, err = c.NewProducer(r.ctx, name, client.ProducerOptions{})
		require.NoError(t, err)
	}
	r.send(last, 0, "a")
}
