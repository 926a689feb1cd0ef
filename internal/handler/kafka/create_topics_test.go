package kafka

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestEachCreatedTopicIsAnsweredWithItsOwnSettings(t *testing.T) {
	f := start(t, nil)
	f.reply(`create_topics { results { replication_factor: 3 } results { replication_factor: 3 } results { replication_factor: 1 }
		results { replication_factor: 1 } results { replication_factor: 1 }}`)
	own := []kmsg.CreateTopicsRequestTopicConfig{{Name: "min.insync.replicas", Value: new("5")}}
	response := ask[*kmsg.CreateTopicsResponse](f, &kmsg.CreateTopicsRequest{
		Version: 7, Topics: []kmsg.CreateTopicsRequestTopic{{Topic: "a"}, {Topic: "b"}, {Topic: "c"}, {Topic: "d", Configs: own}, {Topic: "e"}},
	})
	var minISRs []string
	for _, topic := range response.Topics {
		for _, setting := range topic.Configs {
			if setting.Name == "min.insync.replicas" {
				minISRs = append(minISRs, *setting.Value)
			}
		}
	}
	assert.Equal(t, []string{"2", "2", "1", "5", "1"}, minISRs)
}
