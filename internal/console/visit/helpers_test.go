package visit

import (
	"crypto/tls"
	"encoding/json"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/balsa/balsa/balsatest"
	"github.com/balsa/balsa/internal/freeport"
)

const (
	api     = "/console-private/"
	hostile = `<script>alert("&")</script>/../?#`
	// secretMark is in every secret of these tests, and may be in no answer.
	secretMark = "hunter2"
)

// visitor asks one console.
type visitor struct {
	t                    *testing.T
	base, user, password string
	tls                  *tls.Config
}

func freeAddress(t *testing.T) string {
	port, err := freeport.Reserve()
	require.NoError(t, err)
	t.Cleanup(port.Release)
	return port.Address()
}

// start gives one of a cluster's nodes a console.
func start(t *testing.T, config balsatest.Config, id int32) (*balsatest.Cluster, visitor) {
	address := freeAddress(t)
	config.NodeSettings = map[int32]map[string]string{id: {"balsa.console.listener": address}}
	return balsatest.New(t, config), visitor{t: t, base: "http://" + address}
}

func (v visitor) as(user string) visitor {
	v.user, v.password = user, user+"-"+secretMark
	return v
}

func (v visitor) send(path string, change func(*http.Request)) (status int, body string, _ http.Header) {
	v.t.Helper()
	request, err := http.NewRequestWithContext(v.t.Context(), http.MethodGet, v.base+path, nil)
	require.NoError(v.t, err)
	if change(request); v.user != "" {
		request.SetBasicAuth(v.user, v.password)
	}
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: v.tls}, Timeout: time.Minute}
	response, err := client.Do(request)
	require.NoError(v.t, err)
	defer func() { require.NoError(v.t, response.Body.Close()) }()
	content, err := io.ReadAll(response.Body)
	require.NoError(v.t, err)
	require.NotContains(v.t, string(content), secretMark, path)
	return response.StatusCode, string(content), response.Header
}

func (v visitor) want(status int, text, call string) {
	v.t.Helper()
	got, body, _ := v.send(api+call, func(*http.Request) {})
	require.Equal(v.t, status, got, "%s: %s", call, body)
	require.Contains(v.t, body, text, call)
}

func get[Data any](v visitor, call string) Data {
	v.t.Helper()
	status, body, _ := v.send(api+call, func(*http.Request) {})
	require.Equal(v.t, http.StatusOK, status, "%s: %s", call, body)
	var answer struct{ Data Data }
	require.NoError(v.t, json.Unmarshal([]byte(body), &answer), body)
	return answer.Data
}

type row struct {
	Name, Group string
	Lag         int64
}

type list struct {
	Rows  []row
	Total int
}

func clientOf(t *testing.T, c *balsatest.Cluster, options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(c.Bootstrap()...), kgo.MetadataMinAge(20*time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 20 * time.Millisecond }))...)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}
