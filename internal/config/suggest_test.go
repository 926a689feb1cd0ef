package config

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestSuggestions(t *testing.T) {
	for key, want := range map[string]string{
		"logs.dir":                               "log.dir",
		"num.partition":                          "num.partitions",
		"lsiteners":                              "listeners",
		"advertized.listners":                    "advertised.listeners",
		"LOG_DIRS":                               "log.dirs",
		"logRetentionHours":                      "log.retention.hours",
		"KAFKA_CFG_NUM_PARTITIONS":               "num.partitions",
		"retention.ms":                           "log.retention.ms",
		"max.message.bytes":                      "message.max.bytes",
		"topic.delete.enable":                    "delete.topic.enable",
		"auto.create.topics":                     "auto.create.topics.enable",
		"http.listener":                          "balsa.http.listener",
		"listener.name.plaintext.max.conections": "listener.name.plaintext.max.connections",

		"confluent.metrics.enable": "",
		"id":                       "",
		"session.timeout.ms":       "broker.session.timeout.ms",
		"log.ms":                   "",
		"port":                     "",
		"num.io.threads":           "",
	} {
		assert.Equal(t, want, explained(t, key, combined+key+"=1").Suggestion, key)
	}
}

func TestARefusalCarriesTheSuggestion(t *testing.T) {
	refusals(t, map[string]string{
		combined + "balsa.http.listen=:80":  `^balsa.http.listen .*no such key: did you mean balsa.http.listener\?$`,
		combined + "balsa.num.partitions=1": `did you mean num.partitions\?$`,
		combined + "balsa.nonsense=1":       `its own are .*balsa.log.level, .*balsa.worker.max.memory.bytes$`,
		anonymous + "node.di=4":             `^node.id: it must be set.*\nnode.di \(.*line 3\).*did you mean node.id\?$`,

		combined + "logs.dir=a\nnum.partitions=0": `^num.partitions [^\n]*$`,
	})
}

func TestSlips(t *testing.T) {
	for pair, want := range map[[2]string]int{
		{"", ""}: 0, {"abc", ""}: 3, {"abc", "abc"}: 0, {"abc", "acb"}: 1, {"abc", "axc"}: 1, {"kitten", "sitting"}: 3,
	} {
		assert.Equal(t, want, slips(pair[0], pair[1]), pair)
		assert.Equal(t, want, slips(pair[1], pair[0]), pair)
	}
}
