package connector

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

const dialTimeout = 10 * time.Second

// Policy is what the operator lets connectors touch. The zero value is nothing.
type Policy struct {
	// Dirs are absolute. A host is HOST:PORT, with * for any port.
	Dirs, Hosts []string
	// Everything is for a user's own process.
	Everything bool
}

// place is a file inside an allowed folder.
type place struct{ root, name string }

func (p place) String() string { return filepath.Join(p.root, p.name) }

// open returns the allowed folder, out of which no link can lead.
func (p place) open() (*os.Root, error) { return os.OpenRoot(p.root) }

// openPlain does not hang on a pipe.
func openPlain(root *os.Root, name string, flags int) (*os.File, error) {
	file, err := root.OpenFile(name, flags|syscall.O_NONBLOCK, 0o666)
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, errors.Join(fmt.Errorf("%s is no plain file", file.Name()), file.Close())
	}
	return file, nil
}

// locate takes a relative path to begin at the first allowed folder.
func (p Policy) locate(path string) (place, error) {
	if p.Everything {
		path, err := filepath.Abs(path)
		return place{filepath.Dir(path), filepath.Base(path)}, err
	}
	if !filepath.IsAbs(path) && len(p.Dirs) > 0 {
		path = filepath.Join(p.Dirs[0], path)
	}
	for _, dir := range p.Dirs {
		if name, err := filepath.Rel(dir, path); err == nil && filepath.IsLocal(name) && name != "." {
			return place{dir, name}, nil
		}
	}
	return place{}, fmt.Errorf("%.300q is in no folder that the worker's balsa.worker.files allows", path)
}

// checkHost goes by the name as it is written, since that is what the operator has vouched for.
func (p Policy) checkHost(address string) error {
	host, port, err := net.SplitHostPort(address)
	if err != nil || host == "" {
		return fmt.Errorf("%.300q is not of the form HOST:PORT", address)
	}
	if p.Everything || slices.ContainsFunc(p.Hosts, func(allowed string) bool {
		return strings.EqualFold(allowed, net.JoinHostPort(host, port)) || strings.EqualFold(allowed, net.JoinHostPort(host, "*"))
	}) {
		return nil
	}
	return fmt.Errorf("%.300q is not among the worker's balsa.worker.hosts", address)
}

// dial is how every connection is made, also to a host that the other end has named.
func (p Policy) dial(ctx context.Context, _, address string) (net.Conn, error) {
	if err := p.checkHost(address); err != nil {
		return nil, err
	}
	return (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", address)
}
