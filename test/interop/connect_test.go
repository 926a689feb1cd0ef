package interop

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/internal/freeport"
	"github.com/balsa/balsa/test/internal/kafka"
	"github.com/balsa/balsa/test/internal/procs"
)

const (
	connectGroup  = "connect"
	connectorPath = "/connectors/counting"
)

// TestConnect runs the source connector of testdata/Counting.java on Kafka Connect, in distributed mode and with
// exactly-once delivery. Each change restarts its tasks, which must go on from the offsets that they have stored.
func TestConnect(t *testing.T) {
	s, classes := newStage(t), kafka.Classes(t.TempDir())
	require.NoError(t, classes.Compile("testdata/Counting.java"))
	services := filepath.Join(string(classes), "META-INF", "services")
	require.NoError(t, os.MkdirAll(services, 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(services, "org.apache.kafka.connect.source.SourceConnector"), []byte("Counting\n"), 0o600))
	s.create("numbers", 2)
	numbers, limit := s.newCounter("numbers"), 0
	countOn := func(w worker, when string) {
		limit += 100
		w.await(http.MethodPut, connectorPath+"/config", settings{
			"connector.class": "Counting", "tasks.max": "2", "exactly.once.support": "required", "topic": "numbers", "limit": fmt.Sprint(limit),
		})
		numbers.await(map[string]int{"task0": limit, "task1": limit}, w.Process)
		t.Log(when)
	}

	w := s.startWorker(classes)
	countOn(w, "the connector has been created")
	w.awaitTasksOn(1)

	coordinator := s.coordinators(offsetsTopic, connectGroup)[connectGroup]
	coordinator.Kill()
	countOn(w, "the workers' coordinator has been killed")
	coordinator.Start()

	if *long {
		second := s.startWorker(classes)
		second.awaitTasksOn(2)
		countOn(second, "a second worker has taken a task")
		w.Kill()
		w = second
		w.awaitTasksOn(1)
		countOn(w, "the leading worker has been killed")
	}

	stored := captures(`"last":(\d+)`, string(w.await(http.MethodGet, connectorPath+"/offsets", nil)))
	require.Equal(t, []string{fmt.Sprint(limit), fmt.Sprint(limit)}, stored)
	w.await(http.MethodDelete, connectorPath, nil)
	s.awaitNoOpenTransaction("numbers", "connect-offsets", "connect-configs")
	require.Equal(t, map[string]int{"task0": limit, "task1": limit}, numbers.drain())
}

// worker is a process of Kafka Connect.
type worker struct {
	*procs.Process
	t       *testing.T
	address string
}

func (s *stage) startWorker(classes kafka.Classes) worker {
	port, err := freeport.Reserve()
	require.NoError(s.t, err)
	s.t.Cleanup(port.Release)
	var text []byte
	for key, value := range (settings{
		"bootstrap.servers": s.bootstrap(), "group.id": connectGroup, "listeners": "http://" + port.Address(),
		"key.converter":        "org.apache.kafka.connect.storage.StringConverter",
		"value.converter":      "org.apache.kafka.connect.storage.StringConverter",
		"config.storage.topic": "connect-configs",
		"offset.storage.topic": "connect-offsets", "offset.storage.partitions": "3",
		"status.storage.topic": "connect-status", "status.storage.partitions": "3",
		"exactly.once.source.support":      "enabled",
		"plugin.discovery":                 "service_load",
		"heartbeat.interval.ms":            "300",
		"scheduled.rebalance.max.delay.ms": "0",
	}) {
		text = fmt.Appendf(text, "%s=%s\n", key, value)
	}
	properties := filepath.Join(s.t.TempDir(), "worker.properties")
	require.NoError(s.t, os.WriteFile(properties, text, 0o600))
	w := worker{procs.Spawn(s.t, classes.Java("org.apache.kafka.connect.cli.ConnectDistributed", properties)), s.t, port.Address()}
	w.await(http.MethodGet, "/health", nil)
	return w
}

// call makes a request of the worker's REST API, and returns the body of a successful answer.
func (w worker) call(method, path string, body settings) ([]byte, error) {
	require.True(w.t, w.Running(), "the worker has exited")
	var text []byte
	if body != nil {
		var err error
		text, err = json.Marshal(body)
		require.NoError(w.t, err)
	}
	request, err := http.NewRequestWithContext(patient(w.t), method, "http://"+w.address+path, bytes.NewReader(text))
	require.NoError(w.t, err)
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }() // it is only read
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusMultipleChoices {
		return nil, fmt.Errorf("%s %s: %s: %s", method, path, response.Status, answer)
	}
	return answer, err
}

// await repeats a call until it succeeds, for a worker refuses while it starts or rebalances.
func (w worker) await(method, path string, body settings) (answer []byte) {
	w.t.Helper()
	procs.Eventually(w.t, func() (err error) {
		answer, err = w.call(method, path, body)
		return err
	})
	return answer
}

// awaitTasksOn waits until both tasks are running, on so many workers, this one among them.
func (w worker) awaitTasksOn(workers int) {
	w.t.Helper()
	procs.Eventually(w.t, func() error {
		var status struct {
			Tasks []struct {
				State  string
				Worker string `json:"worker_id"`
			}
		}
		answer := w.await(http.MethodGet, connectorPath+"/status", nil)
		require.NoError(w.t, json.Unmarshal(answer, &status))
		running, places := 0, map[string]bool{}
		for _, task := range status.Tasks {
			if task.State == "RUNNING" {
				running++
				places[task.Worker] = true
			}
		}
		if running != 2 || len(places) != workers || !places[w.address] {
			return fmt.Errorf("the status is %s", answer)
		}
		return nil
	})
}
