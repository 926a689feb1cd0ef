package node_test

import (
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/balsatest"
)

func get(t require.TestingT, url string) (int, string) {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: time.Minute}
	response, err := client.Get(url)
	require.NoError(t, err)
	defer func() { require.NoError(t, response.Body.Close()) }()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(body)
}

func awaitPage(t *testing.T, url string, status int, text string) {
	t.Helper()
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		gotStatus, body := get(t, url)
		assert.Equal(t, status, gotStatus)
		assert.Contains(t, body, text)
	}, time.Minute, 5*time.Millisecond)
}

// withHTTP starts controller 1 and broker 2, and returns their URLs.
func withHTTP(t *testing.T) (c *balsatest.Cluster, controller, broker string) {
	t.Helper()
	controller, broker = freeAddress(t), freeAddress(t)
	c = balsatest.New(t, balsatest.Config{
		Brokers: 1, Topics: []balsatest.Topic{{Name: "orders"}},
		NodeSettings: map[int32]map[string]string{1: {"balsa.http.listener": controller}, 2: {"balsa.http.listener": broker}},
	})
	return c, "http://" + controller, "http://" + broker
}

func TestLivenessAndReadiness(t *testing.T) {
	t.Parallel()
	c, controller, broker := withHTTP(t)
	awaitPage(t, controller+"/readyz", http.StatusOK, "ready")
	require.NoError(t, c.Node(1).Crash())
	awaitPage(t, broker+"/readyz", http.StatusOK, "ready")

	require.NoError(t, c.Node(2).Crash())
	started := make(chan error)
	go func() { started <- c.Node(2).Start() }()
	awaitPage(t, broker+"/readyz", http.StatusServiceUnavailable, "looking for the controllers")
	awaitPage(t, broker+"/livez", http.StatusOK, "alive")
	require.NoError(t, c.Node(1).Start())
	require.NoError(t, <-started)
	awaitPage(t, broker+"/readyz", http.StatusOK, "ready")
}

func TestTheManualListsExactlyTheMetricsThatAreServed(t *testing.T) {
	t.Parallel()
	c, controller, broker := withHTTP(t)
	commit(t, adminOf(t, c), "billing", "orders", 0)
	manual, err := os.ReadFile("../../docs/monitoring.md")
	require.NoError(t, err)

	served := map[string]bool{}
	for _, url := range []string{controller, broker} {
		awaitPage(t, url+"/metrics", http.StatusOK, "\nbalsa_image_topics 2\n")
		_, page := get(t, url+"/metrics")
		for _, match := range regexp.MustCompile(`# TYPE ((?:balsa|kafka)_\w+)`).FindAllStringSubmatch(page, -1) {
			served[match[1]] = true
		}
	}
	listed := map[string]bool{}
	for _, name := range regexp.MustCompile("`(?:balsa|kafka)_\\w+").FindAllString(string(manual), -1) {
		listed[strings.TrimPrefix(name, "`")] = true
	}
	assert.Equal(t, listed, served)
}
