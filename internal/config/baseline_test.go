package config

import (
	"fmt"
	"testing"

	"github.com/balsa/balsa/internal/compat"
	"github.com/balsa/balsa/internal/configdef"
)

func TestBaselineOfTheSettings(t *testing.T) {
	kinds := map[configdef.Type]string{
		configdef.Boolean: "boolean", configdef.String: "string", configdef.Int: "int", configdef.Short: "short", configdef.Long: "long",
		configdef.Double: "double", configdef.List: "list", configdef.Class: "class", configdef.Password: "password",
	}
	var facts []string
	note := func(of string, def configdef.Def, effective bool) {
		name := of + " " + def.Key
		if facts = append(facts, name+" "+kinds[def.Type]); !effective {
			return
		}
		if def.Default == nil {
			facts = append(facts, name+" has an effect")
		} else {
			facts = append(facts, fmt.Sprintf("%s has an effect, default=%q", name, *def.Default))
		}
		if def.Dynamic {
			facts = append(facts, name+" changes at run time")
		}
	}
	for _, def := range Honoured() {
		note("node", def, true)
	}
	for _, def := range configdef.BrokerKeys() {
		if !honoured(def.Key) {
			note("node", def, def.GuidesLogs() || securityKeys.MatchString(def.Key) || admissionKeys.MatchString(def.Key))
		}
	}
	for _, def := range configdef.TopicKeys() {
		note("topic", def, !def.Idle())
	}
	compat.CheckBaseline(t, "settings", append(facts, "group "+configdef.GroupSessionKey, "group "+configdef.GroupHeartbeatKey))
}
