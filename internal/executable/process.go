package executable

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/keepalive"
)

const (
	// startTimeout is how long a program may take to say that it is one of ours, and stopTimeout to end.
	startTimeout = 20 * time.Second
	stopTimeout  = 3 * time.Second
	// A program is pinged after pingPause without a word, and counts as dead if it takes pingTimeout to answer.
	pingPause   = 10 * time.Second
	pingTimeout = 10 * time.Second
	// maxDirBytes leaves room for the name of a socket, whose whole path may have about 100.
	maxDirBytes = 80
)

// Process is one run of a program. Its owner must Stop it.
type Process struct {
	// Conn reaches the services that the program has registered.
	Conn *grpc.ClientConn

	dir      string
	lifeline *os.File
	command  *exec.Cmd
	client   *plugin.Client
	stderr   *output
}

// Start runs a program, and sends what it prints to the logger. The program inherits the environment, but for the node's settings in it.
func Start(kind Kind, d Definition, logger *slog.Logger) (_ *Process, err error) {
	p := &Process{command: exec.Command(d.Command, d.Args...), stderr: &output{logger: logger, level: slog.LevelWarn}}
	if p.dir, err = os.MkdirTemp("", "balsa-"); err != nil {
		return nil, fmt.Errorf("making a folder for its sockets: %w; set TMPDIR", err)
	}
	if err = p.start(kind, logger); err != nil {
		return nil, fmt.Errorf("%s %w; %s", d.Command, err, p.Stop())
	}
	return p, nil
}

func (p *Process) start(kind Kind, logger *slog.Logger) error {
	if len(p.dir) > maxDirBytes {
		return fmt.Errorf("cannot have its sockets in %s, whose path is too long: set TMPDIR", p.dir)
	}
	theirs, ours, err := os.Pipe()
	if err != nil {
		return fmt.Errorf("cannot be given a pipe: %w", err)
	}
	defer func() { _ = theirs.Close() }() // of which the program has a copy
	p.lifeline, p.command.ExtraFiles, p.command.SysProcAttr = ours, []*os.File{theirs}, OwnGroup()
	p.command.Env = append(slices.DeleteFunc(os.Environ(), func(pair string) bool { return strings.HasPrefix(pair, "KAFKA_") }),
		plugin.EnvUnixSocketDir+"="+p.dir, levelVariable+"="+levelOf(logger).String())
	p.client = plugin.NewClient(&plugin.ClientConfig{
		HandshakeConfig: kind.handshake(), Plugins: plugin.PluginSet{pluginName: services{}}, AllowedProtocols: []plugin.Protocol{plugin.ProtocolGRPC},
		Cmd: p.command, SkipHostEnv: true, StartTimeout: startTimeout, Logger: hclog.New(&hclog.LoggerOptions{Level: hclog.Off}),
		Stderr: p.stderr, SyncStderr: &output{logger: logger, level: slog.LevelWarn}, SyncStdout: &output{logger: logger, level: slog.LevelInfo},
		GRPCDialOptions: []grpc.DialOption{
			grpc.WithIdleTimeout(0), grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: pingPause, Timeout: pingTimeout, PermitWithoutStream: true}),
		},
	})
	protocol, err := p.client.Client()
	if err == nil {
		var conn any
		conn, err = protocol.Dispense(pluginName)
		p.Conn, _ = conn.(*grpc.ClientConn)
	}
	switch {
	case err == nil:
		return nil
	case p.command.Process == nil:
		return fmt.Errorf("cannot be run: %w", cmp.Or(errors.Unwrap(err), err))
	}
	cause, _, _ := strings.Cut(err.Error(), "\n") // the rest is guesses
	if line, printed := strings.CutPrefix(cause, "Unrecognized remote plugin message: "); printed && line != "" {
		cause = fmt.Sprintf("it printed %.200q, and must print nothing before it serves", line)
	} else if printed {
		cause = "it printed no greeting"
	}
	return fmt.Errorf("has not answered as a %s does: %s", kind, cause)
}

// PID returns the id of the process.
func (p *Process) PID() int { return p.command.Process.Pid }

// Socket returns a path for a Unix socket, in a folder that only this user may enter and that goes with the process.
func (p *Process) Socket(name string) string { return filepath.Join(p.dir, name) }

// Alive reports whether the process answers, as far as is known. A call must have succeeded before.
func (p *Process) Alive() bool { return p.Conn.GetState() == connectivity.Ready }

// Wait returns when the process has died or stopped answering, or ctx ends.
func (p *Process) Wait(ctx context.Context) { p.Conn.WaitForStateChange(ctx, connectivity.Ready) }

// Stop ends the process, by force if it takes too long, and says in a clause how it ended.
func (p *Process) Stop() (ending string) {
	defer func() { _ = os.RemoveAll(p.dir) }()
	if p.client == nil {
		return "it was not started"
	}
	defer func() { _ = p.lifeline.Close() }()
	if p.command.Process == nil {
		return "it was not started"
	}
	// Its children go too, since they may hold the pipes whose end is waited for.
	force := time.AfterFunc(stopTimeout, func() { killGroup(p.command.Process) })
	p.client.Kill()
	force.Stop()
	if ending = "it ended with " + p.command.ProcessState.String(); p.stderr.lastWords() != "" {
		ending += fmt.Sprintf(", after printing %.300q", p.stderr.lastWords())
	}
	return ending
}
