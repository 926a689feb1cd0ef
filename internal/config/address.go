package config

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"regexp"
	"strconv"
	"strings"
)

const (
	wantPort = "with a port from 1 to 65535"
	// maxNameBytes bounds the names that a node tells the cluster, such as its host and its rack.
	maxNameBytes = 255
)

var hostName = regexp.MustCompile(`^[0-9A-Za-z._-]*$`)

// address is a host, which may be empty, and a port.
type address struct {
	host string
	port int32
}

func parseAddress(text string) (address, bool) {
	// Like Kafka, take an IPv6 address without brackets, which is what a template makes of a pod's.
	if last := strings.LastIndexByte(text, ':'); last > 0 && net.ParseIP(text[:last]) != nil {
		text = net.JoinHostPort(text[:last], text[last+1:])
	}
	host, portText, err := net.SplitHostPort(text)
	if err != nil || len(host) > maxNameBytes {
		return address{}, false
	}
	if _, err := netip.ParseAddr(host); err != nil && !hostName.MatchString(host) {
		return address{}, false
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	return address{host, int32(port)}, err == nil && port != 0
}

func (a address) String() string { return net.JoinHostPort(a.host, strconv.Itoa(int(a.port))) }

// wildcard reports whether the host is 0.0.0.0 or ::, which can be bound but means nothing to others.
func (a address) wildcard() bool {
	ip, err := netip.ParseAddr(a.host)
	return err == nil && ip.IsUnspecified()
}

func (a address) dialable() bool { return a.host != "" && !a.wildcard() }

// clashes reports whether two listeners cannot both be bound. As in Kafka, a port can be shared only
// by one IPv4 address and one IPv6 address.
func (a address) clashes(b address) bool {
	x, errX := netip.ParseAddr(a.host)
	y, errY := netip.ParseAddr(b.host)
	apart := errX == nil && errY == nil && x.Unmap().Is4() != y.Unmap().Is4() && !a.wildcard() && !b.wildcard()
	return a.port == b.port && !apart
}

// canonicalHost returns this machine's name, with its domain if the hosts file gives one, as it does
// in a Kubernetes pod. It asks no name server, so that reading a configuration never waits for one.
func canonicalHost() (string, error) {
	host, err := os.Hostname()
	if err != nil {
		return "", fmt.Errorf("finding this machine's name: %w", err)
	}
	hostsFile := net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return nil, errors.ErrUnsupported
	}}
	if full, err := hostsFile.LookupCNAME(context.Background(), host); err == nil && strings.HasPrefix(full, host+".") {
		return strings.TrimSuffix(full, "."), nil
	}
	return host, nil
}
