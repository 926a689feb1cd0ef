package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/balsatest"
	"github.com/balsa/balsa/balsatest/handlertest"
	"github.com/balsa/balsa/broker/protocol"
)

func newHandler() protocol.Handler { return new(handler) }

// call returns the body of a response with the status 200.
func call(ctx context.Context, c handlertest.Client, method, path string, body []byte, headers ...string) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://"+c.Address+"/topics/"+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if request.Close = true; c.User != "" {
		request.SetBasicAuth(c.User, c.Password)
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	} else if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	defer func() { _ = response.Body.Close() }()
	text, _ := io.ReadAll(response.Body)
	return nil, fmt.Errorf("%d %s", response.StatusCode, text)
}

func post(ctx context.Context, c handlertest.Client, path string, value []byte) error {
	body, err := call(ctx, c, http.MethodPost, path, value)
	if err != nil {
		return err
	}
	return body.Close()
}

// nextEvent returns the fields of one.
func nextEvent(lines *bufio.Scanner) (map[string]string, error) {
	fields := map[string]string{}
	for lines.Scan() {
		if lines.Text() == "" {
			return fields, nil
		}
		name, value, _ := strings.Cut(lines.Text(), ": ")
		fields[name] = value
	}
	return nil, errors.Join(io.EOF, lines.Err())
}

func TestConformance(t *testing.T) {
	handlertest.Run(t, handlertest.Suite{
		Name: "http", New: newHandler, Logins: true,
		Settings: func(address string) map[string]string {
			return map[string]string{"listener": address, "anonymous": "true"}
		},
		Produce: post,
		Consume: func(ctx context.Context, c handlertest.Client, topic string, count int) (values [][]byte, _ error) {
			body, err := call(ctx, c, http.MethodGet, topic+"?from=earliest", nil)
			if err != nil {
				return nil, err
			}
			defer body.Close()
			for lines := bufio.NewScanner(body); len(values) < count; {
				event, err := nextEvent(lines)
				if err != nil {
					return nil, err
				}
				var data struct{ Value string }
				if json.Unmarshal([]byte(event["data"]), &data) == nil {
					values = append(values, []byte(data.Value))
				}
			}
			return values, nil
		},
	})
}

func start(t *testing.T, anonymous string) handlertest.Client {
	probe, err := net.Listen("tcp", "127.0.0.2:0") // where nothing else that a test runs takes ports
	require.NoError(t, err)
	require.NoError(t, probe.Close())
	balsatest.New(t, balsatest.Config{
		Handlers: []protocol.Definition{{Name: "http", New: newHandler}}, Topics: []balsatest.Topic{{Name: "orders", Partitions: 2}},
		Settings: map[string]string{"balsa.protocol.http.listener": probe.Addr().String(), "balsa.protocol.http.anonymous": anonymous},
	})
	return handlertest.Client{Address: probe.Addr().String()}
}

func TestAStreamGoesOnFromAnEventsID(t *testing.T) {
	c, ctx := start(t, "true"), t.Context()
	open := func(headers ...string) func() map[string]string {
		body, err := call(ctx, c, http.MethodGet, "orders", nil, headers...)
		require.NoError(t, err)
		t.Cleanup(func() { _ = body.Close() })
		lines := bufio.NewScanner(body)
		return func() map[string]string {
			event, err := nextEvent(lines)
			require.NoError(t, err)
			return event
		}
	}
	require.NoError(t, post(ctx, c, "orders?partition=1", []byte("before")))
	next := open()
	topic, offsets, _ := strings.Cut(next()["id"], ":")
	assert.Equal(t, "0,1", offsets)

	require.NoError(t, post(ctx, c, "orders?partition=0&key=", []byte("two\n\nevent: lines")))
	event := next()
	assert.Equal(t, topic+":1,1", event["id"])
	assert.Regexp(t, `^{"key":"","offset":0,"partition":0,"timestamp":\d+,"value":"two\\n\\nevent: lines"}$`, event["data"])

	require.NoError(t, post(ctx, c, "orders?partition=1", []byte{0xff}))
	next = open("Last-Event-ID", topic+":1,1")
	next()
	assert.Regexp(t, `^{"key":null,"offset":1,"partition":1,"timestamp":\d+,"value_base64":"/w=="}$`, next()["data"])

	next = open("Last-Event-ID", topic+":1,99")
	next()
	assert.Equal(t, "gap", next()["event"])

	next = open("Last-Event-ID", strings.Repeat("1", len(topic))+":1,1")
	assert.Equal(t, topic+":0,0", next()["id"])
	assert.Contains(t, next()["data"], "the topic has been deleted")

	_, err := call(ctx, c, http.MethodGet, "orders?from="+topic+":0,-1", nil)
	assert.ErrorContains(t, err, "400 the offset for partition 1")
}

func TestBadRequestsAreToldWhy(t *testing.T) {
	c, ctx := start(t, "true"), t.Context()
	for want, request := range map[string][]string{
		`404 there is no topic "other"`:         {http.MethodPost, "other"},
		"404 the topic orders has no partition": {http.MethodPost, "orders?partition=2"},
		"the partition must be a number":        {http.MethodPost, "orders?partition=x"},
		`the query has "kye"`:                   {http.MethodPost, "orders?kye=x"},
		"403 cross-origin":                      {http.MethodPost, "orders", "Sec-Fetch-Site", "cross-site"},
		"401 log in":                            {http.MethodPost, "orders", "Authorization", "Bearer x"},
		`and not at "now"`:                      {http.MethodGet, "orders?from=now"},
		`and not at "0,1"`:                      {http.MethodGet, "orders?from=0,1"},
		"405":                                   {http.MethodPut, "orders"},
	} {
		_, err := call(ctx, c, request[0], request[1], nil, request[2:]...)
		assert.ErrorContains(t, err, want)
	}
	assert.ErrorContains(t, post(ctx, c, "orders", make([]byte, maxValueBytes+1)), "413")
	assert.ErrorContains(t, post(ctx, start(t, "false"), "orders", nil), "401")
}
