package oracle

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/internal/configdef"
)

// Values returns what is worth trying in a key of some type. Unless all are asked for, they are a few.
func Values(t configdef.Type, all bool) []string {
	few := map[configdef.Type][]string{
		configdef.Boolean: {"TRUE", "false", "yes"},
		configdef.Double:  {"-1", "0.5", "2", "x"},
		configdef.List:    {"", "x", "a,,b"},
		configdef.String:  {"", "x"},
	}
	more := map[configdef.Type]string{
		configdef.Boolean: " true ||1",
		configdef.Double:  "|0|1|1.0001|0.6|.5|5.|1e-4|1E3|0x1p-1|0.5d|1_0|NaN|Infinity|-0",
		configdef.List:    "delete|compact,delete|delete,delete|Delete|delete,| , |*|0:4|0:4, 1:5|*,0:4|0:x|broker|classic,share",
		configdef.String:  "gzip|GZIP|none|producer|uncompressed| zstd |LogAppendTime|createtime|required|SSL|rs256|Upgrade",
	}
	switch t {
	case configdef.Class, configdef.Password:
		return []string{"x"}
	case configdef.Short, configdef.Int, configdef.Long:
		few[t], more[t] = []string{"-2", "-1", "0", "1", "2000000", "x"}, "|1.0|+5| 5 |0x10|1k|9223372036854775807|9223372036854775808"
		for _, limit := range []int64{
			-131072, -2, 3, 4, 9, 17, 22, 25, 100, 500, 1000, 1024, 2000, 3600, 10_000, 30_000, 32767, 86400, 1 << 19, 1 << 20,
			3_600_000, 1 << 23, 1<<31 - 9, 1<<31 - 1,
		} {
			more[t] += fmt.Sprintf("|%d|%d|%d", limit-1, limit, limit+1)
		}
	}
	if !all {
		return few[t]
	}
	return append(few[t], strings.Split(more[t], "|")...)
}

var notInNames = regexp.MustCompile(`[^\w.-]`)

// addValues tries values in every key. DescribeConfigs shows that balsa lists the same keys as Kafka.
func (l *caseList) addValues() {
	try := func(of resource, key, value string) {
		l.add(fmt.Sprintf("%s of %s=%q", key, of.path(), value), newest(validateConfigs(of, set(key, value))))
	}
	for _, def := range configdef.TopicKeys() {
		for _, value := range Values(def.Type, false) {
			try(ordersTopic, def.Key, value)
		}
		var topics []kmsg.CreateTopicsRequestTopic
		for i, value := range Values(def.Type, true) {
			name := fmt.Sprintf("%d-%s", i, notInNames.ReplaceAllString(value, "_"))
			topics = append(topics, configured(sized(name, 1, 1), def.Key, value))
		}
		l.add(def.Key+" with each value", at(4, validateTopics(topics...))) // later versions list all settings of each
	}
	for _, def := range configdef.BrokerKeys() {
		good := "1"
		if def.Default != nil {
			good = *def.Default
		}
		try(thisBroker, def.Key, good)
		if !def.Dynamic {
			continue
		}
		try(everyBroker, def.Key, good)
		try(thisBroker, "listener.name.outside."+def.Key, good)
		try(everyBroker, "listener.name.outside."+def.Key, good)
		for _, value := range Values(def.Type, false) {
			try(thisBroker, def.Key, value)
		}
	}
	for _, key := range []string{
		"listener.name.outside.node.id", "listener.name.outside.unknown", "listener.name.unknown.max.connections",
		"listener.name.outside.plain.sasl.jaas.config", "listener.name.outside.connections.max.reauth.ms", "retention.ms",
	} {
		for _, value := range []string{"1", "x"} {
			try(thisBroker, key, value)
			try(everyBroker, key, value)
		}
	}
}
