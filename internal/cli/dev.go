package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/balsa/balsa/internal/config"
	"github.com/balsa/balsa/internal/datadir"
	"github.com/balsa/balsa/internal/forward"
	"github.com/balsa/balsa/internal/handler/mqtt"
	"github.com/balsa/balsa/internal/node"
	"github.com/balsa/balsa/internal/table"
)

// The controllers' ports, those for metrics, those for MQTT if it cannot have its own, and the console's, begin this far above --port.
const (
	controllerPortOffset = 100
	httpPortOffset       = 200
	mqttPortOffset       = 300
	consolePortOffset    = 400

	usualPort     = 9092
	usualMQTTPort = 1883

	maxDevControllers = 9
	maxDevBrokers     = 50

	consoleKey       = "balsa.console.listener"
	protocolsKey     = "balsa.protocols"
	mqttListenersKey = mqtt.SettingsPrefix + "listeners"
)

type devFlags struct {
	dir                                  string
	controllers, brokers, port, mqttPort int
	overrides                            []string
}

func devCommand() *cobra.Command {
	var f devFlags
	command := &cobra.Command{
		Use:   "dev",
		Short: "Run a whole cluster in one process, on loopback",
		Long: `Run controllers and brokers in one process, on 127.0.0.1. The brokers listen from --port up, the
controllers from --port plus 100, and every node serves metrics and health from --port plus 200.
The brokers serve MQTT from 1883 up, or from --port plus 300 if those are taken or --port is another.
The first broker serves the web console at --port plus 400.
KAFKA_* variables are not read. Without --dir the data is removed on exit. Ctrl-C stops it.
A new consumer group does not wait for more members: group.initial.rebalance.delay.ms is 0.`,
		Example: `  balsa dev
  balsa dev --dir data --controllers 1 --brokers 1 --port 19092`,
		Args: arguments(0, 0),
		RunE: func(command *cobra.Command, _ []string) (err error) {
			if f.dir == "" {
				if f.dir, err = os.MkdirTemp("", "balsa-dev-"); err != nil {
					return err
				}
				defer func() { err = errors.Join(err, os.RemoveAll(f.dir)) }()
			}
			if !command.Flags().Changed("mqtt-port") && (f.port != usualPort || !portsAreFree(usualMQTTPort, min(f.brokers, maxDevBrokers))) {
				f.mqttPort = f.port + mqttPortOffset
			}
			nodes, err := f.layout()
			if err != nil {
				return err
			}
			return acrossGenerations(command.Context(), func(life, asked context.Context) error {
				return runDev(life, asked, command, nodes)
			})
		},
	}
	flags := command.Flags()
	flags.StringVar(&f.dir, "dir", "", "keep the data in this `DIRECTORY`, a folder for each node")
	flags.IntVar(&f.controllers, "controllers", 3, "how many controllers")
	flags.IntVar(&f.brokers, "brokers", 3, "how many brokers")
	flags.IntVar(&f.port, "port", usualPort, "the first broker's port")
	flags.IntVar(&f.mqttPort, "mqtt-port", usualMQTTPort, "the first broker's port for MQTT, or 0 for no MQTT")
	addOverrideFlag(command, &f.overrides)
	return command
}

func portsAreFree(first, count int) bool {
	for port := first; port < first+count; port++ {
		listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
		if err != nil || listener.Close() != nil {
			return false
		}
	}
	return true
}

func (f devFlags) check() error {
	highestPort := 65535 - consolePortOffset
	switch {
	case f.controllers < 1 || f.controllers > maxDevControllers:
		return fmt.Errorf("--controllers is %d, and must be from 1 to %d", f.controllers, maxDevControllers)
	case f.brokers < 1 || f.brokers > maxDevBrokers:
		return fmt.Errorf("--brokers is %d, and must be from 1 to %d", f.brokers, maxDevBrokers)
	case f.port < 1 || f.port > highestPort:
		return fmt.Errorf("--port is %d, and must be from 1 to %d", f.port, highestPort)
	case f.mqttPort < 0 || f.mqttPort > 65536-f.brokers:
		return fmt.Errorf("--mqtt-port is %d, and must be from 0 to %d", f.mqttPort, 65536-f.brokers)
	}
	if err := checkDirFlag(f.dir); err != nil {
		return err
	}
	// The first broker's id gives away how many controllers the cluster was founded with.
	for controllers := 1; controllers <= maxDevControllers; controllers++ {
		if _, err := datadir.ReadIdentity(f.nodeDir("broker", controllers+1)); err == nil {
			if controllers != f.controllers {
				return fmt.Errorf("%s holds a cluster of %d controllers; give --controllers %d, or another --dir", f.dir, controllers, controllers)
			}
			break
		}
	}
	if owner, err := datadir.ReadIdentity(f.dir); err == nil {
		return fmt.Errorf("%s is the directory of node %d; give --dir one that can hold a folder for each node", f.dir, owner.NodeID)
	}
	return datadir.CheckNotKafka(f.dir)
}

func (f devFlags) nodeDir(role string, id int) string {
	return filepath.Join(f.dir, fmt.Sprintf("%s-%d", role, id))
}

// layout returns the nodes' settings, the controllers first.
func (f devFlags) layout() (nodes []*config.Node, err error) {
	if err := f.check(); err != nil {
		return nil, err
	}
	overrides := map[string]string{}
	for _, pair := range f.overrides {
		key, value, err := splitPair("override", pair)
		if err != nil {
			return nil, err
		}
		overrides[key] = value
	}
	address := func(offset int) string { return fmt.Sprintf("127.0.0.1:%d", f.port+offset) }
	var quorum []string
	for i := range f.controllers {
		quorum = append(quorum, fmt.Sprintf("%d@%s", i+1, address(controllerPortOffset+i)))
	}
	for i := range f.controllers + f.brokers {
		short := config.Shorthand{ID: int32(i + 1), Quorum: strings.Join(quorum, ",")}
		if i < f.controllers {
			short.Dir, short.Controller = f.nodeDir("controller", i+1), address(controllerPortOffset+i)
		} else {
			short.Dir, short.Listen = f.nodeDir("broker", i+1), address(i-f.controllers)
		}
		settings := short.Settings()
		settings["balsa.http.listener"], settings["balsa.log.level"] = address(httpPortOffset+i), "warn"
		settings["group.initial.rebalance.delay.ms"] = "0"
		if protocols, set := overrides[protocolsKey]; f.mqttPort != 0 && (!set || strings.Contains(strings.ToLower(protocols), mqtt.Name)) {
			settings[protocolsKey], settings[mqttListenersKey] = "kafka,mqtt", fmt.Sprint("MQTT://127.0.0.1:", f.mqttPort+i-f.controllers)
		}
		settings[consoleKey] = address(consolePortOffset)
		maps.Copy(settings, overrides)
		if i != f.controllers {
			delete(settings, consoleKey)
		}
		if i < f.controllers {
			maps.DeleteFunc(settings, func(key, _ string) bool { return config.OnlyForBrokers(key) })
		}
		n, err := config.FromSettings(settings)
		if err != nil {
			return nil, err
		}
		nodes = append(nodes, n)
	}
	return nodes, nil
}

// runDev runs the nodes until it is asked to stop, or one of them fails.
func runDev(life, asked context.Context, command *cobra.Command, settings []*config.Node) error {
	life, abort := context.WithCancelCause(life)
	defer abort(nil)
	var brokers, controllers sync.WaitGroup
	logger := newLogger(command, settings[0].LogLevel)
	nodes := make([]*node.Node, len(settings))
	for i, s := range settings {
		if i < len(settings)-1 {
			s.Warnings = nil // the last has all the settings that the others have
		}
		nodes[i] = node.New(node.Options{Config: s, Logger: logger})
	}
	// Every port and directory is tried before any node runs, so a start that fails leaves nothing.
	for i, n := range nodes {
		if err := n.Open(); err != nil {
			for _, opened := range nodes[:i] {
				err = errors.Join(err, opened.Close())
			}
			return fmt.Errorf("node %d: %w", settings[i].ID, err)
		}
	}
	for i, n := range nodes {
		running := &controllers
		if settings[i].Broker {
			running = &brokers
		}
		running.Go(func() {
			switch err := errors.Join(n.Run(life), n.Close()); {
			case errors.Is(err, forward.ErrUnregistered):
				logger.Warn("a broker has stopped, and the other nodes go on", "node", settings[i].ID, "because", err)
			case err != nil:
				abort(fmt.Errorf("node %d: %w", settings[i].ID, err))
			}
		})
	}

	over, end := context.WithCancel(life)
	defer end()
	defer context.AfterFunc(asked, end)()
	for _, n := range nodes {
		select {
		case <-n.Ready():
		case <-over.Done():
		}
	}
	if over.Err() == nil {
		if err := describeDev(command, settings); err != nil {
			abort(err)
		}
	}
	<-over.Done()

	// The brokers go first, as they need the controllers to stop cleanly.
	for _, role := range []*sync.WaitGroup{&brokers, &controllers} {
		for i, n := range nodes {
			if settings[i].Broker == (role == &brokers) {
				n.Stop()
			}
		}
		role.Wait()
	}
	return context.Cause(life)
}

func describeDev(command *cobra.Command, nodes []*config.Node) error {
	t := table.New(command.OutOrStdout(), "NODE", "ROLE", "ADDRESS", "MQTT", "METRICS", "DIRECTORY")
	var bootstrap, console string
	for _, n := range nodes {
		if n.ConsoleListener != "" {
			console = "\nThe console is at " + consoleURL(n.ConsoleListener, n.Security.Guards[config.ConsoleListenerName].HasTLS())
		}
		role, address, metrics := "controller", n.Listeners[0].Bind, ""
		if n.Broker {
			role, bootstrap = "broker", cmp.Or(bootstrap, address)
		}
		if n.HTTPListener != "" {
			metrics = "http://" + n.HTTPListener + "/metrics"
		}
		t.Row(n.ID, role, address, strings.TrimPrefix(n.Settings[mqttListenersKey], "MQTT://"), metrics, n.MetadataDir)
	}
	if err := t.Flush(); err != nil {
		return err
	}
	return say(command, "%[2]s\nThe cluster is ready at %[1]s. Ctrl-C stops it. Try:\n"+
		"  balsa topic create orders --partitions 6 --bootstrap %[1]s\n"+
		"  balsa image tree --bootstrap %[1]s", bootstrap, console)
}
