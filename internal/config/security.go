package config

import (
	"fmt"
	"maps"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/security/acl"
	"github.com/balsa/balsa/internal/security/certs"
	"github.com/balsa/balsa/internal/security/sasl"
)

const (
	keyAuthorizer     = "authorizer.class.name"
	keySuperUsers     = "super.users"
	keyAllowEveryone  = "allow.everyone.if.no.acl.found"
	keyNodePrincipals = "balsa.node.principals"
	keyInitialUsers   = "balsa.initial.users.file"
	keyTokenSecret    = "delegation.token.secret.key"
	keyFailureDelay   = "connection.failed.authentication.delay.ms"

	standardAuthorizer = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"

	// HTTPListenerName stands for balsa.http.listener in the protocol map and in the prefix of a key.
	HTTPListenerName = "BALSA_HTTP"
	// ConsoleListenerName does the same for balsa.console.listener.
	ConsoleListenerName = "BALSA_CONSOLE"
)

// Security is who may connect to a node, and what they may do. It holds secrets.
type Security struct {
	// Guards has, by name, each listener that the node binds or dials, and that is not PLAINTEXT.
	Guards map[string]*Guard
	// ControllerListener is the one on which the node dials controllers.
	ControllerListener string

	Policy acl.Policy // authorizer.class.name, super.users, allow.everyone.if.no.acl.found
	// NodePrincipals count as nodes, as this node's own and the super users do.
	NodePrincipals []string                // balsa.node.principals
	InitialUsers   []image.SCRAMCredential // balsa.initial.users.file

	HandshakeTimeout time.Duration // balsa.handshake.timeout.ms; 10 s
	FailureDelay     time.Duration // connection.failed.authentication.delay.ms; 100 ms
	MaxLoginBytes    int32         // sasl.server.max.receive.size; 512 KiB

	TokenSecret        string        // delegation.token.secret.key; "" is no tokens
	TokenLifetime      time.Duration // delegation.token.max.lifetime.ms; 7 days
	TokenPeriod        time.Duration // delegation.token.expiry.time.ms; 1 day
	TokenCheckInterval time.Duration // delegation.token.expiry.check.interval.ms; 1 h

	// A client may save up its quotas for QuotaSpan, and that of partition mutations for MutationSpan.
	QuotaWindow  time.Duration // quota.window.size.seconds; 1 s
	QuotaSpan    time.Duration // that, times one less than quota.window.num; 10 s
	MutationSpan time.Duration // controller.quota.window.size.seconds times controller.quota.window.num; 11 s
}

// Guard is the security of one listener. Nil is that of a PLAINTEXT one.
type Guard struct {
	// TLS may be nil.
	TLS *certs.TLS
	// Mechanisms is empty without SASL.
	Mechanisms []string
	// Passwords has the users that JAAS lists, for PLAIN.
	Passwords map[string]string
	// MaxSession is by mechanism. Zero is no limit.
	MaxSession map[string]time.Duration

	// Login is this node's own, and NodeCredentials has all that it knows without the metadata, for SCRAM-SHA-256. They
	// are set on a listener with SASL that nodes use.
	Login           Login
	NodeCredentials []image.SCRAMCredential
}

// Login is a user with a password.
type Login struct{ User, Password string }

// HasSASL may be called on nil.
func (g *Guard) HasSASL() bool { return g != nil && len(g.Mechanisms) > 0 }

// HasTLS may be called on nil.
func (g *Guard) HasTLS() bool { return g != nil && g.TLS != nil }

// IsNode reports whether a principal, which was authenticated by this node's own settings, is that of a node.
func (n *Node) IsNode(principal string) bool {
	own := func(listener string) bool {
		g := n.Security.Guards[listener]
		return g.HasSASL() && principal == sasl.UserPrincipal(g.Login.User) || !g.HasSASL() && g.HasTLS() && principal == g.TLS.Self() && principal != ""
	}
	return slices.Contains(n.Security.NodePrincipals, principal) || slices.Contains(n.Security.Policy.SuperUsers, principal) ||
		own(n.Security.ControllerListener) || own(n.InterBrokerListener)
}

// CheckRuntimeKey refuses a change at run time that would seem to alter a listener's security, and would not.
func (n *Node) CheckRuntimeKey(key string) error {
	if !securityKeys.MatchString(key) || n.ChangesStores(key) {
		return nil
	}
	prefix := listenerPrefix.FindStringSubmatch(key)
	for name, guard := range n.Security.Guards {
		concerned := guard.HasSASL() && strings.Contains("."+key, ".sasl.") || guard.HasTLS() && strings.Contains("."+key, ".ssl.")
		if concerned && (prefix == nil || strings.EqualFold(prefix[1], name)) {
			return fmt.Errorf("%.200s would have no effect on listener %s: set it among the node's own settings, and restart the node", key, name)
		}
	}
	return nil
}

// Users returns who can log in on a listener. Until a node has any metadata, the first users stand in for the stored ones.
func (n *Node) Users(g *Guard, img *image.MetadataImage) sasl.Users {
	if img.Features().Level(image.MetadataVersion) == 0 {
		return sasl.Users{Passwords: g.Passwords, Credential: sasl.Stored(n.Security.InitialUsers)}
	}
	return sasl.Users{
		Passwords: g.Passwords, Token: img.DelegationTokens().Get, TokenSecret: n.Security.TokenSecret,
		Credential: func(user string, hash sasl.Hash) (image.SCRAMCredential, bool) {
			return img.SCRAM().Get(user, int32(hash))
		},
	}
}

// ForNodes reports whether other nodes are served on a listener.
func (n *Node) ForNodes(l Listener) bool { return l.Controller || l.Name == n.InterBrokerListener }

// securityKeys matches, after any prefix, the keys that have an effect on a node which has use for them.
var securityKeys = regexp.MustCompile(`^(listener\.name\.[^.]+\.([^.]+\.)?)?(` +
	`ssl\.((key|trust)store\.(location|password|type)|keystore\.(key|certificate\.chain)|truststore\.certificates|key\.password|client\.auth|` +
	`cipher\.suites|enabled\.protocols|endpoint\.identification\.algorithm|principal\.mapping\.rules)|` +
	`sasl\.(enabled\.mechanisms|jaas\.config)|connections\.max\.reauth\.ms)$|` +
	`^(sasl\.(mechanism\.(controller|inter\.broker)\.protocol|server\.max\.receive\.size)|connection\.failed\.authentication\.delay\.ms|` +
	`ssl\.((key|trust)store\.filename|(key|keystore|truststore)\.credentials)|delegation\.token\.(secret\.key|(max\.lifetime|expiry\.(time|check\.interval))\.ms)|` +
	`(controller\.)?quota\.window\.(num|size\.seconds)|authorizer\.class\.name|super\.users|allow\.everyone\.if\.no\.acl\.found)$`)

// consult returns the first of some keys that was given, or else the last, with its value or its default. It notes that
// the key has an effect.
func (s *settings) consult(keys ...string) (key, value string) {
	for _, key = range keys {
		if s.has(key) {
			if s.consulted[key] = true; s.given[key].unresolved != "" { // or the reference itself would be the password
				s.note(s.errorf(key, "it needs the provider's value"))
			}
			return key, s.text(key)
		}
	}
	if def, _ := kafkaDef(key); def.Default != nil {
		value = *def.Default
	}
	return key, value
}

// scope is the keys of one listener, each of which beats the general one. The empty scope has only those.
type scope struct {
	*settings
	listener string
}

func (s scope) prefix() string {
	if s.listener == "" {
		return ""
	}
	return "listener.name." + strings.ToLower(s.listener) + "."
}

func (s scope) get(key string) (given, value string) { return s.consult(s.prefix()+key, key) }

// duration reads one of Kafka's keys, whose range is checked elsewhere.
func (s *settings) duration(unit time.Duration, keys ...string) time.Duration {
	key, _ := s.consult(keys...)
	count, _ := s.whole(key)
	return time.Duration(max(0, min(count, int64(longest/unit)))) * unit
}

// refuseClass stops the start if a key names a class of the operator's own.
func (s scope) refuseClass(keys ...string) {
	for _, key := range keys {
		def, _ := kafkaDef(key)
		for _, key := range []string{s.prefix() + key, key} {
			if class := s.text(key); class != "" && (def.Default == nil || class != *def.Default) {
				s.note(s.errorf(key, "balsa cannot load Java classes, and security would not be what this one makes it: remove the key"))
			}
		}
	}
}

// readSecurity follows readListeners.
func (s *settings) readSecurity(n *Node) {
	sec := &n.Security
	s.readPolicy(sec)
	scope{settings: s}.refuseClass("client.quota.callback.class", "create.topic.policy.class.name", "alter.config.policy.class.name")
	sec.QuotaWindow = s.duration(time.Second, "quota.window.size.seconds")
	sec.QuotaSpan = sec.QuotaWindow * max(1, min(s.duration(1, "quota.window.num")-1, longest/max(sec.QuotaWindow, 1)))
	if n.Controller {
		window := s.duration(time.Second, "controller.quota.window.size.seconds")
		sec.MutationSpan = window * min(s.duration(1, "controller.quota.window.num"), longest/max(window, 1))
		sec.TokenLifetime = s.duration(time.Millisecond, "delegation.token.max.lifetime.ms")
		sec.TokenPeriod = s.duration(time.Millisecond, "delegation.token.expiry.time.ms")
		sec.TokenCheckInterval = s.duration(time.Millisecond, "delegation.token.expiry.check.interval.ms")
	}
	_, sec.TokenSecret = s.consult(keyTokenSecret)
	users := s.readInitialUsers()
	for _, user := range users {
		sec.InitialUsers = append(sec.InitialUsers, user.SCRAMCredential)
	}

	sec.FailureDelay = s.duration(time.Millisecond, keyFailureDelay) // passwords come without SASL too
	sec.Guards = map[string]*Guard{}
	for _, name := range slices.Sorted(maps.Keys(s.protocols)) {
		i := slices.IndexFunc(n.Listeners, func(l Listener) bool { return l.Name == name })
		use := listenerUse{protocol: s.protocols[name], bound: i >= 0 || slices.Contains(webListenerNames, name), forNodes: i >= 0 && n.ForNodes(n.Listeners[i])}
		switch name {
		case sec.ControllerListener:
			use.mechanismKey = "sasl.mechanism.controller.protocol"
		case n.InterBrokerListener:
			use.mechanismKey = "sasl.mechanism.inter.broker.protocol"
		}
		if guard := (scope{s, name}).readGuard(use, users); guard != nil {
			sec.Guards[name] = guard
		}
		if sec.Guards[name].HasSASL() && use.bound {
			sec.MaxLoginBytes = int32(min(s.duration(1, "sasl.server.max.receive.size"), time.Duration(n.MaxRequestBytes)))
		}
	}
	for _, name := range webListenerNames {
		if sec.Guards[name].HasSASL() {
			s.note(s.errorf(keyProtocolMap, "HTTP has no SASL: want %s:SSL", name))
		}
	}
}

// listenerUse is what a node does with a listener.
type listenerUse struct {
	protocol string
	// bound is unset for a listener that is only dialled. ForNodes is set if the node serves others on it.
	bound, forNodes bool
	// mechanismKey is set if the node dials others on it.
	mechanismKey string
}

func (s scope) readGuard(use listenerUse, users []initialUser) *Guard {
	if use.protocol == plaintext {
		return nil
	}
	s.refuseClass("principal.builder.class")
	guard, hasSASL := new(Guard), strings.HasPrefix(use.protocol, "SASL")
	if strings.HasSuffix(use.protocol, "SSL") {
		guard.TLS = s.readTLS(use.bound || !hasSASL, hasSASL)
	}
	if hasSASL {
		s.readSASL(guard, use, users)
	} else if guard.HasTLS() && use.mechanismKey != "" && guard.TLS.Self() == "" {
		s.note(s.errorf("ssl.keystore.location", "nodes know each other on listener %s by their certificates, and this one's gives no name: "+
			"want one with a subject that ssl.principal.mapping.rules matches", s.listener))
	}
	return guard
}

// HandlerGuard returns the security of a listener that a protocol handler has for itself, which the protocol map decides.
func (n *Node) HandlerGuard(name string) (*Guard, error) {
	s := settingsOf(n.Settings)
	protocols, _ := s.protocolMap()
	switch protocol := protocols[name]; protocol {
	case "", plaintext:
		return nil, nil
	case "SSL":
		guard := scope{s, name}.readGuard(listenerUse{protocol: protocol, bound: true}, nil)
		return guard, s.refusal()
	default:
		return nil, s.errorf(keyProtocolMap, "%s is a handler's listener, where the login is that protocol's own: want SSL or PLAINTEXT", name)
	}
}

func (s *settings) readPolicy(sec *Security) {
	_, class := s.consult(keyAuthorizer)
	if sec.Policy.Enforce = class != ""; class != "" && class != standardAuthorizer {
		s.note(s.invalid(keyAuthorizer, class, standardAuthorizer+", since balsa cannot load Java classes"))
	}
	sec.NodePrincipals = s.principals(keyNodePrincipals)
	if !sec.Policy.Enforce && !slices.ContainsFunc(slices.Collect(maps.Values(s.protocols)), func(p string) bool { return p != plaintext }) {
		return
	}
	if sec.Policy.SuperUsers = s.principals(keySuperUsers); !sec.Policy.Enforce {
		return
	}
	_, open := s.consult(keyAllowEveryone)
	if sec.Policy.OpenWithoutRules = strings.EqualFold(open, "true"); !sec.Policy.OpenWithoutRules && open != "" && !strings.EqualFold(open, "false") {
		s.note(s.invalid(keyAllowEveryone, open, "true or false"))
	}
}

// principals splits at semicolons only, because the names in certificates hold commas.
func (s *settings) principals(key string) (principals []string) {
	_, value := s.consult(key)
	for principal := range strings.SplitSeq(value, ";") {
		if principal = strings.TrimSpace(principal); principal == "" {
			continue
		}
		switch {
		case !strings.Contains(principal, ":"):
			s.note(s.invalid(key, principal, "principals such as User:alice, with semicolons between them"))
		case !strings.HasPrefix(principal, "User:"):
			s.warnf(`%s has %.100q, which no client can be: a principal begins with "User:"`, s.name(key), principal)
		case strings.Contains(strings.ReplaceAll(principal, " ", ""), ",User:"):
			s.warnf(`%s has ",User:" in it, and what stands between semicolons is one principal: did you mean ";User:"?`, s.name(key))
		}
		principals = append(principals, principal)
	}
	return principals
}

// Exposures has a warning for each listener that leaves the node open to more than was probably meant.
func (n *Node) Exposures() (warnings []string) {
	for _, l := range n.Listeners {
		guard := n.Security.Guards[l.Name]
		switch {
		case guard == nil && n.ForNodes(l) && (len(n.Security.Guards) > 0 || n.Security.Policy.Enforce):
			warnings = append(warnings, fmt.Sprintf("listener %s serves other nodes and is PLAINTEXT: whoever can reach %s can act as a node, "+
				"whatever the other listeners and the ACLs say", l.Name, l.Bind))
		case guard.HasSASL(), guard.HasTLS() && guard.TLS.Identifies(), IsLoopback(l.Bind):
		default:
			warnings = append(warnings, fmt.Sprintf("listener %s takes clients at %s, beyond loopback, without authentication: "+
				"give it SASL or ssl.client.auth=required, or keep it on a trusted network", l.Name, l.Bind))
		}
	}
	return append(warnings, n.consoleExposures()...)
}

// IsLoopback reports whether only this machine can reach a HOST:PORT.
func IsLoopback(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	ip, _ := netip.ParseAddr(host)
	return ip.IsLoopback() || host == "localhost"
}
