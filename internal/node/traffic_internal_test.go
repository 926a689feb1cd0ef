package node

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/pb/nodepb"
	"github.com/balsa/balsa/internal/transport"
)

func TestTrafficIsAskedOnOneConnectionWhileItLasts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			dials, open atomic.Int32
			far         net.Conn
		)
		meter := newTrafficMeter(prometheus.NewRegistry())
		asker := trafficAsker{
			own: func(image.Broker) *nodepb.Traffic { return nil },
			dial: func(context.Context, image.Broker) (near net.Conn, _ error) {
				near, far = net.Pipe()
				dials.Add(1)
				open.Add(1)
				go func(conn net.Conn) {
					defer open.Add(-1)
					meter.serve(t.Context(), transport.Conn{Conn: conn})
				}(far)
				return near, nil
			},
			idle: new(sync.Map),
		}
		ask := func() {
			traffic, err := asker.ask(t.Context(), image.Broker{ID: 1})
			require.NoError(t, err)
			assert.Equal(t, time.Since(meter.began).Milliseconds(), traffic.UptimeMs)
			time.Sleep(time.Second)
		}
		for range 100 {
			ask()
		}
		assert.EqualValues(t, 1, dials.Load())

		require.NoError(t, far.Close())
		ask()
		assert.EqualValues(t, 2, dials.Load(), "a connection that broke is replaced at once")

		time.Sleep(trafficIdle)
		assert.Zero(t, open.Load(), "an idle connection is closed")
		ask()
		asker.close()
		synctest.Wait()
		assert.Zero(t, open.Load())
	})
}
