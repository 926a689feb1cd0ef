package config

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/balsa/balsa/internal/security/jaas"
	"github.com/balsa/balsa/internal/security/sasl"
)

const (
	keyJAAS       = "sasl.jaas.config"
	keyMechanisms = "sasl.enabled.mechanisms"
	// jaasVariable is where Kafka's start script takes options for the JVM, of which jaasOption names a file.
	jaasVariable = "KAFKA_OPTS"
)

var (
	jaasOption = regexp.MustCompile(`-Djava\.security\.auth\.login\.config=+(?:file:)?["']?([^\s"']+)`)
	// bitnamiKeys are what Bitnami's image turns into JAAS settings.
	bitnamiKeys = []string{"client.users", "client.passwords", "inter.broker.user", "inter.broker.password", "controller.user", "controller.password"}
)

func (s scope) readSASL(guard *Guard, use listenerUse, users []initialUser) {
	var dialledWith string
	if use.mechanismKey != "" {
		var key string
		key, dialledWith = s.consult(use.mechanismKey)
		guard.Mechanisms = s.checkMechanisms(key, dialledWith)
	}
	if use.bound {
		key, value := s.get(keyMechanisms)
		guard.Mechanisms = s.checkMechanisms(key, members(value)...)
		if dialledWith != "" && s.sound(key) && !slices.Contains(guard.Mechanisms, dialledWith) {
			s.note(s.errorf(use.mechanismKey, "%.100s is not among the mechanisms of listener %s in %s", dialledWith, s.listener, s.name(key)))
		}
	}
	guard.Passwords, guard.MaxSession = map[string]string{}, map[string]time.Duration{}
	for _, mechanism := range guard.Mechanisms {
		own := strings.ToLower(mechanism) + "."
		for _, key := range []string{"sasl.server.callback.handler.class", "sasl.login.callback.handler.class", "sasl.login.class"} {
			s.refuseClass(own+key, key)
		}
		const reauth = "connections.max.reauth.ms"
		guard.MaxSession[mechanism] = s.duration(time.Millisecond, s.prefix()+own+reauth, s.prefix()+reauth, reauth)
		for _, module := range s.modules(mechanism) {
			isPlain := strings.HasSuffix(module.Class, ".PlainLoginModule")
			for option, password := range module.Options {
				if user, isUser := strings.CutPrefix(option, "user_"); isUser && !isPlain {
					s.warnf("the user_ options of a JAAS entry count only in PlainLoginModule; for SCRAM, see %s", keyInitialUsers)
				} else if isUser && mechanism == sasl.Plain {
					guard.Passwords[user] = password
				}
			}
			login := Login{module.Options["username"], module.Options["password"]}
			if login.User != "" && login.Password != "" && (guard.Login.User == "" || mechanism == dialledWith && isPlain == (mechanism == sasl.Plain)) {
				guard.Login = login
			}
		}
	}
	if len(guard.Mechanisms) > 0 && dialledWith != "" && guard.Login.User == "" {
		s.note(s.errorf(s.prefix()+strings.ToLower(dialledWith)+"."+keyJAAS, "nodes log in to each other on listener %s, and this one has no login: "+
			`give its JAAS entry username="..." and password="..."`, s.listener))
	}
	for _, key := range bitnamiKeys {
		if s.has(key) && len(guard.Passwords)+len(users) == 0 {
			s.note(s.errorf(key, "only Bitnami's image makes users of this, so listener %s would have none: list them in %splain.%s or in %s",
				s.listener, s.prefix(), keyJAAS, keyInitialUsers))
		}
	}
	if use.forNodes {
		// A first user's password may have been changed since, so only one who is named as a node is taken for that.
		nodes := s.principalsQuietly(keyNodePrincipals)
		users = slices.DeleteFunc(slices.Clone(users), func(u initialUser) bool { return !slices.Contains(nodes, sasl.UserPrincipal(u.User)) })
		guard.noteNodeCredentials(users, append(nodes, s.principalsQuietly(keySuperUsers)...))
	}
}

// checkMechanisms returns the names if balsa has them all.
func (s scope) checkMechanisms(key string, names ...string) []string {
	for _, name := range names {
		if !slices.Contains(sasl.Mechanisms, name) {
			s.note(s.errorf(key, "listener %s would use the mechanism %.100q, and balsa has only %s", s.listener, name, strings.Join(sasl.Mechanisms, ", ")))
			return nil
		}
	}
	if len(names) == 0 {
		s.note(s.errorf(key, "listener %s needs a mechanism: want some of %s", s.listener, strings.Join(sasl.Mechanisms, ", ")))
	}
	return names
}

// principalsQuietly is for a key whose faults are noted elsewhere.
func (s *settings) principalsQuietly(key string) []string {
	return settingsOf(map[string]string{key: s.text(key)}).principals(key)
}

// noteNodeCredentials derives credentials only for those who would count as nodes, since that is slow.
func (g *Guard) noteNodeCredentials(users []initialUser, nodes []string) {
	passwords := map[string]string{}
	for _, user := range users {
		if passwords[user.User] = user.password; user.password == "" && sasl.Hash(user.Mechanism) == sasl.SHA256 {
			g.NodeCredentials = append(g.NodeCredentials, user.SCRAMCredential)
		}
	}
	maps.Copy(passwords, g.Passwords)
	passwords[g.Login.User] = g.Login.Password
	for user, password := range passwords {
		if password != "" && (user == g.Login.User || slices.Contains(nodes, sasl.UserPrincipal(user))) {
			g.NodeCredentials = slices.Insert(g.NodeCredentials, 0, sasl.SHA256.FromPassword(user, password, sasl.NewSalt(), sasl.MinIterations))
		}
	}
}

// modules returns the JAAS entries of one mechanism: from a key if one is set, and else from the file.
func (s scope) modules(mechanism string) (modules []jaas.Module) {
	key, text := s.consult(s.prefix()+strings.ToLower(mechanism)+"."+keyJAAS, s.prefix()+keyJAAS, keyJAAS)
	var err error
	if text != "" {
		modules, err = jaas.ParseModules(text)
	} else {
		key = jaasVariable
		modules, err = s.modulesInFile()
	}
	if err != nil {
		s.note(s.errorf(key, "%w", err))
		return nil
	}
	for _, module := range modules {
		if !strings.HasPrefix(module.Class, "org.apache.kafka.common.security.") && !strings.HasPrefix(module.Class, "com.sun.security.") {
			s.note(s.errorf(key, "balsa cannot load Java classes: want org.apache.kafka.common.security.plain.PlainLoginModule "+
				"or org.apache.kafka.common.security.scram.ScramLoginModule"))
		}
	}
	return modules
}

func (s scope) modulesInFile() ([]jaas.Module, error) {
	option := jaasOption.FindStringSubmatch(s.launcher[jaasVariable])
	if option == nil {
		return nil, nil
	}
	s.consulted[jaasVariable] = true
	text, err := readText(option[1])
	if err != nil {
		return nil, err
	}
	sections, err := jaas.ParseFile(text)
	if own, found := sections[strings.ToLower(s.listener)+".KafkaServer"]; found {
		return own, err
	}
	if _, found := sections["KafkaServer"]; !found && err == nil {
		s.warnf("%s has no section KafkaServer, so it gives listener %s no users", option[1], s.listener)
	}
	return sections["KafkaServer"], err
}
