package config

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

var (
	// launcherVariable matches what Kafka's start scripts read for the JVM.
	launcherVariable = regexp.MustCompile(`^KAFKA_(.*OPTS|JMX_.*|(TOOLS_)?LOG4J_.*|VERSION|HOME|LOG|DEBUG)$`)
	// serviceVariable matches, as NAME=VALUE, what Kubernetes injects for a Service whose name begins
	// with "kafka".
	serviceVariable = regexp.MustCompile(`^\w+_(SERVICE_(HOST|PORT\w*)=|PORT_\d+_(TCP|UDP|SCTP)\w*=|PORT=(tcp|udp|sctp)://)`)

	underscores = strings.NewReplacer("___", "-", "__", "_", "_", ".")
)

// variable is an environment variable that sets a key.
type variable struct {
	name, key, value string
	// rank decides between variables that set the same key. The highest wins.
	rank int
}

func (s *settings) readEnviron(environ []string) {
	var variables []variable
	for _, pair := range environ {
		name, value, _ := strings.Cut(pair, "=")
		v := variable{name: name, value: strings.TrimSpace(value)}
		switch {
		case name == "CLUSTER_ID":
			v.key, v.rank = keyClusterID, 3
		case name == "KAFKA_KRAFT_CLUSTER_ID":
			v.key = keyClusterID
		case name == "KAFKA_LOG4J_ROOT_LOGLEVEL":
			v.key = keyLogLevel
		case !strings.HasPrefix(name, "KAFKA_") || serviceVariable.MatchString(pair):
			continue
		case launcherVariable.MatchString(name):
			s.launcher[name] = value
			continue
		case strings.HasPrefix(name, "KAFKA_CFG_"):
			v.key, v.rank = keyOf(name[len("KAFKA_CFG_"):]), 1
		default:
			v.key, v.rank = keyOf(name[len("KAFKA_"):]), 2
		}
		// Templates leave these two empty when they have nothing to say.
		if v.value != "" || (v.key != keyClusterID && v.key != keyLogLevel) {
			variables = append(variables, v)
		}
	}

	slices.SortStableFunc(variables, func(a, b variable) int { return cmp.Compare(b.rank, a.rank) })
	winners := map[string]variable{}
	for _, v := range variables {
		if winner, taken := winners[v.key]; !taken {
			winners[v.key] = v
			s.set(v.key, v.value, "variable "+v.name)
		} else if winner.value != v.value {
			s.warnf("%s and %s set %s to different values; %[1]s wins", winner.name, v.name, v.key)
		}
	}
}

// keyOf turns the part of a variable's name after its prefix into a key.
func keyOf(name string) string { return underscores.Replace(strings.ToLower(name)) }
