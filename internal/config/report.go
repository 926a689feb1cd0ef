package config

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/balsa/balsa/internal/configdef"
)

// Effective is a setting as it applies to a node. It holds no secret.
type Effective struct {
	Key string `json:"key"`
	// Value is nil if there is none, or if it is Hidden. Where a provider's value may be a secret, it
	// is the text that refers to the provider.
	Value  *string `json:"value"`
	Hidden bool    `json:"hidden,omitempty"`
	// Source is a file and line, a variable, a flag or "default".
	Source   string `json:"source"`
	Honoured bool   `json:"honoured"`
	// Note says why the setting is not honoured, or else what it means to leave it without a value.
	Note string `json:"note,omitempty"`
	// Suggestion is the key that an unknown one was probably meant to be.
	Suggestion string `json:"suggestion,omitempty"`
}

const sourceDefault = "default"

// Explain is [Load], and also lists by key what was given and the defaults of the honoured keys. With
// all, it adds Kafka's other defaults.
func Explain(sources Sources, all bool) (*Node, []Effective, error) {
	s, n, err := read(sources)
	if err != nil {
		return nil, nil, err
	}
	var list []Effective
	derived := derivedDefaults(n)
	for _, key := range s.sortedKeys() {
		e := s.explainGiven(key)
		if s.text(key) == "" && derived[key] != "" { // an empty value counts as none
			e.Value = new(derived[key])
		}
		list = append(list, e)
	}
	for name := range s.launcher {
		list = append(list, Effective{Key: name, Hidden: true, Source: "variable " + name, Honoured: s.consulted[name], Note: s.launcherReason(name).brief})
	}
	for _, def := range Honoured() {
		if value := derived[def.Key]; value != "" {
			def.Default = &value
		}
		if !s.has(def.Key) {
			list = append(list, s.explain(def.Key, def.Default, sourceDefault))
		}
	}
	for _, def := range configdef.BrokerKeys() {
		if all && !s.has(def.Key) && !honoured(def.Key) && !def.RuntimeOnly() {
			list = append(list, s.explain(def.Key, def.Default, sourceDefault))
		}
	}
	slices.SortStableFunc(list, func(a, b Effective) int { return cmp.Compare(a.Key, b.Key) })
	return n, list, nil
}

func (s *settings) explainGiven(key string) Effective {
	given := s.given[key]
	e := s.explain(key, &given.value, given.origin)
	def, known := kafkaDef(key)
	switch {
	case strings.HasPrefix(key, handlerPrefix+MQTTProtocol+".") && e.Honoured && !s.confidential(key): // it has no secrets, and refuses other keys
	case handlerKey.MatchString(key): // of which only the handler knows whether it is a secret
		e.Value, e.Hidden = nil, true
	case honoured(key) || e.Honoured && !securityKeys.MatchString(key):
	case def.Secret || !known && key != keySuperUsers && key != keyAllowEveryone:
		e.Value, e.Hidden = nil, true
	case s.confidential(key):
		e.Value = &given.written
	}
	// Booleans and numbers are shown as they were understood.
	if known && e.Value != nil && def.Type != configdef.String && def.Type != configdef.Double {
		if usual, err := def.Parse(*e.Value); err == nil {
			e.Value = &usual
		}
	}
	if e.Suggestion = s.suggestion(key); s.malformed(key) {
		e.Key = "(" + malformedKey + ")"
	}
	return e
}

// unsetMeanings are for the honoured keys whose default is no single value.
var unsetMeanings = map[string]string{
	keyClusterID:                             "the quorum's",
	keyProtocolMap:                           "all PLAINTEXT",
	"num.partitions":                         "the controller's, or 1",
	"default.replication.factor":             "the controller's, or up to 3",
	"min.insync.replicas":                    "the cluster's, or 1 to 2",
	"initial.broker.registration.timeout.ms": "no limit",
	"balsa.console.listener":                 "off",
	"balsa.http.listener":                    "off",

	"offsets.topic.replication.factor":         "grows to 3",
	"transaction.state.log.replication.factor": "grows to 3",
	"transaction.state.log.min.isr":            "the cluster's, or 1 to 2",
}

func (s *settings) explain(key string, value *string, source string) Effective {
	e := Effective{Key: key, Value: value, Source: source}
	why, ignored := s.whyIgnored(key)
	if e.Note = cmp.Or(why.brief, s.overruled[key]); !ignored && e.Note == "" {
		e.Honoured = true
		if value == nil {
			e.Note = unsetMeanings[key]
		}
	}
	return e
}

// derivedDefaults gives the defaults that follow from other keys.
func derivedDefaults(n *Node) map[string]string {
	var bound, advertised []string
	for _, l := range n.Listeners {
		bound = append(bound, l.Name+"://"+l.Bind)
		advertised = append(advertised, fmt.Sprintf("%s://%s", l.Name, address{l.Host, l.Port}))
	}
	id := strconv.Itoa(int(n.ID))
	return map[string]string{
		keyNodeID: id, keyBrokerID: id,
		keyListeners: strings.Join(bound, ","), keyAdvertised: strings.Join(advertised, ","),
		keyInterBrokerListener: n.InterBrokerListener,
		keyLogDirs:             strings.Join(n.LogDirs, ","), keyMetadataDir: n.MetadataDir,
	}
}
