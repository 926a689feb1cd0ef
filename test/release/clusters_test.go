package release

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/balsa/balsa/test/internal/manual"
	"github.com/balsa/balsa/test/internal/procs"
)

func testCompose(t *testing.T, s *site) {
	var file struct {
		Services map[string]struct {
			Environment    map[string]string
			Ports, Volumes []string
			Healthcheck    struct{ Test []string }
		}
	}
	require.NoError(t, yaml.Unmarshal([]byte(read(t, procs.Repository, "deploy/compose.yaml")), &file))
	require.Len(t, file.Services, 3)
	var containers []*container
	var nodes []*procs.Process
	for _, name := range slices.Sorted(maps.Keys(file.Services)) {
		service, c := file.Services[name], s.add(name)
		for key, value := range service.Environment {
			c.env = append(c.env, key+"="+value)
		}
		c.publish(name)
		containers = append(containers, c)

		// Nothing here publishes ports or names volumes, so these are only compared.
		port := strings.Split(service.Ports[0], ":")
		assert.Contains(t, service.Environment["KAFKA_ADVERTISED_LISTENERS"], "HOST://localhost:"+port[1]+",")
		assert.Contains(t, service.Environment["KAFKA_LISTENERS"], "HOST://:"+port[2]+",")
		assert.Equal(t, []string{"data-" + service.Environment["KAFKA_NODE_ID"] + ":" + service.Environment["KAFKA_LOG_DIRS"]}, service.Volumes)
	}
	healthy := func(c *container) error {
		_, err := c.try(file.Services[c.name].Healthcheck.Test[1:]...)
		return err
	}
	for _, c := range containers {
		require.Error(t, healthy(c))
		nodes = append(nodes, c.start())
	}
	for _, c := range containers {
		procs.Eventually(t, func() error { return healthy(c) })
	}
	wantACluster(t, containers, nodes, "balsa-1:19092")

	procs.Eventually(t, func() error {
		var metrics string
		for _, c := range containers {
			page, err := c.get(endpoint{"/metrics", 9292})
			require.NoError(t, err)
			metrics += page
		}
		return missingSeries(t, metrics)
	})
}

// wantACluster writes at one node and reads at another. Each setting must have had an effect.
func wantACluster(t *testing.T, containers []*container, nodes []*procs.Process, bootstrap string) {
	flag := " --bootstrap " + bootstrap
	assert.Contains(t, containers[0].run("balsa topic create orders --partitions 3"+flag), "3 replicas each")
	containers[1].run("echo hello | balsa produce orders" + flag)
	assert.Equal(t, "hello\n", containers[2].run("balsa consume orders"+flag))
	for i, c := range containers {
		assert.NotRegexp(t, ` variable \w+ +no: `, c.run("balsa config check"))
		assert.True(t, nodes[i].Running())
	}
}

type endpoint struct {
	Path string
	Port int
}

func (c *container) get(e endpoint) (string, error) {
	client := http.Client{Timeout: procs.Patience, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get(fmt.Sprintf("http://%s:%d%s", c.address, e.Port, e.Path))
	if err != nil {
		return "", err
	}
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", response.Status, body)
	}
	return string(body), errors.Join(err, response.Body.Close())
}

// object has the fields of Kubernetes' objects that decide how pods start.
type object struct {
	Kind     string
	Metadata struct{ Name string }
	Spec     struct {
		ClusterIP       string `yaml:"clusterIP"`
		PublishNotReady bool   `yaml:"publishNotReadyAddresses"`
		Replicas        int
		ServiceName     string `yaml:"serviceName"`
		Policy          string `yaml:"podManagementPolicy"`
		Template        struct {
			Spec struct{ Containers []podContainer }
		}
	}
}

type podContainer struct {
	Env []struct {
		Name, Value string
		From        map[string]map[string]string `yaml:"valueFrom"`
	}
	Liveness  probe `yaml:"livenessProbe"`
	Readiness probe `yaml:"readinessProbe"`
}

type probe struct {
	Get       endpoint `yaml:"httpGet"`
	Period    int      `yaml:"periodSeconds"`
	Successes int      `yaml:"successThreshold"`
}

// environ resolves the variables as a kubelet does: each may refer to those before it.
func (p podContainer) environ(t *testing.T, fields map[string]string) (pairs []string) {
	values := map[string]string{}
	for _, v := range p.Env {
		values[v.Name] = regexp.MustCompile(`\$\(\w+\)`).ReplaceAllStringFunc(v.Value, func(reference string) string {
			name := strings.Trim(reference, "$()")
			require.Contains(t, values, name)
			return values[name]
		})
		if v.From != nil {
			path := v.From["fieldRef"]["fieldPath"]
			require.Contains(t, fields, path)
			values[v.Name] = fields[path]
		}
		pairs = append(pairs, v.Name+"="+values[v.Name])
	}
	return pairs
}

func testStatefulSet(t *testing.T, s *site) {
	objects := map[string]object{}
	for document := range strings.SplitSeq(read(t, procs.Repository, "deploy/kubernetes.yaml"), "\n---\n") {
		var o object
		require.NoError(t, yaml.Unmarshal([]byte(document), &o))
		objects[o.Kind+"/"+o.Metadata.Name] = o
	}
	set := objects["StatefulSet/balsa"].Spec
	peers, spec := objects["Service/"+set.ServiceName].Spec, set.Template.Spec.Containers[0]

	// The loop below starts and names each pod while none is ready. These are what make Kubernetes do the same.
	require.Equal(t, "Parallel", set.Policy)
	require.Equal(t, "None", peers.ClusterIP)
	require.True(t, peers.PublishNotReady)

	var pods []*container
	var nodes []*procs.Process
	domain := "." + set.ServiceName + ".shop.svc"
	for i := range set.Replicas {
		name := fmt.Sprint("balsa-", i)
		pod := s.add(name, spec.environ(t, map[string]string{
			"metadata.name": name, "metadata.namespace": "shop", "metadata.labels['apps.kubernetes.io/pod-index']": strconv.Itoa(i),
		})...)
		node := pod.start()
		pods, nodes = append(pods, pod), append(nodes, node)

		// It is alive but not ready, and says whom it awaits, while not even its own name resolves.
		manual.AwaitOutput(t, node, "lookup balsa-")
		_, err := pod.get(spec.Liveness.Get)
		require.NoError(t, err)
		_, err = pod.get(spec.Readiness.Get)
		require.ErrorContains(t, err, "503")
	}
	for _, pod := range pods {
		pod.publish(pod.name + domain)
	}
	awaitReady := func(pod *container) {
		procs.Eventually(t, func() error {
			_, err := pod.get(spec.Readiness.Get)
			return err
		})
	}
	for _, pod := range pods {
		awaitReady(pod)
	}
	wantACluster(t, pods, nodes, "balsa-0"+domain+":9092")

	// In an update each pod comes back at another address, while its name still leads to the old one, which is silent.
	assert.Equal(t, 30, (spec.Readiness.Successes-1)*spec.Readiness.Period, "the pause that the manual promises")
	want := []string{"hello"}
	for i := len(pods) - 1; i >= 0; i-- {
		other, flag := pods[(i+1)%3], fmt.Sprint(" --bootstrap balsa-", (i+1)%3, domain, ":9092")
		nodes[i].Terminate()
		pods[i] = pods[i].replace()
		other.run("echo " + pods[i].name + " | balsa produce orders" + flag)
		want = append(want, pods[i].name)
		nodes[i] = pods[i].start()
		manual.AwaitOutput(t, nodes[i], "msg=")
		pods[i].publish(pods[i].name + domain)
		awaitReady(pods[i])
		// This stands in for that pause.
		procs.Eventually(t, func() error {
			_, err := other.try("sh", "-c", fmt.Sprint("balsa cluster can-stop ", (i+2)%3, flag))
			return err
		})
	}
	assert.ElementsMatch(t, want, strings.Fields(pods[0].run("balsa consume orders")))
}
