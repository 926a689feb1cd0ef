package trial

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/config"
	"github.com/balsa/balsa/internal/inspect"
	"github.com/balsa/balsa/internal/seam/rig"
	"github.com/balsa/balsa/test/internal/fabric"
	"github.com/balsa/balsa/test/internal/procs"
)

const (
	brokerPort, controllerPort, httpPort = 9092, 9093, 9094
	// openFiles is low, so that the logs must close files and open them again.
	openFiles = 512
	// askTime bounds a question to a node, which may be frozen.
	askTime = time.Second
)

// node is one host through all the starts of its process.
type node struct {
	config.Shorthand
	cluster *cluster
	host    *fabric.Host
	rig     *rig.Rig
	// home has its settings, its log, its rig and its disk.
	home string
	// hands is held by whoever stops, starts or freezes the process, and diskHands by whoever sets the disk's state.
	hands, diskHands sync.Mutex

	mu sync.Mutex
	nodeState
}

type nodeState struct {
	process *procs.Process
	started time.Time
	// badDisk is set while the disk is full or failing, and sawBadDisk if this process has known it so.
	badDisk, sawBadDisk bool
	// harmed is set from damage to its files until they are wiped. It may then refuse to start.
	harmed   bool
	refusals int
	// leaving is set for a controller that is being removed, and retired once it has been.
	leaving, retired bool
}

func (n *node) String() string     { return fmt.Sprint("node ", n.ID) }
func (n *node) isBroker() bool     { return n.Listen != "" }
func (n *node) isController() bool { return n.Controller != "" }
func (n *node) address() string    { return cmp.Or(n.Listen, n.Controller) }
func (n *node) at(port int) string { return fmt.Sprint(n.host.Address, ":", port) }

func (n *node) state() nodeState {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.nodeState
}

func (n *node) update(change func(*nodeState)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	change(&n.nodeState)
}

// start gives the node the present list of controllers, as an operator would. It needs hands.
func (n *node) start() error {
	shorthand, lines := n.Shorthand, append(n.cluster.plan.settings(), "balsa.http.listener="+n.at(httpPort))
	shorthand.Quorum = n.cluster.voters()
	for key, value := range shorthand.Settings() {
		lines = append(lines, key+"="+value)
	}
	properties := filepath.Join(n.home, "server.properties")
	if err := os.WriteFile(properties, []byte(strings.Join(lines, "\n")+"\n"), 0o600); err != nil {
		return err
	}
	command := exec.Command("sh", "-c", fmt.Sprintf(`ulimit -n %d && exec "$0" server "$1"`, openFiles), n.cluster.binary, properties)
	command.Env = append(os.Environ(), rig.Variable+"="+filepath.Join(n.home, "rig"))
	return n.host.Do(func() error {
		n.mu.Lock()
		defer n.mu.Unlock()
		process, err := procs.Launch(n.cluster.tb, command, filepath.Join(n.home, "log"))
		if err == nil {
			n.process, n.started, n.sawBadDisk = process, time.Now(), n.badDisk
		}
		return err
	})
}

// wipe needs hands, and a process that has ended.
func (n *node) wipe() error {
	n.update(func(s *nodeState) { s.harmed, s.refusals = false, 0 })
	return errors.Join(os.RemoveAll(n.Dir), n.rig.WriteBack())
}

func (n *node) image(ctx context.Context) (*image.MetadataImage, error) {
	ctx, cancel := context.WithTimeout(ctx, askTime)
	defer cancel()
	view, err := inspect.FromNode(ctx, n.address())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", n, err)
	}
	return view.Image, nil
}

// get fetches one of the node's pages.
func (n *node) get(path string) (string, error) {
	client := http.Client{Timeout: askTime, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + n.at(httpPort) + path)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }() // it is only read
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s is not ready: %s", n, strings.TrimSpace(string(body)))
	}
	return string(body), err
}

// whole returns the node's image if it is ready, and in sync for all that it should hold.
func (n *node) whole(ctx context.Context) (*image.MetadataImage, error) {
	if _, err := n.get("/readyz"); err != nil {
		return nil, err
	}
	img, err := n.image(ctx)
	if err != nil {
		return nil, err
	}
	for topic := range img.Topics().All() {
		for index, p := range topic.Partitions() {
			if p.Replicas.Contains(n.ID) && !p.ISR.Contains(n.ID) {
				return nil, fmt.Errorf("%s is not in sync for %s/%d, which has leader %d, ISR %s, ELR %s and last known %s",
					n, topic.Name(), index, p.Leader, p.ISR, p.ELR, p.LastKnown)
			}
		}
	}
	return img, nil
}
