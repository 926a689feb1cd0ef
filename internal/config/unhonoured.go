package config

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// reason is why a setting has no effect.
type reason struct {
	// brief fits a table. Warning stands before the list of keys in the log.
	brief, warning string
}

var (
	unknownKey  = reason{"unknown key", "ignoring keys that neither balsa nor Kafka 4.4 knows"}
	removedKey  = reason{"Kafka removed it", "ignoring keys that Kafka has removed"}
	jvmOnly     = reason{"only for a JVM", "ignoring settings that only a JVM has use for"}
	runtimeOnly = reason{"only set at run time", "ignoring, as Kafka does, keys that can only be set at run time"}
	noListener  = reason{"no such listener", "ignoring, as Kafka does, keys that do not name a listener of this node in lower case"}
	noProvider  = reason{"no provider reads it", "ignoring keys that no environment, file or directory provider in config.providers reads"}
	noShare     = reason{"no share groups", "balsa has no share groups, so what these keys say of them has no effect"}
	otherLogs   = reason{"logs work otherwise", "ignoring keys that tune parts of Kafka's logs and replication which balsa does not have"}
	noStreams   = reason{"no streams groups", "balsa has no streams groups, so these keys have no effect; Kafka Streams uses classic groups by default"}
	otherState  = reason{"coordinators work otherwise", "ignoring keys that tune or switch off parts of Kafka's coordinators which work otherwise in balsa"}
	noUse       = reason{"this node has no use for it", "ignoring security settings that this node's roles, listeners and authorizer have no use for"}
	otherLogin  = reason{"security works otherwise", "ignoring keys for Kerberos, OAuth, Java's providers of TLS, or clients"}
	forHandler  = reason{"only for a handler's listener", "these keys count only if a protocol handler has a listener that the protocol map gives SSL"}
	noHandler   = reason{"no such handler", "ignoring the keys of protocol handlers that this node does not run; balsa.protocols lists those of a broker"}
	notYet      = reason{"not in balsa yet", "these keys of Kafka's have no effect in balsa yet"}

	// reasons is in the order of the warnings.
	reasons = []reason{
		unknownKey, removedKey, jvmOnly, runtimeOnly, noListener, noProvider, noShare, otherLogs, noStreams, otherState, noUse, forHandler, noHandler,
		otherLogin, notYet,
	}
)

// families sorts Kafka's keys by what they need. The first match counts.
var families = []struct {
	keys   *regexp.Regexp
	reason reason
}{
	{regexp.MustCompile(`^(group\.)?share\.|^errors\.deadletterqueue\.`), noShare},
	{regexp.MustCompile(`\.threads\b|\.thread\.pool\.|\.purgatory\.|^queued\.max\.requests$|^(kafka\.)?metrics?\.|` +
		`\.(policy|handler|callback|plugin|factory)\.class\b|^security\.providers$`), jvmOnly},
	{regexp.MustCompile(`(^|\.)(ssl|sasl|authentication|reauth)\.|^(authorizer|principal|delegation|super|allow)\.`), otherLogin},
	{regexp.MustCompile(`^group\.streams\.`), noStreams},
	{regexp.MustCompile(`^(group|offsets?)\.|^transaction|\.txn\.`), otherState},
	{regexp.MustCompile(`^(log|replica|fetch|producer)\.|^num\.replica\.`), otherLogs},
}

var (
	// removedKeys matches the broker keys of earlier releases that Kafka 4.4 no longer has.
	removedKeys = regexp.MustCompile(`^(zookeeper\..+|password\.encoder\..+|(advertised\.)?(port|host\.name)|` +
		`reserved\.broker\.max\.id|broker\.id\.generation\.enable|control\.plane\.listener\.name|` +
		`inter\.broker\.protocol\.version|log\.message\.(format\.version|downconversion\.enable|timestamp\.difference\.max\.ms)|` +
		`controlled\.shutdown\.(max\.retries|retry\.backoff\.ms)|offsets\.commit\.required\.acks|` +
		`leader\.imbalance\.per\.broker\.percentage|delegation\.token\.master\.key|auto\.include\.jmx\.reporter|` +
		`quota\.(producer|consumer)\.default)$`)
	// pluginKeys matches what Kafka's own plugins read, which is not among its broker keys.
	pluginKeys = regexp.MustCompile(`^(super\.users|allow\.everyone\.if\.no\.acl\.found|metrics\.jmx\.(in|ex)clude|(rlmm|rsm)\.config\..+)$`)
	plainKey   = regexp.MustCompile(`^[\w.-]{1,200}$`)
)

// whyIgnored says why a key has no effect on any node, if that is so.
func (s *settings) whyIgnored(key string) (why reason, ignored bool) {
	def, known := kafkaDef(key)
	switch {
	case honoured(key) || s.configuresProvider(key):
		return reason{}, false
	case s.malformed(key):
		return unknownKey, true
	case handlerKey.MatchString(key):
		return s.whyNotForHandler(key)
	case strings.HasPrefix(key, providerKeyPrefix):
		return noProvider, true
	case !known && removedKeys.MatchString(key):
		return removedKey, true
	case key == "security.protocol" || key == "sasl.mechanism":
		return otherLogin, true
	case !known && !pluginKeys.MatchString(key) && !imageKeys.MatchString(key):
		return unknownKey, true
	case def.RuntimeOnly():
		return runtimeOnly, true
	case s.mayBeForHandler(key):
		return forHandler, true
	case s.forAnotherListener(key):
		return noListener, true
	case securityKeys.MatchString(key) && s.has(key) && !s.consulted[key]:
		return noUse, true
	case securityKeys.MatchString(key) || admissionKeys.MatchString(key) || listenerLimit.MatchString(key) || def.GuidesLogs():
		return reason{}, false
	case key == keyProtocols && slices.Contains(s.list(key), "share"):
		return noShare, true
	case key == keyReplicaSelector && s.text(key) != "" && s.text(key) != rackAwareSelector:
		return jvmOnly, true
	case key == keyReplicaSelector:
		return reason{}, false
	}
	for _, family := range families {
		if family.keys.MatchString(key) {
			return family.reason, true
		}
	}
	return notYet, true
}

// mayBeForHandler reports whether a key for TLS, which the node's own listeners have no use for, would apply to a name
// that only the protocol map has.
func (s *settings) mayBeForHandler(key string) bool {
	if s.consulted[key] || !securityKeys.MatchString(key) || !strings.Contains("."+key, ".ssl.") {
		return false
	}
	protocols, _ := s.protocolMap()
	prefix := listenerPrefix.FindStringSubmatch(key)
	for name, protocol := range protocols {
		name = strings.ToLower(name)
		if protocol == "SSL" && name != "ssl" && !slices.Contains(s.listenerNames(), name) && (prefix == nil || prefix[1] == name) {
			return true
		}
	}
	return false
}

// launcherReason says why a variable for Kafka's start script has no effect.
// It is the zero value for one that has.
func (s *settings) launcherReason(name string) reason {
	if s.consulted[name] {
		return reason{}
	}
	if jaasOption.MatchString(s.launcher[name]) {
		return noUse
	}
	return jvmOnly
}

// malformed reports whether a key looks like a piece of a value that has lost its backslash, such as
// a line of a private key. It must not be shown.
func (s *settings) malformed(key string) bool {
	loneWord := !strings.Contains(key, ".") && strings.Trim(s.text(key), "=") == ""
	return !plainKey.MatchString(key) || loneWord && !honoured(key) && !removedKeys.MatchString(key)
}

const malformedKey = "a malformed key"

// label is [settings.name] for a key that may be malformed.
func (s *settings) label(key string) string {
	if s.malformed(key) {
		return fmt.Sprintf("%s (%s)", malformedKey, cmp.Or(s.given[key].origin, "among the settings"))
	}
	return s.name(key)
}

// warnOfUnhonoured warns once for each reason, and returns the keys that are not Kafka's. It shows no
// value, since any may be a secret.
func (s *settings) warnOfUnhonoured() (unknown []string) {
	names := map[reason][]string{}
	for _, name := range slices.Sorted(maps.Keys(s.launcher)) {
		why := s.launcherReason(name)
		names[why] = append(names[why], name)
	}
	for _, key := range s.sortedKeys() {
		switch why, ignored := s.whyIgnored(key); {
		case why == unknownKey || why == removedKey:
			name := s.label(key)
			if meant := s.suggestion(key); meant != "" {
				name += " [did you mean " + meant + "?]"
			}
			names[why], unknown = append(names[why], name), append(unknown, printable(name))
		case ignored:
			names[why] = append(names[why], key)
		}
	}
	for _, why := range reasons {
		if len(names[why]) > 0 {
			s.warnf("%s: %s", why.warning, strings.Join(names[why], ", "))
		}
	}
	return unknown
}

// refuseUnsupported finds the settings that it would be wrong to start without.
func (s *settings) refuseUnsupported() {
	for _, key := range s.sortedKeys() {
		if strings.HasPrefix(key, ownPrefix) && !honoured(key) && !handlerKey.MatchString(key) {
			hint := "its own are " + strings.Join(ownKeys(), ", ")
			if meant := s.suggestion(key); strings.HasPrefix(key, "balsa.protocol") && (meant == "" || strings.Count(key, ".") > 2) {
				hint = "a handler's keys are " + handlerPrefix + "NAME.KEY, with the name in lower case"
			} else if meant != "" {
				hint = "did you mean " + meant + "?"
			}
			s.note(s.errorf(key, "balsa has no such key: %s", hint))
		}
	}
}

func ownKeys() (names []string) {
	for _, k := range keys {
		if strings.HasPrefix(k.name, ownPrefix) {
			names = append(names, k.name)
		}
	}
	return names
}

// WhyIgnored says in a few words why one of Kafka's keys has no effect, or returns "" if it has.
func (n *Node) WhyIgnored(key string) string {
	s := newSettings()
	for _, needed := range []string{keyListeners, keyAdvertised, keyControllerListeners, key} {
		if value, set := n.Settings[needed]; set {
			s.set(needed, value, "")
		}
	}
	s.consulted[key] = true // whether it is put to use depends on much else
	why, _ := s.whyIgnored(key)
	if def, _ := kafkaDef(key); def.GuidesLogs() {
		return "" // though perhaps only at run time
	} else if why == runtimeOnly {
		why = notYet
	}
	return why.brief
}
