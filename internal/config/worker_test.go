package config

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const workerOnly = brokerOnly + "process.roles=worker\n"

func TestWhichNodesAreWorkers(t *testing.T) {
	for file, want := range map[string][]bool{
		combined:                               {true, true},
		combined + "balsa.worker.enable=false": {false, true},
		combined + "process.roles=controller,Worker": {true, false},
		brokerOnly + "process.roles=broker,worker":   {true, true},
		workerOnly:     {true, false},
		controllerOnly: {false, false},
	} {
		node := load(t, file)
		assert.Equal(t, want, []bool{node.Worker.Enabled, node.Broker}, file)
		assert.Empty(t, node.Warnings, file)
	}
	assert.Equal(t, "PLAINTEXT", load(t, workerOnly).InterBrokerListener)
}

func TestWorkerSettings(t *testing.T) {
	relative, err := filepath.Abs("in")
	require.NoError(t, err)
	assert.Equal(t, Worker{Enabled: true, MaxInstances: 64, MaxMemoryBytes: 256 << 20}, load(t, workerOnly).Worker)
	assert.Equal(t, Worker{
		Enabled: true, Files: []string{relative, "/out"}, Hosts: []string{"db:5432", "[::1]:*"}, SecretDir: "/secrets", ConnectorDir: "/bin",
		MaxInstances: 2, MaxMemoryBytes: 16 << 20,
	}, load(t, workerOnly+`balsa.worker.files=in, /out/
balsa.worker.hosts=db:5432, [::1]:*
balsa.worker.secrets.dir=/secrets
balsa.worker.connectors.dir=/bin
balsa.worker.max.instances=2
balsa.worker.max.memory.bytes=16777216`).Worker)
}

func TestWorkerSettingsOnANodeThatIsNoneAreReported(t *testing.T) {
	for file, key := range map[string]string{
		combined + "balsa.worker.enable=false\nbalsa.worker.hosts=db:1": keyHosts,
		controllerOnly + "balsa.worker.enable=true":                     keyWorker,
	} {
		warnings := load(t, file).Warnings
		require.Len(t, warnings, 1, file)
		assert.Regexp(t, key+".*this node is no worker", warnings[0])
	}
}

func TestWorkersThatCannotBeRight(t *testing.T) {
	files := map[string]string{
		workerOnly + "balsa.worker.enable=false":           `balsa.worker.enable .*it is false, and process.roles .*has worker`,
		workerOnly + "balsa.worker.max.instances=0":        `balsa.worker.max.instances .*from 1 to`,
		workerOnly + "balsa.worker.max.memory.bytes=1024":  `balsa.worker.max.memory.bytes .*16777216`,
		workerOnly + "node.id=1":                           `which is no controller`,
		controllerOnly + "process.roles=controller,worker": `a worker needs a listener`,
	}
	for _, host := range []string{"db", ":1", "*:1", "*.example:1", "db:", "db:0", "db:080", "db:65536", "db:http", "http://db:1", "::1:80"} {
		files[workerOnly+"balsa.worker.hosts=ok:1,"+host] = `balsa.worker.hosts .*want HOST:PORT, or HOST:\* for any port`
	}
	refusals(t, files)
}
