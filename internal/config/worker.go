package config

import (
	"math"
	"net"
	"strconv"
	"strings"

	"github.com/balsa/balsa/internal/configdef"
)

const (
	workerPrefix  = "balsa.worker."
	keyWorker     = workerPrefix + "enable"
	keyFiles      = workerPrefix + "files"
	keyHosts      = workerPrefix + "hosts"
	keySecrets    = workerPrefix + "secrets.dir"
	keyConnectors = workerPrefix + "connectors.dir"
)

// Worker is the settings of the part that runs functions, sources and sinks. Its paths are absolute, or "".
type Worker struct {
	// Enabled is set by the role worker, and on a broker by balsa.worker.enable.
	Enabled bool

	Files          []string // balsa.worker.files
	Hosts          []string // balsa.worker.hosts
	SecretDir      string   // balsa.worker.secrets.dir
	ConnectorDir   string   // balsa.worker.connectors.dir
	MaxInstances   int      // balsa.worker.max.instances; 64
	MaxMemoryBytes int64    // balsa.worker.max.memory.bytes; 256 MiB
}

var workerKeys = []key{
	{keyWorker, configdef.Boolean, "true", flag(func(n *Node) *bool { return &n.Worker.Enabled }),
		help{table: "Workers", meaning: "Whether a broker is a worker too. With the role `worker` it cannot be `false`"}},
	{keyFiles, configdef.List, "", nil,
		help{meaning: "The folders in which built-in connectors may read and write. A relative path in a connector's options begins at the first"}},
	{keyHosts, configdef.List, "", nil,
		help{meaning: "What built-in connectors may dial: `HOST:PORT`, or `HOST:*` for any port. A host counts by its name as it is written, whatever it resolves to"}},
	{keySecrets, configdef.String, "", nil,
		help{meaning: "Has a folder for each user, named without `User:` and escaped as in a URL's path, with a file of at most 256 KiB for each secret"}},
	{keyConnectors, configdef.String, "", nil,
		help{meaning: "The folder of connectors that are not built in"}},
	{workerPrefix + "max.instances", configdef.Int, "64", number(1, math.MaxInt32, func(n *Node) *int { return &n.Worker.MaxInstances }),
		help{meaning: "The most instances that this worker runs. Placement does not look at it: any more that it is given wait, and their status says why"}},
	{workerPrefix + "max.memory.bytes", configdef.Long, "268435456", number(16<<20, math.MaxInt64, func(n *Node) *int64 { return &n.Worker.MaxMemoryBytes }),
		help{meaning: "The most `memory` that a function may ask of this worker; at least 16 MiB"}},
}

// reachesBrokers reports whether the node has an inter-broker listener.
func (n *Node) reachesBrokers() bool { return n.Broker || n.Worker.Enabled }

// readWorker follows the plain keys. Named says that the role is in process.roles.
func (s *settings) readWorker(n *Node, named bool) {
	w := &n.Worker
	if named && !w.Enabled && s.sound(keyWorker) {
		s.note(s.errorf(keyWorker, "it is false, and %s has worker: change one", s.name(keyRoles)))
	}
	if w.Enabled = named || n.Broker && w.Enabled; !w.Enabled {
		for _, k := range workerKeys {
			if k.name != keyWorker || !n.Broker {
				s.overrule(k.name, "this node is no worker")
			}
		}
		return
	}
	absolute := func(key, dir string) (path string) {
		if dir != "" {
			var err error
			path, err = s.absolute(key, dir)
			s.note(err)
		}
		return path
	}
	w.SecretDir, w.ConnectorDir = absolute(keySecrets, s.text(keySecrets)), absolute(keyConnectors, s.text(keyConnectors))
	for _, dir := range s.list(keyFiles) {
		w.Files = append(w.Files, absolute(keyFiles, dir))
	}
	for _, member := range s.list(keyHosts) {
		host, port, _ := net.SplitHostPort(member)
		// Hosts are compared as text, so a port of 0 or with a 0 before it would allow nothing.
		if _, err := strconv.ParseUint(port, 10, 16); host == "" || strings.ContainsAny(host, "*/") || port != "*" && (err != nil || port[0] == '0') {
			s.note(s.invalid(keyHosts, member, "HOST:PORT, or HOST:* for any port"))
		}
		w.Hosts = append(w.Hosts, member)
	}
}
