package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"

	"github.com/spf13/cobra"

	"github.com/balsa/balsa/internal/config"
	"github.com/balsa/balsa/internal/console"
)

func (f *imageFlags) serveCommand() *cobra.Command {
	var listen string
	command := &cobra.Command{
		Use:   "serve --dir DIRECTORY",
		Short: "Show a directory's metadata and its history in a browser",
		Long: `Serve the web console for a data directory, balsa's or Apache Kafka's, or for a backup, until Ctrl-C. It shows
the metadata as it is at the start, and the history up to there. It asks for no login.

A running node has a console of its own, with records, groups and throughput: set balsa.console.listener.`,
		Example: `  balsa image serve --dir data/1
  balsa image serve --dir /var/lib/kafka/data --listen 127.0.0.1:8080`,
		Args: arguments(0, 0),
		RunE: func(command *cobra.Command, _ []string) error {
			if f.dir == "" {
				return usageError(command, errors.New("give --dir; a running node serves its own console, at balsa.console.listener"))
			}
			for _, flag := range []string{"json", "timeout", "command-config"} {
				if command.Flags().Changed(flag) {
					return usageError(command, fmt.Errorf("serve has no use for --%s", flag))
				}
			}
			view, err := f.view(command)
			if err != nil {
				return err
			}
			listener, err := net.Listen("tcp", listen)
			if err != nil {
				return fmt.Errorf("--listen: %w", err)
			}
			defer listener.Close()
			address := listener.Addr().String()
			if !config.IsLoopback(address) {
				warn(command, fmt.Errorf("whoever can reach %s can read the metadata, without a login", address))
			}
			host, _, _ := net.SplitHostPort(listen)
			return withSignals(command.Context(), func(_, asked context.Context) error {
				if err := say(command, "The console is at %s. Ctrl-C stops it.", consoleURL(address, false)); err != nil {
					return err
				}
				return console.ForDir(f.dir, view, host).Serve(asked, listener, nil, newLogger(command, slog.LevelWarn))
			})
		},
	}
	command.Flags().StringVar(&listen, "listen", "127.0.0.1:0", "serve at this `HOST:PORT`, where port 0 is any free one")
	return command
}

func consoleURL(address string, secure bool) string {
	if host, port, _ := net.SplitHostPort(address); host == "" || net.ParseIP(host).IsUnspecified() {
		address = "localhost:" + port
	}
	if secure {
		return "https://" + address
	}
	return "http://" + address
}
