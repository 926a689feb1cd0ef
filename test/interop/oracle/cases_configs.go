package oracle

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var (
	auditTopic  = resource{topicResource, audit}
	ordersTopic = resource{topicResource, orders}
	thisBroker  = resource{brokerResource, "4"}
	everyBroker = resource{brokerResource, ""}
	thisLogger  = resource{loggerResource, "4"}
)

var describeConfigsCases = api{
	oldest: 1,
	seeds: requests{
		"a topic":  describeKeys(auditTopic, "retention.ms", "cleanup.policy"),
		"a broker": describeKeys(thisBroker, "log.retention.hours", "num.io.threads"),
		"a logger": describeKeys(thisLogger, "root"),
	},
	listed: requests{
		"everything":              describeConfigs(ordersTopic, auditTopic, thisBroker, everyBroker),
		"another broker":          describeConfigs(resource{brokerResource, "5"}),
		"an id with a zero":       describeKeys(resource{brokerResource, "04"}, "node.id"),
		"a bad type among others": describeConfigs(everyBroker, resource{9, "x"}),
		"a bad name among others": describeConfigs(everyBroker, resource{topicResource, "unknown"}),
	},
}

var alterConfigsCases = api{
	seeds: requests{
		"a topic":  alterConfigs(replacing(auditTopic, "retention.ms", "60000")),
		"a broker": alterConfigs(replacing(thisBroker, "log.retention.ms", "60000")),
	},
	listed: requests{
		"every broker":                  alterConfigs(replacing(everyBroker, "min.insync.replicas", "2", "log.roll.ms", "60000")),
		"every broker, without min ISR": alterConfigs(replacing(everyBroker, "log.roll.ms", "60000")),
		"another broker":                alterConfigs(replacing(resource{brokerResource, "5"})),
		"good and bad together":         alterConfigs(replacing(auditTopic), replacing(ordersTopic, "retention.ms", "x")),
		"a good key and a bad":          alterConfigs(replacing(auditTopic, "retention.bytes", "1", "retention.ms", "x")),
	},
}

var incrementalAlterConfigsCases = api{
	seeds: requests{
		"a topic":      changeConfigs(auditTopic, set("retention.ms", "60000")),
		"a list":       changeConfigs(auditTopic, appended("cleanup.policy", "delete")),
		"a deletion":   changeConfigs(auditTopic, unset("retention.ms")),
		"a broker":     changeConfigs(thisBroker, set("log.retention.ms", "60000")),
		"every broker": changeConfigs(everyBroker, set("message.max.bytes", "60000")),
		"a logger":     validateConfigs(thisLogger, set("root", "FATAL")),
	},
	listed: requests{
		"appending to a default":                  changeConfigs(ordersTopic, appended("cleanup.policy", "compact")),
		"appending what is there":                 changeConfigs(auditTopic, appended("cleanup.policy", "compact")),
		"appending two":                           changeConfigs(ordersTopic, appended("leader.replication.throttled.replicas", "0:4,1:5")),
		"subtracting from a default":              changeConfigs(ordersTopic, subtracted("cleanup.policy", "delete")),
		"subtracting what is not there":           changeConfigs(ordersTopic, subtracted("cleanup.policy", "compact")),
		"appending for a broker":                  changeConfigs(thisBroker, appended("log.cleanup.policy", "compact")),
		"a good key and a bad":                    changeConfigs(auditTopic, set("retention.bytes", "1"), set("retention.ms", "x")),
		"a bad value for no topic":                changeConfigs(resource{topicResource, "unknown"}, set("retention.ms", "x")),
		"another broker":                          changeConfigs(resource{brokerResource, "5"}, unset("log.retention.ms")),
		"deleting the cluster's min ISR":          changeConfigs(everyBroker, unset("min.insync.replicas")),
		"deleting a broker's min ISR":             changeConfigs(thisBroker, unset("min.insync.replicas")),
		"deleting a static key":                   changeConfigs(thisBroker, unset("log.dirs")),
		"an unknown log level":                    validateConfigs(thisLogger, set("root", "LOUD")),
		"a log level in lower case":               validateConfigs(thisLogger, set("root", "warn")),
		"a replica twice":                         changeConfigs(ordersTopic, set("leader.replication.throttled.replicas", "0:4,0:4")),
		"a value of 32,767 bytes":                 changeConfigs(ordersTopic, set("leader.replication.throttled.replicas", "0:"+strings.Repeat("4", 32765))),
		"appending to an unknown key of a broker": changeConfigs(thisBroker, appended("unknown", "a")),
		"the listeners as they are":               validateConfigs(thisBroker, set("listeners", "PLAINTEXT://"+Address(4)+",OUTSIDE://"+outsideAddress+",SECURED://"+securedAddress)),
	},
}

var listConfigResourcesCases = api{
	seeds: requests{"topics and brokers": &kmsg.ListConfigResourcesRequest{ResourceTypes: []int8{2, 4}}},
}

// stories are requests that follow each other, at their newest versions.
var stories = map[string][]kmsg.Request{
	"each source of a setting in turn": {
		changeConfigs(everyBroker, set("log.retention.ms", "30000"), set("log.roll.ms", "30000"), set("compression.type", "lz4")),
		describeConfigs(ordersTopic, auditTopic, thisBroker, everyBroker),
		changeConfigs(thisBroker, set("log.retention.ms", "20000"), set("log.segment.bytes", "2000000")),
		describeConfigs(ordersTopic, auditTopic, thisBroker, everyBroker),
		createTopics(sized("new", 1, 1)),
	},
	"broker settings that are no defaults of topics": {
		changeConfigs(everyBroker, set("max.connections", "5000"), set("log.cleaner.threads", "2"), set("com.example.owner", "a")),
		changeConfigs(thisBroker, set("leader.replication.throttled.rate", "1000000"), set("num.io.threads", "9"),
			set("listener.name.outside.max.connections", "4000"), set("com.example.team", "b"),
			set("listener.name.outside.ssl.key.password", "secret")),
		describeConfigs(thisBroker, everyBroker),
	},
	"a log level": {
		changeConfigs(thisLogger, set("root", "ERROR")), describeKeys(thisLogger, "root"),
		changeConfigs(thisLogger, set("root", "WARN")), describeKeys(thisLogger, "root"),
	},
	"creating an internal topic": {&kmsg.MetadataRequest{Topics: metadata("__transaction_state").Topics, AllowAutoTopicCreation: true}},
	"every logger":               {describeConfigs(thisLogger)},
	"a new topic's life": {
		createTopics(configured(placed("new", []int32{5, 4}), "segment.ms", "60000", "internal.segment.bytes", "1024")),
		createPartitions(grown("new", 3, []int32{6, 5}, []int32{4, 6})),
		metadata("new"), describeConfigs(resource{topicResource, "new"}),
		deleteTopics("new"), metadata("new"), createTopics(placed("new", []int32{6})), describeConfigs(resource{topicResource, "new"}),
	},
	"settings of a topic that must agree": {
		validateConfigs(ordersTopic, set("min.compaction.lag.ms", "2"), set("max.compaction.lag.ms", "1")),
		validateConfigs(ordersTopic, set("min.compaction.lag.ms", "2"), set("max.compaction.lag.ms", "2")),
		validateTopics(configured(sized("new", 1, 1), "min.compaction.lag.ms", "2", "max.compaction.lag.ms", "1")),
		validateConfigs(ordersTopic, set("local.retention.ms", "2"), set("retention.ms", "1")),
		validateConfigs(ordersTopic, set("local.retention.bytes", "2"), set("retention.bytes", "1")),
		validateConfigs(ordersTopic, set("remote.copy.lag.ms", "2"), set("retention.ms", "1")),
		changeConfigs(ordersTopic, set("max.compaction.lag.ms", "1")),
		changeConfigs(ordersTopic, set("min.compaction.lag.ms", "2")),
	},
	"settings of a broker that must agree": {
		validateConfigs(thisBroker, set("log.cleaner.min.compaction.lag.ms", "2"), set("log.cleaner.max.compaction.lag.ms", "1")),
		validateConfigs(thisBroker, set("max.connections.per.ip", "0"), set("max.connections.per.ip.overrides", "127.0.0.1:5")),
		validateConfigs(thisBroker, set("max.connections.per.ip.overrides", "127.0.0.1:x")),
		validateConfigs(thisBroker, set("max.connections.per.ip.overrides", "127.0.0.1:-1")),
		validateConfigs(thisBroker, set("max.connections.per.ip.overrides", "::1:5, localhost:7")),
	},
	"local retention of a broker": {
		validateConfigs(thisBroker, set("log.local.retention.ms", "2"), set("log.retention.ms", "1")),
		validateConfigs(everyBroker, set("log.local.retention.bytes", "2"), set("log.retention.bytes", "1")),
	},
	"a feature that could be switched off": {
		&kmsg.UpdateFeaturesRequest{FeatureUpdates: []featureUpdate{downgrade(elrVersion, 0)}, TimeoutMillis: timeoutMillis, ValidateOnly: true},
	},
}
