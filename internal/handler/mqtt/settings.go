package mqtt

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/balsa/balsa/broker/protocol"
	"github.com/balsa/balsa/internal/config"
	"github.com/balsa/balsa/internal/mqtt/packet"
	"github.com/balsa/balsa/internal/mqtt/topics"
	"github.com/balsa/balsa/internal/topicname"
)

// SettingsPrefix is what the handler's keys begin with in a node's settings.
const SettingsPrefix = "balsa.protocol." + Name + "."

const maxRoutes = 100

type settings struct {
	listeners      []protocol.Listener
	routes         topics.Routes
	allowAnonymous bool
	origins        []string

	maxPacketBytes, maxSubscriptions, maxInFlight, maxQueued int
	maxRetainedBytes                                         int64
	maxSessionExpiry                                         uint32
}

// reading notes which keys have been asked for, and what is wrong with their values.
type reading struct {
	given  map[string]string
	known  []string
	faults []error
}

func readSettings(given map[string]string, node *config.Node) (settings, error) {
	r := &reading{given: given}
	open := !slices.ContainsFunc(node.Listeners, func(l config.Listener) bool { return node.Security.Guards[l.Name] != nil })
	s := settings{
		listeners:        r.listeners(node),
		routes:           r.routes(),
		allowAnonymous:   r.truth("allow.anonymous", open),
		origins:          r.origins(),
		maxPacketBytes:   int(r.number("max.packet.bytes", 1_000_000, 128, 16<<20)),
		maxSubscriptions: int(r.number("max.subscriptions", 1000, 1, 100_000)),
		maxInFlight:      int(r.number("max.inflight.messages", 256, 1, maxReceived)),
		maxQueued:        int(r.number("max.queued.messages", 1000, 1, 100_000)),
		maxRetainedBytes: r.number("max.retained.bytes", 256<<20, 0, math.MaxInt64),
		maxSessionExpiry: uint32(r.number("max.session.expiry.seconds", packet.Never, 0, packet.Never)),
	}
	for _, key := range slices.Sorted(maps.Keys(given)) {
		if !slices.Contains(r.known, key) {
			r.faults = append(r.faults, fmt.Errorf("it has no setting %s%s; its keys are %s", SettingsPrefix, key, strings.Join(r.known, ", ")))
		}
	}
	return s, errors.Join(r.faults...)
}

func (r *reading) text(key string) string {
	r.known = append(r.known, key)
	return strings.TrimSpace(r.given[key])
}

func (r *reading) refuse(key, value, want string) {
	r.faults = append(r.faults, fmt.Errorf("%s%s has %.200q: want %s", SettingsPrefix, key, value, want))
}

func (r *reading) list(key, otherwise string) (members []string) {
	for member := range strings.SplitSeq(cmp.Or(r.text(key), otherwise), ",") {
		if member = strings.TrimSpace(member); member != "" {
			members = append(members, member)
		}
	}
	return members
}

func (r *reading) number(key string, otherwise, least, most int64) int64 {
	text := r.text(key)
	if text == "" {
		return otherwise
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < least || n > most {
		r.refuse(key, text, fmt.Sprintf("a whole number from %d to %d", least, most))
	}
	return n
}

func (r *reading) truth(key string, otherwise bool) bool {
	text := strings.ToLower(r.text(key))
	if text != "" && text != "true" && text != "false" {
		r.refuse(key, text, "true or false")
	}
	return text == "true" || text == "" && otherwise
}

func (r *reading) listeners(node *config.Node) (all []protocol.Listener) {
	const key = "listeners"
	for _, member := range r.list(key, config.DefaultMQTTListeners) {
		name, address, _ := strings.Cut(member, "://")
		name = strings.ToUpper(name)
		_, port, _ := net.SplitHostPort(address)
		if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 || topicname.Check(name) != nil {
			r.refuse(key, member, "NAME://HOST:PORT, with commas between them")
		} else if guard, err := node.HandlerGuard(name); err == nil && !guard.HasTLS() && slices.Contains([]string{"MQTTS", "WSS", "SSL", "TLS"}, name) {
			r.refuse(key, member, "another name, or else "+name+":SSL in listener.security.protocol.map, without which it has no TLS")
		}
		all = append(all, protocol.Listener{Name: name, Address: address})
	}
	if len(all) == 0 {
		r.refuse(key, r.given[key], "at least one NAME://HOST:PORT")
	}
	return all
}

func (r *reading) routes() topics.Routes {
	checkLog := func(key, name string) {
		if err := topicname.Check(name); err != nil {
			r.refuse(key, name, "a topic, but "+err.Error())
		} else if strings.HasPrefix(name, "__") {
			r.refuse(key, name, "a topic that does not begin with __, as the cluster's own do")
		}
	}
	routes := topics.Routes{Default: cmp.Or(r.text("topic"), Name)}
	checkLog("topic", routes.Default)
	for _, member := range r.list("routes", "") {
		colon := strings.LastIndexByte(member, ':')
		route := topics.Route{Filter: strings.TrimSpace(member[:max(colon, 0)]), Log: strings.TrimSpace(member[colon+1:])}
		if colon < 0 || len(routes.List) == maxRoutes {
			r.refuse("routes", member, fmt.Sprintf("up to %d of FILTER:TOPIC, with commas between them", maxRoutes))
			break
		} else if err := topics.CheckFilter(route.Filter); err != nil {
			r.refuse("routes", route.Filter, "a filter, but "+err.Error())
		}
		checkLog("routes", route.Log)
		routes.List = append(routes.List, route)
	}
	return routes
}

func (r *reading) origins() []string {
	const key = "websocket.origins"
	origins := r.list(key, "")
	for _, origin := range origins {
		if u, err := url.Parse(origin); origin != "*" && (err != nil || u.Host == "" || !strings.EqualFold(origin, u.Scheme+"://"+u.Host)) {
			r.refuse(key, origin, "* or origins such as https://app.example:8443, with commas between them")
		}
	}
	return origins
}
